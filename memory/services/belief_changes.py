"""List the changes of believed values, oldest first."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from memory.domain.errors import ConflictError
from memory.domain.facts.records import Belief, Fact
from memory.domain.names import Name
from memory.services.caller import Caller
from memory.services.log_cursors import FIRST_PAGE, LogCursor, format_cursor, parse_cursor
from memory.services.routes import route
from memory.services.schemas import MAX_PAGE_SIZE, InputSchema, InputTime, OutputTime, Page, UnsignedInt
from memory.storage.reader import Reader
from memory.storage.transitions import from_histories, from_log
from memory.storage.transitions.event_summaries import EventSummary, load_summaries
from memory.storage.transitions.transition import MAX_OFFSET, Position, Transition, TransitionBatch

MAX_HISTORY_BELIEFS = 500
"""If more beliefs have changed and the query has no `subject`, reading the log is cheaper than merging histories."""
MAX_TRANSITIONS_PER_PAGE = 20_000
MAX_LOG_EVENTS_PER_PAGE = 200_000
MIN_BATCH_SIZE = 32

_HISTORY_CURSOR, _LOG_CURSOR = "h", "e"

Cause = Literal["report", "retraction", "revocation", "reinstatement", "promotion", "reversal", "merge", "unmerge"]
_CAUSES_BY_TAG: dict[str, Cause] = {
    "source.revoked": "revocation",
    "source.reinstated": "reinstatement",
    "subjects.merged": "merge",
    "subjects.separated": "unmerge",
    "facts.promoted": "promotion",
    "facts.reopened": "reversal",
    "fact.retracted": "retraction",
}


class ChangeQuery(InputSchema):
    model_config = ConfigDict(strict=False)

    after: UnsignedInt | None = Field(default=None, description="A seq, exclusive.")
    since: InputTime | None = None
    subject: Name | None = None
    predicate: Name | None = None
    limit: int = Field(default=100, ge=1, le=MAX_PAGE_SIZE)
    cursor: LogCursor = FIRST_PAGE

    @model_validator(mode="after")
    def _validate_exclusive_fields(self) -> Self:
        if self.after is not None and self.since is not None:
            raise ValueError("give `after` or `since`, not both")
        return self


class BeliefChangeView(BaseModel):
    subject: str = Field(description="Its name at the time.")
    predicate: str
    before: Any = Field(description="Null if nothing was believed.")
    after: Any = Field(description="Null if nothing is believed any longer.")
    seq: int
    at: OutputTime
    before_fact: str | None
    after_fact: str | None
    writer: str | None = Field(description="Of `after_fact`.")
    cause: Cause
    actor: str = Field(description="Who made the call that caused the change.")


class BeliefChanges(Page[BeliefChangeView]):
    seq: int = Field(description="The end of the log. Once `next` is null, send it as `after` to get later changes.")


class _ValueChange(NamedTuple):
    transition: Transition
    predicate: str
    old_fact: Fact | None
    new_fact: Fact | None


@route("GET /changes", tag="knowledge")
def list_changes(caller: Caller, query: ChangeQuery) -> BeliefChanges:
    """List changes of believed values, oldest first. A page may be short, so continue until `next` is null."""
    reader = caller.create_reader()
    start, cursor_kind = _resolve_start(reader, query)
    batch_size = max(query.limit + 1, MIN_BATCH_SIZE)
    beliefs = None if cursor_kind == _LOG_CURSOR else _list_changed_beliefs(reader, query, start, cursor_kind)
    if beliefs is None:
        cursor_kind, batches = _LOG_CURSOR, from_log.iterate_log_transitions(reader, start, query.predicate, batch_size)
    else:
        cursor_kind = _HISTORY_CURSOR
        batches = from_histories.iterate_history_transitions(reader, beliefs, start, batch_size)
    changes, transition_count, end = list[_ValueChange](), 0, None
    for batch in batches:
        changes += _iterate_value_changes(reader, query, batch)
        transition_count += len(batch.transitions)
        if len(changes) > query.limit:
            end = changes[query.limit - 1].transition.position
            break
        if transition_count >= MAX_TRANSITIONS_PER_PAGE or (
            beliefs is None and batch.end.seq - start.seq >= MAX_LOG_EVENTS_PER_PAGE
        ):
            end = batch.end
            break
    return BeliefChanges(
        items=_build_views(reader, changes[: query.limit]),
        next=format_cursor(reader, end.seq, cursor_kind, end.offset) if end else None,
        seq=reader.seq,
    )


def _resolve_start(reader: Reader, query: ChangeQuery) -> tuple[Position, str | None]:
    """Return the position to read after, and the kind of the query's cursor if it has one."""
    if query.cursor != FIRST_PAGE:
        seq, kind, offset = parse_cursor(reader, query.cursor)
        return Position(seq, offset), kind
    seq = (query.after or 0) if query.since is None else reader.find_seq(query.since - 1)
    if seq > reader.seq:
        raise ConflictError("log_behind", f"`after` is {seq}, but the log ends at {reader.seq}.", seq=reader.seq)
    return Position(seq, MAX_OFFSET), None


def _list_changed_beliefs(
    reader: Reader, query: ChangeQuery, start: Position, cursor_kind: str | None
) -> list[Belief] | None:
    """Return the beliefs whose histories have the query's changes, or None if the log should be read instead."""
    if query.subject:
        return from_histories.list_changed_subject_beliefs(reader, start.next_seq, query.subject, query.predicate)
    # The two sources order one event's changes differently, so the source can be chosen only between events.
    can_read_log = cursor_kind is None or start.offset == MAX_OFFSET
    return from_histories.list_changed_beliefs(
        reader, start.next_seq, query.predicate, MAX_HISTORY_BELIEFS if can_read_log else None
    )


def _iterate_value_changes(reader: Reader, query: ChangeQuery, batch: TransitionBatch) -> Iterator[_ValueChange]:
    fact_ids = {fact_id for item in batch.transitions for fact_id in (item.old_fact, item.new_fact) if fact_id}
    facts: dict[str | None, Fact] = {fact.id: fact for fact in reader.load_facts_with_values(list(fact_ids))}
    subject_names = reader.aliases.list_equivalent_names(query.subject) if query.subject else None
    for transition in batch.transitions:
        old_fact, new_fact = facts.get(transition.old_fact), facts.get(transition.new_fact)
        if (
            (fact := new_fact or old_fact)
            and (old_fact and old_fact.value) != (new_fact and new_fact.value)
            and query.predicate in (None, fact.predicate)
            and (subject_names is None or transition.subject in subject_names)
        ):
            yield _ValueChange(transition, fact.predicate, old_fact, new_fact)


def _build_views(reader: Reader, changes: Sequence[_ValueChange]) -> list[BeliefChangeView]:
    seqs = list({change.transition.position.seq for change in changes})
    events = {event.seq: event for event in load_summaries(reader, seqs)}
    texts = reader.load_texts(
        (fact.seq, fact.text) for change in changes for fact in (change.old_fact, change.new_fact) if fact
    )
    return [
        BeliefChangeView(
            subject=transition.subject,
            predicate=predicate,
            before=texts[old_fact.seq, old_fact.text] if old_fact else None,
            after=texts[new_fact.seq, new_fact.text] if new_fact else None,
            seq=event.seq,
            at=event.at,
            before_fact=transition.old_fact,
            after_fact=transition.new_fact,
            writer=new_fact.writer if new_fact else None,
            cause=_get_cause(event, new_fact),
            actor=event.actor,
        )
        for transition, predicate, old_fact, new_fact in changes
        for event in [events[transition.position.seq]]
    ]


def _get_cause(event: EventSummary, new_fact: Fact | None) -> Cause:
    if new_fact and new_fact.seq == event.seq:
        return "report"
    return next((cause for tag, cause in _CAUSES_BY_TAG.items() if tag in event.tags), "report")
