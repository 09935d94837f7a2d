"""The search page: the best matches for a question, or the beliefs, notes or facts that have every word."""

from itertools import groupby
from operator import attrgetter

from django.http import HttpResponse

from memory.services import counted_lists, facts, memories, notes, search
from memory.views.request_context import TenantRequest, require_tenant_member

PAGE_SIZE = 50
RECALL_LIMIT = 20


@require_tenant_member
def show_search_results(tenant_request: TenantRequest) -> HttpResponse:
    caller, tab = tenant_request.caller, tenant_request.params.get("show")
    search_text = tenant_request.params.get("q", "")
    if tab in ("facts", "notes"):
        overrides = {"q": search_text, "limit": PAGE_SIZE, "newest_first": True, "subject": None}
        page = (
            counted_lists.list_facts(caller, tenant_request.parse(facts.FactQuery, **overrides))
            if tab == "facts"
            else counted_lists.list_notes(caller, tenant_request.parse(notes.NoteQuery, **overrides))
        )
        return tenant_request.render_page("memory/search.html", page, search_text=search_text, tab=tab)
    query = tenant_request.parse(search.SearchQuery, q=search_text, limit=PAGE_SIZE)
    if tab != "beliefs":
        answer = None
        if search_text.strip():
            recall_query = tenant_request.parse(memories.RecallQuery, q=search_text, limit=RECALL_LIMIT, subject=None)
            answer = memories.recall_items(caller, recall_query)
        return tenant_request.render(
            "memory/search.html",
            search_text=search_text,
            tab="recall",
            items=answer and answer.items,
            warnings=answer and answer.warnings,
            note_count=search.count_matching_notes(caller, query),
        )
    hit_page = search.list_search_hits(caller, query)
    return tenant_request.render_page(
        "memory/search.html",
        hit_page,
        search_text=search_text,
        tab="beliefs",
        belief_groups=[
            (report, [hit.belief for hit in hits]) for report, hits in groupby(hit_page.items, attrgetter("report"))
        ],
        note_count=search.count_matching_notes(caller, query),
    )
