"""Benchmark revoking 100,000 beliefs during reads and writes, against a bare FalkorDB traversal and SET."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.measurement import Target, measure_ms, print_table
from bench.seed_data import generate_citation_graph, send_in_batches
from bench.server import connect_database, start_server, wait_until_archived
from tests.support.instance import CordonInstance

WIDTH, DEPTH = 1000, 100


def run_benchmark() -> Iterator[Target]:
    with start_server() as instance:
        admin_client, neighbour = (
            instance.create_tenant("bench", "open"),
            instance.add_agent(instance.create_tenant("other", "open"), "agent"),
        )
        admin_client.put("/sources/feed", json={"trust": 0.9})
        send_in_batches(
            instance.add_agent(admin_client, "agent"), generate_citation_graph("agent", "feed", WIDTH, DEPTH)
        )
        wait_until_archived(instance, admin_client, "bench")
        bare_engine_ms = _measure_bare_engine(instance)

        def call_endpoint(method: str, name: str, expected_belief_count: int) -> None:
            response = admin_client.request(
                method, f"/sources/feed/{name}", json={"reason": "A benchmark."}
            ).raise_for_status()
            if (response.json()["count"], len(admin_client.get_json("/beliefs", subject="feed.99.0")["items"])) != (
                WIDTH * DEPTH + 1,
                expected_belief_count,
            ):
                raise RuntimeError(f"{name}: expected count={WIDTH * DEPTH + 1} and {expected_belief_count} beliefs")

        steps = [("GET", "blast-radius", 1), ("POST", "revoke", 0), ("POST", "reinstate", 1)]
        probes = [
            partial(neighbour.send_claim, "s", "p", 1),
            partial(admin_client.get_json, "/beliefs", subject="feed"),
        ]
        timings = {step[1]: _measure_with_probes(partial(call_endpoint, *step), probes) for step in steps}
    print_table(
        ["100,000 facts", "Takes ms", "Stalls another tenant, ms", "Stalls its own reads, ms"],
        ([name, *times] for name, times in timings.items()),
    )
    durations, neighbour_stalls, read_stalls = zip(*timings.values(), strict=True)
    for name, duration_ms in zip(("Previewing the revocation of", "Revoking", "Reinstating"), durations, strict=True):
        yield Target(f"{name} 100,000 facts", "ms", duration_ms, "most", bare_engine_ms, 4, "the bare engine")
    yield Target("Their stall of other tenants", "ms", max(neighbour_stalls), "most", 1000)
    yield Target("Their stall of the same tenant's reads", "ms", max(read_stalls), "most", 1000)


def _measure_with_probes(function: Callable[[], None], probes: Sequence[Callable[[], object]]) -> list[float]:
    """Return the duration of `function`, and then the slowest call of each of `probes` while it ran, all in ms."""
    with ThreadPoolExecutor(1 + len(probes)) as executor:
        future = executor.submit(measure_ms, function)

        def measure_slowest_call(probe: Callable[[], object]) -> float:
            slowest_ms = 0.0
            while not future.done():
                slowest_ms = max(slowest_ms, measure_ms(probe))
                time.sleep(0.1)
            return slowest_ms

        stalls = list(executor.map(measure_slowest_call, probes))
    return [future.result(), *stalls]


def _measure_bare_engine(instance: CordonInstance) -> float:
    """Time a BFS and SET, in ms, on a graph of the same shape whose nodes have only one indexed property."""
    query = partial(connect_database(instance).execute_command, "GRAPH.QUERY", "bare")
    query("CREATE INDEX FOR (f:F) ON (f.n)")
    query(f"UNWIND range(0, {WIDTH * DEPTH}) AS n CREATE (:F {{n: n}})")
    for step in (WIDTH, f"{WIDTH} + n * 7 % 13"):
        query(
            f"UNWIND range(1, {WIDTH * DEPTH}) AS n WITH n, n - ({step}) AS m "
            "WITH n, CASE WHEN m < 0 THEN 0 ELSE m END AS m "
            "MATCH (b:F {n: n}) WITH b, m MATCH (a:F {n: m}) CREATE (a)-[:D]->(b)"
        )
    return measure_ms(
        lambda: query("MATCH (a:F {n: 0}) CALL algo.BFS(a, -1, 'D') YIELD nodes UNWIND nodes AS f SET f.revoked = 1")
    )
