"""The Playbooks page, one playbook's page, and their forms."""

import re

from django.http import HttpResponse
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from approvals.services import playbook_history
from approvals.services.markdown import render_markdown
from approvals.services.playbook_review import list_visible_lines
from memory.domain.errors import InvalidInputError
from memory.services import playbooks
from memory.services.schemas import Paging
from memory.views.request_context import (
    TenantRequest,
    add_saved_event,
    build_no_content_response,
    require_tenant_member,
)

PAGE_SIZE = 50

_FACT_ID = re.compile(r"\bf[0-9a-f]{24}\b")


@require_tenant_member
def list_playbooks(tenant_request: TenantRequest) -> HttpResponse:
    query = tenant_request.parse(Paging, limit=PAGE_SIZE)
    rows, cursor = playbook_history.list_playbook_rows(tenant_request.caller, query)
    return tenant_request.render("approvals/playbooks/list.html", rows=rows, cursor=cursor)


@require_tenant_member
def show_playbook(tenant_request: TenantRequest) -> HttpResponse:
    query = tenant_request.parse(playbook_history.HistoryQuery, limit=PAGE_SIZE)
    history = playbook_history.get_playbook_history(tenant_request.caller, query)
    source_text = "\n".join(list_visible_lines(history.comparison.version.text))
    return tenant_request.render(
        "approvals/playbooks/detail.html",
        history=history,
        playbook=history.state,
        comparison=history.comparison,
        source_text=source_text,
        text_html=render_markdown(source_text),
        cursor=history.next_cursor,
    )


@require_tenant_member
def draft_playbook(tenant_request: TenantRequest) -> HttpResponse:
    cited_ids = [_parse_fact_id(word) for word in tenant_request.params.get("citations", "").replace(",", " ").split()]
    payload = tenant_request.parse(
        playbooks.PlaybookIn, derived_from=[*tenant_request.request.POST.getlist("cited"), *cited_ids]
    )
    draft = playbooks.draft_playbook(tenant_request.caller, payload)
    if draft.status != "quarantined":
        state = "is the approved version" if draft.status == "active" else "was rejected"
        return build_no_content_response(f"Nothing was drafted: the same text, citing the same facts, {state}.")
    return add_saved_event(
        HttpResponseClientRedirect(reverse("item", args=[tenant_request.tenant.slug, draft.approval]))
    )


@require_tenant_member
def confirm_playbook(tenant_request: TenantRequest) -> HttpResponse:
    name = tenant_request.parse(playbooks.PlaybookNameIn).name
    draft = playbooks.confirm_playbook(tenant_request.caller, name, tenant_request.parse(playbooks.ConfirmationIn))
    return build_no_content_response(
        "Confirmed." if draft.status == "active" else "Drafted again. It needs other people's approval."
    )


def _parse_fact_id(word: str) -> str:
    """Return the fact id in `word`, which may be the URL of a fact's page."""
    if match := _FACT_ID.search(word):
        return match[0]
    raise InvalidInputError({"citations": f"“{word[:60]}” is neither a fact's id nor a link to a fact"})
