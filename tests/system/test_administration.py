"""Backups, a full disk and metrics, on a running server."""

import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import httpx
import pytest

from tests.support.api_client import ApiClient, assert_ok, build_report, parse_error
from tests.support.instance import CordonInstance, is_healthy, wait_until

pytestmark = pytest.mark.long


def test_a_backup_taken_under_load_starts_as_a_restore(tmp_path):
    cordon, stopped = CordonInstance(tmp_path, "--no-demo"), Event()
    with cordon, ThreadPoolExecutor() as pool:
        admin_client = cordon.create_tenant("ops", "open")
        agent = cordon.add_agent(admin_client, "a")
        execution = {"id": "1", "epoch": agent.acquire_lease("s"), "action": {}}
        approval_id = agent.post_json("/proposals", id="1", subject="s", action={}, based_on=[])["approval"]
        assert_ok(admin_client.decide_approval(admin_client.get_json(f"/approvals/{approval_id}")))

        def write_reports():
            for number in count():
                agent.post_json("/reports", **build_report(number))
                if stopped.is_set():
                    return

        writer = pool.submit(write_reports)
        earlier_facts = wait_until(lambda: [fact["id"] for fact in admin_client.list_items("/facts")])
        try:
            cordon.run_checked("backup", str(tmp_path / "backup"))
        finally:
            stopped.set()
        writer.result()
        assert "is not empty" in cordon.run_command("backup", str(tmp_path / "backup")).stderr
        agent.post_json(f"/approvals/{approval_id}/execute", **execution)
        lost_epoch = agent.acquire_lease("later")

    shutil.rmtree(tmp_path / "data")
    shutil.copytree(tmp_path / "backup", tmp_path / "data")
    with cordon, ApiClient(cordon.url, agent.token) as agent:
        assert [fact["id"] for fact in agent.list_items("/facts")][: len(earlier_facts)] == earlier_facts
        assert parse_error(agent.post(f"/approvals/{approval_id}/execute", json=execution)) == (409, "void")
        assert agent.acquire_lease("later") > lost_epoch
        cordon.run_checked("verify", "--tenant", "ops")
        assert "another" not in cordon.run_command("verify", "--tenant", "ops").stderr
        assert (
            "another secret key"
            in CordonInstance(tmp_path, CORDON_SECRET_KEY="x").run_command("verify", "--tenant", "ops").stderr
        )
    [archive] = (tmp_path / "data/archive").iterdir()
    shutil.copytree(archive, archive.with_name("later.0123abcd"))
    with cordon:
        assert "The graph of" not in cordon.output
        assert "holds later.0123abcd" in cordon.output


@pytest.fixture
def small_disk(tmp_path):
    """Mount a 64 MB tmpfs in a private mount namespace. Yield the mount point and the pid that owns the namespace."""
    (mount_point := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=64m tmpfs "$0" && echo && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount_point]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as namespace_process:
        if not namespace_process.stdout.readline():
            pytest.skip("this system allows no mount namespace")
        yield mount_point, namespace_process.pid
        namespace_process.stdin.close()


def test_a_full_disk_refuses_writes_serves_reads_and_reports_the_cause(tmp_path, small_disk):
    mount_point, pid = small_disk
    cordon = CordonInstance(tmp_path, "--no-demo", CORDON_DATA_DIR=str(mount_point / "data"))
    cordon.command_prefix = ["nsenter", "--target", str(pid), "--user", "--mount", "--preserve-credentials", "--wd=."]
    filler_path = f"/proc/{pid}/root{mount_point}/filler"

    def fill_disk(free_bytes):
        with open(filler_path, "ab") as file:  # noqa: PTH123
            os.posix_fallocate(file.fileno(), file.tell(), shutil.disk_usage(filler_path).free - free_bytes)

    def assert_read_only():
        wait_until(lambda: agent.get("/health").json().get("detail", "").startswith("The server's disk is almost full"))
        response = agent.post("/reports", json=build_report(2))
        assert response.status_code == 503
        assert "disk is almost full" in response.text
        assert [fact["value"] for fact in agent.list_items("/facts")] == [1]

    with cordon:
        agent = cordon.add_agent(cordon.create_tenant("ops", "open"), "a")
        agent.post_json("/reports", **build_report(1))
        fill_disk(3_000_000)
        assert_read_only()
    with cordon:
        assert_read_only()
        fill_disk(0)
        os.kill(database_pid := cordon.get_child_pids()["database"], signal.SIGKILL)
        wait_until(lambda: cordon.get_child_pids().get("database") not in (None, database_pid))
        assert_read_only()
        os.truncate(filler_path, 0)
        wait_until(lambda: is_healthy(cordon.url))
        agent.post_json("/reports", **build_report(3))
        assert cordon.output.count("The database stopped") == 1
        os.kill(cordon.get_child_pids()["database"], signal.SIGKILL)
        wait_until(lambda: cordon.output.count("The database stopped") == 2 and is_healthy(cordon.url))
        assert [fact["value"] for fact in agent.list_items("/facts")] == [1, 3]
        cordon.run_checked("verify", "--tenant", "ops")


def test_metrics_include_the_workers_writes(tmp_path):
    with CordonInstance(tmp_path, "--no-demo", CORDON_METRICS_TOKEN="metrics") as cordon:
        cordon.add_agent(cordon.create_tenant("ops", "[roles.team]\n[leases]\nred_seconds = 1\n"), "a").acquire_lease(
            "s"
        )
        with httpx.Client(base_url=cordon.url, headers={"Authorization": "Bearer metrics"}) as client:
            wait_until(lambda: 'cordon_decisions_total{outcome="done",worker="' in client.get("/metrics").text)
            assert client.get("/metrics").text.count("# TYPE cordon_decisions_total ") == 1
