"""Celery tasks that advance the exercises that are playing."""

import time

from celery import shared_task

from exercises import runner
from exercises.exercise_context import COORDINATOR_NAME
from memory.accounts.models import Tenant
from memory.assistant import llm
from memory.locks import hold_lock, pass_throttle
from memory.services.work_checks import WorkCheck
from memory.tasks import NO_DELAY, NextRunDelay, periodic_task, run_for_due_tenants, run_for_tenants

STEP_INTERVAL_SECONDS = 3


@periodic_task(WorkCheck("exercises"))
def tick_exercises() -> None:
    run_for_due_tenants("exercises", Tenant.objects.filter(archived=False).exclude(exercise=""), _tick_tenant)


@shared_task
def play_step(slug: str) -> None:
    run_for_tenants(Tenant.objects.filter(slug=slug), _play_step_with_lock)


def _tick_tenant(tenant: Tenant) -> NextRunDelay:
    coordinator = tenant.build_caller(COORDINATOR_NAME, "admin")
    progress = runner.get_progress(coordinator)
    # The name includes the interval's number, so that the time between ticks does not lengthen each interval.
    throttle_name = f"exercise-tick:{tenant.graph}:{time.time() // STEP_INTERVAL_SECONDS:.0f}"
    if progress.playing and not progress.waiting_for and pass_throttle(throttle_name, STEP_INTERVAL_SECONDS):
        _play_step_with_lock(tenant)
    elif progress.finished and not tenant.distilled:
        runner.distil_finished_run(coordinator, tenant.organisation)
        Tenant.objects.filter(graph=tenant.graph).update(distilled=True)
    return NO_DELAY if progress.playing else None


def _play_step_with_lock(tenant: Tenant) -> None:
    """Play one step under a lock, because a model call can outlast many ticks and each call costs money."""
    ttl_seconds = llm.get_job_timeout() if llm.is_configured() else STEP_INTERVAL_SECONDS
    with hold_lock(f"exercise-step:{tenant.graph}", ttl_seconds) as lock:
        if lock:
            runner.play_step(tenant.build_caller(COORDINATOR_NAME, "admin"))
