"""Fact pages: explanations, lists of quarantined, disputed and stale facts, decisions and retractions."""

from django.http import HttpResponse

from memory.domain.errors import ConflictError, NotFoundError
from memory.services import decisions, doubtful_facts, explanation, facts, provenance
from memory.views.request_context import TenantRequest, build_success_response, require_tenant_member

PAGE_SIZE = 40


@require_tenant_member
def show_fact(tenant_request: TenantRequest, fact_id: str) -> HttpResponse:
    template, why = "memory/facts/explanation.html", _explain_fact(tenant_request, fact_id)
    if why is None:
        return tenant_request.render(template, fact_id=fact_id)
    query = tenant_request.parse(provenance.CitationQuery)
    cited_page = provenance.list_cited_facts(tenant_request.caller, fact_id, query)
    return tenant_request.render_page(template, cited_page, fact_id=fact_id, explanation=why)


@require_tenant_member
def show_fact_panel(tenant_request: TenantRequest, fact_id: str) -> HttpResponse:
    return tenant_request.render(
        "memory/facts/panel.html", fact_id=fact_id, explanation=_explain_fact(tenant_request, fact_id), is_panel=True
    )


@require_tenant_member
def list_doubtful_facts(tenant_request: TenantRequest) -> HttpResponse:
    query = tenant_request.parse(doubtful_facts.DoubtfulFactsQuery, limit=PAGE_SIZE)
    page = doubtful_facts.list_doubtful_facts(tenant_request.caller, query)
    return tenant_request.render_page("memory/facts/doubtful_facts.html", page, tab=query.show)


@require_tenant_member
def decide_fact(tenant_request: TenantRequest, fact_id: str) -> HttpResponse:
    try:
        result = decisions.decide_fact(tenant_request.caller, fact_id, tenant_request.parse(decisions.VerdictIn))
    except ConflictError as conflict:
        fact = facts.get_fact(tenant_request.caller, fact_id)
        return tenant_request.render(
            "memory/facts/decision_form.html", fact=fact, error=conflict, form_data=tenant_request.request.POST
        )
    status_messages = {"approved": "Promoted.", "rejected": "Rejected."}
    return build_success_response(status_messages.get(result.status, "Your approval is counted. More are needed."))


@require_tenant_member
def retract_fact(tenant_request: TenantRequest, fact_id: str) -> HttpResponse:
    facts.retract_fact(tenant_request.caller, fact_id, tenant_request.parse(facts.RetractIn))
    return build_success_response("Retracted.")


def _explain_fact(tenant_request: TenantRequest, fact_id: str) -> explanation.Why | None:
    """Return None if the fact arrived after the page's time. Raise NotFoundError if it does not exist."""
    try:
        return explanation.explain_fact(tenant_request.caller, fact_id, tenant_request.time_filter.query)
    except NotFoundError:
        facts.get_fact(tenant_request.caller, fact_id)
        return None
