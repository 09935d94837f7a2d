"""Inject faults under load. After each, every acknowledged report must be stored once and `verify` must pass.

For a long run: FAULTS=1000 ./run test -m long --dist load tests/system/test_crashes.py
"""

import math
import os
import random
import resource
import shutil
import signal
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count

import httpx
import pytest

from tests.support.api_client import ApiClient, build_report
from tests.support.instance import CordonInstance, suspend_processes, wait_until

pytestmark = pytest.mark.long

# After a rollback, FalkorDB 4.16.3 cannot replay the last of these writes from its append-only file.
FAILING_WRITE = """
from contextlib import suppress
from memory.storage.engine import Graph
graph = Graph("scratch")
graph.delete()
graph.write("CREATE (:A {k:1})")
with suppress(Exception):
    graph.write("UNWIND range(1,3) AS i CREATE (n:A {k:i}) RETURN n.k/0")
graph.write("CREATE (:A {k:10, t:timestamp()})")
graph.write("MATCH (n:A {k:10}) SET n.t = timestamp()")
"""


class WriteLoad:
    """Three writer threads. Each retries a report until it is acknowledged, as a device does."""

    def __init__(self, cordon, token):
        self.cordon, self.token, self.acknowledged, self.stopping, self.ids = cordon, token, [], False, count()
        self.writers = [threading.Thread(target=self.write_reports, args=[cordon.url]) for _ in range(3)]

    def write_reports(self, url, stop_event=None):
        with ApiClient(url, self.token) as client:
            while not (self.stopping or (stop_event and stop_event.is_set())):
                self.send_until_acknowledged(client, next(self.ids))
                time.sleep(0.02)

    def send_until_acknowledged(self, client, number):
        while not self.stopping:
            with suppress(httpx.TransportError):
                if client.post("/reports", json=build_report(number)).status_code == 200:
                    return self.acknowledged.append(number)
            time.sleep(0.05)

    def wait_for_progress(self):
        initial_count = len(self.acknowledged)
        wait_until(lambda: len(self.acknowledged) > initial_count + 6 and len(self.cordon.get_child_pids()) == 4)


def make_kill_fault(*names):
    def kill_children(load):
        child_pids = load.cordon.get_child_pids()
        for name in names:
            os.kill(child_pids[name], signal.SIGKILL)
        wait_until(lambda: not {child_pids[name] for name in names} & {*load.cordon.get_child_pids().values()})

    return kill_children


def kill_all_processes(load, before_restart=lambda: None):
    cordon = load.cordon
    with suspend_processes(cordon.process.pid):
        for pid in (*cordon.get_child_pids().values(), cordon.process.pid):
            os.kill(pid, signal.SIGKILL)
    cordon.process.wait()
    before_restart()
    cordon.__enter__()


def append_torn_aof_record(load):
    def append_partial_record():
        newest_aof = max(
            (load.cordon.directory / "data/graph").rglob("*.incr.aof"), key=lambda path: path.stat().st_mtime
        )
        with newest_aof.open("ab") as file:
            file.write(b"*3\r\n$12\r\nGRAPH.EFFECT\r\n$40\r\nhalf")

    kill_all_processes(load, append_partial_record)


def drop_response(load):
    number = next(load.ids)
    request = httpx.Request("POST", "http://x", json=build_report(number))
    request_head = f"POST /api/v1/reports HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {load.token}\r\n"
    with socket.create_connection(("127.0.0.1", load.cordon.port)) as connection:
        connection.sendall(f"{request_head}Content-Length: {len(request.content)}\r\n\r\n".encode() + request.content)
        connection.recv(1)
    with ApiClient(load.cordon.url, load.token) as client:
        assert client.post("/reports", json=build_report(number)).json()["duplicate"]
    load.acknowledged.append(number)


def suspend_web_process(load):
    """Suspend the web process while a second one appends to the log, so that it resumes with an outdated batch."""
    stop_event = threading.Event()
    with load.cordon.run_second_server() as url:
        second_writer = threading.Thread(target=load.write_reports, args=[url, stop_event])
        second_writer.start()
        with suspend_processes(load.cordon.get_child_pids()["web"]):
            load.wait_for_progress()
        stop_event.set()
        second_writer.join()


def limit_database_file_size(load):
    """Simulate a full disk by setting RLIMIT_FSIZE on the database process."""
    database_pid = load.cordon.get_child_pids()["database"]
    size = max(path.stat().st_size for path in (load.cordon.directory / "data/graph").rglob("*.incr.aof"))
    resource.prlimit(database_pid, resource.RLIMIT_FSIZE, (size + 3000, size + 3000))
    wait_until(lambda: load.cordon.get_child_pids().get("database") != database_pid)


def fail_write_then_kill_database(load):
    load.cordon.run_command("shell", "--no-imports", "--command", FAILING_WRITE).check_returncode()
    load.wait_for_progress()
    make_kill_fault("database")(load)


FAULTS = {
    **{f"kill {name}": make_kill_fault(name) for name in ("web", "worker", "scheduler", "database")},
    **{
        fault.__name__: fault
        for fault in (
            kill_all_processes,
            drop_response,
            suspend_web_process,
            limit_database_file_size,
            append_torn_aof_record,
            fail_write_then_kill_database,
        )
    },
}


ROUNDS = math.ceil(int(os.environ.get("FAULTS", "1")) / len(FAULTS))


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_no_fault_loses_or_duplicates_an_acknowledged_report(tmp_path, seed):
    """Each round injects every fault once, in an order determined by `seed`."""
    with CordonInstance(tmp_path, "--no-demo") as cordon:
        admin_client = cordon.create_tenant("ops", "open")
        load = WriteLoad(cordon, cordon.add_agent(admin_client, "a").token)
        for writer in load.writers:
            writer.start()
        try:
            for name in random.Random(seed).sample(list(FAULTS), len(FAULTS)):
                load.wait_for_progress()
                FAULTS[name](load)
                load.wait_for_progress()
                acknowledged = set(load.acknowledged)
                with ApiClient(cordon.url, admin_client.token) as reader:
                    stored_counts = Counter(fact["value"] for fact in reader.list_items("/facts"))
                assert acknowledged - stored_counts.keys() == set(), name
                assert max(stored_counts.values()) == 1, name
                assert "replay to the same graph" in cordon.run_checked("verify", "--tenant", "ops"), name
        finally:
            load.stopping = True


def test_startup_recovers_from_an_outdated_graph_a_missing_graph_and_a_copied_directory(tmp_path):
    cordon, data_directory = CordonInstance(tmp_path, "--no-demo"), tmp_path / "data"

    def start_and_read_state():
        with cordon, ApiClient(cordon.url, token) as agent:
            return [fact["value"] for fact in agent.list_items("/facts")], agent.acquire_lease("new") > 1

    with cordon:
        agent = cordon.add_agent(cordon.create_tenant("ops", "open"), "a")
        token = agent.token
        agent.post_json("/reports", **build_report(1))
    shutil.copytree(data_directory, tmp_path / "backup", ignore=shutil.ignore_patterns("*.sock"))
    with cordon, ApiClient(cordon.url, token) as agent:
        agent.post_json("/reports", **build_report(2))

    shutil.rmtree(data_directory / "graph")
    shutil.copytree(tmp_path / "backup/graph", data_directory / "graph")
    assert start_and_read_state() == ([1, 2], True)
    assert "missing or behind" in cordon.output
    shutil.rmtree(data_directory / "graph")
    assert start_and_read_state() == ([1, 2], True)
    shutil.rmtree(data_directory)
    shutil.copytree(tmp_path / "backup", data_directory)
    assert start_and_read_state() == ([1], True)
    assert "is a copy" in cordon.output
