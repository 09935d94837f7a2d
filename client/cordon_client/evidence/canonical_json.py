"""The canonical JSON that an evidence signature covers: sorted keys, no whitespace, and numbers as they are written."""

import json
from dataclasses import dataclass
from typing import Any, NoReturn


@dataclass(frozen=True)
class _NumberLiteral:
    text: str


def parse_strict_json(text: str) -> Any:
    """Parse `text` for `encode_canonical_json`. Raise ValueError for invalid JSON or a duplicate key."""
    return json.loads(
        text,
        object_pairs_hook=_build_object,
        parse_int=_NumberLiteral,
        parse_float=_NumberLiteral,
        parse_constant=_reject_constant,
    )


def encode_canonical_json(value: Any) -> str:
    if isinstance(value, _NumberLiteral):
        return value.text
    if isinstance(value, list):
        return "[" + ",".join(map(encode_canonical_json, value)) + "]"
    if isinstance(value, dict):
        members = (f"{encode_canonical_json(key)}:{encode_canonical_json(value[key])}" for key in sorted(value))
        return "{" + ",".join(members) + "}"
    return json.dumps(value, ensure_ascii=False)


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} is duplicated")
        members[key] = value
    return members


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")
