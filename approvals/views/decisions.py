"""Views that handle the inbox's forms. A refusal is rendered as a notice, and leaves the form as it is."""

from django.http import HttpResponse
from django.utils.text import get_text_list

from approvals.services import action_effects
from approvals.services.headlines import list_item_subjects
from approvals.views.decision_form import parse_approval, parse_decision
from memory.domain.errors import ConflictError, InvalidInputError
from memory.services import alerts, approvals, decisions
from memory.services.error_messages import describe_error
from memory.views.request_context import TenantRequest, build_success_response, require_tenant_member

SNOOZE_SECONDS = 15 * 60


@require_tenant_member
def decide_approval(tenant_request: TenantRequest, approval_id: str) -> HttpResponse:
    try:
        decision = parse_decision(tenant_request, approval_id)
        result = decisions.decide_approval(tenant_request.caller, approval_id, decision)
    except (ConflictError, InvalidInputError) as error:
        beliefs = None
        if error.extra.get("changed") == "belief":
            beliefs = approvals.get_contested_beliefs(tenant_request.caller, approval_id, decision.version)
        return _render_refusal(tenant_request, error, beliefs=beliefs)
    return build_success_response(decisions.describe_decision(result))


@require_tenant_member
def preview_edit(tenant_request: TenantRequest, approval_id: str) -> HttpResponse:
    """Render the difference between the action and its edit in the form."""
    try:
        decision = parse_approval(tenant_request, approval_id, "approve")
        fields = action_effects.preview_edit(tenant_request.caller, approval_id, decision)
    except InvalidInputError as error:
        return tenant_request.render(
            "approvals/edit_preview.html", error_message=describe_error(error, tenant_request.overview.policy)
        )
    return tenant_request.render("approvals/edit_preview.html", fields=fields)


@require_tenant_member
def handle_alerts(tenant_request: TenantRequest) -> HttpResponse:
    """Acknowledge, snooze or resolve the alerts in the form's `items`."""
    caller, items = tenant_request.caller, _parse_items(tenant_request)
    alert_ids, version = [item.id for item in items], min((item.version for item in items), default=0)
    try:
        match tenant_request.params.get("action"):
            case "acknowledge":
                alerts.acknowledge_alerts(caller, alert_ids, alerts.AcknowledgeIn(version=version))
                message = "Acknowledged. It stays open."
            case "snooze":
                alerts.snooze_alerts(caller, alert_ids, alerts.SnoozeIn(version=version, seconds=SNOOZE_SECONDS))
                message = "Snoozed. It stays open."
            case action:
                outcome = tenant_request.params.get("outcome", "Seen." if action == "seen" else "")
                payload = tenant_request.parse(alerts.ResolveIn, version=version, outcome=outcome)
                alerts.resolve_alerts(caller, alert_ids, payload)
                message = "Resolved."
    except (ConflictError, InvalidInputError) as error:
        return _render_refusal(tenant_request, error)
    return build_success_response(message)


@require_tenant_member
def acknowledge_silences(tenant_request: TenantRequest) -> HttpResponse:
    count = alerts.acknowledge_silences(tenant_request.caller, tenant_request.parse(alerts.AcknowledgeIn))
    return build_success_response(f"Acknowledged {count:,}. They stay open.")


@require_tenant_member
def dismiss_items(tenant_request: TenantRequest) -> HttpResponse:
    payload = tenant_request.parse(decisions.DismissalIn, items=_parse_items(tenant_request))
    result = decisions.dismiss_items(tenant_request.caller, payload)
    reasons = " ".join(dict.fromkeys(str(problem["detail"]) for problem in result.refused.values()))
    cards = [field.split()[1:] for field in tenant_request.request.POST.getlist("items")]
    message = f"Turned down {sum(result.refused.keys().isdisjoint(item_ids) for item_ids in cards)}."
    if result.refused:
        subjects = list_item_subjects(tenant_request.caller, list(result.refused))
        message += f" Skipped {get_text_list(list(subjects), 'and')}: {reasons}"
    return build_success_response(message)


def _render_refusal(
    tenant_request: TenantRequest, error: ConflictError | InvalidInputError, **context: object
) -> HttpResponse:
    if error.code == "closed":
        # The form is about to disappear, so the message goes to the page's toast.
        raise ConflictError(error.code, f"Not recorded. {error.detail}")
    return tenant_request.render(
        "approvals/refusal.html",
        error=error,
        error_message=describe_error(error, tenant_request.overview.policy),
        **context,
    )


def _parse_items(tenant_request: TenantRequest) -> list[decisions.ItemAsRead]:
    """Parse the `items` form values, each a version followed by space-separated item ids."""
    fields = (field.split() for field in tenant_request.request.POST.getlist("items"))
    return [
        decisions.ItemAsRead.parse({"id": id_, "version": tokens[0]}, strict=False)
        for tokens in fields
        for id_ in tokens[1:]
    ]
