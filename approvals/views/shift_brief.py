"""Views for the shift brief: open items, and changes since a baseline time."""

from django.http import HttpResponse

from approvals.services.shift_brief import BriefQuery, load_shift_brief
from memory.services import roster
from memory.views.request_context import TenantRequest, build_success_response, require_tenant_member


@require_tenant_member
def show_shift_brief(tenant_request: TenantRequest) -> HttpResponse:
    brief = load_shift_brief(tenant_request.caller, tenant_request.parse(BriefQuery))
    return tenant_request.render("approvals/shift_brief.html", **brief._asdict())


@require_tenant_member
def take_shift(tenant_request: TenantRequest) -> HttpResponse:
    roster.take_shift(tenant_request.caller, tenant_request.parse(roster.ShiftIn))
    return build_success_response("Recorded. Your next brief starts from here.")
