"""Describe one event, and compare its subjects before and after it. A long event is split into parts."""

from collections.abc import Iterator
from itertools import batched
from math import ceil
from typing import Any, NamedTuple

import msgspec

from memory.domain.errors import NotFoundError
from memory.domain.events import Event
from memory.domain.facts.changes import BeliefChanged
from memory.domain.facts.records import Fact
from memory.domain.facts.status_changes import StalenessChanged
from memory.domain.leases.records import Subject
from memory.domain.merges.changes import MergeUndone, SubjectsMerged
from memory.domain.names import Name
from memory.services.board import Board
from memory.services.caller import Caller
from memory.services.event_descriptions import MAX_CHANGES, describe_events
from memory.services.formatting import format_value
from memory.services.schemas import InputSchema, UnsignedInt
from memory.services.temporal_queries import Known
from memory.storage.event_log import deserialize_event, read_events
from memory.storage.reader import Reader

PART_SIZE = 120

type _Reference = tuple[type[Subject | Fact], str]


class EventEffectsQuery(InputSchema):
    """`cursor` is the index of a part. `subject` selects the first change, and the comparison of that subject."""

    cursor: UnsignedInt = 0
    subject: Name | None = None


class EventEffects(NamedTuple):
    """One part of an event. `state_changes` holds (subject, label, before, after)."""

    lines: list[str]
    state_changes: list[tuple[str, str, str | None, str | None]]
    stored_changes: list[dict[str, Any]]
    part_count: int


def load_event_effects(caller: Caller, seq: int, query: EventEffectsQuery) -> EventEffects:
    reader = caller.create_reader()
    if not 0 < seq <= reader.seq:
        raise NotFoundError("event")
    event = deserialize_event(read_events(reader.graph, seq, seq)[0])
    part_range = slice(query.cursor * PART_SIZE, (query.cursor + 1) * PART_SIZE)
    if query.subject:
        changes = event.changes[:1]
        references: list[_Reference] = [(Subject, query.subject)]
    else:
        changes, references = event.changes, list(dict.fromkeys(_iterate_references(event)))
    reader_before, reader_after = (Known(at_seq=state_seq).create_reader(caller) for state_seq in (seq - 1, seq))
    subjects = _resolve_subjects(reader_after, references[part_range])
    # A merge or its reversal changes the subject that a name means, so compare both.
    subjects = list(dict.fromkeys([*subjects, *map(reader_after.aliases.resolve_name, subjects)]))
    before, after = (
        dict(_iterate_subject_state(state_reader, subjects)) for state_reader in (reader_before, reader_after)
    )
    event_batches = [
        msgspec.structs.replace(event, changes=list(batch))
        for batch in batched(changes[part_range], MAX_CHANGES, strict=False)
    ]
    return EventEffects(
        lines=[
            line for description in describe_events(reader, event_batches, with_ids=True) for line in description.lines
        ],
        state_changes=[
            (*key, before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)
        ],
        stored_changes=msgspec.to_builtins(changes[part_range]),
        part_count=ceil(max(len(changes), len(references)) / PART_SIZE),
    )


def _iterate_references(event: Event) -> Iterator[_Reference]:
    """Yield each subject whose lead or beliefs `event` may have changed, or a fact of that subject."""
    if event.subject:
        yield Subject, event.subject
    for change in event.changes:
        match change:
            case BeliefChanged(fact_id, replaced_id):
                yield Fact, fact_id or replaced_id or ""
            case StalenessChanged(stale_ids, fresh_ids):
                yield from ((Fact, fact_id) for fact_id in (*stale_ids, *fresh_ids))
            case SubjectsMerged(alias) | MergeUndone(alias):
                yield Subject, alias
            case _ if subject := getattr(change, "subject", None):
                yield Subject, subject


def _resolve_subjects(reader: Reader, references: list[_Reference]) -> list[str]:
    reader.prefetch_records(references)
    return [
        key if record_type is Subject else reader.require_record(Fact, key).canonical_subject
        for record_type, key in references
    ]


def _iterate_subject_state(reader: Reader, subjects: list[str]) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield `((subject, label), text)` for the lead and the beliefs of each of `subjects`, as of `reader.seq`."""
    board = Board(reader)
    for row in board.iterate_rows([subject.name for subject in reader.get_records(Subject, subjects)]):
        yield (row.subject, "in charge"), f"{row.lead.holder} ({row.lead.welfare})" if row.lead else "nobody"
        for predicate, beliefs in row.beliefs.items():
            values = (format_value(belief.value, 300) + " (stale)" * belief.stale for belief in beliefs)
            yield (row.subject, board.policy.get_label(predicate)), ", ".join(values)
