"""Value comparison, digests and compound keys."""

import math
import re
from hashlib import sha256
from typing import Any, Self
from unicodedata import normalize

import msgspec

MAX_VALUE_DEPTH = 16
KEY_SEPARATOR = "\x1f"
REDACTED_PATTERN = re.compile(r"\[redacted [0-9a-f]{8}\]")
"""Matches the placeholder that replaces a redacted text."""

encode_canonical_json = msgspec.json.Encoder(order="sorted").encode


def compute_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:24]


def join_key(*parts: str) -> str:
    """Join `parts` into one key. Names contain no control characters, so keys cannot collide."""
    return KEY_SEPARATOR.join(parts)


class Value(msgspec.Struct, frozen=True):
    """A user-supplied value: its `data`, its `json` as submitted, and a `key` that is the same for equal values."""

    data: Any
    json: str
    key: str

    @classmethod
    def from_data(cls, data: Any) -> Self:
        key = compute_digest(encode_canonical_json(_canonicalize_data(data, MAX_VALUE_DEPTH)).decode())
        return cls(data, msgspec.json.encode(data).decode(), key)


def _canonicalize_data(data: Any, remaining_depth: int) -> Any:
    if isinstance(data, str):
        return normalize("NFC", data)
    if isinstance(data, float):
        if not math.isfinite(data):
            raise ValueError("a number must be finite")
        return int(data) if data.is_integer() else data
    if not isinstance(data, list | dict):
        return data
    if not remaining_depth:
        raise ValueError(f"a value may nest at most {MAX_VALUE_DEPTH} levels deep")
    if isinstance(data, list):
        return [_canonicalize_data(item, remaining_depth - 1) for item in data]
    return {normalize("NFC", name): _canonicalize_data(item, remaining_depth - 1) for name, item in data.items()}
