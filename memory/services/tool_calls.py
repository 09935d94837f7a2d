"""Gate an agent's tool call. `memory.api.gate_routes` adds the waiting."""

from concurrent.futures import Future
from functools import partial
from typing import Literal

from pydantic import Field

from memory.domain.actions import execution, tool_calls
from memory.domain.actions.proposals import ProposalRequest
from memory.domain.actions.records import Proposal
from memory.domain.actions.tool_calls import ToolCallState
from memory.domain.approvals.decisions import VOID_CAUSE_MESSAGES
from memory.domain.errors import InvalidInputError
from memory.domain.names import MAX_NAME_LENGTH, Name
from memory.domain.values import Value, join_key
from memory.services import grants
from memory.services.caller import AGENTS, Caller
from memory.services.reports import MAX_CITATIONS
from memory.services.schemas import MAX_WAIT_SECONDS, FreeText, Id, InputObject, InputSchema, Written
from memory.storage.batch import Command, CommandResult


class ToolCallIn(InputSchema):
    id: Id = Field(description="The agent's own id for this call. Send the same call again to learn its decision.")
    tool: Name
    args: InputObject
    subject: Name | None = Field(default=None, description="What it acts on. Rules can read this subject's beliefs.")
    based_on: list[Id] = Field(default_factory=list, max_length=MAX_CITATIONS, description="As for a proposal.")
    note: FreeText | None = Field(default=None, description="For the reviewer.")
    wait: float = Field(default=0, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for a person's decision.")


class ToolCallAnswer(Written):
    decision: Literal["allow", "deny", "pending"]
    args: dict[str, object] | None = Field(description="What may be run, if it is allowed. A reviewer may edit it.")
    reason: str = Field(description="A sentence for the model or its user.")
    rule: str | None = Field(description="The rule that allowed it, denied it, or sent it to a person.")
    approval: str
    grant: str | None = Field(description="If it is allowed, a JWS to be checked against /.well-known/jwks.json.")
    duplicate: bool = Field(description="`allow` has been answered before, so the tool may already have run.")


def submit_tool_call(caller: Caller, payload: ToolCallIn) -> Future[CommandResult[ToolCallState]]:
    """Queue the call for commit without blocking."""
    caller.require_role(AGENTS)
    try:
        action = Value.from_data({"tool": payload.tool, "args": payload.args.data})
    except ValueError as error:
        raise InvalidInputError({"args": str(error)}) from None
    request = ProposalRequest(
        id=payload.id,
        subject=payload.subject or f"tool/{payload.tool}"[:MAX_NAME_LENGTH].rstrip(),
        action=action,
        based_on=tuple(dict.fromkeys(payload.based_on)),
        note=payload.note,
        executor=caller.name,
        is_tool_call=True,
        is_subject_implied=payload.subject is None,
    )
    command = Command(
        caller.actor,
        partial(tool_calls.request_tool_call, request=request),
        partial(tool_calls.list_prefetch_refs, agent=caller.name, request=request),
    )
    caller.submit_commands([command])
    return command.future


def needs_stored_text(state: ToolCallState) -> bool:
    """Return whether `build_answer` reads the database."""
    return state.proposal.rule_error is not None or (
        (closure := state.approval.closure) is not None and closure.text is not None
    )


def build_answer(caller: Caller, result: CommandResult[ToolCallState]) -> ToolCallAnswer:
    approval, proposal, action, is_duplicate = state = result.value
    record = proposal.execution
    grant = grants.sign_grant(caller.tenant, approval, record, action.data) if action and record else None
    return ToolCallAnswer(
        seq=approval.seq,
        at=approval.at,
        decision="allow" if action else "pending" if approval.status == "pending" else "deny",
        args=action.data["args"] if action else None,
        reason=_describe_state(caller, state),
        rule=next(iter(approval.rules or approval.failed_rules), None),
        approval=approval.id,
        grant=grant,
        duplicate=is_duplicate,
    )


def record_outcome_by_call_id(
    caller: Caller, call_id: str, result: Literal["succeeded", "failed"], note: str | None
) -> None:
    """Record the outcome of the caller's call `call_id`. Ignore a call that was not gated or not allowed."""
    caller.require_role(AGENTS)
    proposal = caller.create_reader().get_record(Proposal, join_key(caller.name, call_id))
    if proposal and proposal.execution and not (proposal.outcome and proposal.outcome.result != "unknown"):
        caller.commit(execution.record_outcome, proposal.approval, result, note)


def _describe_state(caller: Caller, state: ToolCallState) -> str:
    approval, proposal, action, _ = state
    closure = approval.closure
    if approval.is_automatic:
        return f"{'Allowed' if action else 'Denied'} by the rule “{approval.rules[0]}”."
    if closure is None:
        return f"It waits for a person. {_load_text(caller, proposal.seq, proposal.rule_error)}".strip()
    if approval.void_cause:
        return f"It no longer applies: {VOID_CAUSE_MESSAGES[approval.void_cause]}."
    if approval.status == "expired":
        return "The approval expired before it was used." if closure.by else "Nobody decided before it expired."
    if approval.status == "executed" and not action:
        return "The approval has already been used."
    verb = "Rejected" if approval.status == "rejected" else "Edited and approved" if proposal.editors else "Approved"
    reason = _load_text(caller, closure.seq, closure.text)
    return f"{verb} by {closure.by}{f': {reason}' if reason else '.'}"


def _load_text(caller: Caller, seq: int, index: int | None) -> str:
    return "" if index is None else str(caller.create_reader().load_texts([(seq, index)])[seq, index])
