"""Benchmark MCP writes and reads against the reference memory server, using the official client."""

import json
import os
import statistics
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from bench.measurement import Target, measure_ms
from bench.seed_data import send_in_batches
from bench.server import start_server, wait_until_archived
from tests.support.mcp_client import SyncMcpClient, connect_mcp

REFERENCE_PACKAGE = "@modelcontextprotocol/server-memory@2026.8.31"
SUBJECT_COUNT, ROUNDS = 10_000, 150


def run_benchmark() -> Iterator[Target]:
    rng, times = Random(5), defaultdict(list)

    def build_report(report_id: str, subject: str) -> dict[str, object]:
        return {"id": report_id, "subject": subject, "claims": [{"predicate": "load", "value": rng.randrange(1000)}]}

    with start_server() as instance, ExitStack() as stack:
        agent = instance.add_agent(instance.create_tenant("bench", "open"), "agent")
        send_in_batches(agent, (build_report(f"first {index}", f"s{index}") for index in range(SUBJECT_COUNT)))
        wait_until_archived(instance, agent, "bench")
        cordon_tools = {
            name: stack.enter_context(connect_mcp(instance.url, agent.token, name)) for name in ("http", "stdio")
        }
        reference_tools = _start_reference_server(instance.directory, stack)
        for index in range(ROUNDS):
            subject = f"s{rng.randrange(SUBJECT_COUNT)}"
            calls = {
                ("peer", "write"): partial(
                    reference_tools,
                    "add_observations",
                    observations=[{"entityName": subject, "contents": [f"load {index}"]}],
                ),
                ("peer", "read"): partial(reference_tools, "open_nodes", names=[subject]),
            }
            for name, tools in cordon_tools.items():
                calls[name, "write"] = partial(tools, "report", **build_report(f"{name} {index}", subject))
                calls[name, "read"] = partial(tools, "beliefs", subject=subject)
            for key, call in calls.items():
                times[key].append(measure_ms(call))
    medians = {key: statistics.median(durations) for key, durations in times.items()}
    for name, operation in ((name, operation) for name in cordon_tools for operation in ("write", "read")):
        yield Target(
            f"MCP over {name}: a {operation}",
            "ms",
            medians[name, operation],
            "most",
            medians["peer", operation],
            1 / 5,
            "the reference",
        )


def _start_reference_server(directory: Path, stack: ExitStack) -> SyncMcpClient:
    entities = (
        {"type": "entity", "name": f"s{index}", "entityType": "s", "observations": ["0"]}
        for index in range(SUBJECT_COUNT)
    )
    (path := directory / "memory.jsonl").write_text("\n".join(map(json.dumps, entities)))
    environment = os.environ | {"MEMORY_FILE_PATH": str(path)}
    client = Client(
        StdioServerParameters(command="npx", args=["--yes", REFERENCE_PACKAGE], env=environment), mode="legacy"
    )
    portal = stack.enter_context(start_blocking_portal())
    return SyncMcpClient(portal, stack.enter_context(portal.wrap_async_context_manager(client)))
