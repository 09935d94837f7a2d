"""Trace a fact's provenance: its citations, the leases involved and the decisions about it."""

from collections.abc import Iterator
from itertools import batched, islice
from typing import Literal

from pydantic import BaseModel, Field

from memory.domain.actions.records import Proposal
from memory.domain.approvals.records import Approval
from memory.domain.errors import NotFoundError
from memory.domain.facts.records import Belief, Fact, Retraction
from memory.domain.leases.records import LeaseHistory
from memory.domain.values import join_key
from memory.services.approvals import ApprovalView, build_approval_views
from memory.services.beliefs import BeliefView, get_beliefs_by_fact_id
from memory.services.caller import Caller
from memory.services.facts import FactView, build_fact_views, find_writer_lease, load_fact_views_by_id
from memory.services.item_counts import CountedPage, take_offset_page
from memory.services.lease_history_views import TenureView, build_lease_history_views, iterate_past_leads
from memory.services.schemas import OutputTime, Paging
from memory.services.source_history import load_sources
from memory.services.temporal_queries import PRESENT, Known
from memory.storage.event_log import get_event_time
from memory.storage.reader import Reader

MAX_CITED_FACTS = 100
MAX_LEASES = 50


class Act(BaseModel):
    """A promotion, rejection or retraction of the fact, or a revocation of a `source` behind it, still in effect."""

    kind: Literal["promoted", "rejected", "retracted", "revoked"]
    by: str
    at: OutputTime
    reason: str | None
    source: str | None = None


class Trace(BaseModel):
    fact: FactView
    writer: str
    source: str
    replaced: FactView | None = Field(description="The belief with another value that it displaced.")
    belief: BeliefView | None = Field(description="What is believed in its place now, which may be itself.")
    cites: list[FactView] = Field(description=f"What it rests on at any depth, nearest first: up to {MAX_CITED_FACTS}.")
    cites_complete: bool
    action: ApprovalView | None = Field(description="The approved action whose execution recorded it.")
    acts: list[Act]
    leases: list[TenureView] = Field(
        description=f"For a fenced fact, the leads from its writer's to today's: the first, and the last {MAX_LEASES}."
    )
    leases_complete: bool


class CitationQuery(Known, Paging):
    """`cursor` is an offset into the cited facts."""


def trace_fact(caller: Caller, fact_id: str, as_of: Known = PRESENT) -> Trace:
    reader = as_of.create_reader(caller)
    fact = _get_fact(reader, fact_id)
    nearest_facts = list(islice(_iterate_cited_facts(reader, fact), MAX_CITED_FACTS + 1))
    basis, cites_complete = nearest_facts[:MAX_CITED_FACTS], len(nearest_facts) <= MAX_CITED_FACTS
    leases, leases_complete = _list_lease_chain(reader, fact) if fact.reason == "fenced" else ([], True)
    replaced_id = _find_replaced_fact_id(caller, fact)
    views = load_fact_views_by_id(reader, (fact.id, replaced_id))
    return Trace(
        fact=views[fact.id],
        writer=fact.writer,
        source=fact.source,
        replaced=views.get(replaced_id or ""),
        belief=get_beliefs_by_fact_id(reader, [fact]).get(fact.id),
        cites=build_fact_views(reader, basis),
        cites_complete=cites_complete,
        action=_find_action(reader, fact),
        acts=[
            *_list_verdicts(reader, fact),
            *_list_retractions(reader, fact),
            *_list_revocations(reader, [fact, *basis]),
        ],
        leases=build_lease_history_views(reader, leases),
        leases_complete=leases_complete,
    )


def list_cited_facts(caller: Caller, fact_id: str, query: CitationQuery) -> CountedPage[FactView]:
    """Return a page of the facts that `fact_id` depends on, nearest first."""
    reader = query.create_reader(caller)
    facts, next_cursor, total_count = take_offset_page(_iterate_cited_facts(reader, _get_fact(reader, fact_id)), query)
    return CountedPage(build_fact_views(reader, facts), next_cursor, total_count)


def _get_fact(reader: Reader, fact_id: str) -> Fact:
    if fact := reader.get_record(Fact, fact_id):
        return fact
    raise NotFoundError("fact")


def _iterate_cited_facts(reader: Reader, fact: Fact) -> Iterator[Fact]:
    """Yield the transitively cited facts, breadth-first."""
    seen_ids: set[str] = set()
    frontier = [fact]
    while ids := list(dict.fromkeys(id_ for citing in frontier for id_ in citing.cites if id_ not in seen_ids)):
        seen_ids.update(ids)
        frontier = []
        for id_batch in batched(ids, MAX_CITED_FACTS + 1, strict=False):
            cited_facts = reader.get_records(Fact, id_batch)
            frontier += cited_facts
            yield from cited_facts


def _find_action(reader: Reader, fact: Fact) -> ApprovalView | None:
    approval = reader.get_record(Approval, fact.report)
    execution = approval and approval.proposal and reader.require_record(Proposal, approval.proposal).execution
    # Any writer can use an approval's id as a report id, so trust only `execution.facts`.
    return (
        build_approval_views(reader, [approval])[0] if approval and execution and fact.id in execution.facts else None
    )


def _find_replaced_fact_id(caller: Caller, fact: Fact) -> str | None:
    before, after = (
        Reader(caller.graph, seq).get_record(Belief, fact.slot) for seq in (fact.ranked_seq - 1, fact.ranked_seq)
    )
    return before.fact if before and after and before.value != after.value == fact.value else None


def _list_lease_chain(reader: Reader, fact: Fact) -> tuple[list[LeaseHistory], bool]:
    """Return lead leases, oldest first, and whether the list is complete.

    Start at the writer's lease or, if it had none, at the lease that fenced the fact.
    """
    writer_lease = lease.as_of(reader.seq) if (lease := find_writer_lease(reader, fact)) else None
    chain = []
    for lease in islice(iterate_past_leads(reader, fact.canonical_subject), MAX_LEASES):
        chain.append(lease)
        if lease.seq <= (writer_lease or fact).seq:
            break
    is_complete = len(chain) < MAX_LEASES
    return [*([writer_lease] if writer_lease and writer_lease not in chain else []), *chain[::-1]], is_complete


def _list_verdicts(reader: Reader, fact: Fact) -> list[Act]:
    verdict = fact.decision
    if verdict is None:
        return []
    reason = (
        None
        if verdict.reason is None
        else reader.load_texts([(verdict.seq, verdict.reason)])[verdict.seq, verdict.reason]
    )
    at = get_event_time(reader.graph, verdict.seq)
    return [Act(kind="promoted" if fact.promotion else "rejected", by=verdict.by or "", at=at, reason=reason)]


def _list_retractions(reader: Reader, fact: Fact) -> list[Act]:
    retractions = reader.get_records(Retraction, [join_key(fact.id, name) for name in fact.retracted_by])
    texts = reader.load_texts((retraction.seq, retraction.reason) for retraction in retractions)
    return [
        Act(kind="retracted", by=retraction.by, at=retraction.at, reason=texts[retraction.seq, retraction.reason])
        for retraction in retractions
    ]


def _list_revocations(reader: Reader, facts: list[Fact]) -> list[Act]:
    revoked = [fact for fact in facts if fact.is_revoked]
    revocations_by_source = {
        source.name: source.revocation
        for source in load_sources(reader, sorted({name for fact in revoked for name in fact.source_names}))
        if source.revocation
        and any(source.name in fact.source_names and source.is_revoked_at(fact.at) for fact in revoked)
    }
    texts = reader.load_texts((revocation.seq, revocation.reason) for revocation in revocations_by_source.values())
    return [
        Act(
            kind="revoked",
            by=revocation.by,
            at=revocation.at,
            reason=texts[revocation.seq, revocation.reason],
            source=name,
        )
        for name, revocation in revocations_by_source.items()
    ]
