"""Measure Recall@10 on LoCoMo over HTTP, by words and with all-MiniLM-L6-v2."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from bench import locomo
from bench.measurement import Target, print_table
from bench.seed_data import send_in_batches
from bench.server import start_server, wait_until_indexed
from tests.support.embedding_extra import install_embedding_extra


def run_benchmark(locomo_path: Path | None) -> Iterator[Target]:
    if locomo_path is None:
        print("\nrecall-quality is skipped: pass LoCoMo's JSON file as --locomo.")
        return
    conversations = locomo.read_conversations(locomo_path)
    yield Target("LoCoMo Recall@10, by words", "%", _measure_percent(conversations, {}), "least", 75)
    percent = _measure_percent(conversations, install_embedding_extra())
    yield Target("LoCoMo Recall@10, with MiniLM", "%", percent, "least", 79)


def _measure_percent(conversations: list[locomo.Conversation], environment: dict[str, str]) -> float:
    scores_by_conversation = []
    with start_server(**environment) as instance:
        for index, conversation in enumerate(conversations):
            agent = instance.add_agent(instance.create_tenant(f"locomo{index}", "open"), locomo.WRITER)
            send_in_batches(agent, conversation.reports)
            wait_until_indexed(agent)
            scores_by_conversation.append(locomo.score_questions(agent, conversation.questions))
    all_scores = [score for scores in scores_by_conversation for score in scores]
    rows = [*enumerate(scores_by_conversation, 1), ("All", all_scores)]
    print_table(
        ["Conversation", "Questions", "Recall@10"],
        ([name, len(scores), f"{statistics.mean(scores):.3f}"] for name, scores in rows),
    )
    return statistics.mean(all_scores) * 100
