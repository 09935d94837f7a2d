"""A Celery scheduler that enqueues a periodic task only if it has work. It does not depend on the system clock."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from celery import beat
from django.db import connections

from memory.services.work_checks import WorkCheck, find_idle_tasks

TICK_SECONDS = 1
CHECK_TIMEOUT_SECONDS = 1

logger = logging.getLogger(__name__)


class Scheduler(beat.Scheduler):
    """Counts time in ticks. The base class would wait for the clock to catch up after it is set back."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._tick_number = 0
        self._last_enqueued_ticks: dict[str, int] = {}
        self._executor = ThreadPoolExecutor(1, "work-checks")
        self._check_future: Future[set[str]] | None = None

    def tick(self, *args: Any, **kwargs: Any) -> float:
        """Enqueue the due tasks that have work, and return the seconds until the next tick."""
        started_at = time.monotonic()
        # Each entry is named after its task.
        due_tasks = [
            name
            for name, entry in self.app.conf.beat_schedule.items()
            if self._tick_number * TICK_SECONDS % entry["schedule"] == 0
        ]
        idle_tasks = self._find_idle_tasks(
            {name: check for name in due_tasks if (check := self._get_applicable_check(name))}
        )
        for name in due_tasks:
            if name not in idle_tasks:
                self._last_enqueued_ticks[name] = self._tick_number
                self.apply_entry(self.schedule[name], producer=self.producer)
        self._tick_number += 1
        return max(0, started_at + TICK_SECONDS - time.monotonic())

    def _get_applicable_check(self, task_name: str) -> WorkCheck | None:
        """Return the task's work check, or None if the task must be enqueued without one."""
        check: WorkCheck | None = getattr(self.app.tasks[task_name], "work_check", None)
        if check is None or task_name not in self._last_enqueued_ticks:
            return None
        idle_seconds = (self._tick_number - self._last_enqueued_ticks[task_name]) * TICK_SECONDS
        return check if idle_seconds < check.max_idle_seconds else None

    def _find_idle_tasks(self, checks: dict[str, WorkCheck]) -> set[str]:
        """Run `checks` in another thread. While they fail or hang, no task counts as idle."""
        if self._check_future is None or self._check_future.done():
            self._check_future = self._executor.submit(_run_checks, checks)
            with suppress(TimeoutError):
                return self._check_future.result(CHECK_TIMEOUT_SECONDS)
        return set()


def _run_checks(checks: dict[str, WorkCheck]) -> set[str]:
    try:
        return find_idle_tasks(checks)
    except Exception as error:
        logger.warning("The work checks failed with %s, so every due task is enqueued.", type(error).__name__)
        connections.close_all()
        return set()
