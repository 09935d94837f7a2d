"""Source pages: listing sources, setting trust, and previewing and applying a revocation or reinstatement."""

from typing import Any

from django.http import HttpResponse

from memory.domain.errors import ConflictError
from memory.domain.names import Name
from memory.services import counted_lists, facts, revocation, source_history, sources
from memory.services.schemas import InputSchema, Paging, UnsignedInt
from memory.views.request_context import TenantRequest, build_success_response, require_tenant_member

FACT_PAGE_SIZE = 25
PREVIEW_PAGE_SIZE = 20


class NameInput(InputSchema):
    name: Name


class PreviewOffsetInput(InputSchema):
    offset: UnsignedInt = 0


@require_tenant_member
def list_sources(tenant_request: TenantRequest) -> HttpResponse:
    page = counted_lists.list_sources(tenant_request.caller, tenant_request.parse(Paging))
    return tenant_request.render_page("memory/sources/list.html", page)


@require_tenant_member
def show_source(tenant_request: TenantRequest) -> HttpResponse:
    source = _load_source(tenant_request)
    filter_field = "source" if source.kind == "feed" else "writer"
    query = tenant_request.parse(
        facts.FactQuery, limit=FACT_PAGE_SIZE, newest_first=True, **{filter_field: source.name}
    )
    page = counted_lists.list_facts(tenant_request.caller, query)
    return tenant_request.render_page("memory/sources/source.html", page, source=source)


@require_tenant_member
def show_source_panel(tenant_request: TenantRequest) -> HttpResponse:
    return tenant_request.render("memory/sources/panel.html", source=_load_source(tenant_request))


@require_tenant_member
def show_preview(tenant_request: TenantRequest) -> HttpResponse:
    return _render_preview(tenant_request)


@require_tenant_member
def set_trust(tenant_request: TenantRequest) -> HttpResponse:
    sources.set_trust(
        tenant_request.caller, tenant_request.parse(NameInput).name, tenant_request.parse(sources.TrustIn)
    )
    return build_success_response("Saved. It applies to later reports.")


@require_tenant_member
def revoke_or_reinstate(tenant_request: TenantRequest) -> HttpResponse:
    name = tenant_request.parse(NameInput).name
    overrides = {"fingerprint": None} if "regardless" in tenant_request.params else {}
    try:
        if tenant_request.params.get("change") == "reinstate":
            fact_count = revocation.reinstate_source(
                tenant_request.caller, name, tenant_request.parse(revocation.ReinstateIn)
            ).count
            return build_success_response(f"Reinstated {name}. Facts back: {fact_count:,}.")
        fact_count = revocation.revoke_source(
            tenant_request.caller, name, tenant_request.parse(revocation.RevokeIn, **overrides)
        ).count
    except ConflictError as conflict:
        return _render_preview(tenant_request, error=conflict)
    return build_success_response(f"Revoked {name}. Facts withdrawn: {fact_count:,}.")


def _load_source(tenant_request: TenantRequest) -> sources.SourceView:
    name = tenant_request.parse(NameInput).name
    return source_history.get_source_as_of(tenant_request.caller, name, tenant_request.time_filter.query)


def _render_preview(tenant_request: TenantRequest, **context: Any) -> HttpResponse:
    name, query = (
        tenant_request.parse(NameInput).name,
        tenant_request.parse(revocation.RadiusQuery, limit=PREVIEW_PAGE_SIZE),
    )
    is_reinstating = tenant_request.params.get("change") == "reinstate"
    offset = tenant_request.parse(PreviewOffsetInput).offset
    preview = revocation.build_preview(tenant_request.caller, name, query, is_reinstating=is_reinstating, offset=offset)
    has_more = offset + PREVIEW_PAGE_SIZE < max(preview.count, preview.belief_count)
    return tenant_request.render(
        "memory/sources/preview.html",
        source=sources.get_source(tenant_request.caller, name),
        preview=preview,
        is_reinstating=is_reinstating,
        since=query.since,
        offset=offset,
        previous_offset=max(0, offset - PREVIEW_PAGE_SIZE),
        next_offset=offset + PREVIEW_PAGE_SIZE if has_more else None,
        form_data=tenant_request.params,
        highlighted_ids=sorted(preview.affected_fact_ids.intersection(tenant_request.params.get("drawn", "").split())),
        **context,
    )
