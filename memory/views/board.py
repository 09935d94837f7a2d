"""The board page, its printable version and the policy checks page."""

from typing import Any

from django.http import HttpResponse
from django.utils.html import escape
from django.utils.text import capfirst

from memory.domain.policy import Policy, is_wildcard_pattern
from memory.services import conditions
from memory.services.board import BoardQuery
from memory.services.board_tables import load_board_table
from memory.services.item_counts import ItemCount
from memory.services.schemas import MAX_PAGE_SIZE
from memory.services.time_slider import TimeSlider, TimeSliderQuery, build_time_slider
from memory.views.request_context import TenantRequest, require_tenant_member
from memory.views.shared_fragments import get_shared_fragment

PAGE_SIZE = 60
MAX_PRINTED_ROWS = 500
TABS = {"all": "All", "free": "Unassigned", "held": "In hand", "finished": "Finished"}


@require_tenant_member
def show_board(tenant_request: TenantRequest) -> HttpResponse:
    def build_context() -> dict[str, Any]:
        context = _load_table_context(tenant_request, PAGE_SIZE)
        table_html = tenant_request.render_fragment(
            "memory/partials/board_table.html", **context, can_assign=tenant_request.can_write
        )
        has_rows = bool(context.pop("rows"))
        return context | {"table_html": has_rows and table_html, "time_slider": load_time_slider(tenant_request)}

    context = get_shared_fragment(tenant_request, build_context)
    return tenant_request.render("memory/board.html", **context, tabs=TABS.items())


@require_tenant_member
def show_printable_board(tenant_request: TenantRequest) -> HttpResponse:
    return tenant_request.render("memory/printable_board.html", **_load_table_context(tenant_request, MAX_PRINTED_ROWS))


@require_tenant_member
def show_checks(tenant_request: TenantRequest) -> HttpResponse:
    if "check" in tenant_request.params:
        return _render_check_failures(tenant_request)
    query = tenant_request.parse(conditions.CheckQuery, limit=MAX_PAGE_SIZE)
    page = conditions.list_checks(tenant_request.caller, query)
    return tenant_request.render(
        "memory/checks.html",
        checks=page.items,
        cursor=page.next,
        passing_count=sum(check.passes for check in page.items),
    )


def load_time_slider(tenant_request: TenantRequest) -> TimeSlider:
    return build_time_slider(tenant_request.caller, tenant_request.parse(TimeSliderQuery), tenant_request.overview.now)


def describe_filter(query: BoardQuery, policy: Policy) -> str:
    """Describe the tab and the search text of `query`. Return an empty string if it matches every subject."""
    tab_parts = [] if query.show == "all" else [TABS[query.show]]
    text_parts = (
        [f"{policy.apply_vocabulary('subject or team')} contains “{query.q.strip()}”"] if query.q.strip() else []
    )
    return "; ".join(tab_parts + text_parts)


def _render_check_failures(tenant_request: TenantRequest) -> HttpResponse:
    query = tenant_request.parse(conditions.CheckFailureQuery)
    check, end_index = conditions.run_check(tenant_request.caller, query), query.cursor + query.limit
    return tenant_request.render(
        "memory/check_failures.html", check=check, cursor=end_index if end_index < check.failure_count else None
    )


def _load_table_context(tenant_request: TenantRequest, page_size: int) -> dict[str, Any]:
    query = tenant_request.parse(BoardQuery, limit=page_size)
    end_index = query.cursor + page_size
    table = load_board_table(tenant_request.caller, query, slice(query.cursor, end_index))
    policy, columns = table.policy, table.policy.board_columns
    headings = [escape(capfirst(policy.get_label(column))) for column in columns]
    return {
        "query": query,
        "filter_description": describe_filter(query, tenant_request.overview.policy),
        "cursor": end_index if end_index < table.match_count else None,
        "total_count": ItemCount(table.match_count),
        "last_row_number": query.cursor + len(table.rows),
        "known_at": table.known_at,
        "table_time": table.known_at if query.valid_at is None else min(table.known_at, query.valid_at),
        "match_count": table.match_count,
        "subject_count": table.subject_count,
        "totals": table.totals,
        "headings": headings,
        "has_other_column": policy.board is None and set(columns) != set(policy.predicates),
        "rows": [
            (
                row,
                list(zip(headings, map(is_wildcard_pattern, columns), cells, strict=True)),
                [(predicate, values) for predicate, values in row.beliefs.items() if predicate not in columns],
            )
            for row, cells in table.rows
        ],
    }
