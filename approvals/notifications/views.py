"""Views for notification targets, their deliveries, and Slack."""

from datetime import timedelta
from urllib.parse import quote

from django.db.models import Q
from django.http import HttpResponse
from django.utils import timezone
from pydantic import Field

from approvals.notifications import addresses, targets
from approvals.notifications.models import Delivery, SlackApp
from approvals.notifications.slack import account_links, app_setup
from memory.services.caller import COORDINATORS
from memory.services.schemas import InputSchema, Paging, UnsignedInt
from memory.views.request_context import TenantRequest, add_saved_event, build_success_response, require_tenant_member

MAX_LISTED_DELIVERIES = 30
ESCALATION_MINUTES = (2, 5, 10, 15, 30, 60)
IMMINENT_DELIVERY = timedelta(seconds=10)
KIND_LABELS = {
    "alert": "Urgent alerts",
    "action": "Actions and tool calls",
    "promote": "Held-back reports and playbooks",
    "reassign": "Reassignments",
    "merge": "Merges",
}


class TargetForm(InputSchema):
    address: str
    name: str = ""
    minutes: int = Field(default=0, ge=0, le=1440)
    titles_only: bool = False


class TargetSelection(InputSchema):
    target: UnsignedInt


class LinkSelection(InputSchema):
    link: UnsignedInt


@require_tenant_member
def show_notifications(tenant_request: TenantRequest) -> HttpResponse:
    caller, tenant, now = tenant_request.caller, tenant_request.tenant, timezone.now()
    deliveries = Delivery.objects.filter(target__tenant=tenant).select_related("target")
    failing_deliveries = deliveries.filter(delivered=None, attempts__gt=0)
    recent_deliveries = deliveries.exclude(type="slack.update")
    listed = dict.fromkeys([*failing_deliveries[:MAX_LISTED_DELIVERIES], *recent_deliveries[:MAX_LISTED_DELIVERIES]])
    is_imminent = Q(sending=True) | Q(due__lte=now + IMMINENT_DELIVERY, target__is_stopped=False)
    slack_app, links = SlackApp.objects.filter(tenant=tenant).first(), account_links.query_links(tenant)
    slack = slack_app and app_setup.build_app_view(slack_app)
    return tenant_request.render(
        "approvals/notifications/page.html",
        targets=targets.list_targets(caller, Paging()).items if caller.is_admin else None,
        escalation_minutes=ESCALATION_MINUTES,
        kind_labels=KIND_LABELS,
        rule_names=[rule.name for rule in tenant_request.overview.policy.actions if rule.decision == "ask"],
        deliveries=[
            (delivery, delivery.target.name or addresses.format_address(delivery.target)) for delivery in listed
        ],
        slack=slack,
        slack_links=links if caller.is_admin else links.filter(member=tenant_request.member),
        is_linked=links.filter(member=tenant_request.member).exists(),
        manifest=(manifest := app_setup.read_manifest()),
        new_app_url=f"https://api.slack.com/apps?new_app=1&manifest_json={quote(manifest)}",
        # These change without an event, so the page must poll for them.
        is_polling=deliveries.filter(is_imminent).exists() or bool(slack and not slack.connected),
    )


@require_tenant_member
def change_targets(tenant_request: TenantRequest) -> HttpResponse:
    match tenant_request.params.get("action"):
        case "try":
            targets.retry_target(tenant_request.caller, tenant_request.parse(TargetSelection).target)
            return build_success_response("It is on its way. The result appears under Messages.")
        case "remove":
            targets.remove_target(tenant_request.caller, tenant_request.parse(TargetSelection).target)
            return build_success_response("Removed.")
    form, data = tenant_request.parse(TargetForm), tenant_request.request.POST
    fields = {
        "kinds": data.getlist("kinds"),
        "rules": data.getlist("rules"),
        "escalate_after_seconds": form.minutes * 60,
    }
    payload = targets.TargetIn.parse(form.model_dump(exclude={"minutes"}) | fields)
    response = tenant_request.render(
        "approvals/notifications/new_target.html", target=targets.add_target(tenant_request.caller, payload)
    )
    return add_saved_event(response, "Added.")


@require_tenant_member
def change_slack_app(tenant_request: TenantRequest) -> HttpResponse:
    if tenant_request.params.get("action") == "disconnect":
        app_setup.disconnect_slack(tenant_request.caller)
        return build_success_response("Disconnected.")
    app_setup.connect_slack(tenant_request.caller, tenant_request.parse(app_setup.SlackAppIn))
    return build_success_response("Connected. Now add a #channel as a target.")


@require_tenant_member
def change_slack_link(tenant_request: TenantRequest) -> HttpResponse:
    caller = tenant_request.caller
    if tenant_request.params.get("action") == "unlink":
        links = account_links.query_links(tenant_request.tenant).filter(pk=tenant_request.parse(LinkSelection).link)
        for link in links if caller.is_admin else links.filter(member=tenant_request.member):
            account_links.remove_link(link, caller.name)
        return build_success_response("Unlinked.")
    caller.require_role(COORDINATORS)
    code = account_links.issue_link_code(tenant_request.member)
    return tenant_request.render("approvals/notifications/link_code.html", code=code)
