"""The stored form of events: canonical JSON, each chained to the previous event by SHA-256.

Users' texts are stored outside the body, which holds only their salted digests. So a text can be redacted and the chain
still verifies.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import islice
from secrets import token_urlsafe
from typing import NamedTuple

import msgspec

from memory.domain.change_registry import FORMAT_VERSION, list_change_types
from memory.domain.events import Actor, Event
from memory.domain.records import ClockSetback
from memory.domain.values import Value, compute_digest, encode_canonical_json
from memory.storage import connection
from memory.storage.engine import MATCH_HEAD, Graph, Parameters
from memory.storage.probe_search import bisect_with_query


class EventBody[C](msgspec.Struct, omit_defaults=True):
    """The hashed part of an event. `v` is the format version, `prev` the previous hash, and `texts` digests."""

    v: int
    seq: int
    at: int
    kind: str
    actor: Actor
    prev: str
    changes: list[C]
    texts: list[str]
    subject: str | None = None


class StoredEvent(NamedTuple):
    """The properties of an Event node."""

    seq: int
    hash: str
    body: str
    texts: list[str]
    salts: list[str]
    at: int

    @property
    def length(self) -> int:
        return len(self.body) + sum(map(len, self.texts))


_CHANGE_TYPES_BY_TAG = {change.__struct_config__.tag: change for change in list_change_types()}
decode_body = msgspec.json.Decoder(EventBody[msgspec.Raw]).decode


def generate_salts() -> Iterator[str]:
    """Yield random salts. They are generated in bulk because each system call releases the GIL."""
    while True:
        random_text = token_urlsafe(12 * 256)
        yield from (random_text[start : start + 16] for start in range(0, len(random_text), 16))


def serialize_event(event: Event, previous_hash: str, salt_generator: Iterator[str]) -> StoredEvent:
    texts = [text.json for text in event.texts]
    salts = list(islice(salt_generator, len(texts)))
    digests = [compute_digest(salt + text) for salt, text in zip(salts, texts, strict=True)]
    body = encode_canonical_json(
        EventBody(
            FORMAT_VERSION,
            event.seq,
            event.at,
            event.kind,
            event.actor,
            previous_hash,
            event.changes,
            digests,
            event.subject,
        )
    )
    return StoredEvent(event.seq, sha256(body).hexdigest(), body.decode(), texts, salts, event.at)


def deserialize_event(stored_event: StoredEvent, max_changes: int | None = None) -> Event:
    body = decode_body(stored_event.body)
    if body.v > FORMAT_VERSION:
        raise ValueError(f"event {stored_event.seq} has format {body.v}, which needs a later release of Cordon")
    changes = [
        msgspec.convert(c, _CHANGE_TYPES_BY_TAG[c["change"]])
        for c in map(msgspec.json.decode, body.changes[:max_changes])
    ]
    texts = [Value.from_data(msgspec.json.decode(text)) for text in stored_event.texts]
    return Event(body.seq, body.at, body.actor, body.subject, changes, texts)


def count_changes(stored_event: StoredEvent) -> int:
    return len(decode_body(stored_event.body).changes)


def read_events(graph: Graph, first_seq: int, last_seq: int) -> list[StoredEvent]:
    return _query_events(
        graph, "MATCH (e:Event) WHERE e.seq >= $first AND e.seq <= $last", {"first": first_seq, "last": last_seq}
    )


def read_events_by_seq(graph: Graph, seqs: Sequence[int]) -> list[StoredEvent]:
    return _query_events(graph, "UNWIND $seqs AS seq MATCH (e:Event {seq: seq})", {"seqs": seqs})


def _query_events(graph: Graph, match_clause: str, parameters: Parameters) -> list[StoredEvent]:
    # Neither JSON nor a salt contains a newline.
    columns = r"e.seq, e.hash, e.body, string.join(e.texts, '\n'), string.join(e.salts, '\n'), e.at"
    rows = graph.query_rows(f"{match_clause} RETURN {columns}", parameters)
    return sorted(
        StoredEvent(seq, hash_, body, _split_lines(texts), _split_lines(salts), at)
        for seq, hash_, body, texts, salts, at in rows
    )


def format_field_fragment(field_name: str, value: str) -> str:
    """Return the substring of a body that has `value` in the field `field_name`, at any depth.

    Substring search is safe because bodies are canonical JSON and contain no user text.
    """
    return f'"{field_name}":{encode_canonical_json(value).decode()}'


def format_tag_fragment(tag_prefix: str) -> str:
    """Return the substring of a body that has a change whose tag starts with `tag_prefix`."""
    return format_field_fragment("change", tag_prefix).removesuffix('"')


def find_event_seqs(
    graph: Graph,
    first_seq: int,
    last_seq: int,
    fragments: Sequence[str],
    max_rows: int,
    any_fragments: Sequence[str] = (),
) -> list[int]:
    """Return the seqs of the latest `max_rows` matching events from `first_seq` to `last_seq`, newest first.

    A body matches if it contains all `fragments` and, if there are `any_fragments`, one of those.
    """
    conditions, parameters = _build_body_conditions(fragments, any_fragments)
    query = (
        f"MATCH (e:Event) WHERE {' AND '.join(['e.seq >= $first AND e.seq <= $last', *conditions])} "
        "RETURN e.seq ORDER BY e.seq DESC LIMIT $max_rows"
    )
    rows = graph.query_rows(query, {"first": first_seq, "last": last_seq, "max_rows": max_rows, **parameters})
    return [seq for [seq] in rows]


def filter_event_seqs(
    graph: Graph, seqs: list[int], fragments: Sequence[str] = (), any_fragments: Sequence[str] = ()
) -> list[int]:
    """Return those of `seqs` whose bodies match `fragments` and `any_fragments`, as in `find_event_seqs`."""
    conditions, parameters = _build_body_conditions(fragments, any_fragments)
    if not (seqs and conditions):
        return seqs
    query = f"UNWIND $seqs AS seq MATCH (e:Event {{seq: seq}}) WHERE {' AND '.join(conditions)} RETURN seq"
    return [seq for [seq] in graph.query_rows(query, {"seqs": seqs, **parameters})]


def _build_body_conditions(fragments: Sequence[str], any_fragments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Return the Cypher conditions on the event `e`, and their parameters."""
    parameters = {f"f{index}": fragment for index, fragment in enumerate([*fragments, *any_fragments])}
    conditions = [f"e.body CONTAINS ${name}" for name in parameters]
    if any_fragments:
        conditions[len(fragments) :] = [f"({' OR '.join(conditions[len(fragments) :])})"]
    return conditions, parameters


def get_event_hash(graph: Graph, seq: int) -> str:
    """Return an empty string if the graph has no event `seq`."""
    return next((stored_event.hash for stored_event in read_events(graph, seq, seq)), "")


def get_event_time(graph: Graph, seq: int) -> int:
    return int(graph.query_rows("MATCH (e:Event {seq: $seq}) RETURN e.at", {"seq": seq})[0][0]) if seq else 0


def find_seq_at_time(graph: Graph, time: int, last_seq: int, setbacks: Sequence[ClockSetback]) -> int:
    """Return the latest seq up to `last_seq` whose time is not after `time`, or 0. Time is monotonic between
    `setbacks`.
    """
    low = max((setback.seq for setback in setbacks if setback.at <= time and setback.seq <= last_seq), default=0)
    high = min([last_seq + 1, *(setback.seq for setback in setbacks if setback.seq > low)])
    query = "UNWIND $probes AS seq MATCH (e:Event {seq: seq}) RETURN seq, e.at"
    return bisect_with_query(graph, query, time, low, high)


def confirm_event(graph: Graph, seq: int, hash_: str) -> bool:
    """Return whether event `seq` has `hash_`. If writes need confirmation, ask in a write, because only a write can be
    awaited.
    """
    query, parameters = "MATCH (e:Event {seq: $seq}) WHERE e.hash = $hash", {"seq": seq, "hash": hash_}
    if connection.needs_confirmation(graph.name):
        return bool(graph.write(f"{query} WITH e {MATCH_HEAD} SET h.pulse = rand() RETURN 1", parameters))
    return bool(graph.query_rows(f"{query} RETURN 1", parameters))


def _split_lines(text: str) -> list[str]:
    return text.split("\n") if text else []
