"""Strict parsing of JSON that a caller sent."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec
import pydantic_core

from memory.domain.errors import InvalidInputError

# Escaped backslashes and complete surrogate pairs match first, so that group 1 captures only lone surrogates.
_ESCAPE_PATTERN = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


class _UnparsedBatch(msgspec.Struct, forbid_unknown_fields=True):
    reports: list[msgspec.Raw]


def parse_json(body: bytes, field: str = "body") -> Any:
    try:
        return pydantic_core.from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInputError({field: f"not valid JSON: {error}"}) from None


def split_batch(body: bytes) -> Any:
    """Parse a batch, but leave each report as bytes for `parse_batch_item`, so that one cannot fail the others."""
    with suppress(msgspec.DecodeError, RecursionError):
        return {"reports": list(map(bytes, msgspec.json.decode(body, type=_UnparsedBatch).reports))}
    # The standard parser accepts lone surrogates and NaN, so it can still separate the reports.
    with suppress(ValueError, RecursionError):
        match json.loads(body.decode(errors="surrogateescape")):
            case {"reports": list(reports), **others} if not others:
                return {"reports": [json.dumps(report).encode() for report in reports]}
    return parse_json(body)


def parse_batch_item(text: bytes) -> Any:
    try:
        return parse_json(text, "report")
    except InvalidInputError:
        if replace_lone_surrogates(text) == text == text.decode(errors="replace").encode():
            raise
    raise InvalidInputError({"report": "holds a lone surrogate (half of a character) or a byte that is not UTF-8"})


def replace_lone_surrogates(body: bytes) -> bytes:
    """Replace each unpaired surrogate escape in JSON text with U+FFFD."""
    return _ESCAPE_PATTERN.sub(lambda match: rb"\ufffd" if match[1] else match[0], body)
