"""Bulk dismissal of inbox items. Urgent items are refused."""

from memory.domain.alerts import handling as alert_handling
from memory.domain.alerts.records import Alert
from memory.domain.approvals import decisions
from memory.domain.approvals import requests as approval_requests
from memory.domain.approvals.records import Approval
from memory.domain.errors import ConflictError, NotFoundError
from memory.domain.transaction import Transaction


def dismiss_item(transaction: Transaction, item_id: str, version: int, reason: str) -> None:
    """Reject an approval, or resolve an alert."""
    snapshot = transaction.snapshot
    alert, approval = snapshot.get_record(Alert, item_id), snapshot.get_record(Approval, item_id)
    if alert and not alert.urgent:
        alert_handling.resolve_alerts(transaction, [item_id], version, reason)
    elif approval and not _is_urgent(transaction, approval):
        decisions.decide_approval(transaction, item_id, decisions.Decision("reject", version, reason))
    elif alert or approval:
        raise ConflictError("urgent", "This is urgent, so it must be decided by itself.")
    else:
        raise NotFoundError("approval or alert")


def _is_urgent(transaction: Transaction, approval: Approval) -> bool:
    if approval.kind == "reassign":
        return approval.opened_by is None
    first_facts = approval_requests.list_evidence_facts(transaction.snapshot, approval)[:1]
    return any(transaction.snapshot.policy.is_critical_value(fact.predicate, fact.value) for fact in first_facts)
