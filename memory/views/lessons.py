"""The page that lists the lessons of the tenant's organisation."""

from django.http import HttpResponse

from memory.accounts import organisations
from memory.views.request_context import TenantRequest, require_tenant_member


@require_tenant_member
def list_lessons(tenant_request: TenantRequest) -> HttpResponse:
    return tenant_request.render("memory/lessons.html", lessons=organisations.list_lessons(tenant_request.caller).items)
