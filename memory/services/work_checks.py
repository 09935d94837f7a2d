"""Cheap checks that tell the scheduler which periodic tasks have work."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from memory.storage.job_schedule import get_job_delays


class WorkCheck(NamedTuple):
    """When a periodic task needs to run.

    The task has work if the job `job_name` is due within `lead_ms`, or if `predicate` returns True. Without work, it
    still runs every `max_idle_seconds`.
    """

    job_name: str | None = None
    predicate: Callable[[], bool] | None = None
    lead_ms: int = 0
    max_idle_seconds: int = 300


def find_idle_tasks(checks: Mapping[str, WorkCheck]) -> set[str]:
    """Return the keys of those `checks` that find no work."""
    delays = get_job_delays({check.job_name for check in checks.values() if check.job_name})
    return {
        task_name
        for task_name, check in checks.items()
        if not (check.job_name and delays[check.job_name] <= check.lead_ms)
        and not (check.predicate and check.predicate())
    }
