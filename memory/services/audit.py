"""Search the event log for the audit page and exports."""

from itertools import chain, islice
from typing import NamedTuple

from pydantic import ConfigDict, Field

from memory.domain.events import Event
from memory.domain.names import Name
from memory.domain.roster.records import OperatorEventIndex
from memory.domain.values import encode_canonical_json
from memory.services.schemas import InputSchema, InputTime, UnsignedInt
from memory.services.subject_events import build_subject_event_filter
from memory.storage.event_log import (
    deserialize_event,
    filter_event_seqs,
    find_event_seqs,
    format_field_fragment,
    format_tag_fragment,
    read_events_by_seq,
)
from memory.storage.reader import Reader

INITIAL_WINDOW_SIZE = 500
MAX_SCANNED_EVENTS = 250_000


class AuditQuery(InputSchema):
    model_config = ConfigDict(strict=False)

    actor: Name | None = None
    involving: Name | None = Field(default=None, description="A team, whoever typed for it.")
    subject: Name | None = None
    kind: Name | None = Field(default=None, description="The start of the name of any of its changes.")
    since: InputTime | None = None
    until: InputTime | None = None
    before: UnsignedInt | None = None


class EventSearchResult(NamedTuple):
    """(event, hash) pairs, newest first, and the `before` value for the next page."""

    events: list[tuple[Event, str]]
    next_before: int | None


def search_events(reader: Reader, query: AuditQuery, limit: int) -> EventSearchResult:
    seqs, next_before = find_matching_seqs(reader, query, limit)
    stored_events = reversed(read_events_by_seq(reader.graph, seqs))
    return EventSearchResult([(deserialize_event(event), event.hash) for event in stored_events], next_before)


def find_matching_seqs(reader: Reader, query: AuditQuery, limit: int) -> tuple[list[int], int | None]:
    """Return up to `limit` seqs, newest first, and the `before` value for the next page.

    It scans backwards over at most MAX_SCANNED_EVENTS events.
    """
    graph, fragments = reader.graph, _build_search_fragments(query)
    subject_fragments, subject_seqs = build_subject_event_filter(reader, query.subject) if query.subject else ([], ())
    last_seq = min(reader.seq if query.until is None else reader.find_seq(query.until), (query.before or 2**53) - 1)
    first_seq = 1 if query.since is None else reader.find_seq(query.since - 1) + 1
    min_seq = max(first_seq, last_seq - MAX_SCANNED_EVENTS)
    window_size = INITIAL_WINDOW_SIZE if fragments or subject_fragments else limit
    seqs: list[int] = []
    while last_seq >= min_seq and len(seqs) < limit:
        window_start, max_rows = max(min_seq, last_seq - window_size + 1), limit - len(seqs)
        window_seqs = {
            *find_event_seqs(graph, window_start, last_seq, fragments, max_rows, subject_fragments),
            *filter_event_seqs(graph, [seq for seq in subject_seqs if window_start <= seq <= last_seq], fragments),
        }
        seqs += sorted(window_seqs, reverse=True)[:max_rows]
        last_seq, window_size = (seqs[-1] if len(seqs) == limit else window_start) - 1, window_size * 4
    return seqs, last_seq + 1 if last_seq >= first_seq else None


def list_operator_events(
    reader: Reader, kind: str, person: str | None, limit: int, max_changes: int | None = None
) -> list[Event]:
    """Return the latest `limit` indexed events of `kind`, optionally only those by `person`, newest first."""
    index_entries = islice(
        chain.from_iterable(
            reader.scan_records(OperatorEventIndex, 0, limit, newest_first=True, kind=kind, person=person)
        ),
        limit,
    )
    return [
        deserialize_event(stored_event, max_changes)
        for stored_event in reversed(read_events_by_seq(reader.graph, [entry.n for entry in index_entries]))
    ]


def _build_search_fragments(query: AuditQuery) -> list[str]:
    """Return the substrings that a matching event body must contain, apart from those for `query.subject`."""
    return [
        *([f'{format_field_fragment("name", query.actor)}}},"at":'] if query.actor else []),
        *([f":{encode_canonical_json(query.involving).decode()}"] if query.involving else []),
        *([format_tag_fragment(query.kind)] if query.kind else []),
    ]
