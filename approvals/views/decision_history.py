"""Views to list past decisions, reverse a decision and record an outcome."""

from django.http import HttpResponse

from approvals.services.decision_history import list_decision_rows
from memory.services import actions, decisions
from memory.services.schemas import Paging
from memory.views.request_context import TenantRequest, build_success_response, require_tenant_member

PAGE_SIZE = 40


@require_tenant_member
def show_decision_history(tenant_request: TenantRequest) -> HttpResponse:
    rows, cursor = list_decision_rows(tenant_request.caller, tenant_request.parse(Paging, limit=PAGE_SIZE))
    return tenant_request.render(
        "approvals/history.html",
        actions_in_progress=decisions.list_actions_in_progress(tenant_request.caller),
        rows=rows,
        cursor=cursor,
    )


@require_tenant_member
def reverse_decision(tenant_request: TenantRequest, approval_id: str) -> HttpResponse:
    result = decisions.reverse_decision(tenant_request.caller, approval_id, tenant_request.parse(decisions.ReversalIn))
    reopened_notice = " It waits in the inbox to be decided again." if result.approval else ""
    return build_success_response(
        f"Reversed.{reopened_notice}" + (f" Call {' and '.join(result.call)}." if result.call else "")
    )


@require_tenant_member
def record_outcome(tenant_request: TenantRequest, approval_id: str) -> HttpResponse:
    actions.report_outcome(tenant_request.caller, approval_id, tenant_request.parse(actions.OutcomeIn))
    return build_success_response("Recorded.")
