"""One-line titles of inbox items, shared by the inbox, the shift brief and notifications."""

import re
from collections.abc import Sequence

from django.utils.text import get_text_list

from approvals.services.item_data import ItemData
from approvals.services.playbook_review import format_playbook_title
from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.policy import Policy
from memory.services.alerts import AlertView
from memory.services.approvals import ApprovalView
from memory.services.beliefs import BeliefView
from memory.services.caller import Caller
from memory.services.facts import FactView
from memory.services.formatting import STATUS_LABELS, describe_alert_kind, format_claim, format_subject, format_value
from memory.services.inbox_entries import InboxItem, ItemGroup, group_by_card

MAX_VALUE_LENGTH = 60


def group_grave_alerts(items: ItemGroup) -> dict[str, ItemGroup]:
    """Map the id of each open grave alert in `items` to those of its subject, which share a title."""
    groups = group_by_card(item for item in items if item.kind.startswith("grave") and not item.closure)
    return {item.id: group for group in groups.values() for item in group}


def list_item_subjects(caller: Caller, item_ids: Sequence[str]) -> list[str]:
    reader = caller.create_reader()
    items: ItemGroup = [*reader.get_records(Alert, item_ids), *reader.get_records(Approval, item_ids)]
    return sorted({format_subject(item.subject) for item in items if item.subject})


def format_title(data: ItemData, items: Sequence[InboxItem]) -> str:
    """Return the title of a card with `items`. While they are open, it describes the current state."""
    if items[0].is_about_playbook:
        return format_playbook_title(data, items[0])
    alerts, approvals = data.list_alerts(items), data.list_approvals(items)
    if grave_alerts := [alert for alert in alerts if alert.kind.startswith("grave")]:
        return _format_grave_title(data, grave_alerts)
    if silent_alerts := [alert for alert in alerts if alert.kind == "silent"]:
        return _format_silence_title(data, silent_alerts)
    if approvals and not (alerts and alerts[0].urgent):
        return _format_approval_title(data, approvals[0])
    return _format_alert_title(data, alerts[0])


def format_item_subject(item: InboxItem) -> str | None:
    """Return the subject to show before the title of `item`. The title of an item about a playbook names it already."""
    return None if item.is_about_playbook or item.subject is None else format_subject(item.subject)


def format_short_claim(policy: Policy, claim: FactView | BeliefView) -> str:
    return format_claim(policy, claim.predicate, format_value(claim.value, MAX_VALUE_LENGTH))


def format_tool_name(tool_call: ApprovalView) -> str:
    # A redaction can replace the `tool` key.
    return format_value(tool_call.action.get("tool", "a tool"), MAX_VALUE_LENGTH)


def _format_approval_title(data: ItemData, approval: ApprovalView) -> str:
    match approval.kind:
        case "reassign":
            return f"A request to relieve {approval.holder}"
        case "merge":
            return f"{approval.alias} may be the same thing"
        case "action":
            request = f"call {format_tool_name(approval)}" if approval.is_tool_call else "act"
            return f"{approval.proposer} {'asks' if approval.status == 'pending' else 'asked'} to {request}"
    claim = format_short_claim(data.reader.policy, data.list_facts(approval)[-1])
    return f"{'Held back' if approval.status == 'pending' else 'Reported'}: {claim}"


def _format_silence_title(data: ItemData, alerts: list[AlertView]) -> str:
    """Name the teams that are still missing or, if there are none, all of them."""
    silences = [alert.teams[-1] for alert in reversed(alerts)]
    missing_teams = [s.team for s in silences if (data.teams[s.team].last_heard or 0) <= s.at]
    teams = missing_teams or [silence.team for silence in silences]
    names, verb = get_text_list(list(teams), "and"), "have" if teams[1:] else "has"
    return f"{names} {verb} gone silent" if missing_teams else f"{names} went silent, and {verb} been heard since"


def _format_alert_title(data: ItemData, alert: AlertView) -> str:
    policy = data.reader.policy
    match alert.kind:
        case "outage":
            verb = "call" if policy.is_field_work else "check"
            return policy.apply_vocabulary(f"The server was down: {verb} these teams")
        case "task_failed" if alert.notes:
            return f"{alert.notes[-1].writer} could not finish this task"
        case "action_failed" if alert.count == 1 and (call := data.approvals[alert.approvals[0]]).is_tool_call:
            return f"{call.proposer} called {format_tool_name(call)}, and it failed"
        case "outcome_unknown" if alert.resolved_at is None:
            outcomes = [data.approvals[approval_id].outcome for approval_id in alert.approvals]
            if "unknown" in outcomes:
                return "An action was started, and nobody has said how it went"
            if len(outcomes) == alert.count == 1:
                return f"An action {outcomes[0]}, but that was reported late"
    title, facts = describe_alert_kind(policy, alert.kind).capitalize(), data.list_facts(alert)
    return f"{title}: {format_short_claim(policy, facts[-1])}" if facts else title


def _format_grave_title(data: ItemData, alerts: list[AlertView]) -> str:
    """Name the highest grave value that may still be true or, if there is none, what became of the latest."""
    policy = data.reader.policy
    evidence = sorted(
        ((fact, alert.kind) for alert in alerts for fact in data.list_facts(alert)), key=lambda e: e[0].seq
    )
    lost_facts = [fact for fact, kind in evidence if kind == "grave_lost"]
    is_open = alerts[0].resolved_at is None
    candidates: list[FactView | BeliefView] = [
        *data.list_grave_beliefs(alerts),
        *(fact for fact, kind in evidence if kind == "grave_unbelieved" and _is_unsettled(data, fact)),
    ]
    if is_open and candidates:
        claim = max(reversed(candidates), key=lambda claim: (_get_number(claim.value), claim.effective_at))
        lost_values = [f.value for f in lost_facts if f.predicate == claim.predicate and f.value != claim.value]
        is_replacement = lost_values and isinstance(claim, BeliefView)
        suffix = f" (was {format_value(lost_values[-1], MAX_VALUE_LENGTH)})" if is_replacement else ""
        return _format_alarm(policy, claim) + suffix
    latest_fact = evidence[-1][0]
    if latest_fact in lost_facts:
        return f"No longer believed: {format_short_claim(policy, latest_fact)}"
    if not is_open:
        return _format_alarm(policy, latest_fact)
    belief, state = data.beliefs.get(latest_fact.id), STATUS_LABELS[latest_fact.status]
    if belief and latest_fact.status == "superseded":
        state = f"now {format_value(belief.value, MAX_VALUE_LENGTH)}"
    return f"{_format_alarm(policy, latest_fact)} ({state})"


def _is_unsettled(data: ItemData, fact: FactView) -> bool:
    """Return whether `fact` was not believed on arrival, and no decision or later belief has answered it."""
    if fact.status == "superseded":
        return not (fact.promoted_by or data.has_belief_changed_since(fact))
    return fact.status in ("quarantined", "refused")


def _get_number(value: object) -> float:
    return value if isinstance(value, int | float) else 0


def _format_alarm(policy: Policy, claim: FactView | BeliefView) -> str:
    """Fill the predicate's `alarm` template, if any. `{one|many}` selects singular or plural by `claim.value`."""
    rule = policy.get_predicate_policy(claim.predicate)
    if not (rule and rule.alarm) or (isinstance(claim, FactView) and claim.reason == "invalid_value"):
        return f"Critical report: {format_short_claim(policy, claim)}"
    headline = re.sub(r"\{([^{}|]*)\|([^{}|]*)\}", r"\1" if claim.value == 1 else r"\2", rule.alarm)
    replacements = {"{value}": format_value(claim.value, MAX_VALUE_LENGTH), "{name}": policy.get_label(claim.predicate)}
    return re.sub(r"\{value\}|\{name\}", lambda match: replacements[match[0]], headline)
