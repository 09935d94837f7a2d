"""Periodic Celery tasks that run for every tenant."""

import logging
from collections.abc import Callable, Iterable

from celery import Task, shared_task
from django.db.models import QuerySet

from memory import locks
from memory.accounts import audit_outbox, organisations
from memory.accounts.models import PendingAccessChange, Tenant
from memory.archive import log_shipping
from memory.domain.errors import DomainError, TooManyRequestsError
from memory.services import health, log_statistics
from memory.services.caller import Caller
from memory.services.recall import background
from memory.services.recall.embedding_model import EmbeddingError
from memory.services.timeout_sweep import sweep_timeouts
from memory.services.work_checks import WorkCheck
from memory.storage.engine import use_short_read_timeout
from memory.storage.job_schedule import RETRY_MS, run_due_jobs

type NextRunDelay = int | None
"""Milliseconds until a job must run again for a tenant, or None if it need not run until the next write."""

NO_DELAY = 0
LESSON_LOCK_TTL_SECONDS = 600
EMBEDDING_RETRY_MS = 5000
EMBEDDING_WARNING_SECONDS = 60
WORKER_HEARTBEAT_SECONDS = 3

log = logging.getLogger(__name__)


def periodic_task(work_check: WorkCheck) -> Callable[[Callable[[], None]], Task[[], None]]:
    """Like `shared_task`, but the scheduler skips the task while `work_check` finds no work."""
    return shared_task(work_check=work_check)  # type: ignore[call-overload,no-any-return]


def run_for_tenants(tenants: Iterable[Tenant], job: Callable[[Tenant], NextRunDelay]) -> dict[str, NextRunDelay]:
    """Run `job` for each tenant and return the delays by graph name. Log an error and continue with the next."""
    delays: dict[str, NextRunDelay] = {}
    for tenant in tenants:
        delays[tenant.graph] = NO_DELAY
        try:
            with use_short_read_timeout():
                delays[tenant.graph] = job(tenant)
        except DomainError as error:
            log.warning("%s: background job failed with error code %s", tenant.slug, error.code)
        except Exception:
            log.exception("%s: background job failed", tenant.slug)
    return delays


def run_for_due_tenants(job_name: str, tenants: QuerySet[Tenant], job: Callable[[Tenant], NextRunDelay]) -> None:
    """Run `job` for each of `tenants` that was written to recently or whose delay has elapsed."""
    run_due_jobs(
        job_name,
        lambda: tenants.values_list("graph", flat=True),
        lambda graphs: run_for_tenants(tenants.filter(graph__in=graphs), job),
    )


@periodic_task(WorkCheck("sweep", lambda: not health.is_worker_alive(), max_idle_seconds=WORKER_HEARTBEAT_SECONDS))
def sweep_welfare() -> None:
    run_for_due_tenants(
        "sweep", Tenant.objects.filter(archived=False), lambda tenant: sweep_timeouts(tenant.build_caller())
    )
    health.mark_worker_alive()


@periodic_task(WorkCheck("ship"))
def ship_logs() -> None:
    health.reset_shipping_stall()
    run_due_jobs("ship", lambda: [caller.graph for caller in log_shipping.list_system_callers()], _ship_batch)


# A graph that a blocked thread has claimed is due again after RETRY_MS.
@periodic_task(WorkCheck("ship", lead_ms=RETRY_MS))
def check_log_shipping() -> None:
    if health.record_shipping_check():
        log.error("No log is being archived: all shipping threads are blocked, probably on the archive storage.")


def _ship_batch(graphs: set[str]) -> dict[str, NextRunDelay]:
    health.reset_shipping_stall()
    return {caller.graph: _ship_log(caller) for caller in log_shipping.list_system_callers(graphs)}


def _ship_log(caller: Caller) -> NextRunDelay:
    try:
        log_shipping.sync_archive(caller)
    except TooManyRequestsError:
        return NO_DELAY
    except Exception as error:
        # The message of any other exception type could contain a query, and therefore user data.
        reason = error if isinstance(error, DomainError | OSError) else type(error).__name__
        log.error("The log of %s is not being archived: %s", caller.tenant, reason)
        health.mark_unarchived(caller.graph)
        return NO_DELAY
    return None


@periodic_task(WorkCheck("tally"))
def update_log_statistics() -> None:
    run_for_due_tenants(
        "tally",
        Tenant.objects.filter(archived=False),
        lambda tenant: (
            NO_DELAY if log_statistics.advance_cached_statistics(tenant.build_caller().create_reader()) else None
        ),
    )


@periodic_task(WorkCheck("words"))
def index_words() -> None:
    run_for_due_tenants(
        "words",
        Tenant.objects.all(),
        lambda tenant: NO_DELAY if background.index_words(tenant.build_caller()) else None,
    )


@periodic_task(WorkCheck("vectors"))
def index_vectors() -> None:
    run_for_due_tenants("vectors", Tenant.objects.all(), _index_vectors)


def _index_vectors(tenant: Tenant) -> NextRunDelay:
    try:
        return NO_DELAY if background.index_vectors(tenant.build_caller()) else None
    except EmbeddingError as error:
        if locks.pass_throttle("embedding-warning", EMBEDDING_WARNING_SECONDS):
            log.warning("New facts are not being embedded, because the embedding model is unavailable: %s.", error)
        return EMBEDDING_RETRY_MS


@periodic_task(WorkCheck(predicate=PendingAccessChange.objects.exists))
def flush_access_changes() -> None:
    audit_outbox.flush_changes(Tenant.objects.filter(pending_access_changes__isnull=False).distinct())


def _select_undistilled_tenants() -> QuerySet[Tenant]:
    return Tenant.objects.filter(archived=True, distilled=False, exercise="")


@periodic_task(WorkCheck(predicate=lambda: _select_undistilled_tenants().exists()))
def extract_archived_lessons() -> None:
    run_for_tenants(_select_undistilled_tenants(), _extract_lessons)


def _extract_lessons(tenant: Tenant) -> None:
    # The lock prevents overlapping runs on a long log. It is kept after a failure, which delays the retry.
    if lock := locks.acquire_lock(f"lessons:{tenant.graph}", LESSON_LOCK_TTL_SECONDS):
        organisations.record_run_lessons(tenant.build_caller(), tenant.organisation, str(tenant), exercise=False)
        Tenant.objects.filter(pk=tenant.pk, archived=True).update(distilled=True)
        locks.release_lock(lock)
