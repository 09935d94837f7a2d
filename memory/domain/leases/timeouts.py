"""Lease timeouts: the welfare transitions that silence causes and that contact reverses."""

from memory.domain.actions.changes import OutcomeRecorded
from memory.domain.alerts import rules as alert_rules
from memory.domain.approvals import requests as approval_requests
from memory.domain.approvals.records import Approval, ApprovalStatus
from memory.domain.leases import attempts
from memory.domain.leases import lifecycle as lease_lifecycle
from memory.domain.leases.changes import ContactRecorded, RestEnded, WaitRestarted, WelfareChanged
from memory.domain.leases.records import Lease, Subject, Welfare
from memory.domain.leases.silence import get_silence_welfare
from memory.domain.policy import LeasePolicy
from memory.domain.snapshot import Snapshot
from memory.domain.transaction import Transaction


def get_welfare_at(lease: Lease, policy: LeasePolicy, now: int) -> Welfare:
    return get_silence_welfare(now - lease.silent_since, policy)


def is_lease_live(lease: Lease, policy: LeasePolicy, now: int) -> bool:
    return policy.on_silence == "ask" or get_welfare_at(lease, policy, now) != "red"


def has_due_timeout(lease: Lease, policy: LeasePolicy, now: int) -> bool:
    """Return whether `lease` has a welfare transition or timeout at `now` that is not yet logged."""
    has_wait_elapsed = lease.wait_started_at is not None and now - lease.wait_started_at >= policy.red_ms
    return (
        has_wait_elapsed or get_welfare_at(lease, policy, now) != lease.welfare or not is_lease_live(lease, policy, now)
    )


def get_effective_status(snapshot: Snapshot, approval: Approval, now: int) -> ApprovalStatus:
    """Return the status that `apply_approval_timeouts` would give `approval`, for reads that precede the sweep."""
    status = approval.get_status_at(now)
    if (
        status == "pending"
        and approval.kind == "reassign"
        and (policy := snapshot.policy.leases).on_silence == "expire"
    ):
        lead = snapshot.find_lead_lease(approval.subject)
        return status if lead and is_lease_live(lead, policy, now) else "void"
    return status


def apply_due_timeouts(transaction: Transaction, subject_name: str) -> Subject:
    """Log the timeouts that are due on a subject, and return its updated record. An alias is resolved first.

    Every command on a subject calls this first.
    """
    snapshot = transaction.snapshot
    subject_name = transaction.subject = snapshot.aliases.resolve_name(subject_name)
    subject = snapshot.get_record(Subject, subject_name)
    if subject is None:
        return Subject(subject_name)
    policy = snapshot.policy.leases
    due_leases = [lease for lease in subject.leases if has_due_timeout(lease, policy, transaction.now)]
    if not (due_leases or subject.pending_reassignment):
        return subject
    with transaction.use_system_actor():
        if subject.pending_reassignment:
            approval_requests.expire_if_overdue(
                transaction, snapshot.require_record(Approval, subject.pending_reassignment)
            )
        for lease in due_leases:
            _apply_lease_timeout(transaction, subject_name, lease, policy)
    return snapshot.require_record(Subject, subject_name)


def apply_approval_timeouts(transaction: Transaction, approval: Approval) -> Approval:
    if approval.alias:
        apply_due_timeouts(transaction, approval.alias)
    apply_due_timeouts(transaction, approval.subject)
    approval = transaction.snapshot.require_record(Approval, approval.id)
    with transaction.use_system_actor():
        approval_requests.expire_if_overdue(transaction, approval)
        if approval.due is not None and approval.due <= transaction.now:
            transaction.record_change(OutcomeRecorded(approval.id, "unknown"))
            alert_rules.raise_action_alert(transaction, "outcome_unknown", approval)
    return transaction.snapshot.require_record(Approval, approval.id)


def record_contact(transaction: Transaction, subject_name: str, writer: str, effective_at: int) -> None:
    """Count a holder's report as contact at `effective_at`, since a delayed one does not show that it is safe now.

    The report also ends a rest that was declared before `effective_at`.
    """
    lease = transaction.snapshot.require_record(Subject, subject_name).find_lease(writer)
    if lease is None:
        return
    if lease.rest_until is not None and (lease.rest_from or lease.last_contact_at) <= effective_at < lease.rest_until:
        transaction.record_change(RestEnded(subject_name, writer))
    if effective_at > lease.last_contact_at:
        transaction.record_change(ContactRecorded(subject_name, writer, effective_at))
        if lease.welfare != "green":
            restore_welfare(transaction, subject_name, writer)


def restore_welfare(transaction: Transaction, subject_name: str, holder: str) -> None:
    """After contact, log the improved welfare and void a reassignment that the timeout opened.

    Late contact that ends a rest can leave the lease red. `apply_due_timeouts` handles that, and raises the alert.
    """
    snapshot = transaction.snapshot
    lease = snapshot.require_record(Subject, subject_name).find_lease(holder)
    if lease and (welfare := get_welfare_at(lease, snapshot.policy.leases, transaction.now)) not in (
        lease.welfare,
        "red",
    ):
        _set_welfare(transaction, subject_name, lease, welfare)


def _apply_lease_timeout(transaction: Transaction, subject_name: str, lease: Lease, policy: LeasePolicy) -> None:
    if not is_lease_live(lease, policy, transaction.now):
        lease_lifecycle.end_lease(transaction, subject_name, lease, "expired")
        attempts.count_failed_attempt(
            transaction, subject_name, lease, f"{lease.holder} went silent, and its lease expired."
        )
        return
    welfare = get_welfare_at(lease, policy, transaction.now)
    _set_welfare(transaction, subject_name, lease, welfare)
    if welfare != "red":
        return
    if _is_timeout_during_outage(transaction, (lease.wait_started_at or lease.silent_since) + policy.red_ms, policy):
        transaction.record_change(WaitRestarted(subject_name, lease.holder))
        alert_rules.raise_outage_alert(transaction, lease.holder, subject_name)
        return
    alert_rules.raise_silence_alert(transaction, lease.holder, subject_name)
    if lease.role == "lead":
        approval_requests.open_reassignment(transaction, subject_name, lease)


def _set_welfare(transaction: Transaction, subject_name: str, lease: Lease, welfare: Welfare) -> None:
    transaction.record_change(WelfareChanged(subject_name, lease.holder, welfare))
    pending_id = transaction.snapshot.require_record(Subject, subject_name).pending_reassignment
    if (
        pending_id
        and lease.role == "lead"
        and welfare != "red"
        and not transaction.snapshot.require_record(Approval, pending_id).opened_by
    ):
        approval_requests.void_approval(transaction, pending_id, "contact")


def _is_timeout_during_outage(transaction: Transaction, red_at: int, policy: LeasePolicy) -> bool:
    """Return whether `red_at` falls in a server outage, or in the grace period after one."""
    if transaction.snapshot.head.exercise_clock is not None:
        return False
    outages = transaction.snapshot.list_outages()
    return any(start <= red_at <= end + min(end - start, policy.red_ms // 2) for start, end in outages)
