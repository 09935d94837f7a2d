"""List past decisions and reversals, each with what was decided and by whom."""

from typing import NamedTuple

from approvals.services.action_fields import summarize_action, summarize_arguments
from approvals.services.headlines import format_short_claim, format_title, format_tool_name
from approvals.services.item_data import ItemData
from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval, DecisionIndexEntry
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.services.approvals import ApprovalView
from memory.services.caller import Caller
from memory.services.formatting import format_value
from memory.services.inbox_entries import InboxItem
from memory.services.schemas import Paging, take_page

MAX_ACTION_LENGTH = 120


class DecisionRow(NamedTuple):
    """`people` has each decider's name and reason. `approval` is None for an alert or a reversal."""

    item_id: str
    subject: str | None
    description: str
    people: list[tuple[str | None, str | None]]
    at: int | None
    approval: ApprovalView | None = None


def list_decision_rows(caller: Caller, query: Paging) -> tuple[list[DecisionRow], str | None]:
    """Return a page of rows, newest first, and the next cursor."""
    reader = caller.create_reader()
    chunks = reader.scan_records(DecisionIndexEntry, query.cursor, query.limit + 1, newest_first=True)
    entries, cursor = take_page(((entry.n, entry) for chunk in chunks for entry in chunk), query.limit)
    item_ids = {entry.item for entry in entries}
    items: list[InboxItem] = [*reader.get_records(Approval, item_ids), *reader.get_records(Alert, item_ids)]
    data, items_by_id = ItemData(reader, items), {item.id: item for item in items}
    return [_build_row(data, items_by_id[entry.item], is_reversal=entry.is_reversal) for entry in entries], cursor


def _build_row(data: ItemData, item: InboxItem, *, is_reversal: bool) -> DecisionRow:
    if isinstance(item, Alert):
        alert = data.alerts[item.id]
        description = f"Resolved: {format_title(data, [item])}"
        return DecisionRow(item.id, item.subject, description, [(alert.resolved_by, alert.outcome)], alert.resolved_at)
    approval = data.approvals[item.id]
    description = _describe_decision(data, approval)
    if is_reversal and item.reversal:
        people = [(approval.reversed_by, approval.reversed_because)]
        return DecisionRow(item.id, item.subject, f"Reversed “{description}”", people, item.reversal.at)
    deciding_kinds = ("reject",) if approval.status == "rejected" else ("approve",)
    deciders: list[tuple[str | None, str | None]] = [
        (review.by, review.reason) for review in approval.reviews if review.counts and review.decision in deciding_kinds
    ]
    return DecisionRow(item.id, item.subject, description, deciders, approval.closed_at, approval)


def _describe_decision(data: ItemData, approval: ApprovalView) -> str:
    is_rejected = approval.status == "rejected"
    match approval.kind:
        case "reassign" if is_rejected:
            return f"Kept {approval.holder} in charge"
        case "reassign":
            successor = f"gave it to {approval.assigned_to}" if approval.assigned_to else "left it free"
            return f"Relieved {approval.holder}, and {successor}"
        case "merge":
            return f"Kept {approval.alias} separate" if is_rejected else f"Merged {approval.alias} into it"
        case "action":
            verb = "Refused" if is_rejected else "Allowed, as edited," if approval.edited_by else "Allowed"
            if approval.is_tool_call:
                arguments = format_value(summarize_arguments(approval.action), MAX_ACTION_LENGTH)
                return f"{verb} the call of {approval.proposer} to {format_tool_name(approval)}: {arguments}"
            summary = format_value(summarize_action(approval.action), MAX_ACTION_LENGTH)
            return f"{verb} the action of {approval.proposer}: {summary}"
    if approval.predicate == PLAYBOOK_PREDICATE:
        return f"{'Rejected' if is_rejected else 'Approved'} the draft of {data.list_facts(approval)[-1].writer}"
    claim = format_short_claim(data.reader.policy, data.list_facts(approval)[-1])
    return f"{'Rejected' if is_rejected else 'Promoted'}: {claim}"
