"""Claude Code's HTTP hook. Claude Code lets a call go on after an HTTP error, so every refusal has the status 200."""

from contextlib import suppress
from typing import Any, Literal

from django.http import HttpResponse
from pydantic import BaseModel, ConfigDict, Field

from memory.api import long_polling
from memory.api.gate_routes import request_tool_call
from memory.api.thread_pool import run_for_tenant
from memory.domain.errors import ConflictError, DomainError
from memory.services import actions, tool_calls
from memory.services.caller import AGENTS, Caller
from memory.services.routes import route
from memory.services.schemas import MAX_TEXT_LENGTH, InputSchema

PATH = "/api/v1/hooks/claude-code"
# Claude Code's default timeout for a hook is 600 seconds.
DEFAULT_WAIT_SECONDS = 570
MAX_WAIT_SECONDS = 3600


class HookInput(InputSchema):
    model_config = ConfigDict(extra="ignore")

    hook_event_name: str
    tool_name: str = ""
    tool_input: dict[str, Any] = {}
    tool_use_id: str = ""
    cwd: str | None = None
    error: Any = None


class HookQuery(InputSchema):
    model_config = ConfigDict(strict=False)

    wait: float = Field(
        default=DEFAULT_WAIT_SECONDS, ge=0, le=MAX_WAIT_SECONDS, description="Keep it below the hook's `timeout`."
    )


class PermissionOutput(BaseModel):
    hookEventName: Literal["PreToolUse"] = "PreToolUse"
    permissionDecision: Literal["allow", "deny"]
    permissionDecisionReason: str
    updatedInput: dict[str, Any] | None = Field(default=None, exclude_if=lambda value: value is None)


class HookOutput(BaseModel):
    hookSpecificOutput: PermissionOutput | None = Field(default=None, exclude_if=lambda value: value is None)


@route("POST /hooks/claude-code", tag="actions")
async def handle_claude_code_hook(caller: Caller, query: HookQuery, payload: HookInput) -> HookOutput:
    """Gate a `PreToolUse` event as a tool call. `PostToolUse` and `PostToolUseFailure` report its outcome."""
    caller.require_role(AGENTS)
    match payload.hook_event_name:
        case "PreToolUse":
            return await _gate_tool_use(caller, payload, query.wait)
        case "PostToolUse":
            await run_for_tenant(
                caller, tool_calls.record_outcome_by_call_id, caller, payload.tool_use_id, "succeeded", None
            )
        case "PostToolUseFailure":
            note = str(payload.error or "")[:MAX_TEXT_LENGTH]
            await run_for_tenant(
                caller, tool_calls.record_outcome_by_call_id, caller, payload.tool_use_id, "failed", note
            )
    return HookOutput()


def build_denial_response(error: DomainError) -> HttpResponse:
    output = _build_denial(f"Cordon refused the request ({error.code}): {error.detail}")
    return HttpResponse(output.model_dump_json(), "application/json")


async def _gate_tool_use(caller: Caller, payload: HookInput, wait_seconds: float) -> HookOutput:
    note = f"Claude Code, in {payload.cwd}"[:MAX_TEXT_LENGTH] if payload.cwd else None
    call = tool_calls.ToolCallIn.parse(
        {"id": payload.tool_use_id, "tool": payload.tool_name, "args": payload.tool_input, "note": note}
    )
    answer = await request_tool_call(caller, call)
    if answer.decision == "pending" and await long_polling.wait_while_connected(caller, answer.approval, wait_seconds):
        answer = await request_tool_call(caller, call)
    if answer.decision == "pending":
        withdrawal = actions.WithdrawalIn(reason="Claude Code stopped waiting.")
        with suppress(ConflictError):
            await run_for_tenant(caller, actions.withdraw_request, caller, answer.approval, withdrawal)
        return _build_denial("Nobody decided in time, so the request was withdrawn.")
    if answer.decision == "deny" or answer.duplicate:
        return _build_denial("This call has already been allowed once." if answer.duplicate else answer.reason)
    return HookOutput(
        hookSpecificOutput=PermissionOutput(
            permissionDecision="allow", permissionDecisionReason=answer.reason, updatedInput=answer.args
        )
    )


def _build_denial(reason: str) -> HookOutput:
    return HookOutput(hookSpecificOutput=PermissionOutput(permissionDecision="deny", permissionDecisionReason=reason))
