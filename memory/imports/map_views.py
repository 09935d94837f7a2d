"""Views for the map page: the tenant's basemap and its subject markers."""

import json

from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from memory.imports.models import Basemap
from memory.services import board_tables
from memory.views.board import load_time_slider
from memory.views.request_context import TenantRequest, require_tenant_member
from memory.views.shared_fragments import get_shared_fragment


@require_tenant_member
def show_map(tenant_request: TenantRequest) -> HttpResponse:
    basemap = Basemap.objects.filter(tenant=tenant_request.tenant).defer("geojson").first()
    return tenant_request.render("memory/map.html", basemap=basemap, time_slider=load_time_slider(tenant_request))


@require_tenant_member
def list_map_markers(tenant_request: TenantRequest) -> HttpResponse:
    def build_json() -> str:
        markers, subject_count = board_tables.list_map_markers(tenant_request.caller, tenant_request.time_filter.query)
        return json.dumps({"places": markers, "subjects": subject_count})

    return HttpResponse(get_shared_fragment(tenant_request, build_json), "application/json")


@require_tenant_member
def get_basemap_geojson(tenant_request: TenantRequest) -> HttpResponse:
    compressed = bytes(get_object_or_404(Basemap, tenant=tenant_request.tenant).geojson)
    return HttpResponse(compressed, "application/json", headers={"Content-Encoding": "gzip"})
