"""Reads transitions from the log. An offset is an index into an event's leader changes."""

from collections.abc import Iterator, Sequence
from itertools import batched

from memory.domain.facts.records import Fact
from memory.storage.event_log import format_field_fragment
from memory.storage.reader import Reader
from memory.storage.transitions.event_summaries import LEADER_CHANGE_TAG, ChangeFields, EventSummary, query_summaries
from memory.storage.transitions.transition import MAX_OFFSET, Position, Transition, TransitionBatch

MAX_WINDOW_SIZE = 8192

_MATCH_EVENTS = "MATCH (e:Event) WHERE e.seq >= $first AND e.seq <= $last AND e.body CONTAINS $leader_change"
# A report that retracts nothing can change only the predicates that it claims.
_PREDICATE_FILTER = "AND (e.body CONTAINS $predicate OR e.body CONTAINS $retraction OR NOT e.body CONTAINS $report)"


def iterate_log_transitions(
    reader: Reader, after: Position, predicate: str | None, batch_size: int
) -> Iterator[TransitionBatch]:
    """Yield the transitions after `after`, possibly omitting those that are not of `predicate`."""
    parameters = {
        "leader_change": format_field_fragment("change", LEADER_CHANGE_TAG),
        "predicate": format_field_fragment("predicate", predicate or ""),
        "retraction": format_field_fragment("change", "fact.retracted"),
        "report": format_field_fragment("kind", "report.received"),
    }
    match_clause = f"{_MATCH_EVENTS} {_PREDICATE_FILTER if predicate else ''}"
    first_seq, window_size = after.next_seq, batch_size
    while first_seq <= reader.seq:
        last_seq = min(first_seq + window_size - 1, reader.seq)
        events = query_summaries(reader, match_clause, parameters | {"first": first_seq, "last": last_seq})
        for changes in batched(_iterate_changes(events, after), batch_size, strict=False):
            yield TransitionBatch(_build_transitions(reader, changes), changes[-1][0])
        yield TransitionBatch([], Position(last_seq, MAX_OFFSET))
        first_seq = last_seq + 1
        if len(events) < batch_size:
            window_size = min(4 * window_size, MAX_WINDOW_SIZE)


def _iterate_changes(events: Sequence[EventSummary], after: Position) -> Iterator[tuple[Position, ChangeFields]]:
    for event in events:
        for index in range(after.offset + 1 if event.seq == after.seq else 0, len(event.leader_changes)):
            yield Position(event.seq, index), event.leader_changes[index]


def _build_transitions(reader: Reader, changes: Sequence[tuple[Position, ChangeFields]]) -> list[Transition]:
    reader.load_facts_with_values(
        list({fact_id for _, change in changes for fact_id in (change.fact, change.replaces) if fact_id})
    )
    return [
        Transition(
            position,
            change.previous_subject
            or reader.require_record(Fact, change.fact or change.replaces).as_of(position.seq).canonical_subject,
            change.replaces,
            change.fact,
        )
        for position, change in changes
    ]
