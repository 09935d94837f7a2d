"""`claim_task`: finishing, releasing, losing the lease, outages, and many workers."""

import asyncio
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import tomlkit

from cordon_client import AsyncCordon, Cordon, Fenced
from cordon_client.outbox import Outbox
from tests.gate.helpers import run_python
from tests.gate.refund_tool import list_refunds
from tests.support.instance import CordonInstance, wait_until
from tests.support.tool_calls import build_policy

INTERRUPTED_SCRIPT = """
import time
from cordon_client import Cordon
cordon = Cordon()
try:
    with cordon.claim_task(wait=60) as task:
        print(task.subject, flush=True)
        # A signal that arrives just before a blocking call is handled only when that call returns.
        while True:
            time.sleep(0.05)
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""


def build_short_lease_policy(red_seconds):
    document = tomlkit.parse(build_policy())
    document["leases"].update(amber_seconds=red_seconds / 2, red_seconds=red_seconds)
    return document.as_string()


def list_values(tenant, predicate):
    return tenant.get_belief_values("task/1", predicate)


def test_a_task_is_finished_after_its_reports(tenant, cordon):
    cordon.report("task/0", {"status": "open", "kind": "sms"})
    cordon.report("task/1", {"status": "open", "kind": "mail"})
    with cordon.claim_task(where={"kind": "mail"}) as task:
        assert task.subject == "task/1"
        assert {belief.predicate: belief.value for belief in task.beliefs} == {"status": "open", "kind": "mail"}
        task.report({"result": "sent"})
        task.check()
    facts = tenant.admin_client.list_items("/facts")[-2:]
    assert [(fact["value"], fact["status"]) for fact in facts] == [("sent", "active"), ("done", "active")]
    with cordon.claim_task(where={"kind": "mail"}, wait=0.1) as task:
        assert task is None


def test_a_worker_can_report_the_terminal_status_itself(tenant, cordon):
    cordon.report("task/1", {"status": "open"})
    with cordon.claim_task() as task:
        task.report({"status": "cancelled"})
    assert list_values(tenant, "status") == ["cancelled"]


def test_an_async_worker_waits_longer_than_its_request_timeout(tenant, token):
    async def claim_late_task():
        async with AsyncCordon(patience=1) as cordon:
            filing = asyncio.create_task(file_task_later(cordon))
            async with cordon.claim_task(wait=30) as task:
                await filing
                return task.subject

    async def file_task_later(cordon):
        await asyncio.sleep(1.5)
        await cordon.report("task/1", {"status": "open"})

    assert asyncio.run(claim_late_task()) == "task/1"
    assert list_values(tenant, "status") == ["done"]


def test_an_exception_releases_the_task_with_its_message(tenant, cordon):
    cordon.report("task/1", {"status": "open"})
    for _ in range(3):
        with pytest.raises(OSError, match="Mailbox full"), cordon.claim_task():
            raise OSError("Mailbox full")
    assert tenant.list_leases("task/1") == []
    assert "Attempt 3 failed: OSError: Mailbox full" in tenant.get_page()


def test_ctrl_c_releases_the_task(tenant, cordon):
    cordon.report("task/1", {"status": "open"}).wait()
    with run_python("-c", INTERRUPTED_SCRIPT) as process:
        assert process.stdout.readline() == "task/1\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
    assert tenant.list_leases("task/1") == []
    assert list_values(tenant, "status") == ["open"]


def test_finishing_raises_fenced_if_the_lease_was_lost(make_tenant):
    tenant = make_tenant("agents")
    with Cordon(tenant.url, tenant.add_agent("worker").token) as cordon:
        cordon.report("task/1", {"status": "open"})
        with pytest.raises(Fenced), cordon.claim_task():
            tenant.advance_clock(6)
    assert list_values(tenant, "status") == ["open"]


def test_heartbeats_renew_the_lease_of_a_long_task(make_tenant):
    tenant = make_tenant(build_short_lease_policy(2), live=True)
    with Cordon(tenant.url, tenant.add_agent("worker").token) as cordon:
        cordon.report("task/1", {"status": "open"})
        with cordon.claim_task():
            time.sleep(3)
    assert list_values(tenant, "status") == ["done"]


def test_a_task_that_ends_during_an_outage_is_finished_by_the_next_client(tenant, token, proxy):
    with Cordon(proxy.url, patience=0.1) as cordon:
        cordon.report("task/1", {"status": "open"})
        with cordon.claim_task() as task:
            proxy.mode = "down"
            task.report({"result": "sent"})
    assert list_values(tenant, "status") == ["open"]
    with Cordon() as cordon:
        cordon.flush()
    assert list_values(tenant, "result") == ["sent"]
    assert list_values(tenant, "status") == ["done"]


def test_workers_can_create_their_shared_outbox_concurrently(tmp_path):
    worker_count = 8
    barrier = threading.Barrier(worker_count)

    def add_entry(path):
        barrier.wait()
        with closing(Outbox(path, "fingerprint")) as outbox:
            return outbox.add("/reports", b"{}").row_id

    with ThreadPoolExecutor(worker_count) as pool:
        for attempt in range(30):
            row_ids = pool.map(add_entry, [tmp_path / f"{attempt}.sqlite3"] * worker_count)
            assert sorted(row_ids) == list(range(1, worker_count + 1))


@pytest.mark.long
def test_eight_workers_perform_a_thousand_tasks_exactly_once_while_one_is_killed(tmp_path, monkeypatch):
    subjects = [f"task/{number:04}" for number in range(1000)]
    with CordonInstance(tmp_path) as instance, ExitStack() as exit_stack:
        admin_client = instance.create_tenant("queue", build_short_lease_policy(8))
        monkeypatch.setenv("CORDON_URL", instance.url)
        monkeypatch.setenv("CORDON_TOKEN", instance.add_agent(admin_client, "worker").token)
        with Cordon(token=instance.add_agent(admin_client, "planner").token) as planner:
            for subject in subjects:
                planner.report(subject, {"status": "open"})

        started_at = time.monotonic()
        killed_worker, *workers = [
            exit_stack.enter_context(run_python("-m", "tests.gate.task_worker", *arguments))
            for arguments in [[20]] + [[]] * 7
        ]
        abandoned_subject = killed_worker.stdout.readline().strip()
        killed_worker.kill()
        wait_until(lambda: len(list_refunds()) >= len(subjects), 240)
        wait_until(lambda: not admin_client.list_items("/leases"))
        print(f"{len(subjects)} tasks took {time.monotonic() - started_at:.1f} seconds.")

        assert [worker.poll() for worker in workers] == [None] * 7
        executions = list_refunds()
        assert [subject for subject, _ in executions] == subjects
        assert dict(executions)[abandoned_subject] != killed_worker.pid
        assert len({process_id for _, process_id in executions}) == 8
        facts = admin_client.list_items("/facts")
        assert sorted((fact["subject"], fact["value"]) for fact in facts if fact["predicate"] == "worker") == executions
        assert sorted(fact["subject"] for fact in facts if fact["value"] == "done") == subjects
        assert admin_client.list_items("/alerts") == []
