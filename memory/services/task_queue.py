"""List, claim and finish tasks. `memory.api.gate_routes` adds the waiting to a claim."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice, takewhile
from typing import Any

from pydantic import BaseModel, Field, JsonValue

from memory.domain.errors import InvalidInputError
from memory.domain.facts.records import Belief
from memory.domain.leases import task_queue
from memory.domain.leases.records import Subject
from memory.domain.leases.task_matching import filter_open_tasks
from memory.domain.names import Name
from memory.domain.sources.records import Source
from memory.services.beliefs import BeliefView, build_belief_views
from memory.services.board_ranking import get_ranking
from memory.services.caller import AGENTS, Caller
from memory.services.routes import route
from memory.services.schemas import (
    MAX_PAGE_SIZE,
    MAX_WAIT_SECONDS,
    InputSchema,
    Page,
    Paging,
    UnsignedInt,
    Written,
    take_page,
)
from memory.storage.reader import Reader

# Concurrent claims read the same candidates, and each takes the first that is left.
CANDIDATE_COUNT = 16
MAX_BELIEFS_PER_PAGE = 10_000


class TaskFilter(InputSchema):
    where: dict[Name, JsonValue] = Field(
        default={}, max_length=20, description="Believed values that a task must have."
    )


class TaskClaimIn(TaskFilter):
    wait: float = Field(default=0, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for a task.")


class FinishIn(TaskFilter):
    subject: Name
    epoch: UnsignedInt


class TaskView(BaseModel):
    subject: str
    beliefs: list[BeliefView]


class ClaimAnswer(Written):
    subject: str | None = Field(default=None, description="Null if there is no task.")
    epoch: int | None = None
    beliefs: list[BeliefView] = []


@route("GET /tasks", tag="work")
def list_tasks(caller: Caller, query: Paging) -> Page[TaskView]:
    """List open tasks that have no lead, oldest first. Take one with `POST /tasks/claim` or `POST /leases`.

    A page ends early once its tasks have 10,000 beliefs.
    """
    reader = caller.create_reader()
    chunks = reader.scan_records(Subject, query.cursor, query.limit + 1, free=1)
    subjects = list(
        islice((subject for chunk in chunks for subject in filter_open_tasks(reader, chunk, {})), query.limit + 1)
    )
    beliefs: list[Belief] = []
    task_count = 0
    for subject_count, group in reader.iterate_beliefs_by_subject(
        [subject.name for subject in subjects[: query.limit]]
    ):
        task_count += subject_count
        beliefs += group
        if len(beliefs) >= MAX_BELIEFS_PER_PAGE:
            break
    names, cursor = take_page(((subject.n, subject.name) for subject in subjects), task_count)
    views = defaultdict(list)
    for view in build_belief_views(reader, beliefs):
        views[view.subject].append(view)
    return Page(items=[TaskView(subject=name, beliefs=views[name]) for name in names], next=cursor)


def claim_task(caller: Caller, payload: TaskFilter) -> ClaimAnswer:
    caller.require_role(AGENTS)
    while True:
        reader = caller.create_reader()
        task_queue.require_claimant(reader.policy, reader.require_record(Source, caller.name))
        _validate_filter(reader, payload.where)
        if not (candidate_names := _list_best_tasks(reader, payload.where)):
            return ClaimAnswer(seq=reader.seq, at=reader.now)
        result = caller.commit(task_queue.claim_first_task, candidate_names, payload.where)
        if result.value:
            subject, epoch = result.value
            reader = caller.create_reader()
            beliefs = build_belief_views(reader, reader.list_beliefs_by_subject([subject]))
            return ClaimAnswer.from_result(result, subject=subject, epoch=epoch, beliefs=beliefs)


@route("POST /tasks/finish", tag="work")
def finish_task(caller: Caller, payload: FinishIn) -> Written:
    """Report the policy's first `ends_lease` value for a task that you lead. `where` is that of your claim."""
    caller.require_role(AGENTS)
    return Written.from_result(caller.commit(task_queue.finish_task, payload.subject, payload.epoch, payload.where))


def _validate_filter(reader: Reader, where: Mapping[str, Any]) -> None:
    for predicate, value in where.items():
        try:
            is_valid = reader.policy.get_value_key(predicate, value) is not None
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InvalidInputError({f"where.{predicate}": "the policy has no such predicate, or no such value of it"})


def _list_best_tasks(reader: Reader, where: Mapping[str, Any]) -> list[str]:
    """Return the first few open tasks in board order. Read more subjects only while none has matched."""
    order = takewhile(lambda key: not (key.is_calm and key.is_finished), get_ranking(reader).order)
    names: Iterator[str] = (key.subject for key in order)
    chunk_size = 2 * CANDIDATE_COUNT
    while chunk := list(islice(names, chunk_size)):
        if tasks := filter_open_tasks(reader, reader.get_records(Subject, chunk), where):
            return [task.name for task in tasks[:CANDIDATE_COUNT]]
        chunk_size = min(4 * chunk_size, MAX_PAGE_SIZE)
    return []
