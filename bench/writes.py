"""Benchmark HTTP reports against the baseline and etcd, and time the commands that process a whole log."""

import itertools
import json
import random
import shutil
import signal
import socket
import statistics
import subprocess
import sys
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from bench.load_generator import LoadResult, build_request, generate_load
from bench.measurement import Target, measure_ms, print_table
from bench.server import start_server, wait_until_archived
from tests.support.api_client import ApiClient
from tests.support.instance import CordonInstance, find_free_port, wait_until

DURATION_SECONDS, ROUNDS = 4, 3
SUBJECT_COUNT, AGENT_COUNT, FENCED_FRACTION, BATCH_SIZE = 200, 20, 0.1, 500
POLICY = """
[roles.team]
[predicates.count]
type = "integer"
guarded = true
"""


def generate_report_requests(tokens: list[str], seed: int, batch_size: int = 0) -> Iterator[bytes]:
    """Yield report requests from each subject's lead agent. `FENCED_FRACTION` of reports use a wrong epoch."""
    rng, ids = random.Random(seed), itertools.count()

    def build_report(agent: int) -> dict[str, object]:
        return {
            "id": f"{seed}-{next(ids)}",
            "subject": f"s{rng.randrange(agent, SUBJECT_COUNT, AGENT_COUNT)}",
            "epoch": 0 if rng.random() < FENCED_FRACTION else 1,
            "claims": [{"predicate": "count", "value": rng.randrange(1000)}],
        }

    while True:
        agent = rng.randrange(AGENT_COUNT)
        body = {"reports": [build_report(agent) for _ in range(batch_size)]} if batch_size else build_report(agent)
        yield build_request(
            "/api/v1/reports" + ("/batch" if batch_size else ""), tokens[agent], json.dumps(body).encode()
        )


def generate_belief_requests(token: str, seed: int) -> Iterator[bytes]:
    rng = random.Random(seed)
    while True:
        yield build_request(f"/api/v1/beliefs?subject=s{rng.randrange(SUBJECT_COUNT)}", token)


def create_tenant_and_agents(instance: CordonInstance) -> tuple[ApiClient, list[str]]:
    admin = instance.create_tenant("bench", POLICY)
    agents = [instance.add_agent(admin, f"team-{index}") for index in range(AGENT_COUNT)]
    for index in range(SUBJECT_COUNT):
        agents[index % AGENT_COUNT].post("/leases", json={"subject": f"s{index}"}).raise_for_status()
    return admin, [agent.headers["Authorization"] for agent in agents]


def generate_conditional_puts(seed: int) -> Iterator[bytes]:
    """Yield etcd HTTP gateway requests that put a subject's value only if its epoch matches."""
    rng = random.Random(seed)
    while True:
        subject, epoch = rng.randrange(SUBJECT_COUNT), int(rng.random() >= FENCED_FRACTION)
        compare = {"key": _encode_base64(f"epoch/{subject}"), "target": "VALUE", "value": _encode_base64(epoch)}
        put = {"key": _encode_base64(f"count/{subject}"), "value": _encode_base64(rng.randrange(1000))}
        yield build_request(
            "/v3/kv/txn", "", json.dumps({"compare": [compare], "success": [{"requestPut": put}]}).encode()
        )


def _encode_base64(value: object) -> str:
    return b64encode(str(value).encode()).decode()


@contextmanager
def start_peer_server(command: list[str], port: int) -> Iterator[int]:
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as peer:
        try:
            wait_until(lambda: _is_listening(port))
            yield port
        finally:
            peer.send_signal(signal.SIGINT)


@contextmanager
def start_etcd(directory: Path) -> Iterator[int]:
    url, peer_url = f"http://127.0.0.1:{(port := find_free_port())}", f"http://127.0.0.1:{find_free_port()}"
    command = [
        "etcd",
        f"--data-dir={directory / 'etcd'}",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
    ]
    command += [
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=default={peer_url}",
    ]
    with start_peer_server(command, port):
        for index in range(SUBJECT_COUNT):
            httpx.post(
                f"{url}/v3/kv/put", json={"key": _encode_base64(f"epoch/{index}"), "value": _encode_base64(1)}
            ).raise_for_status()
        yield port


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def run_benchmark(baseline: Path) -> Iterator[Target]:
    """Restart the baseline for each measurement, because it slows as its graph grows. Cordon is not restarted."""
    runs: dict[str, list[LoadResult]] = defaultdict(list)
    with start_server() as instance, ExitStack() as stack:
        admin_client, tokens = create_tenant_and_agents(instance)
        seeds, etcd_port = (
            itertools.count(),
            shutil.which("etcd") and stack.enter_context(start_etcd(instance.directory)),
        )

        def measure_load(name: str, port: int, requests: Iterator[bytes], connection_count: int) -> None:
            runs[name].append(generate_load(port, requests, connection_count, DURATION_SECONDS))
            wait_until_archived(instance, admin_client, "bench")

        for _ in range(ROUNDS):
            for connection_count in (1, 64):
                with start_peer_server([sys.executable, str(baseline), str(port := find_free_port())], port):
                    measure_load(
                        f"Baseline, {connection_count}",
                        port,
                        generate_report_requests(tokens, next(seeds)),
                        connection_count,
                    )
                measure_load(
                    f"Cordon, {connection_count}",
                    instance.port,
                    generate_report_requests(tokens, next(seeds)),
                    connection_count,
                )
            measure_load(
                "Cordon in batches, 4", instance.port, generate_report_requests(tokens, next(seeds), BATCH_SIZE), 4
            )
            for connection_count in (1, 64):
                requests = generate_belief_requests(tokens[0], next(seeds))
                measure_load(f"Cordon, reading beliefs, {connection_count}", instance.port, requests, connection_count)
            if etcd_port:
                measure_load("etcd, 64", etcd_port, generate_conditional_puts(next(seeds)), 64)
        event_count = admin_client.get_json("/me")["seq"]
        command_rates = {
            name: event_count / _time_command(instance, name, *arguments)
            for name, *arguments in _list_commands(instance)
        }
    medians = {name: LoadResult(*map(statistics.median, zip(*loads, strict=True))) for name, loads in runs.items()}
    rate = {name: load.requests_per_second * (BATCH_SIZE if "batches" in name else 1) for name, load in medians.items()}
    print_table(
        ["Server, connections", "Operations a second", "Median ms", "p99 ms"],
        ([name, rate[name], *medians[name][1:]] for name in sorted(medians)),
    )
    print_table([f"Command, on {event_count:,} events", "Events a second"], command_rates.items())
    baseline_rate, batch_rate = rate["Baseline, 64"], rate["Cordon in batches, 4"]
    yield Target("Reports, 64 connections", "a second", rate["Cordon, 64"], "least", baseline_rate, 2, "the baseline")
    yield Target("Reports in batches", "a second", batch_rate, "least", baseline_rate, 5, "the baseline")
    if etcd_port:
        yield Target("Reports in batches, beside etcd", "a second", batch_rate, "least", rate["etcd, 64"], 2, "etcd")
    yield Target(
        "One report",
        "ms",
        medians["Cordon, 1"].median_ms,
        "most",
        medians["Baseline, 1"].median_ms,
        2.5,
        "the baseline",
    )
    yield Target(
        "Rebuilding, with its comparison",
        "events a second",
        command_rates["rebuild"],
        "least",
        baseline_rate,
        4,
        "the baseline",
    )


def _list_commands(instance: CordonInstance) -> list[list[str]]:
    tenant_arguments, log_path = ["--tenant", "bench"], str(instance.directory / "log.jsonl")
    return [
        ["rebuild", *tenant_arguments],
        ["export_log", log_path, *tenant_arguments],
        ["restore", log_path, "--tenant", "copy"],
    ]


def _time_command(instance: CordonInstance, *arguments: str) -> float:
    return measure_ms(lambda: instance.run_command(*arguments).check_returncode()) / 1000
