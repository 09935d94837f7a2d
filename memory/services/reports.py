"""Validate and submit reports."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial
from typing import Any

from pydantic import BaseModel, Field, model_validator

from memory.domain.errors import DomainError
from memory.domain.facts import reports
from memory.domain.facts.records import FactStatus, Receipt, RejectionReason
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.names import Name
from memory.domain.values import Value
from memory.services.caller import WRITERS, Caller
from memory.services.routes import route
from memory.services.schemas import FreeText, Id, InputSchema, InputTime, InputValue, UnsignedInt, Written
from memory.storage.batch import Command, CommandResult

MAX_CLAIMS = 200
MAX_CITATIONS = 1000
CHARACTERS_PER_COST_UNIT = 500
CITATIONS_PER_COST_UNIT = 4

type ReportFuture = Future[CommandResult[tuple[Receipt, bool]]]


class ClaimIn(InputSchema):
    predicate: Name
    value: InputValue
    hedged: bool = Field(default=False, description="The writer is not sure. The claim waits for a person.")
    derived_from: list[Id] = Field(
        default_factory=list, max_length=MAX_CITATIONS, description="Ids of the facts that it cites."
    )

    def to_claim(self) -> Claim:
        return Claim(self.predicate, self.value, self.hedged, tuple(self.derived_from))


class ReportIn(InputSchema):
    id: Id = Field(description="The writer's own id for this report. Sending it again is safe.")
    subject: Name
    claims: list[ClaimIn] = Field(default_factory=list, max_length=MAX_CLAIMS)
    epoch: UnsignedInt | None = Field(
        default=None,
        description="The writer's lease epoch. Guarded predicates need it. An outdated epoch replaces no value.",
    )
    source: Name | None = None
    observed_at: InputTime | None = None
    note: FreeText | None = None
    on_behalf_of: Name | None = Field(default=None, description="The agent whose report a coordinator is typing.")

    @model_validator(mode="after")
    def _require_claims_or_note(self) -> ReportIn:
        if not (self.claims or self.note):
            raise ValueError("a report needs `claims` or a `note`")
        return self


class FactAnswer(BaseModel):
    id: str
    status: FactStatus
    reason: RejectionReason | None


class ReportAnswer(Written):
    duplicate: bool
    id_reused: bool
    clock_suspect: bool
    facts: list[FactAnswer]


class ReportFailure(BaseModel):
    error: dict[str, Any] = Field(description="The problem that this report would have got by itself.")


@route("POST /reports", tag="work", operation_id="report")
async def create_report_async(caller: Caller, payload: ReportIn) -> ReportAnswer:
    """Submit a report. It is stored even if its claims are not admitted, so check the `status` of each claim."""
    # Reports are most of the traffic, so this awaits the commit without occupying a thread.
    return build_report_response(await asyncio.wrap_future(submit_reports(caller, [build_report(payload)])[0]))


def create_report(caller: Caller, payload: ReportIn) -> ReportAnswer:
    return build_report_response(submit_reports(caller, [build_report(payload)])[0].result())


def submit_reports(caller: Caller, submissions: Iterable[Report], *, is_bulk: bool = False) -> list[ReportFuture]:
    """Queue `submissions` in order and return their futures without blocking. `is_bulk` is as for `Command`."""
    caller.require_role(WRITERS)
    actor = caller.actor
    commands = [
        Command(
            actor,
            partial(reports.receive_report, report=report),
            partial(reports.list_prefetch_refs, actor=actor, report=report),
            estimate_cost(report),
            is_bulk,
        )
        for report in submissions
    ]
    caller.submit_commands(commands)
    return [command.future for command in commands]


def estimate_cost(report: Report) -> int:
    """Return the `cost` of the report's Command."""
    claim_costs = (
        1 + len(claim.value.json) // CHARACTERS_PER_COST_UNIT + len(claim.derived_from) // CITATIONS_PER_COST_UNIT
        for claim in report.claims
    )
    return 1 + sum(claim_costs) + (len(report.note.json) // CHARACTERS_PER_COST_UNIT if report.note else 0)


def build_report_response(result: CommandResult[tuple[Receipt, bool]]) -> ReportAnswer:
    receipt, duplicate = result.value
    return ReportAnswer(
        seq=receipt.seq,
        at=receipt.at,
        duplicate=duplicate,
        id_reused=receipt.reuse_index > 0,
        clock_suspect=receipt.clock_suspect,
        facts=[FactAnswer(id=fact, status=status, reason=reason) for fact, status, reason in receipt.facts],
    )


def build_report(payload: ReportIn) -> Report:
    claims = tuple(claim.to_claim() for claim in payload.claims)
    note = Value.from_data(payload.note) if payload.note else None
    return Report(
        payload.id,
        payload.subject,
        claims,
        payload.epoch,
        payload.source,
        payload.observed_at,
        note,
        payload.on_behalf_of,
    )


def get_report_result(future: ReportFuture) -> ReportAnswer | ReportFailure:
    try:
        return build_report_response(future.result())
    except DomainError as error:
        # A 5xx error fails the whole call, so that the sender does not mistake it for the rejection of one report.
        if error.status >= 500:
            raise
        return ReportFailure(error=error.to_problem_details())
