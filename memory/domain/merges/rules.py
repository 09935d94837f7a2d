"""Merging two subjects. Facts keep their original subject name, and compete in the canonical subject's slots."""

from memory.domain.actions.proposals import void_live_actions
from memory.domain.alerts import rules as alert_rules
from memory.domain.approvals import requests as approval_requests
from memory.domain.approvals.records import Approval, Dispute, build_merge_key
from memory.domain.errors import ConflictError, InvalidInputError
from memory.domain.facts.records import Belief, Fact
from memory.domain.leases import lifecycle as lease_lifecycle
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.records import Lease, Subject
from memory.domain.merges.changes import FactsMoved, LeaseMoved, MergeUndone, SubjectsMerged
from memory.domain.propagation import propagate_changes
from memory.domain.reserved_names import is_reserved_subject
from memory.domain.snapshot import Snapshot
from memory.domain.sources.rules import require_active_source, resolve_acting_agent
from memory.domain.transaction import Transaction


def request_merge(transaction: Transaction, alias: str, into: str, reason: str | None) -> Approval:
    snapshot = transaction.snapshot
    if transaction.actor.kind == "agent":
        require_active_source(resolve_acting_agent(transaction, None, ""))
    for field, name in (("subject", alias), ("into", into)):
        if snapshot.get_record(Subject, name) is None:
            raise InvalidInputError({field: f"there is no subject called {name}"})
        if is_reserved_subject(name):
            raise InvalidInputError({field: f"{name} is reserved, and cannot be merged"})
    alias, into = snapshot.aliases.resolve_name(alias), snapshot.aliases.resolve_name(into)
    if alias == into:
        raise ConflictError("same_subject", f"Both names already mean {into}.")
    lease_timeouts.apply_due_timeouts(transaction, into)
    requester = transaction.actor.name if transaction.actor.kind == "person" else None
    pending = approval_requests.find_pending_approval(transaction, build_merge_key(alias, into))
    if pending and pending.alias != alias:
        raise ConflictError("exists", f"A merge of {into} into {alias} is already waiting.", approval=pending.id)
    return pending or approval_requests.open_approval(
        transaction, "merge", into, reason, opened_by=requester, alias=alias
    )


def find_merge_conflict(snapshot: Snapshot, alias: str, into: str) -> ConflictError | None:
    alias_lead, target_lead = snapshot.find_lead_lease(alias), snapshot.find_lead_lease(into)
    if alias_lead and target_lead:
        detail = (
            f"{alias_lead.holder} leads {alias} and {target_lead.holder} leads {into}. One must be "
            f"released or reassigned."
        )
        return ConflictError("both_held", detail)
    return None


def merge_subjects(transaction: Transaction, alias: str, into: str) -> None:
    snapshot = transaction.snapshot
    transaction.record_change(SubjectsMerged(alias, into))
    for approval in snapshot.list_live_approvals("merge"):
        if approval.is_live and alias in (approval.subject, approval.alias):
            approval_requests.void_unless_expired(transaction, approval, "merged_elsewhere")
    _void_actions(transaction, alias)
    for lease in snapshot.require_record(Subject, alias).leases:
        _move_lease(transaction, lease, alias, into)
    _move_facts(transaction, alias, into)


def undo_merge(transaction: Transaction, alias: str) -> None:
    snapshot = transaction.snapshot
    canonical_subject, separated_names = snapshot.aliases.resolve_name(alias), snapshot.aliases.list_merged_names(alias)
    transaction.record_change(MergeUndone(alias))
    _void_actions(transaction, alias)
    for lease in snapshot.require_record(Subject, canonical_subject).leases:
        if lease.alias_epochs and lease.alias_epochs[0][0] in separated_names:
            _move_lease(transaction, lease, canonical_subject, alias)
    # Alerts raised during the merge stay with the other subject, so raise one for each newly believed critical value.
    for belief in snapshot.get_records(Belief, sorted(_move_facts(transaction, alias, alias))):
        if belief.fact and belief.value_since == transaction.event.seq:
            alert_rules.raise_new_belief_alert(transaction, snapshot.require_record(Fact, belief.fact))


def _void_actions(transaction: Transaction, alias: str) -> None:
    """Void the live actions on `alias` and its merged names: their effect would differ from what was reviewed."""
    names = transaction.snapshot.aliases.list_merged_names(alias)
    void_live_actions(
        transaction,
        "merged",
        lambda approval, proposal: (
            approval.subject in names or any(claim.subject in names for claim in proposal.claims)
        ),
    )


def _move_lease(transaction: Transaction, lease: Lease, source: str, target: str) -> None:
    snapshot = transaction.snapshot
    if existing_lease := snapshot.require_record(Subject, target).find_lease(lease.holder):
        if lease.role == "support":
            lease_lifecycle.end_lease(transaction, source, lease, "merged")
            return
        lease_lifecycle.end_lease(transaction, target, existing_lease, "upgraded")
    transaction.record_change(
        LeaseMoved(
            lease.holder,
            source,
            target,
            snapshot.require_record(Subject, target).get_next_epoch(lease.role, snapshot.head),
        )
    )
    if lease.role == "lead" and (pending_id := snapshot.require_record(Subject, source).pending_reassignment):
        approval_requests.void_approval(transaction, pending_id, "merged")
        moved_lease = snapshot.require_record(Subject, target).leases[-1]
        approval_requests.open_reassignment(
            transaction, target, moved_lease, snapshot.require_record(Approval, pending_id).opened_by
        )


def _move_facts(transaction: Transaction, alias: str, canonical_subject: str) -> set[str]:
    """Move the facts of `alias` to `canonical_subject`, and return the slots that they left and entered."""
    snapshot = transaction.snapshot
    original_facts = snapshot.list_facts_by_subject(snapshot.aliases.list_merged_names(alias))
    # A pending promotion refers to the belief that it would replace. That changes, so void it and request it again.
    quarantined_facts = [
        fact
        for dispute in snapshot.get_records(
            Dispute, {fact.dispute_key for fact in original_facts if fact.eligibility == "quarantined"}
        )
        if (approval := approval_requests.find_pending_approval(transaction, dispute.dispute_key))
        for fact in approval_requests.void_promotion_for_move(transaction, approval)
    ]
    if original_facts:
        transaction.record_change(FactsMoved(tuple(fact.id for fact in original_facts), canonical_subject))
        propagate_changes(transaction, snapshot.refresh_records(original_facts), moved_facts=original_facts)
    for fact in snapshot.refresh_records(sorted(quarantined_facts, key=lambda fact: fact.n)):
        approval_requests.request_promotion(transaction, fact)
    return {fact.slot for fact in (*original_facts, *snapshot.refresh_records(original_facts))}
