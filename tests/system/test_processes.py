"""Concurrency across processes, process supervision and startup errors."""

import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from threading import Barrier

import httpx
import pytest
import redis

from cordonsite.supervisor import binaries
from cordonsite.supervisor.engine import explain_failure
from tests.support.api_client import ApiClient, parse_error
from tests.support.instance import CordonInstance, find_free_port, is_healthy, suspend_processes, wait_until

pytestmark = pytest.mark.long

SHORT_TIMEOUT_POLICY = "[roles.team]\n[leases]\nred_seconds = 4\n"


@pytest.fixture(scope="module")
def server_urls(cordon):
    with cordon.run_second_server() as second_url:
        yield [cordon.url, second_url]


def run_concurrently(jobs):
    """Start all `jobs` at the same moment in threads, and return their results."""
    barrier = Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: (barrier.wait(), job())[1], jobs))


def is_process_alive(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


def test_a_server_outage_raises_one_alert_that_lists_the_silent_teams(cordon):
    admin_client = cordon.create_tenant("outage", SHORT_TIMEOUT_POLICY)
    teams = {name: cordon.add_agent(admin_client, name) for name in "abc"}
    for name, team in teams.items():
        team.acquire_lease(f"site {name}")
    with suspend_processes(cordon.get_child_pids()["web"]):
        time.sleep(5.5)
    [alert] = wait_until(lambda: [alert for alert in admin_client.list_items("/alerts") if alert["count"] == 3])
    assert alert["kind"] == "outage"
    assert sorted(entry["team"] for entry in alert["teams"]) == ["a", "b", "c"]
    assert admin_client.list_items("/approvals") == []
    # The worker opens a reassignment for each team that stays silent after the outage.
    wait_until(lambda: len(admin_client.list_items("/approvals", kind="reassign")) == 3)


def test_forty_agents_through_two_processes_get_one_lease(cordon, server_urls):
    admin_client = cordon.create_tenant("race", "rescue")
    agents = [ApiClient(server_urls[n % 2], cordon.add_agent(admin_client, f"team {n}").token) for n in range(40)]
    for subject in "ABCDE":
        responses = run_concurrently(
            [lambda a=agent, s=subject: a.post("/leases", json={"subject": s}) for agent in agents]
        )
        [lease] = admin_client.list_items("/leases", subject=subject)
        assert sorted(response.status_code for response in responses) == [200] + [409] * 39
        assert {response.json()["holder"] for response in responses} == {lease["holder"]}


def test_two_coordinators_through_two_processes_make_one_decision(cordon, server_urls):
    admin_client = cordon.create_tenant("decide", "rescue")
    operators = {
        "chief": admin_client,
        "second": ApiClient(server_urls[1], cordon.create_operator("second", "decide", "coordinator").token),
    }
    team = cordon.add_agent(admin_client, "team")
    for missing in range(10):
        team.send_claim("A-1", "missing", missing, hedged=True)
        [approval] = admin_client.list_items("/approvals", status="pending")
        responses = run_concurrently(
            [
                lambda operator=operator, approval=approval: operator.decide_approval(approval)
                for operator in operators.values()
            ]
        )
        (winner, success_response), (_, failure_response) = sorted(
            zip(operators, responses, strict=True), key=lambda pair: pair[1].status_code
        )
        assert success_response.status_code == 200
        assert parse_error(failure_response) == (409, "closed")
        assert failure_response.json()["decided_by"] == winner


def test_thirty_two_executions_through_two_processes_get_one_grant(cordon, server_urls):
    admin_client = cordon.create_tenant("execute", "open")
    agent = cordon.add_agent(admin_client, "agent")
    clients, epoch = [ApiClient(server_urls[n % 2], agent.token) for n in range(32)], agent.acquire_lease("api")
    for round_index in range(3):
        proposal = {
            "id": str(round_index),
            "subject": "api",
            "action": {},
            "based_on": [],
            "claims": [{"predicate": "p", "value": 1}],
        }
        path = f"/approvals/{agent.post_json('/proposals', **proposal)['approval']}"
        admin_client.decide_approval(admin_client.get_json(path))
        attempts = [{"id": str(n), "epoch": epoch, "action": {}} for n in range(32)]
        responses = run_concurrently(
            [partial(c.post, f"{path}/execute", json=a) for c, a in zip(clients, attempts, strict=True)]
        )
        assert sorted(response.json().get("code", "granted") for response in responses) == ["granted"] + ["used"] * 31
    assert len(admin_client.list_items("/facts")) == 3


def test_writers_in_two_processes_leave_one_gapless_log(cordon, server_urls):
    admin_client = cordon.create_tenant("writers", "open")
    agents = [ApiClient(server_urls[n % 2], cordon.add_agent(admin_client, f"a{n}").token) for n in range(8)]
    run_concurrently([lambda a=agent: [a.send_claim("s", "p", n) for n in range(40)] for agent in agents])
    log = admin_client.list_items("/events")
    assert len(admin_client.list_items("/facts")) == 320
    assert [event["seq"] for event in log] == list(range(1, len(log) + 1))
    assert [event["prev"] for event in log[1:]] == [event["hash"] for event in log[:-1]]


def test_a_killed_database_gives_503_and_loses_no_acknowledged_report(cordon):
    admin_client = cordon.create_tenant("crash", "open")
    agent, acknowledged = cordon.add_agent(admin_client, "a"), set()

    def write_until_refused():
        for n in count():
            response = agent.post(
                "/reports", json={"id": str(n), "subject": "s", "claims": [{"predicate": "p", "value": n}]}
            )
            if not response.is_success:
                return parse_error(response)
            acknowledged.add(n)

    with ThreadPoolExecutor(1) as pool:
        write_future = pool.submit(write_until_refused)
        wait_until(lambda: len(acknowledged) > 50)
        database = cordon.get_child_pids()["database"]
        with suspend_processes(cordon.process.pid):
            os.kill(database, signal.SIGKILL)
            assert write_future.result() == parse_error(agent.get("/beliefs")) == (503, "unavailable")
            assert not is_healthy(cordon.url)
    wait_until(lambda: is_healthy(cordon.url))
    assert acknowledged <= {fact["value"] for fact in agent.list_items("/facts")}
    assert agent.send_claim("s", "p", "again")["status"] == "active"


def test_killed_child_processes_are_restarted(cordon):
    initial_pids = cordon.get_child_pids()
    for name in ("web", "worker", "scheduler"):
        os.kill(initial_pids[name], signal.SIGKILL)
    wait_until(
        lambda: len(set(cordon.get_child_pids().values()) - set(initial_pids.values())) == 3 and is_healthy(cordon.url)
    )
    admin_client = cordon.create_tenant("revived", SHORT_TIMEOUT_POLICY)
    cordon.add_agent(admin_client, "a").acquire_lease("site")
    assert wait_until(lambda: admin_client.list_items("/alerts"))[0]["urgent"]


def test_a_second_start_on_the_same_data_reports_the_running_url(cordon):
    second_instance = cordon.run_command("up")
    assert second_instance.returncode == 1
    assert cordon.url in second_instance.stderr


def test_a_port_in_use_is_reported(tmp_path):
    instance = CordonInstance(tmp_path)
    with socket.create_server(("127.0.0.1", instance.port)):
        result = instance.run_command("up", "--port", str(instance.port))
    assert result.stderr.startswith(f"CommandError: Port {instance.port} is already in use.")


def test_an_external_database_is_used_only_if_it_is_durable(tmp_path):
    port = find_free_port()
    command = [binaries.get_server_path(), "--bind", "127.0.0.1", "--port", str(port), "--requirepass", "word"]
    instance = CordonInstance(tmp_path, "--no-demo", CORDON_FALKORDB_URL=f"falkor://:word@127.0.0.1:{port}")
    assert "does not answer" in instance.run_command("up", "--port", str(instance.port)).stderr
    external_database = subprocess.Popen([*command, "--loadmodule", binaries.get_module_path()], cwd=tmp_path)
    try:
        assert "appendonly is no" in instance.run_command("up", "--port", str(instance.port)).stderr
        database = redis.Redis("127.0.0.1", port, password="word")
        database.config_set("appendonly", "yes", "appendfsync", "always")
        with instance:
            instance.create_tenant("far", "open")
            assert "database" not in instance.get_child_pids()
            assert len(database.execute_command("GRAPH.LIST")) == 1
    finally:
        external_database.kill()
        external_database.wait()


def test_a_missing_library_is_named_with_its_package():
    log = "# Module falkordb.so failed to load: libgomp.so.1: cannot open shared object file: No such file\n# aborting"
    assert "apt-get install libgomp1" in explain_failure(log)


def test_ctrl_c_leaves_no_process_and_commands_work_without_a_server(tmp_path):
    public_url = "https://cordon.example.org"
    instance = CordonInstance(tmp_path, "--no-demo", CORDON_PUBLIC_URL=public_url)
    admin_client = instance.create_tenant("early", "open")
    assert (
        f"{public_url}/accounts/"
        in instance.run_command("create_operator", "x", "--tenant", "early", "--role", "viewer").stdout
    )
    with instance:
        child_pids = instance.get_child_pids()
        assert admin_client.get_json("/digest")["seq"] == len(
            ["opened", "member_added", "token_issued", "member_added"]
        )
        hosts = ("cordon.example.org", "elsewhere.invalid")
        proxied = ({"Host": host, "X-Forwarded-Proto": "https"} for host in hosts)
        assert [httpx.get(f"{instance.url}/", headers=headers).status_code for headers in proxied] == [302, 400]
        assert httpx.get(instance.url, headers={"Host": hosts[0]}).headers["Location"] == f"{public_url}/"
        instance.run_command("check", "--deploy", "--fail-level", "WARNING").check_returncode()
    assert instance.process.returncode == 0
    assert len(child_pids) == 4
    assert not any(map(is_process_alive, child_pids.values()))


def test_shutdown_answers_a_long_poll_and_ends_a_stream(tmp_path):
    with ThreadPoolExecutor(2) as executor:
        with CordonInstance(tmp_path, "--no-demo") as instance:
            admin_client = instance.create_tenant("polling", "open")
            query = {"after": admin_client.get_json("/digest")["seq"], "wait": 60}
            poll = executor.submit(admin_client.get, "/events", params=query)
            stream = executor.submit(admin_client.get, "/events", params=query, headers={"Accept": "text/event-stream"})
            time.sleep(1)
        assert poll.result().json() == {"items": [], "next": None}
        assert stream.result().status_code == 200
