"""Parse the approval decision form, including edits to an action and to its claims and retractions."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from approvals.services.action_fields import list_action_fields, replace_fields
from memory.domain.errors import InvalidInputError
from memory.domain.values import Value
from memory.services import approvals, decisions
from memory.services.approvals import ProposedClaimView
from memory.services.formatting import format_json
from memory.services.json_input import parse_json
from memory.views.request_context import TenantRequest


def parse_decision(tenant_request: TenantRequest, approval_id: str) -> decisions.DecisionIn:
    if tenant_request.params.get("decision") == "reject":
        return tenant_request.parse(decisions.DecisionIn, assign_to=None, action=None, claims=None, retracts=None)
    return parse_approval(tenant_request, approval_id, tenant_request.params.get("decision"))


def parse_approval(tenant_request: TenantRequest, approval_id: str, verdict: str | None) -> decisions.DecisionIn:
    parse_form = partial(tenant_request.parse, decisions.DecisionIn, decision=verdict, claims=None, retracts=None)
    # If the proposal was edited after the form was rendered, the `version` check rejects the decision.
    approval, form_data = approvals.get_approval(tenant_request.caller, approval_id), tenant_request.params
    if approval.kind != "action":
        return parse_form()
    action = _parse_action(tenant_request, approval.action)
    decision = parse_form(action=action)
    default_choice = (
        "keep" if decision.action and decision.action.key == Value.from_data(approval.action).key else "drop"
    )
    claims = [
        parsed_claim
        for index, claim in enumerate(approval.claims)
        if (parsed_claim := _parse_claim(claim, index, form_data, default_choice))
    ]
    retracts = [fact for fact in approval.retracts if form_data.get(f"retract:{fact}", default_choice) == "keep"]
    return parse_form(action=action, claims=claims, retracts=retracts)


def _parse_action(tenant_request: TenantRequest, action: dict[str, Any]) -> dict[str, Any]:
    """Return `action` with the form's edits, which are either in its fields or in its JSON."""

    def get_edited_text(name: str, original_text: str) -> str | None:
        text = tenant_request.request.POST.get(name, original_text).replace("\r\n", "\n")
        return None if text == original_text else text

    edited_values = {
        field.path: text if field.is_plain_text else _parse_field_value(text, field.label)
        for field in list_action_fields(action)
        if (text := get_edited_text(field.form_name, field.text)) is not None
    }
    if (json_text := get_edited_text("action", format_json(action))) is None:
        return replace_fields(action, edited_values)
    if edited_values:
        raise InvalidInputError({"action": "is edited both in its fields and as JSON. Undo one of the two"})
    if not isinstance(edited_action := parse_json(json_text.encode(), "action"), dict):
        raise InvalidInputError({"action": "must be a JSON object. To allow nothing, reject it"})
    return edited_action


def _parse_field_value(text: str, label: str) -> Any:
    try:
        return parse_json(text.encode())
    except InvalidInputError:
        raise InvalidInputError({"action": f'“{label}” is not valid JSON, such as true, 5 or "text"'}) from None


def _parse_claim(
    claim: ProposedClaimView, index: int, form_data: Mapping[str, str], default_choice: str
) -> dict[str, Any] | None:
    """Return the claim to record, or None to drop it. A corrected value counts as confirmed."""
    text, choice = form_data.get(f"claim_value:{index}"), form_data.get(f"claim:{index}")
    if choice == "drop":
        return None
    value = claim.value if text is None else _parse_field_value(text, claim.predicate)
    is_corrected = type(value) is not type(claim.value) or value != claim.value
    return dict(claim) | {"value": value} if is_corrected or (choice or default_choice) == "keep" else None
