"""Reads the leader changes and change tags of events, without their texts."""

from collections.abc import Sequence
from threading import Lock
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache

from memory.domain.facts.changes import BeliefChanged
from memory.storage.engine import Parameters, build_concat_expression
from memory.storage.event_log import EventBody
from memory.storage.reader import Reader

LARGE_BODY_LENGTH = 100_000
MAX_CACHED_CHANGES = 500_000
LEADER_CHANGE_TAG = str(BeliefChanged.__struct_config__.tag)

_SHORT_BODY = f"CASE WHEN size(body) < {LARGE_BODY_LENGTH} THEN body ELSE '' END"
# `size` reads the whole string, and CASE evaluates every branch, so a cached event's body is dropped beforehand.
_SELECT_EVENT = (
    "WITH e, CASE WHEN e.hash IN $cached_hashes THEN '' ELSE e.body END AS body "
    f"WITH {build_concat_expression('e.seq', 'e.hash', _SHORT_BODY)} AS doc"
)


class ChangeFields(msgspec.Struct, frozen=True, gc=False):
    """A change's tag and, for a `BeliefChanged`, its fields. Other changes may use these names for other types."""

    change: str
    fact: Any = None
    replaces: Any = None
    previous_subject: Any = msgspec.field(name="left", default=None)


class EventSummary(NamedTuple):
    seq: int
    at: int
    actor: str
    tags: frozenset[str]
    leader_changes: list[ChangeFields]


_decode_body = msgspec.json.Decoder(EventBody[ChangeFields]).decode
_lock = Lock()
_large_summaries = LRUCache[tuple[str, str], EventSummary](
    MAX_CACHED_CHANGES, getsizeof=lambda summary: min(len(summary.leader_changes) + 1000, MAX_CACHED_CHANGES)
)
"""By graph and event hash. A large event spans many pages, and would otherwise be fetched and parsed for each."""


def query_summaries(reader: Reader, match_clause: str, parameters: Parameters) -> list[EventSummary]:
    """Return the summary of each event that `match_clause` binds to `e`, in order."""
    with _lock:
        cached_hashes = [hash_ for graph_name, hash_ in _large_summaries if graph_name == reader.graph.name]
    docs = reader.query_docs(f"{match_clause} {_SELECT_EVENT}", cached_hashes=cached_hashes, **parameters)
    rows = (doc.split(" ", 2) for doc in docs)
    summaries = (
        _parse_summary(body) if body else _load_large_summary(reader, int(seq), hash_) for seq, hash_, body in rows
    )
    return sorted(summaries, key=lambda summary: summary.seq)


def load_summaries(reader: Reader, seqs: Sequence[int]) -> list[EventSummary]:
    return query_summaries(reader, "UNWIND $seqs AS seq MATCH (e:Event {seq: seq})", {"seqs": seqs}) if seqs else []


def _load_large_summary(reader: Reader, seq: int, hash_: str) -> EventSummary:
    with _lock:
        summary = _large_summaries.get((reader.graph.name, hash_))
    if summary is None:
        [body] = reader.query_docs("MATCH (e:Event {seq: $seq}) WITH e.body AS doc", seq=seq)
        summary = _parse_summary(body)
        with _lock:
            _large_summaries[reader.graph.name, hash_] = summary
    return summary


def _parse_summary(body_json: str) -> EventSummary:
    body = _decode_body(body_json)
    tags = frozenset(change.change for change in body.changes)
    leader_changes = [change for change in body.changes if change.change == LEADER_CHANGE_TAG]
    return EventSummary(body.seq, body.at, body.actor.name, tags, leader_changes)
