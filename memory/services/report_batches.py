"""Submit reports in batches. A large batch is parsed and queued in parts, which bounds its memory use."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel, Field, SkipValidation

from memory.domain.errors import DomainError
from memory.services.caller import WRITERS, Caller
from memory.services.json_input import parse_batch_item
from memory.services.reports import (
    ReportAnswer,
    ReportFailure,
    ReportFuture,
    ReportIn,
    build_report,
    get_report_result,
    submit_reports,
)
from memory.services.routes import route
from memory.services.schemas import InputSchema

MAX_BATCH_REPORTS = 1000
MAX_CLAIMS_PER_PART = 2000


class BatchIn(InputSchema):
    reports: list[SkipValidation[ReportIn | Any]] = Field(
        max_length=MAX_BATCH_REPORTS, description="Anything that is not a report gets an `error` in its place."
    )


class BatchAnswer(BaseModel):
    results: list[ReportAnswer | ReportFailure]


@route("POST /reports/batch", tag="work", operation_id="report_batch", kind="batch")
def create_report_batch(caller: Caller, batch: BatchIn) -> BatchAnswer:
    """Submit reports in order. A malformed report gets an `error` at its index, and the others are still processed."""
    caller.require_role(WRITERS)
    results: list[ReportAnswer | ReportFailure] = []
    pending: list[ReportFuture | ReportFailure] = []
    for part in _split_by_claims(map(_parse_report, batch.reports)):
        # Wait for the previous part first: if it failed, this one must not be committed ahead of the retry.
        results += map(_wait_for_result, pending)
        reports = [build_report(payload) for payload in part if isinstance(payload, ReportIn)]
        futures = iter(submit_reports(caller, reports, is_bulk=True))
        pending = [next(futures) if isinstance(payload, ReportIn) else payload for payload in part]
    return BatchAnswer(results=[*results, *map(_wait_for_result, pending)])


def _parse_report(data: object) -> ReportIn | ReportFailure:
    """Parse one batch item. `data` is JSON if it is bytes."""
    try:
        return ReportIn.parse(parse_batch_item(data) if isinstance(data, bytes) else data)
    except DomainError as error:
        return ReportFailure(error=error.to_problem_details())


def _split_by_claims(payloads: Iterable[ReportIn | ReportFailure]) -> Iterator[list[ReportIn | ReportFailure]]:
    part, claim_count = [], 0
    for payload in payloads:
        part.append(payload)
        claim_count += len(payload.claims) if isinstance(payload, ReportIn) else 0
        if claim_count >= MAX_CLAIMS_PER_PART:
            yield part
            part, claim_count = [], 0
    if part:
        yield part


def _wait_for_result(item: ReportFuture | ReportFailure) -> ReportAnswer | ReportFailure:
    return item if isinstance(item, ReportFailure) else get_report_result(item)
