"""Handling a server clock that is set back, so that the tenant's time does not freeze."""

from typing import get_args

from memory.domain.actions.records import Proposal
from memory.domain.approvals.records import Approval
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.records import Subject
from memory.domain.policy import ApprovalKind
from memory.domain.recovery.changes import ClockSetBack
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.transaction import Transaction


def record_clock_setback(transaction: Transaction) -> None:
    """Record a system event if the clock is behind the log. Call this before any other change of `transaction`."""
    snapshot, now = transaction.snapshot, transaction.now
    if now >= snapshot.head.at:
        return
    subject_names = tuple(snapshot.list_leased_subject_names())
    approvals = (approval for kind in get_args(ApprovalKind) for approval in snapshot.list_live_approvals(kind))
    alerts = snapshot.list_open_alerts()
    change = ClockSetBack(
        previous_at=snapshot.head.at,
        subjects=subject_names,
        approvals=tuple(approval.id for approval in approvals if _get_timer_start(snapshot, approval) > now),
        alerts=tuple(alert.id for alert in alerts if max(alert.unattended_since or 0, alert.snoozed_until or 0) > now),
        agents=tuple(agent.name for agent in snapshot.list_agents() if _get_latest_time(agent) > now),
    )
    snapshot.prefetch_records((Subject, name) for name in subject_names)
    with transaction.use_system_actor():
        transaction.record_change(change)
    # Recompute the welfare of leases that turned amber or red while the clock was ahead.
    for name in subject_names:
        lease_timeouts.apply_due_timeouts(transaction, name)
    transaction.subject = None


def _get_latest_time(agent: Source) -> int:
    return max(agent.last_contact_at or 0, agent.overdue_lease.ended_at if agent.overdue_lease else 0)


def _get_timer_start(snapshot: Snapshot, approval: Approval) -> int:
    execution = snapshot.require_record(Proposal, approval.proposal).execution if approval.proposal else None
    return execution.at if execution else approval.closure.at if approval.closure else approval.at
