"""Propose an action, execute it after approval, and report its outcome."""

from typing import Literal

from pydantic import Field

from memory.domain.actions import execution, proposals
from memory.domain.approvals import withdrawal
from memory.domain.approvals.records import ApprovalStatus
from memory.domain.names import Name
from memory.services import approvals, grants
from memory.services.caller import AGENTS, WRITERS, Caller
from memory.services.reports import MAX_CITATIONS, MAX_CLAIMS, ClaimIn
from memory.services.routes import route
from memory.services.schemas import FreeText, Id, InputObject, InputSchema, UnsignedInt, Written


class ProposedClaimIn(ClaimIn):
    subject: Name | None = Field(default=None, description="Defaults to the proposal's subject.")


class ProposalIn(InputSchema):
    id: Id = Field(description="The agent's own id for this proposal. Sending it again is safe.")
    subject: Name = Field(description="Whoever executes it must lead this subject.")
    action: InputObject
    based_on: list[Id] = Field(
        default_factory=list, max_length=MAX_CITATIONS, description="Ids of facts. It is void if one gives way."
    )
    claims: list[ProposedClaimIn] = Field(default_factory=list, max_length=MAX_CLAIMS, description="Made on execution.")
    retracts: list[Id] = Field(default_factory=list, max_length=MAX_CITATIONS, description="Some of `based_on`.")
    note: FreeText | None = Field(default=None, description="For the reviewer: why, and the way back.")
    executor: Name | None = Field(default=None, description="The only agent that may execute it.")
    on_behalf_of: Name | None = None


class ExecutionIn(InputSchema):
    id: Id = Field(
        description="The executor's own id for this attempt. With the same one, a retry gets the same grant."
    )
    epoch: UnsignedInt
    action: InputObject


class OutcomeIn(InputSchema):
    result: Literal["succeeded", "failed"]
    note: FreeText | None = None


class WithdrawalIn(InputSchema):
    reason: FreeText | None = None


class ProposalAnswer(Written):
    approval: str
    status: ApprovalStatus
    duplicate: bool


class ExecutionAnswer(Written):
    grant: str = Field(description="A JWS, to be checked against /.well-known/jwks.json.")
    facts: list[str] = Field(description="The ids of the facts that its claims became.")


@route("POST /proposals", tag="actions", operation_id="propose")
def create_proposal(caller: Caller, payload: ProposalIn) -> ProposalAnswer:
    """Request approval for an action. Then wait for the decision with `GET /approvals/{id}?wait=60`."""
    caller.require_role(WRITERS)
    request = proposals.ProposalRequest(
        id=payload.id,
        subject=payload.subject,
        action=payload.action,
        based_on=tuple(dict.fromkeys(payload.based_on)),
        claims=tuple((claim.subject or payload.subject, claim.to_claim()) for claim in payload.claims),
        retracts=tuple(dict.fromkeys(payload.retracts)),
        note=payload.note,
        on_behalf_of=payload.on_behalf_of,
        executor=payload.executor,
    )
    result = caller.commit(proposals.propose_action, request)
    approval, duplicate = result.value
    status = approval.get_status_at(result.at)
    return ProposalAnswer(seq=approval.seq, at=approval.at, approval=approval.id, status=status, duplicate=duplicate)


@route("POST /approvals/{id}/withdraw", tag="actions", operation_id="withdraw")
def withdraw_request(caller: Caller, approval_id: str, payload: WithdrawalIn) -> approvals.ApprovalView:
    """Withdraw your own proposal, tool call or merge request, unless it has been used. A repeat changes nothing."""
    caller.require_role(AGENTS)
    caller.commit(withdrawal.withdraw_request, approval_id, payload.reason)
    return approvals.get_approval(caller, approval_id)


@route("POST /approvals/{id}/execute", tag="actions", operation_id="execute")
def execute_action(caller: Caller, approval_id: str, payload: ExecutionIn) -> ExecutionAnswer:
    """Consume the approval, as the subject's lead. Perform the action only after this returns a grant."""
    caller.require_role(AGENTS)
    approval, proposal = caller.commit(
        execution.execute_action, approval_id, payload.id, payload.epoch, payload.action
    ).value
    execution_record = proposal.execution
    assert execution_record
    action = caller.create_reader().load_texts([proposal.action])[proposal.action]
    grant = grants.sign_grant(caller.tenant, approval, execution_record, action)
    return ExecutionAnswer(
        seq=execution_record.seq, at=execution_record.at, grant=grant, facts=list(execution_record.facts)
    )


@route("POST /approvals/{id}/outcome", tag="actions")
def report_outcome(caller: Caller, approval_id: str, payload: OutcomeIn) -> Written:
    """Record the outcome of an executed action, as its executor or a coordinator."""
    caller.require_role(WRITERS)
    return Written.from_result(caller.commit(execution.record_outcome, approval_id, payload.result, payload.note))
