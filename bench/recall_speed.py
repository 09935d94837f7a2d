"""Time recall beside Graphiti's search, as the memories grow, and with a long superseded history."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from bench.locomo import build_memory_report
from bench.measurement import Target, compute_p95, measure_ms, print_table
from bench.peers.runner import measure_graphiti
from bench.seed_data import send_in_batches
from bench.server import get_engine_socket, start_server, wait_until_archived, wait_until_indexed
from cordon_client import Cordon
from tests.support.api_client import ApiClient
from tests.support.instance import CordonInstance
from tests.support.mcp_client import connect_mcp

BASE_COUNT, HISTORY_LENGTH, QUESTION_COUNT, GRAPHITI_QUESTION_COUNT = 10_000, 100_000, 200, 50
MEMORIES_PER_SUBJECT, WORDS_PER_MEMORY = 20, 12
VOCABULARY = ["".join(parts) + "k" for parts in product(*["bdfgmnprtv", "aiou"] * 3)]
# Zipf's law. The offset leaves out the ranks that stop words would have.
CUMULATIVE_WEIGHTS = list(accumulate(1 / (rank + 10) for rank in range(len(VOCABULARY))))


class Timing(NamedTuple):
    median_ms: float
    p95_ms: float
    found_percent: float


def run_benchmark(large_count: int) -> Iterator[Target]:
    with start_server() as instance:
        agent = instance.add_agent(instance.create_tenant("recall", "open"), "agent")
        _add_memories(instance, agent, range(BASE_COUNT))
        questions = _build_questions(BASE_COUNT)
        recall_by_http = partial(agent.get_json, "/recall")
        timings = {f"{BASE_COUNT:,} memories": (base := _time_questions(recall_by_http, questions))}
        timings |= _time_other_interfaces(instance, agent, questions)
        memories = [_build_memory(index) for index in range(BASE_COUNT)]
        [graphiti_ms] = measure_graphiti(
            get_engine_socket(instance), "search", [memories, list(questions)[:GRAPHITI_QUESTION_COUNT]]
        )
        _add_history(instance, agent, list(questions))
        history = _time_questions(recall_by_http, questions)
        _add_memories(instance, agent, range(BASE_COUNT, large_count))
        large = _time_questions(recall_by_http, _build_questions(large_count))
    timings |= {f"With {HISTORY_LENGTH:,} superseded memories": history, f"{large_count:,} memories": large}
    print_table(["Recall", "Median ms", "p95 ms", "Found, %"], ([name, *timing] for name, timing in timings.items()))
    base_ms, base_name = base.median_ms, f"{BASE_COUNT:,} memories"
    yield Target(f"Recall over HTTP, {base_name}", "ms", base_ms, "most", graphiti_ms, 1 / 5, "Graphiti")
    yield Target("Recall with a long superseded history", "ms", history.median_ms, "most", base_ms, 1.25, base_name)
    yield Target(f"Recall, {large_count:,} memories", "ms", large.median_ms, "most", base_ms, 3, base_name)


def _build_memory(index: int) -> tuple[str, str]:
    words = random.Random(index).choices(VOCABULARY, cum_weights=CUMULATIVE_WEIGHTS, k=WORDS_PER_MEMORY)
    return f"topic{index // MEMORIES_PER_SUBJECT}", " ".join(words)


def _build_questions(memory_count: int) -> dict[str, str]:
    """Map questions to their answers. A question has four random words of its answer, and one unrelated word."""
    rng, questions = random.Random(memory_count), {}
    for index in rng.sample(range(memory_count), QUESTION_COUNT):
        text = _build_memory(index)[1]
        words = rng.sample(text.split(), 4) + rng.choices(VOCABULARY, cum_weights=CUMULATIVE_WEIGHTS)
        questions[f"What is the {' '.join(words)}?"] = text
    return questions


def _add_memories(instance: CordonInstance, agent: ApiClient, indexes: range) -> None:
    started = time.perf_counter()
    send_in_batches(agent, (build_memory_report(str(index), *_build_memory(index)) for index in indexes))
    stored = time.perf_counter()
    wait_until_indexed(agent)
    indexing_seconds = time.perf_counter() - stored
    print(f"{len(indexes):,} memories: stored in {stored - started:.0f} s, indexed {indexing_seconds:.0f} s later")
    wait_until_archived(instance, agent, "recall")


def _add_history(instance: CordonInstance, agent: ApiClient, questions: list[str]) -> None:
    """Replace one keyed memory HISTORY_LENGTH times, with the words of the questions."""
    texts = [*(questions[index % len(questions)] for index in range(HISTORY_LENGTH)), "Nothing to add."]
    reports = (
        {"id": f"h{index}", "subject": "topic0", "claims": [{"predicate": "cordon:memory:status", "value": text}]}
        for index, text in enumerate(texts)
    )
    send_in_batches(agent, reports)
    wait_until_indexed(agent)
    wait_until_archived(instance, agent, "recall")


def _time_other_interfaces(instance: CordonInstance, agent: ApiClient, questions: dict[str, str]) -> dict[str, Timing]:
    with (
        TemporaryDirectory() as directory,
        Cordon(instance.url, agent.token, outbox=Path(directory) / "outbox") as cordon,
        connect_mcp(instance.url, agent.token) as call_tool,
    ):
        return {
            "The same, by the client": _time_questions(
                lambda q: {"items": [{"text": item.text} for item in cordon.recall(q)]}, questions
            ),
            "The same, by MCP": _time_questions(partial(call_tool, "recall"), questions),
            "The same, in the past": _time_questions(
                partial(agent.get_json, "/recall", at_seq=agent.get_json("/me")["seq"] - 1), questions
            ),
        }


def _time_questions(recall: Callable[..., Any], questions: dict[str, str]) -> Timing:
    responses: list[Any] = []
    durations = [measure_ms(partial(lambda q: responses.append(recall(q=q)), question)) for question in questions]
    found_flags = [
        any(item["text"] == answer for item in response["items"])
        for response, answer in zip(responses, questions.values(), strict=True)
    ]
    return Timing(statistics.median(durations), compute_p95(durations), 100.0 * statistics.mean(found_flags))
