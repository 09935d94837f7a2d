"""Store and list an organisation's lessons.

Lessons are beliefs in a dedicated graph, with one subject per lesson and one predicate per run.
"""

from collections import defaultdict
from secrets import token_hex

from pydantic import BaseModel, Field

from memory.domain.facts.records import Belief, build_slot_key
from memory.domain.values import compute_digest
from memory.services import reports, tenants
from memory.services.beliefs import build_belief_views
from memory.services.caller import Caller
from memory.services.lesson_extraction import LessonMetrics
from memory.services.schemas import OutputTime, Page

POLICY = '[roles.none]\n[predicates."run:*"]\ntype = "json"\n'

LESSONS = {
    "late_reports": ("Reports arrive late", "Before you close work, ask who may still have a report on its way."),
    "fence": ("Teams report on work that is no longer theirs", "Read what the fence holds back: it can be the truth."),
    "approvals": ("Approvals wait for people", "Have someone watch the inbox, and a second person to escalate to."),
    "reused_ids": ("Ids are used twice", "Have each device make ids that do not start again when it restarts."),
    "read_backs": ("Read-backs fail", "Leave time at a change of shift for a second attempt."),
    "silence": ("Teams go silent", "Decide beforehand who goes to look for one."),
    "revocations": ("Sources turn out to be bad", "Name each source, and cite what conclusions rest on."),
}


class Run(BaseModel):
    name: str
    exercise: bool
    distilled_at: OutputTime
    values: dict[str, int | float]


class Lesson(BaseModel):
    key: str
    title: str
    advice: str
    run_count: int
    runs: list[Run] = Field(description="Newest first.")


def create_lesson_store(store_caller: Caller) -> None:
    tenants.create_tenant_graph(store_caller, tenants.PolicyIn(toml=POLICY))


def record_lessons(
    store_caller: Caller, graph: str, name: str, exercise: bool, metrics_by_lesson: dict[str, LessonMetrics]
) -> None:
    """Write the metrics that differ from those stored for this run. A lesson that no longer applies gets `{}`."""
    reader, predicate = store_caller.create_reader(), f"run:{compute_digest(graph)}"
    stored_beliefs = build_belief_views(
        reader, reader.get_records(Belief, [build_slot_key(key, predicate, None) for key in LESSONS])
    )
    previous_metrics = {belief.subject: belief.value["values"] for belief in stored_beliefs}
    for key in LESSONS:
        if previous_metrics.get(key, {}) != (metrics := metrics_by_lesson.get(key, {})):
            claim = {"predicate": predicate, "value": {"name": name, "exercise": exercise, "values": metrics}}
            payload = {"id": token_hex(8), "subject": key, "claims": [claim], "note": "Distilled by rule."}
            reports.create_report(store_caller, reports.ReportIn.parse(payload))


def list_lessons(store_caller: Caller) -> Page[Lesson]:
    """List lessons by descending run count."""
    reader, runs = store_caller.create_reader(), defaultdict(list)
    for belief in reversed(build_belief_views(reader, reader.list_beliefs_by_subject(LESSONS))):
        if belief.value["values"]:
            runs[belief.subject].append(Run(distilled_at=belief.effective_at, **belief.value))
    lessons = [
        Lesson(key=key, title=title, advice=advice, run_count=len(runs[key]), runs=runs[key])
        for key, (title, advice) in LESSONS.items()
        if key in runs
    ]
    return Page(items=sorted(lessons, key=lambda lesson: -lesson.run_count), next=None)
