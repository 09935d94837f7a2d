"""List the reports and check-ins that coordinators have entered."""

from itertools import chain
from typing import NamedTuple

from memory.domain.events import Event
from memory.domain.facts.changes import ReportReceived
from memory.domain.leases.changes import CheckedIn
from memory.domain.roster.records import OperatorEventIndex
from memory.services.caller import Caller
from memory.services.event_descriptions import MAX_CHANGES, describe_events
from memory.services.facts import FactView, load_fact_views_by_id
from memory.services.formatting import get_significant_delay
from memory.services.schemas import InputSchema, UnsignedInt, take_page
from memory.storage.event_log import deserialize_event, read_events_by_seq

PAGE_SIZE = 20


class RadioLogQuery(InputSchema):
    cursor: UnsignedInt = 0


class RadioLogEntry(NamedTuple):
    """A report with its `note` and the current state of its `facts`, or a check-in that `lines` describes."""

    event: Event
    report: ReportReceived | None
    facts: list[FactView]
    note: str | None
    lines: list[str]

    @property
    def heard_at(self) -> int | None:
        """The time at which the team was heard, if that is significantly earlier than the entry."""
        change = self.event.changes[0]
        time = self.report.observed_at if self.report else change.sent_at if isinstance(change, CheckedIn) else None
        return time if time is not None and get_significant_delay(time, self.event.at) else None


class RadioLogPage(NamedTuple):
    entries: list[RadioLogEntry]
    total_count: int
    older_cursor: str | None


def load_radio_log(caller: Caller, query: RadioLogQuery) -> RadioLogPage:
    """Return one page of the entries of all coordinators, newest first."""
    reader = caller.create_reader()
    chunks = reader.scan_records(OperatorEventIndex, query.cursor, PAGE_SIZE + 1, newest_first=True, kind="entry")
    seqs, older_cursor = take_page(((index.n, index.n) for index in chain.from_iterable(chunks)), PAGE_SIZE)
    events = [deserialize_event(stored, MAX_CHANGES + 1) for stored in reversed(read_events_by_seq(reader.graph, seqs))]
    reports = {event.seq: change for event in events if isinstance(change := event.changes[0], ReportReceived)}
    facts = load_fact_views_by_id(reader, (claim.fact for report in reports.values() for claim in report.claims))
    check_ins = describe_events(reader, [event for event in events if event.seq not in reports])
    lines_by_seq = {event.seq: lines for event, lines in check_ins}

    def build_entry(event: Event) -> RadioLogEntry:
        if (report := reports.get(event.seq)) is None:
            return RadioLogEntry(event, None, [], None, lines_by_seq[event.seq])
        note = None if report.note is None else event.texts[report.note].data
        return RadioLogEntry(event, report, [facts[claim.fact] for claim in report.claims], note, [])

    return RadioLogPage(list(map(build_entry, events)), reader.count_radio_entries(), older_cursor)
