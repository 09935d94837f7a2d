"""Evaluate conditions on beliefs: the policy's checks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field

from memory.domain.errors import NotFoundError
from memory.domain.facts.records import Belief
from memory.domain.policy import CheckPolicy
from memory.domain.values import Value
from memory.services.beliefs import BeliefView, build_belief_views
from memory.services.caller import Caller
from memory.services.formatting import format_value
from memory.services.routes import route
from memory.services.schemas import MAX_PAGE_SIZE, Page, Paging, take_page
from memory.services.temporal_queries import BitemporalQuery
from memory.storage.reader import Reader

MAX_FAILURES = 100


class CheckQuery(BitemporalQuery, Paging):
    pass


class CheckFailureQuery(BitemporalQuery, Paging):
    """`cursor` is an offset into the failures of the check named `check`."""

    check: str


class Failure(BaseModel):
    subject: str | None
    problem: str
    fact: str | None = None


class CheckView(BaseModel):
    name: str
    passes: bool
    subjects: int = Field(description="How many it applies to. With none it fails: unknown is not a pass.")
    failure_count: int
    failures: list[Failure] = Field(description=f"The first {MAX_FAILURES}.")


@route("GET /checks", tag="knowledge")
def list_checks(caller: Caller, query: CheckQuery) -> Page[CheckView]:
    """List the policy's checks, each with its failures."""
    reader = query.create_reader(caller)
    checks, cursor = take_page(enumerate(reader.policy.checks[query.cursor :], query.cursor + 1), query.limit)
    beliefs = _load_checked_beliefs(reader, checks, query.valid_at)
    return Page(items=[_run_check(reader, check, beliefs, slice(MAX_FAILURES)) for check in checks], next=cursor)


def run_check(caller: Caller, query: CheckFailureQuery) -> CheckView:
    """Run the check named `query.check`, and return it with a page of its failures."""
    reader = query.create_reader(caller)
    check = next((check for check in reader.policy.checks if check.name == query.check), None)
    if check is None:
        raise NotFoundError("check")
    beliefs = _load_checked_beliefs(reader, [check], query.valid_at)
    return _run_check(reader, check, beliefs, slice(query.cursor, query.cursor + query.limit))


def _load_checked_beliefs(
    reader: Reader, checks: Sequence[CheckPolicy], valid_at: int | None
) -> dict[str, list[BeliefView]]:
    """Return the beliefs that `checks` read, by subject."""
    predicates = {name for check in checks for name in (*check.where, *check.expect, *check.present, *check.absent)}
    slots = (
        belief
        for name in predicates
        for chunk in reader.scan_records(Belief, 0, MAX_PAGE_SIZE, topic=name)
        for belief in chunk
    )
    return _group_by_subject(build_belief_views(reader, slots, valid_at))


def _group_by_subject(beliefs: Iterable[BeliefView]) -> dict[str, list[BeliefView]]:
    grouped = defaultdict(list)
    for belief in beliefs:
        grouped[belief.subject].append(belief)
    return grouped


def _run_check(
    reader: Reader, check: CheckPolicy, beliefs: dict[str, list[BeliefView]], failure_range: slice
) -> CheckView:
    if check.subject:
        names = [reader.aliases.resolve_name(check.subject)]
    else:
        names = [
            name
            for name, subject_beliefs in beliefs.items()
            if all(_filter_by_value(reader, subject_beliefs, *condition) for condition in check.where.items())
        ]
    failures = [failure for name in names for failure in _iterate_failures(reader, check, name, beliefs.get(name, []))]
    if not names:
        failures.append(Failure(subject=None, problem="nothing is known that it applies to"))
    return CheckView(
        name=check.name,
        passes=not failures,
        subjects=len(names),
        failure_count=len(failures),
        failures=failures[failure_range],
    )


def _filter_by_value(
    reader: Reader, beliefs: list[BeliefView], predicate: str, expected_value: Any
) -> list[BeliefView]:
    key = reader.policy.get_value_key(predicate, expected_value)
    return [belief for belief in beliefs if belief.predicate == predicate and Value.from_data(belief.value).key == key]


def _iterate_failures(reader: Reader, check: CheckPolicy, name: str, beliefs: list[BeliefView]) -> Iterator[Failure]:
    def build_failure(predicate: str, problem: str, belief: BeliefView | None = None) -> Failure:
        label = reader.policy.get_label(predicate)
        return Failure(subject=name, problem=f"{label} {problem}", fact=belief.fact if belief else None)

    for predicate in (*check.expect, *check.present):
        predicate_beliefs = [belief for belief in beliefs if belief.predicate == predicate]
        matching_beliefs = (
            _filter_by_value(reader, predicate_beliefs, predicate, check.expect[predicate])
            if predicate in check.expect
            else predicate_beliefs
        )
        if not predicate_beliefs:
            yield build_failure(predicate, "is unknown")
        elif not matching_beliefs:
            yield build_failure(
                predicate,
                f"is {format_value(predicate_beliefs[0].value, 80)}, not {format_value(check.expect[predicate], 80)}",
                predicate_beliefs[0],
            )
        elif all(belief.stale for belief in matching_beliefs):
            yield build_failure(predicate, "is stale", matching_beliefs[0])
    yield from (
        build_failure(belief.predicate, format_value(belief.value, 80), belief)
        for belief in beliefs
        if belief.predicate in check.absent
    )
