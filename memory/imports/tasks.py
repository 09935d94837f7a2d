"""Celery tasks that preview and run imports. After a crash, an import restarts and adds only the missing rows."""

import logging
from datetime import timedelta

import msgspec
from celery import shared_task
from django.db.models import Q, QuerySet
from django.utils import timezone

from memory import locks
from memory.domain.errors import DomainError
from memory.domain.sources.records import Source
from memory.imports import plan_execution, planning, previews
from memory.imports.models import Upload, compress_lines
from memory.imports.plan import ImportPlan
from memory.imports.readers.isolation import TIMEOUT_SECONDS
from memory.services.caller import Caller
from memory.services.overview import get_tenant_state
from memory.services.work_checks import WorkCheck
from memory.tasks import periodic_task

IMPORT_LOCK_TTL_SECONDS = 60
PREVIEW_LOCK_TTL_SECONDS = TIMEOUT_SECONDS + 60
ENQUEUE_INTERVAL_SECONDS = 5
UNFINISHED_UPLOAD_RETENTION = timedelta(days=1)

logger = logging.getLogger(__name__)


def _select_actionable_uploads() -> QuerySet[Upload]:
    """Select the unfinished uploads that are running, have no preview or have expired."""
    is_expired = Q(created__lt=timezone.now() - UNFINISHED_UPLOAD_RETENTION)
    return Upload.objects.exclude(state="done").filter(Q(state="running") | Q(previewed_at=None) | is_expired)


@periodic_task(WorkCheck(predicate=lambda: _select_actionable_uploads().exists()))
def dispatch_imports() -> None:
    """Delete expired unfinished uploads, and enqueue each pending preview and import, in case no worker has it."""
    for upload_id, state, created in _select_actionable_uploads().values_list("pk", "state", "created"):
        task = run_import if state == "running" else build_preview
        if created < timezone.now() - UNFINISHED_UPLOAD_RETENTION:
            Upload.objects.filter(pk=upload_id).delete()
        elif locks.pass_throttle(f"enqueue-import:{upload_id}:{state}", ENQUEUE_INTERVAL_SECONDS):
            task.delay(upload_id)


@shared_task
def build_preview(upload_id: int) -> None:
    """Store the preview for the upload's options. If they change meanwhile, build it again."""
    pending_upload = Upload.objects.filter(pk=upload_id, state="preview", previewed_at=None)
    with locks.hold_lock(f"preview:{upload_id}", PREVIEW_LOCK_TTL_SECONDS) as lock:
        while lock and (upload := pending_upload.select_related("member__tenant", "member__user").first()):
            locks.renew_lock(lock)
            preview, omissions = _compute_preview(upload)
            pending_upload.filter(revision=upload.revision).update(
                preview=msgspec.to_builtins(preview), previewed_at=timezone.now(), omissions=compress_lines(omissions)
            )


@shared_task
def run_import(upload_id: int) -> None:
    # The lock is never released, which delays the retry after a failure.
    if not (lock := locks.acquire_lock(f"import:{upload_id}", IMPORT_LOCK_TTL_SECONDS)):
        return
    running_upload = Upload.objects.filter(pk=upload_id, state="running")
    if not (upload := running_upload.select_related("member__tenant", "member__user").first()):
        return

    def record_progress(processed_count: int, total_count: int) -> None:
        running_upload.update(done=processed_count, total=total_count)
        locks.renew_lock(lock)

    caller, source, omissions = upload.member.build_caller(), "", []
    try:
        plan = _build_plan(caller, upload)
        summary = plan_execution.execute_plan(upload.member.tenant, caller, upload.name, plan, record_progress)
        omissions = plan.omissions
        outcome_lines = [f"{summary} {plan.omission_summary}".strip(), *plan.list_remarks()]
        outcome = "\n".join([*outcome_lines, *omissions[: previews.MAX_SHOWN_OMISSIONS]])
        if len(omissions) > previews.MAX_SHOWN_OMISSIONS:
            outcome += f"\nThese are the first {previews.MAX_SHOWN_OMISSIONS} of {len(omissions):,}."
        source = plan.source if caller.create_reader().get_record(Source, plan.source) else ""
    except DomainError as error:
        if error.status >= 429:
            raise
        outcome = error.detail
    running_upload.update(
        state="done", outcome=outcome, source=source, content=b"", preview=None, omissions=compress_lines(omissions)
    )


def _compute_preview(upload: Upload) -> tuple[previews.Preview, list[str]]:
    """Return the preview of `upload`, and the full list of what it leaves out or will not believe."""
    caller = upload.member.build_caller()
    try:
        plan = _build_plan(caller, upload)
        changes = plan_execution.compute_row_changes(caller, plan)
        preview = previews.build_preview(plan, changes, get_tenant_state(caller).policy)
    except DomainError as error:
        if error.status >= 429:
            raise
        return previews.Preview(refusal=error.detail), []
    except Exception as error:
        # Without a stored result, the page would wait and the task would be retried until the upload expires.
        logger.exception("The preview of upload %s failed", upload.pk)
        return previews.Preview(refusal=f"Reading the file failed with {type(error).__name__}. It has been logged."), []
    return preview, [*plan.omissions, *(f"Stays as reported: {description}" for description in changes.outranked)]


def _build_plan(caller: Caller, upload: Upload) -> ImportPlan:
    return planning.build_plan(caller, upload.name, bytes(upload.content), upload.parse_options())
