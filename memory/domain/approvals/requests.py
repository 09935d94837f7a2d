"""Opening approvals, and voiding or expiring those that no longer need a decision."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from memory.domain.approvals.changes import ApprovalClosed, ApprovalOpened, FactAttached
from memory.domain.approvals.records import Approval, Dispute, VoidCause
from memory.domain.evidence import Evidence, list_evidence_keys
from memory.domain.facts.records import Belief, Fact
from memory.domain.leases.changes import WaitRestarted
from memory.domain.leases.records import Lease, Subject
from memory.domain.policy import ApprovalKind
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.transaction import Transaction


def request_promotion(transaction: Transaction, fact: Fact) -> None:
    """Attach a quarantined `fact` to a pending promotion, opening one if needed.

    Do nothing if it only repeats the belief. Open none if that value from its source was rejected, unless the predicate
    is critical, or is under review and a person entered the value.
    """
    snapshot = transaction.snapshot
    belief = snapshot.get_record(Belief, fact.slot)
    if belief and belief.value == fact.value and not _is_new_basis(snapshot, fact, belief):
        return
    dispute = snapshot.get_record(Dispute, fact.dispute_key) or Dispute(fact.dispute_key)
    approval = _get_pending_approval(transaction, dispute.approval)
    if approval is None:
        predicate_policy = snapshot.policy.get_predicate_policy(fact.predicate)
        author = _find_reviewed_author(transaction, fact)
        if fact.source in dispute.rejected_sources and not (author or (predicate_policy and predicate_policy.critical)):
            return
        approval = open_approval(transaction, "promote", fact.canonical_subject, fact=fact.id, opened_by=author)
    transaction.record_change(FactAttached(approval.id, fact.id))


def _is_new_basis(snapshot: Snapshot, fact: Fact, belief: Belief) -> bool:
    """Return whether `fact`, which has the value of `belief`, needs a review because it cites other facts.

    A playbook's citations are part of its version. For other predicates, they matter only if the leader is stale.
    """
    if not snapshot.policy.needs_review(fact.predicate):
        return False
    leader = snapshot.require_record(Fact, belief.fact or "")
    return set(fact.cites) != set(leader.cites) and (leader.is_stale or fact.predicate == PLAYBOOK_PREDICATE)


def _find_reviewed_author(transaction: Transaction, fact: Fact) -> str | None:
    """Return the person who wrote, relayed or is importing `fact`, if its predicate is under review."""
    snapshot = transaction.snapshot
    if not snapshot.policy.needs_review(fact.predicate):
        return None
    if transaction.actor.kind == "person" and any(event.seq == fact.seq for event in transaction.events):
        return transaction.actor.name
    return fact.writer if snapshot.require_record(Source, fact.writer).kind == "person" else fact.typed_by


def get_or_open_promotion(transaction: Transaction, fact: Fact) -> Approval:
    """Return the pending promotion for a quarantined `fact`, opening it and attaching the fact if needed."""
    approval = find_pending_approval(transaction, fact.dispute_key) or open_approval(
        transaction, "promote", fact.canonical_subject, fact=fact.id, opened_by=_find_reviewed_author(transaction, fact)
    )
    if fact not in list_evidence_facts(transaction.snapshot, approval):
        transaction.record_change(FactAttached(approval.id, fact.id))
    return transaction.snapshot.require_record(Approval, approval.id)


def request_promotions_again(transaction: Transaction, dispute_keys: Collection[str]) -> None:
    """Request promotion of the quarantined facts in `dispute_keys`, whose value is no longer believed.

    A withdrawn playbook needs a new draft instead.
    """
    for fact in transaction.snapshot.list_quarantined_facts(dispute_keys):
        if fact.eligibility == "quarantined" and fact.predicate != PLAYBOOK_PREDICATE:
            request_promotion(transaction, fact)


def void_obsolete_promotions(
    transaction: Transaction, believed_facts: Sequence[Fact], withdrawn_facts: Sequence[Fact]
) -> None:
    """Void pending promotions whose value is now believed, or that have no quarantined fact left."""
    snapshot = transaction.snapshot
    for dispute in snapshot.get_records(Dispute, [fact.dispute_key for fact in believed_facts]):
        if approval := _get_pending_approval(transaction, dispute.approval):
            void_approval(transaction, approval.id, "believed")
    if not withdrawn_facts:
        return
    disputes = snapshot.get_records(Dispute, dict.fromkeys(fact.dispute_key for fact in withdrawn_facts))
    approvals = snapshot.get_records(Approval, filter(None, (dispute.approval for dispute in disputes)))
    snapshot.prefetch_records(
        (Evidence, key)
        for approval in approvals
        if approval.status == "pending"
        for key in list_evidence_keys(approval)
    )
    for dispute in disputes:
        approval = _get_pending_approval(transaction, dispute.approval)
        if approval and not any(fact.eligibility == "quarantined" for fact in list_evidence_facts(snapshot, approval)):
            void_approval(transaction, approval.id, "no_evidence")


def list_evidence_facts(snapshot: Snapshot, approval: Approval) -> list[Fact]:
    return snapshot.get_records(
        Fact, [entry.fact for entry in snapshot.get_records(Evidence, list_evidence_keys(approval)) if entry.fact]
    )


def open_reassignment(
    transaction: Transaction,
    subject: str,
    lead: Lease,
    opened_by: str | None = None,
    reason: str | None = None,
    suggested: str | None = None,
) -> Approval:
    pending = _get_pending_approval(
        transaction, transaction.snapshot.require_record(Subject, subject).pending_reassignment
    )
    if pending and opened_by and not pending.opened_by:
        # A person's request must survive the team's next check-in, which voids one that a timeout opened.
        void_approval(transaction, pending.id, "asked")
        pending = None
    return pending or open_approval(
        transaction,
        "reassign",
        subject,
        reason,
        opened_by=opened_by,
        holder=lead.holder,
        epoch=lead.epoch,
        suggested=suggested,
    )


def void_approval(transaction: Transaction, approval_id: str, cause: VoidCause) -> None:
    transaction.record_change(ApprovalClosed(approval_id, "void", cause))


def void_unless_expired(
    transaction: Transaction, approval: Approval, cause: VoidCause, basis_fact: str | None = None
) -> None:
    expire_if_overdue(transaction, approval)
    if approval.get_status_at(transaction.now) != "expired":
        transaction.record_change(ApprovalClosed(approval.id, "void", cause, basis_fact=basis_fact))


def void_promotion_for_move(transaction: Transaction, approval: Approval) -> list[Fact]:
    """Void a promotion whose facts are about to move, and return the facts that need a new one."""
    void_approval(transaction, approval.id, "merged")
    return [fact for fact in list_evidence_facts(transaction.snapshot, approval) if fact.eligibility == "quarantined"]


def expire_if_overdue(transaction: Transaction, approval: Approval) -> None:
    if approval.status != approval.get_status_at(transaction.now):
        transaction.record_change(ApprovalClosed(approval.id, "expired"))
        restart_wait(transaction, approval)


def restart_wait(transaction: Transaction, approval: Approval) -> None:
    """Restart a red lead's timeout after a rejected or expired reassignment, so that further silence opens another."""
    if approval.kind == "reassign":
        lead = transaction.snapshot.require_record(Subject, approval.subject).lead
        if lead and lead.welfare == "red":
            transaction.record_change(WaitRestarted(approval.subject, lead.holder))


def find_pending_approval(transaction: Transaction, dispute_key: str) -> Approval | None:
    dispute = transaction.snapshot.get_record(Dispute, dispute_key)
    return _get_pending_approval(transaction, dispute.approval) if dispute else None


def _get_pending_approval(transaction: Transaction, approval_id: str | None) -> Approval | None:
    if approval_id is None:
        return None
    approval = transaction.snapshot.require_record(Approval, approval_id)
    expire_if_overdue(transaction, approval)
    return approval if approval.get_status_at(transaction.now) == "pending" else None


class ApprovalTerms(NamedTuple):
    quorum: int
    expires_seconds: float | None


def open_approval(
    transaction: Transaction,
    kind: ApprovalKind,
    subject: str,
    reason: str | None = None,
    *,
    terms: ApprovalTerms | None = None,
    **fields: Any,
) -> Approval:
    """Open an approval on `terms`, which default to the policy's for `kind`."""
    approval_policy = transaction.snapshot.policy.get_approval_policy(kind)
    quorum, expires_seconds = terms or (approval_policy.quorum, approval_policy.expires_seconds)
    change = ApprovalOpened(
        id=fields.pop("id", None) or transaction.generate_id("q"),
        kind=kind,
        subject=subject,
        quorum=quorum,
        expires_at=transaction.now + round(expires_seconds * 1000) if expires_seconds else None,
        reason=transaction.store_optional_text(reason),
        **fields,
    )
    transaction.record_change(change)
    return transaction.snapshot.require_record(Approval, change.id)
