"""Which periodic tasks the scheduler enqueues."""

from secrets import token_hex
from threading import Event

import pytest
from celery import Celery
from django.conf import settings

from cordonsite import scheduler
from cordonsite.celery import app
from memory import tasks
from memory.services.work_checks import WorkCheck

pytestmark = pytest.mark.usefixtures("server_url")


def list_enqueued_ticks(work_check, tick_count, interval_seconds=1):
    """Return the numbers of the ticks at which a task with `work_check` is enqueued."""

    def run_task():
        pass

    enqueued_ticks, name = [], token_hex(4)
    with Celery(broker="memory://", set_as_current=False, fixups=[]) as test_app:
        test_app.task(name=name, shared=False, work_check=work_check)(run_task)
        test_app.conf.update(beat_schedule={name: {"task": name, "schedule": interval_seconds}}, result_expires=None)
        test_scheduler = scheduler.Scheduler(test_app)
        for tick_number in range(tick_count):
            test_scheduler.apply_entry = lambda *_, number=tick_number, **__: enqueued_ticks.append(number)
            test_scheduler.tick()
    return enqueued_ticks


@pytest.fixture(autouse=True)
def use_long_check_timeout(monkeypatch):
    monkeypatch.setattr(scheduler, "CHECK_TIMEOUT_SECONDS", 60)


def test_a_task_without_work_runs_only_at_its_idle_interval():
    assert list_enqueued_ticks(WorkCheck(predicate=lambda: False, max_idle_seconds=3), 8) == [0, 3, 6]


@pytest.mark.parametrize(
    "work_check",
    [None, WorkCheck(predicate=lambda: True), WorkCheck("a job with no schedule"), WorkCheck(predicate=lambda: 1 / 0)],
    ids=["no check", "predicate", "job", "failing check"],
)
def test_a_task_that_may_have_work_runs_at_its_interval(work_check):
    assert list_enqueued_ticks(work_check, 5, interval_seconds=2) == [0, 2, 4]


def test_tasks_run_while_a_check_hangs(monkeypatch):
    monkeypatch.setattr(scheduler, "CHECK_TIMEOUT_SECONDS", 0.05)
    is_released = Event()
    enqueued_ticks = list_enqueued_ticks(WorkCheck(predicate=lambda: not is_released.wait(60)), 4)
    is_released.set()
    assert enqueued_ticks == [0, 1, 2, 3]


@pytest.mark.parametrize("task_name", sorted(settings.CELERY_BEAT_SCHEDULE))
def test_a_tasks_check_names_the_job_that_it_runs(monkeypatch, task_name):
    job_names = []
    monkeypatch.setattr(tasks, "run_due_jobs", lambda job_name, *_: job_names.append(job_name))
    monkeypatch.setattr("approvals.notifications.tasks.claim_due_deliveries", list)
    monkeypatch.setattr(tasks.health, "mark_worker_alive", list)
    app.loader.import_task_module(task_name.rpartition(".")[0])
    check = app.tasks[task_name].work_check
    if check.job_name and not check.lead_ms:
        app.tasks[task_name]()
        assert job_names == [check.job_name]
    else:
        assert check.predicate or check.job_name == tasks.ship_logs.work_check.job_name
