"""The gate as LangChain middleware: `create_agent(model, tools, middleware=[CordonMiddleware()])`."""

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any, NoReturn

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

from cordon_client.adapter import create_gate
from cordon_client.blocking import Cordon
from cordon_client.client import AsyncCordon
from cordon_client.errors import Denied
from cordon_client.gate import DEFAULT_TIMEOUT_SECONDS, Permit, SubjectFunction
from cordon_client.tool_call import PendingApproval

ToolResult = ToolMessage | Command[Any]


class CordonMiddleware(AgentMiddleware[Any, Any]):
    """Gates every tool call. `subject(tool, args)` returns a call's subject.

    With `pause`, a call that needs a person interrupts the graph instead of blocking. For a LangGraph ToolNode, pass
    the methods `wrap_tool_call` and `awrap_tool_call` as its arguments of the same names.
    """

    def __init__(
        self,
        cordon: Cordon | AsyncCordon | None = None,
        *,
        subject: SubjectFunction | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        pause: bool = False,
    ) -> None:
        self._gate, self._pause = create_gate(cordon, subject, timeout), pause

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        try:
            with self._gate.authorize_blocking(**self._describe_call(request)) as permit:
                return _record_failure(permit, handler(_apply_edits(request, permit)))
        except Denied as denial:
            return _build_denial_message(request, denial)
        except PendingApproval as pending:
            _interrupt_graph(request, pending)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        try:
            async with self._gate.authorize(**self._describe_call(request)) as permit:
                return _record_failure(permit, await handler(_apply_edits(request, permit)))
        except Denied as denial:
            return _build_denial_message(request, denial)
        except PendingApproval as pending:
            _interrupt_graph(request, pending)

    def _describe_call(self, request: ToolCallRequest) -> dict[str, Any]:
        call_id = _derive_call_id(request)
        if self._pause and call_id is None:
            raise ValueError("`pause=True` requires a graph with a checkpointer and a `thread_id`")
        arguments = _normalize_arguments(request)
        return {"tool": request.tool_call["name"], "arguments": arguments, "call_id": call_id, "wait": not self._pause}


def _derive_call_id(request: ToolCallRequest) -> str | None:
    """Return an id that is the same when the step is resumed, or None if the run has no checkpoints.

    The tool call's id is not enough, because some models use ids such as `call_0` in every message.
    """
    execution = request.runtime.execution_info
    if execution is None or execution.thread_id is None:
        return None
    call = request.tool_call
    # The task's id is derived from the checkpoint, so it is stable too, except across `update_state`.
    parts = [
        execution.thread_id,
        _find_message_id(request) or execution.task_id,
        call["id"],
        call["name"],
        call["args"],
    ]
    return sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def _find_message_id(request: ToolCallRequest) -> str | None:
    state = request.state
    messages = state.get("messages", []) if isinstance(state, Mapping) else getattr(state, "messages", state)
    for message in reversed(messages if isinstance(messages, list) else []):
        if isinstance(message, AIMessage) and any(call["id"] == request.tool_call["id"] for call in message.tool_calls):
            return message.id
    return None


def _normalize_arguments(request: ToolCallRequest) -> dict[str, Any]:
    """Return the arguments as the tool will see them: with defaults, and with "true" coerced to true."""
    args = request.tool_call["args"]
    if request.tool is None:
        return args
    schema = request.tool.tool_call_schema
    if isinstance(schema, dict):
        properties = schema.get("properties", {}).items()
        return {
            name: item["default"] for name, item in properties if isinstance(item, dict) and "default" in item
        } | args
    if issubclass(schema, BaseModel):
        with suppress(ValidationError):
            # A default factory may return another value when the tool runs, or when the step is resumed.
            generated = {name for name, field in schema.model_fields.items() if field.default_factory} - args.keys()
            return args | schema.model_validate(args).model_dump(mode="json", by_alias=True, exclude=generated)
    return args


def _apply_edits(request: ToolCallRequest, permit: Permit) -> ToolCallRequest:
    # A tool's schema ignores an unknown argument, so the tool would run as if it had not been edited.
    known_names = {*permit.submitted_args, *(request.tool.args if request.tool else permit.args)}
    if unknown_names := permit.edited_names - known_names:
        raise permit.build_edit_denial(ValueError(f"The tool has no argument `{min(unknown_names)}`."))
    return request.override(tool_call={**request.tool_call, "args": permit.apply_edits(request.tool_call["args"])})


def _record_failure(permit: Permit, result: ToolResult) -> ToolResult:
    if isinstance(result, ToolMessage) and result.status == "error":
        permit.failure = str(result.text)
    return result


def _build_denial_message(request: ToolCallRequest, denial: Denied) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(str(denial), name=call["name"], tool_call_id=call["id"], status="error")


def _interrupt_graph(request: ToolCallRequest, pending: PendingApproval) -> NoReturn:
    # `interrupt` returns once for each earlier resume, and then raises. Resume values are ignored: Cordon decides.
    while True:
        interrupt({"approval": pending.approval, "tool": request.tool_call["name"], "args": request.tool_call["args"]})
