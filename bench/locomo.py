"""Read LoCoMo's conversations as memories, and score recall on its questions. The data is not part of Cordon."""

import json
import re
import statistics
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from bench.seed_data import Report, compute_fact_id
from memory.domain.reserved_names import MEMORY_PREDICATE
from tests.support.api_client import ApiClient

WRITER = "agent"
# Its questions have no answer in the conversation.
ADVERSARIAL_CATEGORY = 5


class Question(NamedTuple):
    text: str
    evidence_ids: set[str]


class Conversation(NamedTuple):
    """Each turn is a memory, and each session a subject."""

    reports: list[Report]
    questions: list[Question]


def read_conversations(path: Path) -> list[Conversation]:
    return [
        Conversation(list(_iterate_turns(sample["conversation"])), list(_iterate_questions(sample["qa"])))
        for sample in json.loads(path.read_bytes())
    ]


def build_memory_report(report_id: str, subject: str, text: str) -> Report:
    return {"id": report_id, "subject": subject, "claims": [{"predicate": MEMORY_PREDICATE, "value": text}]}


def score_questions(agent: ApiClient, questions: list[Question]) -> list[float]:
    """Return, for each question, the share of its evidence that is among the first ten results."""
    scores = []
    for question in questions:
        recalled_ids = {item["fact"] for item in agent.get_json("/recall", q=question.text)["items"]}
        scores.append(statistics.mean(fact_id in recalled_ids for fact_id in question.evidence_ids))
    return scores


def _iterate_turns(conversation: dict[str, Any]) -> Iterator[Report]:
    for session, turns in conversation.items():
        if isinstance(turns, list):
            time = datetime.strptime(conversation[f"{session}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
            for turn in turns:
                text = f"{turn['speaker']}: {turn['text']} {turn.get('blip_caption', '')}".strip()
                yield build_memory_report(turn["dia_id"], session, text) | {"observed_at": time.isoformat()}


def _iterate_questions(entries: list[dict[str, Any]]) -> Iterator[Question]:
    for entry in entries:
        turn_ids = re.findall(r"D\d+:\d+", " ".join(entry["evidence"]))
        if turn_ids and entry["category"] != ADVERSARIAL_CATEGORY:
            yield Question(entry["question"], {compute_fact_id(WRITER, turn_id) for turn_id in turn_ids})
