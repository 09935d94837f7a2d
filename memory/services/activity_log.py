"""Load the activity log: operational events in order of arrival, in the style of ICS form 214."""

from collections.abc import Iterator
from typing import NamedTuple

from memory.domain.events import Event
from memory.domain.facts.changes import ReportReceived
from memory.domain.leases import changes as lease_changes
from memory.domain.llm_jobs.changes import ObservationReceived
from memory.domain.roster.changes import CallLogged
from memory.services.audit import AuditQuery
from memory.services.audit_log import AuditRow, build_audit_rows, search_logged_events
from memory.services.caller import Caller

MAX_ACTIVITY_EVENTS = 2000


class ActivityRow(NamedTuple):
    """`author` is the team or person that the entry is from. `observed_at` is None unless the author gave it."""

    event: Event
    author: str
    observed_at: int | None
    text: str


class ActivityLog(NamedTuple):
    """`rows` are oldest first, and cover the arrival times from `start` to `end`. `start` is None without rows."""

    rows: list[ActivityRow]
    resources: list[str]
    start: int | None
    end: int
    older_cursor: int | None


def load_activity_log(caller: Caller, query: AuditQuery) -> ActivityLog:
    """Load the latest MAX_ACTIVITY_EVENTS events that match `query`, without exercise, assistant and import rows."""
    reader = caller.create_reader()
    logged_events, older_cursor = search_logged_events(reader, query, MAX_ACTIVITY_EVENTS)
    audit_rows = build_audit_rows(reader, [entry for entry in reversed(logged_events) if _is_operational(entry.event)])
    first_at, last_at = (logged_events[-1].event.at, logged_events[0].event.at) if logged_events else (None, None)
    return ActivityLog(
        rows=list(map(_build_row, audit_rows)),
        resources=sorted({name for row in audit_rows for name in _iterate_participants(row.event)}),
        start=first_at if older_cursor or query.since is None else query.since,
        end=last_at if query.before and last_at else min(query.until or reader.now, reader.now),
        older_cursor=older_cursor,
    )


def _is_operational(event: Event) -> bool:
    report = event.changes[0]
    is_imported_row = isinstance(report, ReportReceived) and report.writer != event.actor.name and not report.typed_by
    return not (is_imported_row or event.kind.startswith(("exercise.", "turn.")))


def _build_row(audit_row: AuditRow) -> ActivityRow:
    event, lines = audit_row.event, audit_row.lines
    if audit_row.omitted_change_count:
        lines = [
            *lines,
            f"And {audit_row.omitted_change_count:,} more changes: see event {event.seq} in the audit log.",
        ]
    match event.changes[0]:
        case (
            ReportReceived(writer=author, observed_at=observed_at)
            | ObservationReceived(writer=author, observed_at=observed_at)
            | lease_changes.CheckedIn(agent=author, sent_at=observed_at)
        ):
            return ActivityRow(event, author, observed_at, " ".join(lines))
    return ActivityRow(event, event.actor.name, None, " ".join(lines))


def _iterate_participants(event: Event) -> Iterator[str]:
    """Yield the actor of `event`, and each team that it was entered for or whose assignment it concerns."""
    if event.actor.kind != "system" and not event.kind.startswith(("access.", "policy.", "tenant.")):
        yield event.actor.name
    for change in event.changes:
        match change:
            case (
                ReportReceived(writer=name)
                | ObservationReceived(writer=name)
                | CallLogged(agent=name)
                | lease_changes.CheckedIn(agent=name)
                | lease_changes.LeaseGranted(holder=name)
                | lease_changes.LeaseEnded(holder=name)
                | lease_changes.WelfareChanged(holder=name)
            ):
                yield name
