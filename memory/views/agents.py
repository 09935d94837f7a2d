"""The Connect page: creating agents, managing their tokens and polling for their first tool call or report."""

from django.http import HttpResponse

from memory.accounts import accounts
from memory.domain.policy import WILDCARD
from memory.services import approvals, caller_profile, notes, sources
from memory.services.schemas import UnsignedInt
from memory.views.request_context import TenantRequest, add_saved_event, build_success_response, require_tenant_member
from memory.views.snippets.catalogue import build_snippet_groups
from memory.views.sources import NameInput


class FirstReportQuery(NameInput):
    after: UnsignedInt


@require_tenant_member
def show_connect_page(tenant_request: TenantRequest) -> HttpResponse:
    roles = tenant_request.overview.policy.roles
    return tenant_request.render(
        "memory/agents/connect.html",
        roles=[role for role in roles if role != WILDCARD],
        allows_any_role=WILDCARD in roles,
        agents=sources.list_agents(tenant_request.caller),
        agents_with_tokens=accounts.get_agents_with_tokens(tenant_request.caller),
    )


@require_tenant_member
def manage_agent(tenant_request: TenantRequest) -> HttpResponse:
    name = tenant_request.parse(NameInput).name
    match tenant_request.params.get("action"):
        case "disable":
            accounts.disable_tokens(tenant_request.caller, name)
            return build_success_response(f"{name} can no longer connect. What it wrote stays.")
        case "replace":
            token = accounts.replace_token(tenant_request.caller, name)
        case _:
            token = accounts.create_agent(tenant_request.caller, tenant_request.parse(sources.AgentIn)).token
    agent = caller_profile.get_caller_profile(tenant_request.tenant.build_caller(name, "agent"))
    snippet_groups = build_snippet_groups(agent, tenant_request.overview.policy, token)
    response = tenant_request.render(
        "memory/agents/token.html", name=name, after_seq=agent.seq, token=token, snippet_groups=snippet_groups
    )
    return add_saved_event(response)


@require_tenant_member
def show_first_report(tenant_request: TenantRequest) -> HttpResponse:
    query = tenant_request.parse(FirstReportQuery)
    report = notes.find_report_after(tenant_request.caller, query.name, query.after)
    tool_call = approvals.find_tool_call_after(tenant_request.caller, query.name, query.after)
    return tenant_request.render(
        "memory/agents/first_report.html",
        name=query.name,
        after_seq=tenant_request.overview.seq,
        report=report,
        tool_call=tool_call,
    )
