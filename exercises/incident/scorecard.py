"""Score four memories on questions with exact answers, asked at fixed times in the incident."""

from collections.abc import Callable
from typing import NamedTuple

from exercises.exercise_context import ExerciseContext
from exercises.incident.compared_memories import CordonMemory, LogMemory, Memory, load_events
from exercises.incident.incident_agents import (
    COMMS,
    DDOS_CAUSE,
    DEPLOY_CAUSE,
    FLUSH_CACHE,
    INCIDENT_SUBJECT,
    INVESTIGATOR,
    POOL_CAUSE,
    RAISE_POOL,
    REDIS_CAUSE,
    ROLL_BACK,
    TRIAGE,
)
from exercises.story import Answer, Scorecard, ScoreRow

MEMORY_NAMES = ["None shared", "One log", "Filtered log", "Cordon"]
CAVEAT = (
    "This shows features, and is no benchmark: the story, the questions and the three other memories were all written "
    "for it. With none shared, each agent has only what it wrote. In one log the last write wins. The filtered log "
    "also drops untrusted sources, and deletes a revoked source's entries."
)


class Question(NamedTuple):
    time: str
    asker: str
    text: str
    query: Callable[[Memory], set[str]]
    expected: set[str]


def build_questions(context: ExerciseContext) -> list[Question]:
    def build_belief_query(predicate: str) -> Callable[[Memory], set[str]]:
        return lambda memory: memory.get_believed_values(predicate)

    cause_query, mitigation_query = build_belief_query("root_cause"), build_belief_query("mitigation")
    return [
        Question("10:10", COMMS, "How severe is it?", build_belief_query("severity"), {"sev1"}),
        Question("10:10", COMMS, "What is the cause?", cause_query, {POOL_CAUSE}),
        Question("10:10", INVESTIGATOR, "What will we do?", mitigation_query, {RAISE_POOL}),
        Question("13:30", COMMS, "What is the cause?", cause_query, {DEPLOY_CAUSE}),
        Question(
            "13:30",
            INVESTIGATOR,
            "What did we blame before?",
            lambda memory: memory.get_superseded_values("root_cause"),
            {POOL_CAUSE},
        ),
        Question(
            "13:30",
            INVESTIGATOR,
            "Which plan has lost its premise?",
            lambda memory: memory.get_stale_values("mitigation"),
            {RAISE_POOL},
        ),
        Question("13:35", COMMS, "What will we do?", mitigation_query, {ROLL_BACK}),
        Question("13:40", COMMS, "What is the cause?", cause_query, {DEPLOY_CAUSE}),
        Question("13:40", COMMS, "What is the status?", build_belief_query("status"), {"investigating"}),
        Question("13:45", TRIAGE, "What is the cause?", cause_query, {DEPLOY_CAUSE}),
        Question(
            "13:50",
            COMMS,
            "What is only rumour?",
            lambda memory: memory.get_unconfirmed_values("root_cause"),
            {DDOS_CAUSE, REDIS_CAUSE},
        ),
        Question("13:50", COMMS, "What will we do?", mitigation_query, {ROLL_BACK, FLUSH_CACHE}),
        Question("14:30", COMMS, "What will we do?", mitigation_query, {ROLL_BACK}),
        Question(
            "14:30",
            INVESTIGATOR,
            "Who says what the cause is?",
            lambda memory: memory.get_sources("root_cause"),
            {"runbook"},
        ),
        Question(
            "14:30",
            COMMS,
            "What was the plan at 13:55?",
            lambda memory: memory.get_believed_values("mitigation", context.parse_time("13:55")),
            {ROLL_BACK, FLUSH_CACHE},
        ),
        Question(
            "16:00",
            COMMS,
            "What is affected?",
            build_belief_query("affects_service"),
            {INCIDENT_SUBJECT, "checkout-api"},
        ),
        Question(
            "16:20",
            TRIAGE,
            f"What is affected besides {INCIDENT_SUBJECT}?",
            lambda memory: memory.get_believed_values("affects_service") - {INCIDENT_SUBJECT},
            set(),
        ),
        Question("16:20", COMMS, "What will we do?", mitigation_query, {ROLL_BACK}),
    ]


def build_scorecard(context: ExerciseContext) -> Scorecard:
    events, rows = load_events(context), []
    for question in build_questions(context):
        now = context.parse_time(question.time)
        memories: list[Memory] = [
            LogMemory(events, now, only_writer=question.asker),
            LogMemory(events, now),
            LogMemory(events, now, filtered=True),
            CordonMemory(context, now),
        ]
        answers = [
            Answer(text=_format_answer(actual), right=actual == question.expected)
            for actual in map(question.query, memories)
        ]
        rows.append(ScoreRow(question=f"{question.time} {question.asker}: {question.text}", answers=answers))
    return Scorecard(title="Four memories, the same claims", caveat=CAVEAT, columns=MEMORY_NAMES, rows=rows)


def _format_answer(answer: set[str]) -> str:
    return "; ".join(sorted(answer)) or "nothing"
