"""Views to upload a file, preview its import and start it. The worker reads the file."""

from datetime import timedelta

from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils import timezone
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh, retarget

from memory.domain.errors import InvalidInputError
from memory.imports import planning, preview_form, tasks
from memory.imports.models import Upload
from memory.imports.options import ImportOptions
from memory.services import sources
from memory.services.caller import ADMINS, COORDINATORS
from memory.services.item_counts import CountedPage, ItemCount
from memory.services.schemas import Paging
from memory.views.exports import build_download_headers
from memory.views.request_context import TenantRequest, require_tenant_member

MAX_LISTED_UPLOADS = 20
# A preview compares the file with stored facts, so an older one is built again when its page is opened.
MAX_PREVIEW_AGE = timedelta(minutes=1)


@require_tenant_member
def list_uploads(tenant_request: TenantRequest) -> HttpResponse:
    started_uploads = (
        Upload.objects.filter(member__tenant=tenant_request.tenant)
        .exclude(state="preview")
        .defer("content", "omissions")
    )
    start = tenant_request.parse(Paging).cursor
    end, upload_count = start + MAX_LISTED_UPLOADS, started_uploads.count()
    uploads = list(started_uploads.select_related("member__user")[start:end])
    page = CountedPage(uploads, end if end < upload_count else None, ItemCount(upload_count))
    return tenant_request.render_page("imports/list.html", page)


@require_tenant_member
def upload_file(tenant_request: TenantRequest) -> HttpResponse:
    tenant_request.caller.require_role(ADMINS if tenant_request.params.get("kind") == "teams" else COORDINATORS)
    file = tenant_request.request.FILES.get("file")
    if file is None:
        raise InvalidInputError({"file": "choose one"})
    planning.validate_file_size(file.size or 0)
    upload = Upload.objects.create(
        member=tenant_request.member,
        name="".join(filter(str.isprintable, file.name or "file"))[-200:],
        options=tenant_request.parse(ImportOptions).model_dump(mode="json"),
        content=file.read(),
    )
    tasks.build_preview.delay(upload.pk)
    return HttpResponseClientRedirect(reverse("import", args=[tenant_request.tenant.slug, upload.pk]))


@require_tenant_member
def show_upload(tenant_request: TenantRequest, upload_id: int) -> HttpResponse:
    tenant_uploads = Upload.objects.filter(member__tenant=tenant_request.tenant).defer("content", "preview")
    upload = get_object_or_404(tenant_uploads, pk=upload_id)
    is_revoked = bool(upload.source) and sources.get_source(tenant_request.caller, upload.source).revoked
    return tenant_request.render("imports/upload.html", upload=upload, is_revoked=is_revoked)


@require_tenant_member
def preview_import(tenant_request: TenantRequest, upload_id: int) -> HttpResponse:
    """Render the preview for the posted options, or start the import if the user has seen that preview.

    Until the worker has built the preview, the response is a status line that polls this view, with no form.
    """
    tenant_request.caller.require_role(COORDINATORS)
    uploads = Upload.objects.filter(member=tenant_request.member, pk=upload_id, state="preview")
    upload, form = get_object_or_404(uploads.defer("content", "omissions")), tenant_request.request.POST
    has_form, stored_options = "layout" in form, upload.parse_options()
    options = preview_form.parse_options(form) if has_form else stored_options
    is_expired = not has_form and upload.previewed_at and upload.previewed_at < timezone.now() - MAX_PREVIEW_AGE
    preview = upload.parse_preview()
    if options != stored_options or is_expired:
        uploads.update(options=options.model_dump(mode="json"), revision=F("revision") + 1, previewed_at=None)
        tasks.build_preview.delay(upload_id)
        preview = None
    if preview is None:
        return retarget(tenant_request.render("imports/reading.html", upload=upload), "#import-status")
    if "start" in form and preview.is_runnable:
        if uploads.filter(revision=upload.revision).update(state="running"):
            tasks.run_import.delay(upload_id)
        return HttpResponseClientRefresh()
    return tenant_request.render(
        "imports/preview.html",
        upload=upload,
        preview=preview,
        options=options,
        layout=preview_form.format_layout(options, preview.header_row),
        inferred_target=preview_form.INFERRED_TARGET,
    )


@require_tenant_member
def download_omissions(tenant_request: TenantRequest, upload_id: int) -> HttpResponse:
    """List everything that the import left out, or that its latest preview would leave out."""
    tenant_request.caller.require_role(COORDINATORS)
    upload = get_object_or_404(Upload.objects.only("omissions"), member__tenant=tenant_request.tenant, pk=upload_id)
    headers = build_download_headers(tenant_request, f"import-{upload_id}-left-out.txt")
    return HttpResponse(upload.decompress_omissions(), "text/plain; charset=utf-8", headers=headers)
