"""Name the approvals and alerts that events refer to, for the audit log and the activity log."""

from collections.abc import Collection

from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.services.approvals import ApprovalView, build_approval_views
from memory.services.facts import FactView, load_fact_views_by_id
from memory.services.formatting import describe_alert_kind, format_claim, format_slot, format_subject, format_value
from memory.storage.reader import Reader

MAX_VALUE_LENGTH = 120


def load_item_names(reader: Reader, item_ids: Collection[str]) -> dict[str, str]:
    """Map each of `item_ids` to a noun phrase. An edited action is quoted in both forms."""
    approvals = build_approval_views(reader, reader.get_records(Approval, item_ids), 1)
    facts = load_fact_views_by_id(reader, (view.facts[-1] for view in approvals if view.kind == "promote"))
    names = {view.id: _name_approval(reader, view, facts) for view in approvals}
    for alert in reader.get_records(Alert, item_ids):
        description = f"{alert.team} went silent" if alert.team else describe_alert_kind(reader.policy, alert.kind)
        names[alert.id] = f"the alert{f' on {format_subject(alert.subject)}' if alert.subject else ''} ({description})"
    return names


def _name_approval(reader: Reader, approval: ApprovalView, facts: dict[str, FactView]) -> str:
    match approval.kind:
        case "action":
            action = format_value(approval.proposed_action, MAX_VALUE_LENGTH)
            edit_suffix = f", edited to {format_value(approval.action, MAX_VALUE_LENGTH)}" if approval.edited_by else ""
            return f"the action of {approval.proposer} on {approval.subject} ({action}{edit_suffix})"
        case "reassign":
            return f"the request to relieve {approval.holder} at {approval.subject}"
        case "merge":
            return f"the request to merge {approval.alias} into {approval.subject}"
    if approval.predicate == PLAYBOOK_PREDICATE:
        return f"a draft of {format_slot(reader.policy, approval.predicate, approval.subject)}"
    fact = facts.get(approval.facts[-1])
    claim = fact and format_claim(
        reader.policy, fact.predicate, format_value(fact.value, MAX_VALUE_LENGTH), fact.subject
    )
    return f"the request to believe {claim or f'a report on {approval.subject}'}"
