"""Read beliefs, current or as of a past time."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel, Field

from memory.domain.facts.records import Belief, Fact
from memory.domain.names import Name
from memory.domain.reserved_names import PLAYBOOK_PREDICATE, is_memory_predicate
from memory.services.caller import Caller
from memory.services.schemas import OutputTime, Page, Paging, take_page
from memory.services.temporal_queries import BitemporalQuery, Known
from memory.storage.reader import Reader


class BeliefQuery(BitemporalQuery, Paging):
    subject: Name | None = None
    predicate: Name | None = None
    memories: bool = Field(default=True, description="False leaves out memories.")


class BeliefView(BaseModel):
    subject: str
    predicate: str
    value: Any
    stale: bool = Field(description="Every fact with this value rests on something that is no longer believed.")
    grave: bool = Field(description="The predicate is critical, and this value is not one of its calm ones.")
    fact: str = Field(description="The highest-ranking fact with this value.")
    writer: str
    source: str
    effective_at: OutputTime
    approved_by: list[str] = Field(description="Every person who voted to approve `fact`. Empty if nobody did.")


def list_beliefs(caller: Caller, query: BeliefQuery) -> Page[BeliefView]:
    return _load_pages(query.create_reader(caller), [query])[0]


def list_current_beliefs(caller: Caller, queries: list[BeliefQuery]) -> list[Page[BeliefView]]:
    """Return a page for each of `queries`, none of which may select a past state."""
    return _load_pages(caller.create_reader(), queries)


def _load_pages(reader: Reader, queries: list[BeliefQuery]) -> list[Page[BeliefView]]:
    subjects = {query.subject for query in queries if query.subject}
    beliefs_by_subject = reader.load_subject_beliefs(subjects) if subjects else {}
    return [_build_page(reader, query, beliefs_by_subject.get(query.subject or "")) for query in queries]


def _build_page(reader: Reader, query: BeliefQuery, subject_beliefs: list[Belief] | None) -> Page[BeliefView]:
    chunks: Iterable[list[Belief]]
    if subject_beliefs is not None:
        chunks = [
            [
                belief
                for belief in subject_beliefs
                if belief.n > query.cursor and query.predicate in (None, belief.predicate)
                if query.memories or not is_memory_predicate(belief.predicate)
            ]
        ]
    else:
        is_memory = None if query.memories else False
        chunks = reader.scan_records(
            Belief, query.cursor, query.limit + 1, subject=query.subject, topic=query.predicate, is_memory=is_memory
        )
    facts, cursor = take_page(
        (pair for chunk in chunks for pair in list_leading_facts(reader, chunk, query.valid_at)), query.limit
    )
    return Page(items=build_views_from_leaders(reader, facts, query.valid_at), next=cursor)


def build_belief_views(reader: Reader, beliefs: Iterable[Belief], valid_at: int | None = None) -> list[BeliefView]:
    ordered = sorted(beliefs, key=lambda belief: belief.n)
    return build_views_from_leaders(
        reader, [fact for _, fact in list_leading_facts(reader, ordered, valid_at)], valid_at
    )


def get_beliefs_by_fact_id(reader: Reader, facts: Sequence[Fact]) -> dict[str, BeliefView]:
    """Map each fact's id to the belief in its slot. Omit facts whose slot has no belief."""
    leaders = [
        leader for _, leader in list_leading_facts(reader, reader.get_records(Belief, {fact.slot for fact in facts}))
    ]
    views = {leader.slot: view for leader, view in zip(leaders, build_views_from_leaders(reader, leaders), strict=True)}
    return {fact.id: views[fact.slot] for fact in facts if fact.slot in views}


def get_past_and_current_belief(caller: Caller, fact_id: str, seq: int) -> tuple[BeliefView | None, BeliefView | None]:
    """Return the belief in the slot of `fact_id` as of `seq`, and the current one."""
    past_reader, current_reader = Known(at_seq=seq).create_reader(caller), caller.create_reader()
    facts = current_reader.get_records(Fact, [fact_id])
    return get_beliefs_by_fact_id(past_reader, facts).get(fact_id), get_beliefs_by_fact_id(current_reader, facts).get(
        fact_id
    )


def list_leading_facts(
    reader: Reader, beliefs: Sequence[Belief], valid_at: int | None = None
) -> list[tuple[int, Fact]]:
    """Return (belief number, leading fact) for each of `beliefs` that has a leading fact at `valid_at`."""
    leaders = {
        fact.slot: fact for fact in reader.load_facts_with_values([belief.fact for belief in beliefs if belief.fact])
    }
    if valid_at is not None and (
        future_slots := {slot for slot, fact in leaders.items() if fact.effective_at > valid_at}
    ):
        leaders = {slot: fact for slot, fact in leaders.items() if slot not in future_slots}
        leaders |= reader.find_slot_leaders(future_slots, valid_at)
    return [(belief.n, leaders[belief.key]) for belief in beliefs if belief.key in leaders]


def rewind_beliefs(reader: Reader, beliefs: Sequence[Belief], valid_at: int | None) -> Sequence[Belief]:
    """Return `beliefs`, each with its leading fact as of `valid_at`."""
    if valid_at is None:
        return beliefs
    leaders = dict(list_leading_facts(reader, beliefs, valid_at))
    return [belief.replace_leader(leaders.get(belief.n), belief.since) for belief in beliefs]


def build_views_from_leaders(reader: Reader, leaders: Sequence[Fact], valid_at: int | None = None) -> list[BeliefView]:
    texts, policy = reader.load_texts((fact.seq, fact.text) for fact in leaders), reader.policy
    stale_disputes = {fact.dispute_key for fact in leaders if fact.is_stale}
    if stale_disputes:
        # An earlier version of a playbook can have the same text and other citations, and does not support it.
        stale_disputes -= reader.filter_supported_disputes(
            {fact.dispute_key for fact in leaders if fact.is_stale and fact.predicate != PLAYBOOK_PREDICATE},
            reader.horizon if valid_at is None else valid_at,
        )
    return [
        BeliefView(
            subject=fact.canonical_subject,
            predicate=fact.predicate,
            value=texts[fact.seq, fact.text],
            stale=fact.dispute_key in stale_disputes,
            grave=policy.is_critical_value(fact.predicate, fact.value),
            fact=fact.id,
            writer=fact.writer,
            source=fact.source,
            effective_at=fact.effective_at,
            approved_by=fact.approved_by,
        )
        for fact in leaders
    ]
