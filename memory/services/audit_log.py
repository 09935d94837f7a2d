"""Load events with their descriptions, for the audit log."""

from collections.abc import Sequence
from typing import NamedTuple

from memory.domain.events import Event
from memory.services.audit import AuditQuery, find_matching_seqs
from memory.services.caller import Caller
from memory.services.event_descriptions import MAX_CHANGES, describe_events
from memory.services.log_statistics import LogStatistics, get_available_statistics
from memory.storage.event_log import count_changes, deserialize_event, read_events_by_seq
from memory.storage.reader import Reader


class LoggedEvent(NamedTuple):
    """An event with only its first MAX_CHANGES changes."""

    event: Event
    hash: str
    omitted_change_count: int


class AuditRow(NamedTuple):
    event: Event
    hash: str
    omitted_change_count: int
    lines: list[str]


class AuditPage(NamedTuple):
    """`rows` are newest first. `statistics` may lag behind `seq`."""

    rows: list[AuditRow]
    older_cursor: int | None
    statistics: LogStatistics
    seq: int


def load_audit_page(caller: Caller, query: AuditQuery, limit: int) -> AuditPage:
    reader = caller.create_reader()
    logged_events, older_cursor = search_logged_events(reader, query, limit)
    return AuditPage(
        build_audit_rows(reader, logged_events, with_ids=True),
        older_cursor,
        get_available_statistics(reader),
        reader.seq,
    )


def search_logged_events(reader: Reader, query: AuditQuery, limit: int) -> tuple[list[LoggedEvent], int | None]:
    """Return up to `limit` matching events, newest first, and the `before` value for the next page."""
    seqs, older_cursor = find_matching_seqs(reader, query, limit)
    return [
        LoggedEvent(
            deserialize_event(stored_event, MAX_CHANGES),
            stored_event.hash,
            max(0, count_changes(stored_event) - MAX_CHANGES),
        )
        for stored_event in reversed(read_events_by_seq(reader.graph, seqs))
    ], older_cursor


def build_audit_rows(reader: Reader, logged_events: Sequence[LoggedEvent], *, with_ids: bool = False) -> list[AuditRow]:
    descriptions = describe_events(reader, [entry.event for entry in logged_events], with_ids=with_ids)
    return [AuditRow(*entry, description.lines) for entry, description in zip(logged_events, descriptions, strict=True)]
