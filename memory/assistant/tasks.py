"""Celery tasks that run stored LLM jobs. Jobs persist outside the queue, so they survive a worker crash."""

import time

from celery import shared_task
from django.core.cache import cache

from memory.accounts.models import Tenant
from memory.assistant import job_handlers, llm
from memory.domain.llm_jobs.records import LlmJob
from memory.locks import pass_throttle
from memory.services import pending_items
from memory.services.caller import Caller
from memory.services.work_checks import WorkCheck
from memory.tasks import NO_DELAY, NextRunDelay, periodic_task, run_for_due_tenants

# Less than the thread count of the `models` queue, so that one tenant cannot occupy it.
MAX_JOBS_PER_TENANT = 4
GRACE_SECONDS = 15


@periodic_task(WorkCheck("errands"))
def dispatch_llm_jobs() -> None:
    run_for_due_tenants("errands", Tenant.objects.filter(archived=False), _dispatch_tenant_jobs)


@shared_task
def run_llm_job(slug: str, graph: str, job_id: str) -> None:
    caller = Caller(slug, graph)
    for job in pending_items.list_pending_llm_jobs(caller):
        if job.id == job_id:
            job_handlers.execute_job(caller, job, llm.run_model)


def _dispatch_tenant_jobs(tenant: Tenant) -> NextRunDelay:
    caller, timeout_seconds = tenant.build_caller(), llm.get_job_timeout() + GRACE_SECONDS
    pending_jobs = pending_items.list_pending_llm_jobs(caller)
    for index, job in enumerate(pending_jobs):
        if not llm.is_configured():
            job_handlers.complete_without_model(caller, job, None)
        elif _get_job_age(tenant, job) > timeout_seconds:
            # An unprocessed observation may be urgent, so pass it to a person instead of retrying the model.
            job_handlers.complete_without_model(caller, job, "no model got to it in time")
        elif index < MAX_JOBS_PER_TENANT and pass_throttle(f"llm-job:{tenant.graph}:{job.id}", timeout_seconds):
            run_llm_job.delay(tenant.slug, tenant.graph, job.id)
    return NO_DELAY if pending_jobs else None


def _get_job_age(tenant: Tenant, job: LlmJob) -> float:
    """Return the age of `job` in wall-clock seconds, because an exercise's clock may be paused."""
    if not tenant.exercise:
        return time.time() - job.at / 1000
    return time.time() - (cache.get_or_set(f"noticed:{tenant.graph}:{job.id}", time.time, 24 * 3600) or 0)
