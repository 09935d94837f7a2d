"""The subject page, and its coordinator actions: assign, merge and reassign."""

from django.http import HttpResponse
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from memory.services import decisions, dossier, leases, roster, subject_lists
from memory.views.request_context import TenantRequest, build_success_response, require_tenant_member
from memory.views.sources import NameInput

LIST_TITLES = {
    "beliefs": "Beliefs",
    "memories": "Memories",
    "in_transit": "Not yet received",
    "notes": "Notes",
    "linked_from": "Linked from",
    "tenures": "Who has been in charge",
    "facts": "Every claim",
}


@require_tenant_member
def show_subject(tenant_request: TenantRequest) -> HttpResponse:
    caller, name = tenant_request.caller, tenant_request.params.get("name")
    if "show" in tenant_request.params:
        list_query = tenant_request.parse(subject_lists.SubjectListQuery, subject=name)
        page = subject_lists.list_subject_items(caller, list_query)
        return tenant_request.render_page(
            "memory/subject_list.html", page, query=list_query, title=LIST_TITLES[list_query.show]
        )
    query = tenant_request.parse(dossier.DossierQuery, subject=name)
    subject_dossier = dossier.get_dossier(caller, query)
    return _render_dossier(
        tenant_request,
        "memory/subject.html",
        subject_dossier,
        counts=subject_lists.count_partial_lists(caller, query, subject_dossier),
        past_lead=subject_lists.find_past_lead(caller, query) if tenant_request.time_filter.is_active else None,
    )


@require_tenant_member
def show_subject_panel(tenant_request: TenantRequest) -> HttpResponse:
    query = dossier.DossierQuery(subject=tenant_request.parse(NameInput).name)
    return _render_dossier(
        tenant_request, "memory/subject_panel.html", dossier.get_dossier(tenant_request.caller, query)
    )


@require_tenant_member
def assign_subject(tenant_request: TenantRequest) -> HttpResponse:
    lease = leases.take_lease(tenant_request.caller, tenant_request.parse(leases.LeaseIn))
    hint = tenant_request.overview.policy.apply_vocabulary("Teams shows when they have acknowledged it.")
    return build_success_response(f"{lease.holder} is on {lease.subject}. {hint}")


@require_tenant_member
def request_merge(tenant_request: TenantRequest) -> HttpResponse:
    result = decisions.request_merge(tenant_request.caller, tenant_request.parse(decisions.MergeIn))
    return HttpResponseClientRedirect(reverse("item", args=[tenant_request.tenant.slug, result.approval]))


@require_tenant_member
def request_reassignment(tenant_request: TenantRequest) -> HttpResponse:
    result = leases.request_reassignment(tenant_request.caller, tenant_request.parse(leases.ReassignIn))
    return HttpResponseClientRedirect(reverse("item", args=[tenant_request.tenant.slug, result.approval]))


def _render_dossier(
    tenant_request: TenantRequest, template: str, subject_dossier: dossier.Dossier, **context: object
) -> HttpResponse:
    beliefs = sorted(subject_dossier.beliefs.items, key=lambda belief: not belief.grave)
    teams = roster.list_assignable_teams(tenant_request.caller) if tenant_request.can_write else []
    return tenant_request.render(template, dossier=subject_dossier, beliefs=beliefs, teams=teams, **context)
