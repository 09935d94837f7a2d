"""Find a text in user-supplied JSON values and replace it with placeholders."""

import re
from secrets import token_hex
from typing import Any
from unicodedata import normalize

import msgspec
import regex

from memory.domain.values import REDACTED_PATTERN
from memory.storage.event_log import StoredEvent
from memory.storage.tokenizer import SPACED_SCRIPT_CHARACTER

_SPACED_LETTER = regex.compile(SPACED_SCRIPT_CHARACTER, regex.V1)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?")
_EQUIVALENT_CHARACTERS = {character: f"[{group}]" for group in ("'‘’ʼ", "-‐‑–") for character in group}


class Redactor:
    """Matches a text regardless of case, Unicode normalisation and the kind of whitespace, apostrophe or hyphen.

    Each distinct spelling gets its own placeholder, so equal values stay equal and different values stay different.
    """

    def __init__(self, text: str, *, whole_words: bool) -> None:
        text = normalize("NFC", text.strip())
        words = (
            "".join(_EQUIVALENT_CHARACTERS.get(char) or regex.escape(char) for char in word) for word in text.split()
        )
        pattern = r"\s+".join(words)
        if whole_words and _SPACED_LETTER.match(text[0]):
            pattern = f"(?<!{SPACED_SCRIPT_CHARACTER}){pattern}"
        if whole_words and _SPACED_LETTER.match(text[-1]):
            pattern = f"{pattern}(?!{SPACED_SCRIPT_CHARACTER})"
        self._pattern = regex.compile(
            f"{REDACTED_PATTERN.pattern}(*SKIP)(*FAIL)|{pattern}", regex.V1 | regex.IGNORECASE
        )
        self._number = msgspec.json.decode(text) if _NUMBER.fullmatch(text) else None
        self._whole_words = whole_words
        self._placeholders: dict[object, str] = {}

    def has_match(self, value: Any) -> bool:
        match value:
            case str():
                return bool(self._pattern.search(normalize("NFC", value)))
            case dict():
                return any(map(self.has_match, [*value, *value.values()]))
            case list():
                return any(map(self.has_match, value))
            case bool() | None:
                return False
        return value == self._number or (not self._whole_words and self.has_match(str(value)))

    def has_match_in_event(self, stored_event: StoredEvent) -> bool:
        return any(self.has_match(msgspec.json.decode(text)) for text in stored_event.texts)

    def redact_value(self, value: Any) -> Any:
        """Return `value` with each match replaced. A number is replaced whole."""
        if not self.has_match(value):
            return value
        match value:
            case str():
                return self._pattern.sub(lambda match: self._get_placeholder(match[0]), normalize("NFC", value))
            case dict():
                return {self.redact_value(name): self.redact_value(item) for name, item in value.items()}
            case list():
                return list(map(self.redact_value, value))
        return self._get_placeholder(value)

    def _get_placeholder(self, original: object) -> str:
        return self._placeholders.setdefault(original, f"[redacted {token_hex(4)}]")
