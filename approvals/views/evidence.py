"""Views to read and download the evidence document of an approval."""

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from approvals.services.evidence_page import get_playbook_draft, group_snapshots
from memory.services.evidence_documents import get_evidence
from memory.services.evidence_sections.signing import encode_document
from memory.views.request_context import TenantRequest, require_tenant_member


@require_tenant_member
def show_evidence(tenant_request: TenantRequest, approval_id: str) -> HttpResponse:
    document = get_evidence(tenant_request.caller, approval_id)
    return tenant_request.render(
        "approvals/evidence/document.html",
        document=document,
        approval=document.approval,
        snapshot_groups=group_snapshots(document),
        playbook_draft=get_playbook_draft(document),
    )


@require_tenant_member
def download_evidence(tenant_request: TenantRequest, approval_id: str) -> HttpResponse:
    document = get_evidence(tenant_request.caller, approval_id)
    filename = f"evidence-{document.tenant}-{document.approval.id}.json"
    return HttpResponse(
        encode_document(document.model_dump()),
        content_type="application/json; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, filename)},
    )
