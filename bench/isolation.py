"""Benchmark how long urgent reports and decisions wait while one ordinary token makes expensive calls.

One probe runs on the loaded tenant, and a second on another tenant.
"""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import count
from statistics import median
from typing import Any, NamedTuple

from bench import isolation_loads as loads
from bench.browser import build_socket_options, sign_in
from bench.measurement import Target, format_number, print_table
from bench.seed_data import generate_citation_graph, send_in_batches
from bench.server import get_resident_mb, list_child_pids, start_server, wait_until_archived
from tests.support.instance import CordonInstance

POLICY = """
[roles.team]
trust = 0.9
[predicates."*"]
type = "json"
[predicates.trapped]
type = "integer"
critical = true
calm = [0]
"""
REPORT_COUNT, CLAIM_COUNT = 1000, 200
CITATION_WIDTH, CITATION_DEPTH = 1000, 100
READ_COUNT, BOARD_COUNT, FOLLOWER_COUNT = 8, 200, 500
PROBE_INTERVAL_SECONDS, MEMORY_INTERVAL_SECONDS = 0.1, 0.5
MAX_WAIT_MS, MAX_WEB_MB = 250, 1000


class Measurement(NamedTuple):
    load_seconds: float
    median_ms: float
    worst_ms: float
    other_tenant_worst_ms: float
    web_mb: float
    read_processes_mb: float
    load_outcome: str


class Probe:
    """A new tenant, in which an agent sends urgent reports and proposals, and a coordinator approves the proposals."""

    def __init__(self, instance: CordonInstance, slug: str) -> None:
        self.admin_client = instance.create_tenant(slug, POLICY)
        self.agent, self.numbers = instance.add_agent(self.admin_client, "probe"), count(1)

    def measure_waits(self, load: Future[str]) -> list[float]:
        """Return the duration in ms of each call, until `load` ends."""
        durations = []

        def time_call(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
            started_at = time.perf_counter()
            result = function(*args, **kwargs)
            durations.append((time.perf_counter() - started_at) * 1000)
            time.sleep(PROBE_INTERVAL_SECONDS)
            return result

        while not load.done():
            number = next(self.numbers)
            time_call(self.agent.send_claim, "probe", "trapped", number)
            proposal = time_call(
                self.agent.post_json, "/proposals", id=str(number), subject="job", action={"n": number}
            )
            decision_path = f"/approvals/{proposal['approval']}/decision"
            time_call(self.admin_client.post_json, decision_path, decision="approve", version=proposal["seq"])
        return durations


def run_benchmark() -> Iterator[Target]:
    measurements: dict[str, Measurement] = {}
    with start_server() as instance, ProcessPoolExecutor(1) as load_process:
        probes = [Probe(instance, "bench"), Probe(instance, "other")]
        admin_client, agent = probes[0].admin_client, instance.add_agent(probes[0].admin_client, "agent")
        viewer = instance.create_operator("admin", "bench", "viewer")

        def measure_load(name: str, load: Any, token: str, *args: object, probes: list[Probe] = probes) -> None:
            wait_until_archived(instance, admin_client, "bench")
            future = load_process.submit(loads.run_load, load, instance.port, token, *args)
            measurements[name] = _measure_during(future, instance, probes)
            print(name, *map(format_number, measurements[name][:-1]), file=sys.stderr)

        name = f"A batch of {REPORT_COUNT:,} reports with {CLAIM_COUNT} claims each"
        measure_load(name, loads.send_wide_batch, agent.token, REPORT_COUNT, CLAIM_COUNT)
        admin_client.put("/sources/feed", json={"trust": 0.9}).raise_for_status()
        send_in_batches(agent, generate_citation_graph("agent", "feed", CITATION_WIDTH, CITATION_DEPTH))
        for path, request_count, read_probes in (
            ("/sources/feed/blast-radius", READ_COUNT, probes),
            # A write to its tenant would end a digest at once.
            ("/digest", READ_COUNT, probes[1:]),
            ("/tasks?limit=1000", 1, probes),
        ):
            name = f"{request_count} × {path}"
            measure_load(name, loads.send_concurrent_reads, viewer.token, path, request_count, probes=read_probes)
        socket_options = build_socket_options(sign_in(instance), "bench")
        measure_load(f"{BOARD_COUNT} open boards", loads.keep_boards_open, agent.token, socket_options, BOARD_COUNT)
        name, seq = f"{FOLLOWER_COUNT} event streams and {FOLLOWER_COUNT} long polls", agent.get_json("/me")["seq"]
        measure_load(name, loads.follow_events, agent.token, seq, FOLLOWER_COUNT)
    print_table(
        ["Load", "Takes s", "Median wait ms", "Worst", "Worst in another tenant", "Web MB", "Read processes MB", ""],
        ([name, *measurement] for name, measurement in measurements.items()),
    )
    for name, measurement in measurements.items():
        worst_ms = max(measurement.worst_ms, measurement.other_tenant_worst_ms)
        yield Target(f"Worst wait during: {name}", "ms", worst_ms, "most", MAX_WAIT_MS)
    yield Target("Memory of the web process", "MB", max(m.web_mb for m in measurements.values()), "most", MAX_WEB_MB)


def _measure_during(load: Future[str], instance: CordonInstance, probes: list[Probe]) -> Measurement:
    started_at, web_pid, web_mb, children_mb = time.monotonic(), instance.get_child_pids()["web"], 0.0, 0.0
    with ThreadPoolExecutor() as executor:
        results = executor.map(lambda probe: probe.measure_waits(load), probes)
        while not load.done():
            web_mb = max(web_mb, get_resident_mb(web_pid))
            children_mb = max(children_mb, sum(map(get_resident_mb, list_child_pids(web_pid))))
            time.sleep(MEMORY_INTERVAL_SECONDS)
        waits, other_waits = (all_waits := list(results))[0], all_waits[-1]
    load_seconds = time.monotonic() - started_at
    return Measurement(load_seconds, median(waits), max(waits), max(other_waits), web_mb, children_mb, load.result())
