"""The Rules page: the action rules with their hits, recent actions, and an editor that replays a draft."""

from django.http import HttpResponse
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from approvals.services import rule_drafts
from memory.domain.errors import ConflictError, InvalidInputError, NotFoundError
from memory.domain.names import Name
from memory.domain.policy import RuleDecision
from memory.domain.values import compute_digest
from memory.services import action_rules, approvals, tenants
from memory.services.caller import ADMINS, COORDINATORS
from memory.services.error_messages import describe_error
from memory.services.schemas import MAX_PAGE_SIZE, InputSchema, InputTime, Paging, to_datetime
from memory.views.request_context import TenantRequest, require_tenant_member

MAX_LISTED_ACTIONS = 20
MAX_LISTED_CHANGES = 20


class SimilarCallRuleIn(InputSchema):
    name: Name
    decision: RuleDecision
    until: InputTime | None = None


@require_tenant_member
def show_rules(tenant_request: TenantRequest) -> HttpResponse:
    caller, policy_view = tenant_request.caller, tenants.get_policy(tenant_request.caller)
    rules = action_rules.list_rules(caller, Paging(limit=MAX_PAGE_SIZE)).items
    approver_names = tenant_request.tenant.memberships.filter(role__in=COORDINATORS).values_list(
        "user__username", flat=True
    )
    model_call = (
        _get_tool_call(tenant_request, tenant_request.params["like"]) if "like" in tenant_request.params else None
    )
    return tenant_request.render(
        "approvals/rules.html",
        rules=rules,
        unknown_approvers=sorted({name for rule in rules for name in rule.approvers}.difference(approver_names)),
        actions=action_rules.list_recent_actions(caller, tenant_request.parse(Paging).cursor, MAX_LISTED_ACTIONS),
        draft=rule_drafts.extract_rules(policy_view.toml),
        version=policy_view.version,
        model_call=model_call,
        choices=rule_drafts.list_condition_choices(model_call) if model_call else [],
    )


@require_tenant_member
def submit_draft(tenant_request: TenantRequest) -> HttpResponse:
    """Replay past calls against the draft. Save it only if that is requested for the text that was last replayed."""
    tenant_request.caller.require_role(ADMINS)
    params = tenant_request.params
    draft = params.get("rules", "").replace("\r\n", "\n")
    if "save" in params and params.get("replayed") == compute_digest(draft):
        toml = rule_drafts.replace_rules(tenants.get_policy(tenant_request.caller).toml, draft)
        try:
            tenants.set_policy(tenant_request.caller, tenant_request.parse(tenants.PolicyIn, toml=toml))
        except ConflictError as error:
            return _render_editor(tenant_request, draft, error_message=error.detail)
        return HttpResponseClientRedirect(reverse("rules", args=[tenant_request.tenant.slug]))
    return _replay_draft(tenant_request, draft)


@require_tenant_member
def add_rule_to_draft(tenant_request: TenantRequest, approval_id: str) -> HttpResponse:
    """Append a rule for calls like `approval_id` to the draft, and replay that."""
    tenant_request.caller.require_role(ADMINS)
    rule_input, zone = tenant_request.parse(SimilarCallRuleIn), tenant_request.overview.policy.time_zone
    if rule_input.until is not None and rule_input.until <= tenant_request.overview.now:
        raise InvalidInputError({"until": "must be in the future"})
    rule_toml = rule_drafts.build_rule(
        _get_tool_call(tenant_request, approval_id),
        rule_input.name,
        rule_input.decision,
        tenant_request.request.POST.getlist("condition"),
        None if rule_input.until is None else to_datetime(rule_input.until).astimezone(zone),
    )
    draft = tenant_request.params.get("rules", "").replace("\r\n", "\n")
    return _replay_draft(tenant_request, f"{draft.strip()}\n\n{rule_toml}".lstrip())


def _get_tool_call(tenant_request: TenantRequest, approval_id: str) -> approvals.ApprovalView:
    approval = approvals.get_approval(tenant_request.caller, approval_id)
    if not approval.is_tool_call:
        raise NotFoundError("tool call")
    return approval


def _replay_draft(tenant_request: TenantRequest, draft: str) -> HttpResponse:
    try:
        toml = rule_drafts.replace_rules(tenants.get_policy(tenant_request.caller).toml, draft)
        replay = action_rules.replay_tool_calls(tenant_request.caller, action_rules.ReplayIn.parse({"toml": toml}))
    except InvalidInputError as error:
        return _render_editor(tenant_request, draft, error_message=_describe_draft_error(error))
    # Allowing what a person rejected matters most.
    changed_calls = sorted(replay.changed, key=lambda call: not (call.after == "allow" and call.status == "rejected"))
    return _render_editor(
        tenant_request,
        draft,
        replay=replay,
        decision_counts=[(decision, replay.decisions.get(decision, 0)) for decision in ("allow", "ask", "deny")],
        first_changes=changed_calls[:MAX_LISTED_CHANGES],
        other_changes=changed_calls[MAX_LISTED_CHANGES:],
        replayed_digest=compute_digest(draft),
    )


def _describe_draft_error(error: InvalidInputError) -> str:
    """Name a rule by its position from 1, in place of a path such as actions.0.when."""
    messages = []
    for field, message in error.field_errors.items():
        match field.split("."):
            case ["actions", index, *keys]:
                messages.append(f"Rule {int(index) + 1}{''.join(f', `{key}`' for key in keys[:1])}: {message}.")
            case _:
                messages.append(describe_error(InvalidInputError({field: message})))
    return " ".join(messages)


def _render_editor(tenant_request: TenantRequest, draft: str, **context: object) -> HttpResponse:
    version = tenant_request.params.get("version", "")
    return tenant_request.render("approvals/rule_editor.html", draft=draft, version=version, **context)
