"""MCP tools for an agent's work: reports, leases, actions and handovers.

A model may be given a person's token, so human privileges are not exposed: such a token can only relay an agent's
report, which is evaluated with that agent's permissions.
"""

from dataclasses import replace
from secrets import token_hex
from typing import Any

from pydantic import BaseModel, Field

from memory.api import long_polling
from memory.api.mcp.recovery_hints import APPROVAL_STATUS_HINTS, CLAIM_REASON_HINTS
from memory.api.mcp.tool import Tool
from memory.domain.approvals.records import ApprovalStatus
from memory.domain.errors import InvalidInputError
from memory.services import actions, approvals, facts, handovers, leases, reports
from memory.services.approvals import ReviewView
from memory.services.caller import AGENTS, COORDINATORS, Caller
from memory.services.schemas import MAX_WAIT_SECONDS, Id, InputSchema, Written

# Many MCP clients time out after 60 seconds.
DEFAULT_WAIT_SECONDS = 45

_HUMAN_ONLY_FIELDS = ("on_behalf_of", "agent")


class ReportInput(reports.ReportIn):
    id: Id = Field(default_factory=lambda: token_hex(8), description="With the same one, a retry is stored only once.")


class ReportAnswer(reports.ReportAnswer):
    advice: list[str] = Field(description="What to do about the claims that were not admitted.")


class RetractInput(facts.RetractIn):
    fact: Id


class WaitInput(InputSchema):
    approval: Id
    seconds: float = Field(default=DEFAULT_WAIT_SECONDS, ge=0, le=MAX_WAIT_SECONDS)


class WithdrawalResult(BaseModel):
    id: str
    status: ApprovalStatus


class Decision(BaseModel):
    id: str
    subject: str
    status: ApprovalStatus
    action: Any
    decided_by: str | None
    reason: str | None
    reviews: list[ReviewView]
    advice: str


class ExecuteInput(actions.ExecutionIn):
    approval: Id


class OutcomeInput(actions.OutcomeIn):
    approval: Id


class WithdrawInput(actions.WithdrawalIn):
    approval: Id


class HandoverIdInput(InputSchema):
    handover: Id


class ReadBackInput(handovers.ReadBackIn):
    handover: Id


def _submit_report(caller: Caller, report: reports.ReportIn) -> dict[str, Any]:
    if caller.role != "agent" and not report.on_behalf_of:
        raise InvalidInputError(
            {"on_behalf_of": "must name an agent, since a person's own report would bypass the admission checks"}
        )
    result = reports.create_report(caller, report)
    claim_results = zip(report.claims, result.facts, strict=True)
    hints = [f"{claim.predicate}: {CLAIM_REASON_HINTS[fact.reason]}" for claim, fact in claim_results if fact.reason]
    return dict(result) | {"advice": hints}


def _get_decision(caller: Caller, arguments: WaitInput) -> dict[str, Any]:
    approval = approvals.get_approval(caller, arguments.approval)
    return dict(approval) | {"advice": APPROVAL_STATUS_HINTS[approval.status]}


_REPORT_TOOL = Tool(
    "report",
    "Tell the memory what you found about one subject. Cite in `derived_from` "
    "the facts that a conclusion rests on, name the `source` only if it is not your own observation, and mark "
    "what you are unsure of as `hedged`. Everything is stored, but only `active` claims are believed.",
    ReportInput,
    ReportAnswer,
    _submit_report,
    COORDINATORS,
)

TOOLS = (
    _REPORT_TOOL,
    replace(_REPORT_TOOL, roles=AGENTS, hidden_fields=_HUMAN_ONLY_FIELDS),
    Tool(
        "retract",
        "Retract a fact that you wrote and that was never true. If it has only changed, `report` the new value.",
        RetractInput,
        facts.RetractAnswer,
        lambda caller, arguments: facts.retract_fact(caller, arguments.fact, arguments),
        AGENTS,
        destructive=True,
    ),
    Tool(
        "take_lease",
        "Become the one agent in charge of a subject. Keep the `epoch`: guarded reports and `execute` need it.",
        leases.LeaseIn,
        leases.LeaseAnswer,
        leases.take_lease,
        AGENTS,
        _HUMAN_ONLY_FIELDS,
    ),
    Tool(
        "check_in",
        "Say that you are still at work. A silent holder loses the lease, or has people sent to look: "
        "`briefing` gives the limits. A report on the subject counts too.",
        leases.CheckIn,
        leases.CheckInAnswer,
        leases.record_check_in,
        AGENTS,
        (*_HUMAN_ONLY_FIELDS, "automatic"),
    ),
    Tool(
        "release_lease",
        "Release a subject when you stop working on it. Report first: the epoch is invalid afterwards.",
        leases.ReleaseIn,
        Written,
        leases.release_lease,
        AGENTS,
        _HUMAN_ONLY_FIELDS,
    ),
    Tool(
        "propose",
        "Request human approval before anything risky. `action` says exactly what you would do, and `based_on` "
        "names the facts that justify it. Then `wait`.",
        actions.ProposalIn,
        actions.ProposalAnswer,
        actions.create_proposal,
        AGENTS,
        _HUMAN_ONLY_FIELDS,
    ),
    Tool(
        "wait",
        "Wait for a person to decide an approval, and read the decision.",
        WaitInput,
        Decision,
        _get_decision,
        wait_hook=lambda caller, arguments: long_polling.wait_until_resolved(
            caller, arguments.approval, arguments.seconds
        ),
    ),
    Tool(
        "withdraw",
        "Withdraw a proposal of yours that you no longer need, so that nobody has to decide it.",
        WithdrawInput,
        WithdrawalResult,
        lambda caller, arguments: actions.withdraw_request(caller, arguments.approval, arguments),
        AGENTS,
    ),
    Tool(
        "execute",
        "Consume an approval, as the subject's lead. Do the action only once this has returned a grant, "
        "and then call `outcome`.",
        ExecuteInput,
        actions.ExecutionAnswer,
        lambda caller, arguments: actions.execute_action(caller, arguments.approval, arguments),
        AGENTS,
        destructive=True,
    ),
    Tool(
        "outcome",
        "Record the outcome of an executed action. If you do not, a person is alerted.",
        OutcomeInput,
        Written,
        lambda caller, arguments: actions.report_outcome(caller, arguments.approval, arguments),
        AGENTS,
    ),
    Tool(
        "hand_over",
        "Offer a subject that you lead to another agent. You keep it until they `take_over`.",
        handovers.OfferIn,
        handovers.OfferAnswer,
        handovers.offer_handover,
        AGENTS,
        _HUMAN_ONLY_FIELDS,
    ),
    Tool(
        "handover",
        "Read a handover's packet: the subject's beliefs, hazards and open items.",
        HandoverIdInput,
        handovers.HandoverView,
        lambda caller, arguments: handovers.get_handover(caller, arguments.handover),
    ),
    Tool(
        "take_over",
        "Take the lead that was offered to you, by repeating every field of the handover's packet.",
        ReadBackInput,
        leases.LeaseAnswer,
        lambda caller, arguments: handovers.accept_read_back(caller, arguments.handover, arguments),
        AGENTS,
        _HUMAN_ONLY_FIELDS,
    ),
)
