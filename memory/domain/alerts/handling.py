"""Acknowledging, snoozing and resolving alerts. A rule on several alerts applies to all of them or to none."""

from collections.abc import Sequence

from memory.domain.actions.records import Proposal
from memory.domain.alerts.changes import AlertAcknowledged, AlertActionRefused, AlertResolved, AlertSnoozed
from memory.domain.alerts.records import Alert, AlertGroup, build_alert_group_key
from memory.domain.approvals.records import Approval
from memory.domain.errors import ConflictError, NotFoundError
from memory.domain.evidence import Evidence, list_evidence_keys
from memory.domain.transaction import Transaction
from memory.domain.values import Value


def acknowledge_alerts(transaction: Transaction, alert_ids: Sequence[str], version: int) -> None:
    _require_unchanged_alerts(transaction, alert_ids, version)
    for alert_id in alert_ids:
        transaction.record_change(AlertAcknowledged(alert_id))


def acknowledge_silences(transaction: Transaction, version: int) -> int:
    """Acknowledge each open `silent` alert that has not changed since `version`, and return their count."""
    transaction.require_person()
    read_seq = transaction.snapshot.head.get_read_seq(version, transaction.now)
    alerts = [
        alert
        for alert in sorted(transaction.snapshot.list_open_alerts(), key=lambda alert: alert.n)
        if alert.kind == "silent" and not alert.acknowledged_by and alert.changed_seq <= read_seq
    ]
    for alert in alerts:
        transaction.start_event(alert.subject)
        transaction.record_change(AlertAcknowledged(alert.id))
    return len(alerts)


def snooze_alerts(transaction: Transaction, alert_ids: Sequence[str], version: int, seconds: int) -> None:
    _require_unchanged_alerts(transaction, alert_ids, version)
    for alert_id in alert_ids:
        transaction.record_change(AlertSnoozed(alert_id, transaction.now + seconds * 1000))


def resolve_alerts(transaction: Transaction, alert_ids: Sequence[str], version: int, outcome: str) -> None:
    read_seq = _require_unchanged_alerts(transaction, alert_ids, version, outcome)
    outcome_index = transaction.store_text(Value.from_data(outcome))
    for alert_id in alert_ids:
        transaction.record_change(AlertResolved(alert_id, read_seq, outcome_index))


def resolve_outcome_alert(transaction: Transaction, approval: Approval, outcome: str) -> None:
    """Resolve the `outcome_unknown` alert about `approval`, unless it lists another action with an unknown outcome."""
    snapshot = transaction.snapshot
    group = snapshot.get_record(AlertGroup, build_alert_group_key("outcome_unknown", approval.subject, None))
    if not (group and group.alert):
        return
    evidence = snapshot.get_records(Evidence, list_evidence_keys(snapshot.require_record(Alert, group.alert)))
    approvals = snapshot.get_records(Approval, [entry.approval for entry in evidence if entry.approval])
    proposals = snapshot.get_records(Proposal, [listed.proposal for listed in approvals if listed.proposal])
    is_listed = any(entry.approval == approval.id for entry in evidence)
    if is_listed and all(proposal.outcome and proposal.outcome.result != "unknown" for proposal in proposals):
        outcome_index = transaction.store_text(Value.from_data(outcome))
        transaction.record_change(AlertResolved(group.alert, transaction.event.seq - 1, outcome_index))


def _require_unchanged_alerts(
    transaction: Transaction, alert_ids: Sequence[str], version: int, outcome: str | None = None
) -> int:
    """Return the seq of `version`. Log and raise a conflict if an alert is closed or has changed since then."""
    transaction.require_person()
    read_seq = transaction.snapshot.head.get_read_seq(version, transaction.now)
    alerts = transaction.snapshot.get_records(Alert, alert_ids)
    if not alerts or len({alert.id for alert in alerts}) < len(alert_ids):
        raise NotFoundError("alert")
    transaction.subject = alerts[0].subject
    for alert in alerts:
        if alert.closure:
            decided_by = alert.closure.by
            error = ConflictError("closed", f"{decided_by} has already resolved this.", decided_by=decided_by)
        elif not alert.changed_seq <= read_seq <= transaction.snapshot.head.seq:
            error = ConflictError("changed", "New evidence has arrived since you read this.", changed="evidence")
        else:
            continue
        transaction.record_change(
            AlertActionRefused(alert.id, read_seq, error.code, transaction.store_optional_text(outcome))
        )
        raise error
    return read_seq
