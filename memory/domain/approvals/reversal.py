"""Reversing a decision with a new event. A reversal never grants anything that needs a quorum."""

from msgspec import Struct

from memory.domain.approvals import requests as approval_requests
from memory.domain.approvals.changes import DecisionReversed, ReversalIndexed
from memory.domain.approvals.records import Approval
from memory.domain.errors import ConflictError, NotFoundError
from memory.domain.facts.records import Belief, Fact
from memory.domain.facts.status_changes import FactsReopened
from memory.domain.leases import lifecycle as lease_lifecycle
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.merges import rules as merge_rules
from memory.domain.propagation import propagate_changes
from memory.domain.sources.records import Source
from memory.domain.transaction import Transaction
from memory.domain.values import Value


class ReversalResult(Struct, frozen=True):
    """The id of the approval that the reversal left pending, if any, and the teams to notify."""

    approval: str | None = None
    teams_to_notify: tuple[str, ...] = ()


def reverse_decision(transaction: Transaction, approval_id: str, reason: str) -> ReversalResult:
    transaction.require_person()
    approval = transaction.snapshot.get_record(Approval, approval_id)
    if approval is None:
        raise NotFoundError("approval")
    approval = lease_timeouts.apply_approval_timeouts(transaction, approval)
    if error_detail := approval.irreversibility_reason:
        raise ConflictError("irreversible", error_detail)
    if approval.kind == "reassign":
        return _reverse_reassignment(transaction, approval, reason)
    _record_reversal(transaction, approval, reason)
    if approval.kind == "promote":
        return _reopen_facts(transaction, approval)
    if approval.alias:
        merge_rules.undo_merge(transaction, approval.alias)
    else:
        approval_requests.void_approval(transaction, approval.id, "withdrawn")
    return ReversalResult()


def _record_reversal(transaction: Transaction, approval: Approval, reason: str) -> None:
    transaction.record_change(DecisionReversed(approval.id, transaction.store_text(Value.from_data(reason))))
    transaction.record_change(ReversalIndexed(approval.id))


def _reverse_reassignment(transaction: Transaction, approval: Approval, reason: str) -> ReversalResult:
    """Return the lead lease to its former holder or, if another agent leads by now, request a reassignment."""
    snapshot = transaction.snapshot
    subject, former_holder = lease_timeouts.apply_due_timeouts(transaction, approval.subject), approval.holder or ""
    if (agent := snapshot.require_record(Source, former_holder)).revocation:
        raise ConflictError("irreversible", f"{former_holder} has been revoked.")
    if agent.paused:
        raise ConflictError("irreversible", f"{agent.paused.by} has paused {former_holder}. Resume it first.")
    if subject.lead and subject.lead.holder == former_holder:
        raise ConflictError("irreversible", f"{former_holder} is already in charge again.")
    if subject.finished:
        raise ConflictError(
            "irreversible", f"The work on {subject.name} is finished. To reopen it, assign it to {former_holder}."
        )
    _record_reversal(transaction, approval, reason)
    if subject.lead is None:
        lease_lifecycle.grant_lease(transaction, subject.name, former_holder, "lead")
        return ReversalResult(teams_to_notify=(former_holder,))
    reassignment = approval_requests.open_reassignment(
        transaction, subject.name, subject.lead, transaction.actor.name, reason, suggested=former_holder
    )
    return ReversalResult(reassignment.id, (former_holder, subject.lead.holder))


def _reopen_facts(transaction: Transaction, approval: Approval) -> ReversalResult:
    """Return the decided facts to quarantine, and open a promotion for those whose value is not believed."""
    snapshot = transaction.snapshot
    decided_seq = approval.closure.seq if approval.closure else 0
    fact_ids = tuple(
        fact.id
        for fact in approval_requests.list_evidence_facts(snapshot, approval)
        if fact.decision and fact.decision.seq == decided_seq
    )
    transaction.record_change(FactsReopened(fact_ids))
    propagate_changes(transaction, snapshot.get_records(Fact, fact_ids))
    approval_id = None
    for fact in snapshot.get_records(Fact, fact_ids):
        belief = snapshot.get_record(Belief, fact.slot)
        if fact.eligibility == "quarantined" and not (belief and belief.value == fact.value):
            approval_id = approval_requests.get_or_open_promotion(transaction, fact).id
    return ReversalResult(approval_id)
