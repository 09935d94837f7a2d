"""Benchmark gated tool calls and the work queue over HTTP, on one connection."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.measurement import Target, compute_p95, measure_ms, print_table
from bench.seed_data import send_in_batches
from bench.server import start_server, wait_until_archived
from tests.support.api_client import ApiClient
from tests.support.instance import CordonInstance
from tests.support.tool_calls import build_policy, call_tool, repeat_call

RULE_COUNT, ROUNDS, DECISION_COUNT = 100, 1000, 100
TASK_COUNTS, CLAIM_COUNT = (200, 20_000), 100
# Long enough for the agent's request to have reached its wait.
WAIT_START_SECONDS = 0.03


def run_benchmark() -> Iterator[Target]:
    rules = [(f"rule {n}", f'tool == "tool{n}" && args.amount < 50', "allow") for n in range(RULE_COUNT - 1)]
    rules.append(("green", 'tool == "deploy" && beliefs.tests == "green"', "allow"))
    with start_server() as instance:
        admin = instance.create_tenant("gate", build_policy(*rules))
        agent = instance.add_agent(admin, "agent")
        medians = _time_calls(agent)
        delays = [_time_decision(admin, agent) for _ in range(DECISION_COUNT)]
        for task_count in TASK_COUNTS:
            medians |= _time_queue(instance, task_count)
    print_table(["Call", "Median ms"], medians.items())
    yield Target(
        "A tool call allowed by one of 100 rules",
        "ms",
        medians["Tool call"],
        "most",
        medians["Report"],
        1.5,
        "a report",
    )
    yield Target("From a decision to the waiting agent's grant, p95", "ms", compute_p95(delays), "most", 50)


def _time_calls(agent: ApiClient) -> dict[str, float]:
    """Interleave the kinds of call, so that each meets the same machine speed."""
    durations = defaultdict(list)
    for index in range(ROUNDS):
        subject = f"order/{index % 200}"
        calls = {
            "Report": partial(agent.send_claim, subject, "tests", "green"),
            "Tool call": partial(_require_allowed, agent, f"tool{index % (RULE_COUNT - 1)}", subject),
            "Tool call whose rule reads a belief": partial(_require_allowed, agent, "deploy", subject),
        }
        for name, call in calls.items():
            durations[name].append(measure_ms(call))
    return {name: statistics.median(values) for name, values in durations.items()}


def _require_allowed(agent: ApiClient, tool: str, subject: str) -> None:
    if (answer := call_tool(agent, tool, {"amount": 20}, subject=subject))["decision"] != "allow":
        raise RuntimeError(answer)


def _time_decision(admin: ApiClient, agent: ApiClient) -> float:
    """Return the milliseconds from sending a decision until the waiting agent has its answer."""
    answer = call_tool(agent, "other")
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(repeat_call, agent, answer, wait=30)
        time.sleep(WAIT_START_SECONDS)
        started = time.perf_counter()
        admin.post_json(f"/approvals/{answer['approval']}/decision", decision="approve", version=answer["seq"])
        if future.result()["decision"] != "allow":
            raise RuntimeError(future.result())
        return (time.perf_counter() - started) * 1000


def _time_queue(instance: CordonInstance, task_count: int) -> dict[str, float]:
    slug = f"queue{task_count}"
    worker = instance.add_agent(instance.create_tenant(slug, "agents"), "worker")
    claims = [{"predicate": "status", "value": "open"}]
    send_in_batches(worker, ({"id": f"{n}", "subject": f"task/{n}", "claims": claims} for n in range(task_count)))
    wait_until_archived(instance, worker, slug)
    durations = []
    for _ in range(CLAIM_COUNT):
        started = time.perf_counter()
        task = worker.post_json("/tasks/claim")
        worker.post_json("/tasks/finish", subject=task["subject"], epoch=task["epoch"])
        durations.append((time.perf_counter() - started) * 1000)
    return {f"Claim and finish one of {task_count:,} tasks": statistics.median(durations)}
