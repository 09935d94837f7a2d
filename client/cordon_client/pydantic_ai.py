"""The gate as a pydantic-ai capability: `Agent(model, capabilities=[CordonGate()])`."""

import inspect
import json
from contextvars import ContextVar
from functools import partial
from typing import Any

from pydantic_ai import ModelRetry, RunContext, ToolDefinition, ToolDenied
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapToolExecuteHandler
from pydantic_ai.exceptions import SkipToolExecution
from pydantic_ai.messages import ToolCallPart
from pydantic_core import to_jsonable_python

from cordon_client.adapter import create_gate
from cordon_client.blocking import Cordon
from cordon_client.client import AsyncCordon
from cordon_client.errors import Denied, describe_error
from cordon_client.gate import DEFAULT_TIMEOUT_SECONDS, Permit, SubjectFunction

_current_permit = ContextVar[Permit]("_current_permit")


class CordonGate(AbstractCapability[Any]):
    """Gates every tool that the agent executes. `subject(tool, args)` returns a call's subject."""

    def __init__(
        self,
        cordon: Cordon | AsyncCordon | None = None,
        *,
        subject: SubjectFunction | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self._gate = create_gate(cordon, subject, timeout)

    def get_ordering(self) -> CapabilityOrdering:
        # Another capability's wrapper must not change the arguments after they are approved.
        return CapabilityOrdering(position="innermost")

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        try:
            async with self._gate.authorize(call.tool_name, to_jsonable_python(args)) as permit:
                if permit.edited_names:
                    args = await _validate_edit(ctx, permit, args)
                reset_token = _current_permit.set(permit)
                try:
                    return await handler(args)
                finally:
                    _current_permit.reset(reset_token)
        except Denied as denial:
            raise SkipToolExecution(ToolDenied(str(denial))) from denial

    async def on_tool_execute_error(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        error: Exception,
    ) -> Any:
        # Another capability may convert `error` to a result before `wrap_tool_execute` sees it.
        _current_permit.get().failure = describe_error(error)
        raise error


async def _validate_edit(context: RunContext[Any], permit: Permit, original: dict[str, Any]) -> dict[str, Any]:
    """Return the edited arguments, converted and checked by the tool's own validators."""
    assert context.tool_manager
    assert context.tool_manager.tools
    tool = context.tool_manager.tools[permit.tool]

    def validate_arguments(json_args: dict[str, Any]) -> Any:
        return tool.args_validator.validate_json(json.dumps(json_args), context=context.validation_context)

    try:
        validated, rebuilt = validate_arguments(permit.args), validate_arguments(permit.submitted_args)
        for name in permit.edited_names & original.keys():
            permit.require_lossless_edit(name, original[name], partial(rebuilt.get, name))
        args = permit.apply_edits(original, validated)
        if tool.args_validator_func and inspect.isawaitable(result := tool.args_validator_func(context, **args)):
            await result
    except (ValueError, ModelRetry) as error:
        raise permit.build_edit_denial(error) from error
    return args
