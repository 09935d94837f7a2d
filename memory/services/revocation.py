"""Revoke and reinstate sources. A preview runs the same rule in a transaction that is never committed."""

from collections import Counter
from functools import cache

from pydantic import BaseModel, Field

from memory.domain.alerts.changes import EvidenceAdded
from memory.domain.approvals.changes import ApprovalClosed
from memory.domain.approvals.records import Approval
from memory.domain.events import Actor, Change
from memory.domain.facts.changes import BeliefChanged
from memory.domain.facts.records import Fact
from memory.domain.facts.status_changes import SourceRevoked, StalenessChanged
from memory.domain.leases.changes import LeaseEnded
from memory.domain.names import Name
from memory.domain.sources import revocation
from memory.domain.sources.records import Source
from memory.domain.sources.subject_changes import SubjectsRestored, SubjectsWithdrawn
from memory.domain.transaction import Transaction
from memory.services.approvals import ApprovalView, build_approval_views
from memory.services.caller import COORDINATORS, Caller
from memory.services.facts import FactView, build_fact_views, load_fact_views_by_id
from memory.services.garbage_collection import defer_full_collections
from memory.services.routes import route
from memory.services.schemas import InputSchema, InputTime, NonBlankText, OutputTime, Page, Paging, Written, take_page
from memory.storage.reader import Reader


class ReinstateIn(InputSchema):
    reason: NonBlankText
    fingerprint: str | None = Field(
        default=None, max_length=64, description="From a preview. The call is refused if the affected facts differ."
    )


class RevokeIn(ReinstateIn):
    since: InputTime | None = Field(default=None, description="Cover only what was received from this time on.")


class RadiusQuery(Paging):
    since: InputTime | None = None


class ReinstateAnswer(Written):
    count: int = Field(description="The number of facts whose status changed.")


class RevokeAnswer(ReinstateAnswer):
    since: OutputTime | None = Field(description="The start of the revocation in force. A second can only widen it.")


class BeliefShift(BaseModel):
    subject: str
    predicate: str
    before: FactView | None
    after: FactView | None
    grave: bool = Field(description="One of the two values is grave, so an urgent alert would be raised.")


class Preview(Page[FactView]):
    """`items` are the facts that would be revoked or reinstated, with their current status."""

    seq: int
    count: int
    fingerprint: str
    by_writer: dict[str, int]
    belief_count: int
    beliefs: list[BeliefShift] = Field(description="Up to `limit` of `belief_count`, grave ones first.")
    stale_count: int = Field(description="The number of other facts that would become stale.")
    retraction_count: int = Field(description="The number of its retractions that would stop or start applying.")
    approvals: list[ApprovalView] = Field(description="The approvals that would become void.")
    leases: list[str] = Field(description="The subjects that it would lose.")
    executed_actions: list[ApprovalView] = Field(description="The actions already executed on a fact that it revokes.")
    subject_count: int = Field(description="The number of an import's subjects that would leave the board, or return.")
    affected_fact_ids: frozenset[str] = Field(exclude=True, default=frozenset())

    @property
    def writer_counts(self) -> list[tuple[str, int]]:
        # In a template, `by_writer.items` would resolve to the count for an agent named "items".
        return list(self.by_writer.items())


@route("POST /sources/{path:name}/revoke", tag="sources", operation_id="revoke")
def revoke_source(caller: Caller, name: Name, payload: RevokeIn) -> RevokeAnswer:
    """Revoke a source, as a coordinator. Its facts and everything derived from them are withdrawn in one write."""
    caller.require_role(COORDINATORS)
    with defer_full_collections():
        result = caller.commit(revocation.revoke_source, name, payload.reason, payload.since, payload.fingerprint)
    return RevokeAnswer.from_result(result, count=len(result.value.facts), since=result.value.since)


@route("POST /sources/{path:name}/reinstate", tag="sources", operation_id="reinstate")
def reinstate_source(caller: Caller, name: Name, payload: ReinstateIn) -> ReinstateAnswer:
    """Undo a source's revocation, as a coordinator. Facts and beliefs are restored; leases and approvals are not."""
    caller.require_role(COORDINATORS)
    with defer_full_collections():
        result = caller.commit(revocation.reinstate_source, name, payload.reason, payload.fingerprint)
    return ReinstateAnswer.from_result(result, count=len(result.value.facts))


@route("GET /sources/{path:name}/blast-radius", tag="sources", operation_id="blast_radius")
def preview_revocation(caller: Caller, name: Name, query: RadiusQuery) -> Preview:
    """Preview the exact effects of revoking a source."""
    return build_preview(caller, name, query, is_reinstating=False)


@route("GET /sources/{path:name}/reinstatement", tag="sources")
def preview_reinstatement(caller: Caller, name: Name, query: Paging) -> Preview:
    """Preview the exact effects of reinstating a source."""
    return build_preview(caller, name, RadiusQuery(cursor=query.cursor, limit=query.limit), is_reinstating=True)


def build_preview(caller: Caller, name: str, query: RadiusQuery, *, is_reinstating: bool, offset: int = 0) -> Preview:
    """Preview a revocation or reinstatement. The first `offset` of `items` and of `beliefs` are skipped."""
    reader = caller.create_reader()
    with defer_full_collections():
        preview = _compute_preview(reader, caller, name, query, is_reinstating=is_reinstating, offset=offset)
        reader.clear_records()
    return preview


def _compute_preview(
    reader: Reader, caller: Caller, name: str, query: RadiusQuery, *, is_reinstating: bool, offset: int
) -> Preview:
    # Source records are not versioned, so load this one in the same read that pins the reader's seq.
    reader.get_record(Source, name)
    transaction = Transaction(reader, Actor("person", caller.name), reader.now)
    source_change = (
        revocation.reinstate_source(transaction, name, "preview")
        if is_reinstating
        else revocation.revoke_source(transaction, name, "preview", query.since)
    )
    changes = transaction.event.changes
    transaction.rollback()

    facts, affected_fact_ids = reader.get_records(Fact, source_change.facts), frozenset(source_change.facts)
    page_facts, cursor = take_page(((fact.n, fact) for fact in facts[offset:] if fact.n > query.cursor), query.limit)
    belief_count, beliefs = _summarize_belief_changes(reader, changes, slice(offset, offset + query.limit))
    voided_ids = [change.approval for change in changes if isinstance(change, ApprovalClosed) and change.void_cause]
    executed_ids = {change.approval: None for change in changes if isinstance(change, EvidenceAdded) and change.fact}
    retracted_facts = source_change.unretracted if isinstance(source_change, SourceRevoked) else source_change.retracted
    return Preview(
        items=build_fact_views(reader, page_facts),
        next=cursor,
        seq=reader.seq,
        count=len(facts),
        fingerprint=revocation.compute_fingerprint(source_change, changes),
        by_writer=dict(Counter(fact.writer for fact in facts).most_common()),
        belief_count=belief_count,
        beliefs=beliefs,
        stale_count=sum(
            len(set(change.stale) - affected_fact_ids) for change in changes if isinstance(change, StalenessChanged)
        ),
        retraction_count=len(retracted_facts),
        approvals=build_approval_views(reader, reader.get_records(Approval, voided_ids)),
        executed_actions=build_approval_views(reader, reader.get_records(Approval, filter(None, executed_ids))),
        leases=[change.subject for change in changes if isinstance(change, LeaseEnded)],
        subject_count=sum(len(c.subjects) for c in changes if isinstance(c, SubjectsWithdrawn | SubjectsRestored)),
        affected_fact_ids=affected_fact_ids,
    )


def _summarize_belief_changes(
    reader: Reader, changes: list[Change], index_range: slice
) -> tuple[int, list[BeliefShift]]:
    """Return the count of beliefs whose value changes, and those in `index_range`, with grave ones sorted first."""
    policy, transitions = reader.policy, []
    get_predicate_policy = cache(policy.get_predicate_policy)
    for change in changes:
        if isinstance(change, BeliefChanged):
            old_fact = reader.require_record(Fact, change.replaces) if change.replaces else None
            new_fact = reader.require_record(Fact, change.fact) if change.fact else None
            if (fact := old_fact or new_fact) and not (old_fact and new_fact and old_fact.value == new_fact.value):
                predicate_policy = get_predicate_policy(fact.predicate)
                is_grave = bool(predicate_policy and predicate_policy.critical) and any(
                    policy.is_critical_value(leader.predicate, leader.value)
                    for leader in (old_fact, new_fact)
                    if leader
                )
                transitions.append((is_grave, fact, change))
    listed_transitions = sorted(transitions, key=lambda transition: not transition[0])[index_range]
    views = load_fact_views_by_id(
        reader, (fact_id for _, _, change in listed_transitions for fact_id in (change.replaces, change.fact))
    )
    return len(transitions), [
        BeliefShift(
            subject=fact.canonical_subject,
            predicate=fact.predicate,
            before=views.get(change.replaces or ""),
            after=views.get(change.fact or ""),
            grave=is_grave,
        )
        for is_grave, fact, change in listed_transitions
    ]
