"""Read facts of any status, and retract them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field

from memory.domain.errors import NotFoundError
from memory.domain.facts import retraction
from memory.domain.facts.records import Belief, Fact, FactStatus, RejectionReason
from memory.domain.leases.records import LeaseHistory, build_lease_history_key
from memory.domain.names import Name
from memory.services.beliefs import BeliefView, get_beliefs_by_fact_id
from memory.services.caller import WRITERS, Caller
from memory.services.formatting import get_significant_delay
from memory.services.routes import route
from memory.services.schemas import InputSchema, Listing, NonBlankText, OutputTime, Page, SearchText, Written, take_page
from memory.services.temporal_queries import PRESENT, Known
from memory.storage.reader import Reader


class DisputeQuery(Known, Listing):
    subject: Name | None = None
    predicate: Name | None = None


class FactQuery(DisputeQuery):
    status: FactStatus | None = None
    source: Name | None = None
    writer: Name | None = None
    stale: bool | None = None
    q: SearchText | None = Field(default=None, description="Words of its subject, predicate or value.")


class RetractIn(InputSchema):
    reason: NonBlankText


class RetractAnswer(Written):
    status: FactStatus


class FactView(BaseModel):
    id: str
    subject: str = Field(description="As it was written, even if that has been merged into another.")
    predicate: str
    value: Any
    status: FactStatus
    stale: bool = Field(description="Something that it cites is not believed, or is itself stale.")
    reason: RejectionReason | None = Field(description="Why it was held back or refused on arrival.")
    former_holder: bool = Field(description="It was fenced, and its writer had led the subject at that epoch.")
    writer: str
    source: str
    typed_by: str | None = Field(description="The coordinator who entered it on the writer's behalf.")
    report: str
    note: str | None
    seq: int
    epoch: int | None
    received_at: OutputTime
    observed_at: OutputTime | None
    effective_at: OutputTime
    hedged: bool
    derived_from: list[str]
    contradicts: str | None = Field(description="The fact that was believed when this one was held back.")
    promoted_by: str | None
    retracted_by: list[str]

    @property
    def is_valid_basis(self) -> bool:
        return self.status == "active" and not self.stale

    @property
    def delay_ms(self) -> int:
        return get_significant_delay(self.effective_at, self.received_at)


class DisputeView(BaseModel):
    fact: FactView
    belief: BeliefView


@route("POST /facts/{id}/retract", tag="work", operation_id="retract")
def retract_fact(caller: Caller, fact_id: str, payload: RetractIn) -> RetractAnswer:
    """Retract a fact, as its writer or a coordinator. Facts derived from it become stale."""
    caller.require_role(WRITERS)
    result = caller.commit(retraction.retract_fact, fact_id, payload.reason)
    return RetractAnswer.from_result(result, status=result.value)


@route("GET /facts/{id}", tag="knowledge")
def get_fact(caller: Caller, fact_id: str, query: Known = PRESENT) -> FactView:
    reader = query.create_reader(caller)
    if views := build_fact_views(reader, reader.get_records(Fact, [fact_id])):
        return views[0]
    raise NotFoundError("fact")


@route("GET /facts", tag="knowledge")
def list_facts(caller: Caller, query: FactQuery) -> Page[FactView]:
    """List facts, believed or not. `status=active&stale=true` returns the conclusions that need review."""
    reader = query.create_reader(caller)
    facts, cursor = take_page(((fact.n, fact) for fact in iterate_matching_facts(reader, query)), query.limit)
    return Page(items=build_fact_views(reader, facts), next=cursor)


@route("GET /disputes", tag="knowledge")
def list_disputes(caller: Caller, query: DisputeQuery) -> Page[DisputeView]:
    """List quarantined facts, each with the belief that it contradicts."""
    reader = query.create_reader(caller)
    facts, cursor = take_page(((fact.n, fact) for fact in iterate_disputed_facts(reader, query)), query.limit)
    beliefs_by_fact_id = get_beliefs_by_fact_id(reader, facts)
    return Page(
        items=[DisputeView(fact=fact, belief=beliefs_by_fact_id[fact.id]) for fact in build_fact_views(reader, facts)],
        next=cursor,
    )


def iterate_disputed_facts(reader: Reader, query: DisputeQuery) -> Iterator[Fact]:
    quarantined = iterate_matching_facts(reader, FactQuery.model_construct(**dict(query), status="quarantined"))
    return (
        fact
        for fact in quarantined
        if (belief := reader.get_record(Belief, fact.slot)) and belief.value not in (None, fact.value)
    )


def iterate_matching_facts(reader: Reader, query: FactQuery) -> Iterator[Fact]:
    immutable_filters = {
        name: value for name in ("subject", "predicate", "source", "writer") if (value := getattr(query, name))
    }
    allowed_values = {
        name: reader.aliases.list_equivalent_names(value) if name == "subject" else [value]
        for name, value in immutable_filters.items()
    }
    chunk_size, newest_first = query.limit + 1, query.newest_first
    if query.q is not None:
        chunks = reader.search_records(Fact, query.q, query.cursor, chunk_size, newest_first=newest_first)
    else:
        # The `standing` and `stale` columns hold current state, so they cannot filter a read of the past.
        stored_status = "eligible" if query.status in ("active", "superseded") else query.status
        mutable_filters = (
            {} if reader.is_historical else {"standing": stored_status, "stale": 1 if query.stale else None}
        )
        chunks = reader.scan_records(
            Fact, query.cursor, chunk_size, newest_first=newest_first, **immutable_filters, **mutable_filters
        )
    for chunk in chunks:
        reader.prefetch_records((Belief, fact.slot) for fact in chunk)
        for fact in chunk:
            status = fact.get_status(reader.get_record(Belief, fact.slot))
            is_match = query.status in (None, status) and query.stale in (None, fact.is_stale)
            if is_match and all(getattr(fact, name) in values for name, values in allowed_values.items()):
                yield fact


def load_fact_views_by_id(reader: Reader, ids: Iterable[str | None]) -> dict[str, FactView]:
    return {
        view.id: view
        for view in build_fact_views(reader, reader.get_records(Fact, {fact_id for fact_id in ids if fact_id}))
    }


def build_fact_views(reader: Reader, facts: Sequence[Fact]) -> list[FactView]:
    lease_keys = [key for fact in facts if fact.reason == "fenced" for key in _list_lease_history_keys(reader, fact)]
    reader.prefetch_records([*((Belief, fact.slot) for fact in facts), *((LeaseHistory, key) for key in lease_keys)])
    texts = reader.load_texts(
        (fact.seq, index) for fact in facts for index in (fact.text, fact.note) if index is not None
    )
    return [
        FactView(
            id=fact.id,
            subject=fact.subject,
            predicate=fact.predicate,
            value=texts[fact.seq, fact.text],
            status=fact.get_status(reader.get_record(Belief, fact.slot)),
            stale=fact.is_stale,
            reason=fact.reason,
            former_holder=fact.reason == "fenced" and find_writer_lease(reader, fact) is not None,
            writer=fact.writer,
            source=fact.source,
            typed_by=fact.typed_by,
            report=fact.report,
            note=None if fact.note is None else texts[fact.seq, fact.note],
            seq=fact.seq,
            epoch=fact.epoch,
            received_at=fact.at,
            observed_at=fact.observed_at,
            effective_at=fact.effective_at,
            hedged=fact.hedged,
            derived_from=list(fact.cites),
            contradicts=fact.contradicts,
            promoted_by=promotion.by if (promotion := fact.promotion) else None,
            retracted_by=fact.retracted_by,
        )
        for fact in facts
    ]


def find_writer_lease(reader: Reader, fact: Fact) -> LeaseHistory | None:
    """Return the lead lease with `fact.epoch`, if `fact.writer` had held it under any alias of the subject."""
    leases = reader.get_records(LeaseHistory, _list_lease_history_keys(reader, fact))
    return next((lease for lease in leases if lease.holder == fact.writer and lease.seq < fact.seq), None)


def _list_lease_history_keys(reader: Reader, fact: Fact) -> list[str]:
    names = reader.aliases.as_of(fact.seq).list_equivalent_names(fact.subject)
    return [build_lease_history_key(name, fact.epoch) for name in names] if fact.epoch else []
