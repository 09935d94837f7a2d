"""A real worker and scheduler: queue isolation, shutdown, clock skew and the backlog while the worker is down."""

import json
import os
import signal
import sys
from collections import Counter
from secrets import token_hex

import pytest
import redis
from celery import Celery
from django.conf import settings

from cordonsite.environment import get_socket_path
from cordonsite.supervisor import command_lines
from tests.support.instance import ROOT, CordonInstance, suspend_processes, wait_until
from tests.support.offset_clock import OffsetClock

pytestmark = pytest.mark.long

SHORT_TIMEOUT_POLICY = "[roles.team]\n[leases]\nred_seconds = 2\n"


@pytest.fixture(scope="module")
def cordon(tmp_path_factory):
    """Yield an instance with no worker. Its supervisor is suspended, so that each test can start its own worker."""
    with CordonInstance(tmp_path_factory.mktemp("queues"), "--no-demo") as instance:
        instance.socket_path = get_socket_path(instance.directory / "data")
        with suspend_processes(instance.process.pid):
            os.kill(instance.get_child_pids()["worker"], signal.SIGKILL)
            yield instance


@pytest.fixture
def broker(cordon):
    with redis.Redis(unix_socket_path=str(cordon.socket_path), decode_responses=True) as client:
        yield client


@pytest.fixture
def send_task(cordon):
    with Celery(broker=f"redis+socket://{cordon.socket_path}", set_as_current=False, fixups=[]) as app:
        yield app.send_task


@pytest.fixture
def start_worker(cordon, start_process):
    return lambda: start_process(*command_lines.build_worker_command(), cwd=ROOT, env=cordon.environment)


@pytest.fixture
def start_blocked_worker(cordon, broker, send_task, start_process):
    """Yield a function that starts a worker, and gives each of `queues` three blocking tasks per thread."""

    def start_worker(queues):
        broker.delete("test:started", "test:finished", "test:released")
        worker = start_process(sys.executable, "-m", "tests.support.blocking_worker", cwd=ROOT, env=cordon.environment)
        for queue in queues:
            for index in range(3 * settings.WORKER_QUEUES[queue]):
                send_task("block_thread", (queue, index), queue=queue)
        thread_count = sum(settings.WORKER_QUEUES[queue] for queue in queues)
        wait_until(lambda: sum(map(int, broker.hvals("test:started"))) >= thread_count)
        workers.append(worker)
        return worker

    workers = []
    yield start_worker
    broker.set("test:released", 1)
    for worker in workers:
        worker.terminate()
        worker.wait(60)
    broker.delete(*settings.WORKER_QUEUES)


def create_silent_team(cordon):
    """Create a tenant with a lease that only the welfare sweep can report as silent. Return its admin's client."""
    admin_client = cordon.create_tenant(f"t{token_hex(4)}", SHORT_TIMEOUT_POLICY)
    cordon.add_agent(admin_client, "team").acquire_lease("site")
    return admin_client


def wait_for_alert(admin_client):
    return wait_until(lambda: admin_client.list_items("/alerts"), 30)[0]


def count_waiting_tasks(broker):
    queues = (key for key in broker.scan_iter(_type="list") if not key.startswith("cordon:"))
    messages = (message for queue in queues for message in broker.lrange(queue, 0, -1))
    return Counter(json.loads(message)["headers"]["task"] for message in messages)


def count_list_commands(broker):
    statistics = broker.info("commandstats")
    return sum(statistics.get(f"cmdstat_{name}", {}).get("calls", 0) for name in ("lpush", "lrange"))


def test_the_backlog_is_one_message_per_task_while_the_worker_is_down(cordon, broker, start_worker):
    admin_client = create_silent_team(cordon)
    # The scheduler sends at least one list command each time that a task has work, which most now have.
    expected_count = count_list_commands(broker) + 5 * len(settings.CELERY_BEAT_SCHEDULE)
    wait_until(lambda: count_list_commands(broker) > expected_count)
    assert set(count_waiting_tasks(broker).values()) == {1}
    start_worker()
    assert wait_for_alert(admin_client)["kind"] == "silent"


@pytest.mark.parametrize("offset_seconds", [-5, 3600])
def test_tasks_run_when_the_scheduler_has_another_clock(cordon, tmp_path, start_process, start_worker, offset_seconds):
    clock = OffsetClock(tmp_path)
    clock.set_offset(offset_seconds)
    with suspend_processes(cordon.get_child_pids()["scheduler"]):
        start_worker()
        start_process(*command_lines.build_beat_command(), cwd=ROOT, env=cordon.environment | clock.environment)
        # The first alert could come from a sweep that the suspended scheduler had enqueued.
        wait_for_alert(create_silent_team(cordon))
        assert wait_for_alert(create_silent_team(cordon))["kind"] == "silent"


@pytest.mark.parametrize(("task", "expected_count"), [("memory.tasks.sweep_welfare", 0), ("other_app.send_mail", 100)])
def test_start_up_deletes_the_default_queue_only_if_version_0_1_filled_it(tmp_path, task, expected_count):
    with CordonInstance(tmp_path, "--no-demo") as instance:
        socket_path = get_socket_path(instance.directory / "data")
        with Celery(broker=f"redis+socket://{socket_path}", set_as_current=False, fixups=[]) as app:
            for _ in range(100):
                app.send_task(task, queue="celery")
    with CordonInstance(tmp_path, "--no-demo"), redis.Redis(unix_socket_path=str(socket_path)) as broker:
        assert broker.llen("celery") == expected_count


def test_the_welfare_sweep_runs_while_every_other_queue_is_blocked(cordon, broker, start_blocked_worker):
    thread_counts = {queue: count for queue, count in settings.WORKER_QUEUES.items() if queue != "welfare"}
    start_blocked_worker(thread_counts)
    assert wait_for_alert(create_silent_team(cordon))["kind"] == "silent"
    assert {queue: int(count) for queue, count in broker.hgetall("test:started").items()} == thread_counts


def test_a_blocked_archive_queue_is_logged(cordon, start_blocked_worker):
    worker = start_blocked_worker(["archive"])
    cordon.create_tenant("unarchived", "open")
    wait_until(lambda: "No log is being archived" in worker.log.read_text())


def test_sigterm_finishes_the_running_tasks_and_returns_the_others_to_their_queue(broker, start_blocked_worker):
    thread_count = settings.WORKER_QUEUES["imports"]
    worker = start_blocked_worker(["imports"])
    worker.terminate()
    # Once the idle consumers have stopped, nothing takes the sweep from its queue and no client waits for a message.
    wait_until(lambda: broker.llen("welfare") and not broker.info("clients")["blocked_clients"])
    assert worker.poll() is None
    broker.set("test:released", 1)
    assert worker.wait(60) == 0
    finished_count = int(broker.hget("test:finished", "imports"))
    assert finished_count == int(broker.hget("test:started", "imports"))
    assert finished_count + broker.llen("imports") == 3 * thread_count
