"""An agent's withdrawal of its own request."""

from memory.domain.actions.records import Proposal
from memory.domain.approvals.changes import ApprovalClosed
from memory.domain.approvals.records import Approval
from memory.domain.errors import ConflictError, ForbiddenError, NotFoundError
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.sources.rules import resolve_acting_agent
from memory.domain.transaction import Transaction


def withdraw_request(transaction: Transaction, approval_id: str, reason: str | None) -> None:
    """Void an action or a merge that has not taken effect. Do nothing if it is rejected, void or expired."""
    snapshot, agent = transaction.snapshot, resolve_acting_agent(transaction, None, "")
    approval = snapshot.get_record(Approval, approval_id)
    if approval is None:
        raise NotFoundError("approval")
    requester = (
        snapshot.require_record(Proposal, approval.proposal).proposer if approval.proposal else approval.requester
    )
    if approval.kind not in ("action", "merge") or requester != agent.name:
        raise ForbiddenError("forbidden", "Only the agent that asked for an action or a merge may withdraw it.")
    approval = lease_timeouts.apply_approval_timeouts(transaction, approval)
    if approval.is_live:
        transaction.record_change(
            ApprovalClosed(approval.id, "void", "cancelled", reason=transaction.store_optional_text(reason))
        )
    elif approval.status in ("approved", "executed"):
        raise ConflictError("used", "This approval has already been used.")
