"""Views of the inbox page and of the fragments that it loads separately."""

from contextlib import suppress
from typing import get_args
from urllib.parse import urlencode

from django.http import HttpResponse
from django.urls import reverse

from approvals.services.filters import InboxFilter
from approvals.services.inbox import ROWS_PER_PAGE, InboxQuery, load_inbox_page
from memory.domain.errors import DomainError
from memory.services import approvals, roster
from memory.services.caller import Caller
from memory.services.overview import get_overview
from memory.views.request_context import TenantRequest, require_tenant_member

# The entry ids that the page displays or has ticked. The response names those that have closed.
KNOWN_ENTRIES_HEADER = "X-Inbox-Entries"


@require_tenant_member
def show_inbox(tenant_request: TenantRequest, item_id: str | None = None) -> HttpResponse:
    query = tenant_request.parse(InboxQuery)
    known_entry_ids = tenant_request.request.headers.get(KNOWN_ENTRIES_HEADER, "").split()
    page = load_inbox_page(tenant_request.caller, query, item_id, known_entry_ids)
    selected_id, inbox_path = page.selection.item_id, tenant_request.tenant.get_absolute_url()
    selected_path = reverse("item", args=[tenant_request.tenant.slug, selected_id]) if selected_id else inbox_path

    def build_query_string(**overrides: object) -> str:
        parameters = {"show": query.show, "q": query.q, "skip": page.skip} | overrides
        text = urlencode(
            {name: value for name, value in parameters.items() if value and (name, value) != ("show", "all")}
        )
        return text and f"?{text}"

    policy = tenant_request.overview.policy
    filter_names = [name for name in get_args(InboxFilter) if name != "tasks" or policy.tasks]
    next_skip = page.skip + len(page.rows)
    return tenant_request.render(
        "approvals/inbox.html",
        page=page,
        selection=page.selection,
        query=query,
        is_item_screen=bool(selected_id and (item_id or query.select)),
        query_string=build_query_string(),
        address=selected_path + build_query_string(expand=int(query.expand)),
        expanded_address=selected_path + build_query_string(expand=1),
        next_address=inbox_path + build_query_string(select=" ".join(page.next_ids) or "first"),
        filter_links=[(name, inbox_path + build_query_string(show=name, skip=0)) for name in filter_names],
        shows_first_steps=not (policy.is_field_work or page.rows or _has_any_action(tenant_request.caller)),
        first_page=inbox_path + build_query_string(skip=0),
        previous_page=page.skip and inbox_path + build_query_string(skip=max(page.skip - ROWS_PER_PAGE, 0)),
        next_page=next_skip < page.total_count and inbox_path + build_query_string(skip=next_skip),
        last_row_number=next_skip,
    )


def _has_any_action(caller: Caller) -> bool:
    return bool(approvals.list_approvals(caller, approvals.ApprovalQuery(kind="action", limit=1)).items)


@require_tenant_member
def list_assignees(tenant_request: TenantRequest) -> HttpResponse:
    """Render the options of a reassignment's form. They load apart from the page, since they list every team."""
    return tenant_request.render(
        "approvals/assignees.html",
        teams=roster.list_assignable_teams(tenant_request.caller),
        excluded_team=tenant_request.params.get("holder"),
        selected_team=None,
    )


@require_tenant_member
def list_tenants(tenant_request: TenantRequest) -> HttpResponse:
    """Render the tenant menu with counts. It loads when the menu opens, since it reads every tenant's graph."""
    overviews = {}
    for membership in tenant_request.memberships:
        with suppress(DomainError):
            overviews[membership.pk] = get_overview(membership.build_caller())
    rows = [(membership, overviews.get(membership.pk)) for membership in tenant_request.memberships]
    return tenant_request.render("approvals/tenant_menu.html", rows=rows)
