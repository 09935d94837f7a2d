"""Validation of the names of subjects, predicates, sources and agents."""

import re
from typing import Annotated
from unicodedata import normalize

import regex
from pydantic import AfterValidator, Field

MAX_NAME_LENGTH = 200
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def require_printable(text: str) -> str:
    if _CONTROL_CHARACTERS.search(text):
        raise ValueError("must not contain control characters")
    return text


def remove_invisible_characters(text: str) -> str:
    return regex.sub(r"\p{Default_Ignorable_Code_Point}", "", normalize("NFKC", text)).strip()


def normalize_name(text: str) -> str:
    name = normalize("NFC", text.strip())
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(f"must have 1 to {MAX_NAME_LENGTH} characters")
    return require_printable(name)


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(normalize_name)]
