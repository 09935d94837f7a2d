"""Serializes call arguments into request bodies."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cordon_client.responses import Belief, Fact, Memory, Playbook, RecalledItem

FactReference = str | Fact | Belief | Memory | Playbook | RecalledItem

MAX_NOTE_LENGTH = 2000


@dataclass(frozen=True)
class Claim:
    predicate: str
    value: Any
    hedged: bool = False
    derived_from: Sequence[FactReference] = ()


Claims = Mapping[str, Any] | Sequence[Claim]


def get_fact_ids(facts: Iterable[FactReference]) -> list[str]:
    if isinstance(facts, str):
        raise TypeError("expected a list of facts, not a single id string")
    return [fact if isinstance(fact, str) else fact.id if isinstance(fact, Fact) else fact.fact for fact in facts]


def serialize_claims(claims: Claims, derived_from: Sequence[FactReference] = ()) -> list[dict[str, Any]]:
    claim_list = [Claim(*pair) for pair in claims.items()] if isinstance(claims, Mapping) else claims
    return [
        vars(claim) | {"derived_from": [*get_fact_ids(claim.derived_from), *get_fact_ids(derived_from)]}
        for claim in claim_list
    ]


def encode_body(body: Mapping[str, Any]) -> bytes:
    """Encode `body` as JSON. An unserializable value raises in the caller's stack, and never reaches the outbox."""
    return json.dumps(serialize_fields(body), allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()


def serialize_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return `fields` without None values, and with datetimes in ISO 8601 format."""
    return {
        name: _format_time(name, value) if isinstance(value, datetime) else value
        for name, value in fields.items()
        if value is not None
    }


def truncate_note(text: str) -> str:
    """Return `text` in a form that the server accepts: limited in length, and without lone surrogates."""
    return text[:MAX_NOTE_LENGTH].encode(errors="replace").decode()


def _format_time(name: str, time: datetime) -> str:
    if time.utcoffset() is None:
        raise ValueError(f"{name} needs a time zone")
    return time.isoformat()
