"""Gates one function tool of the OpenAI Agents SDK."""

import copy
import json
from typing import Any

from agents import FunctionTool, ModelBehaviorError, RunContextWrapper
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    default_tool_timeout_error_message,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from pydantic_core import to_jsonable_python

from cordon_client.errors import Denied, describe_error
from cordon_client.gate import Gate, Permit


def gate_function_tool(tool: FunctionTool, gate: Gate) -> FunctionTool:
    gated_tool = copy.copy(tool)
    gated_tool.on_invoke_tool = GatedInvoker(tool, gate)
    # GatedInvoker applies the timeout, so that it does not include the wait for a person.
    gated_tool.timeout_seconds = None
    return gated_tool


class GatedInvoker:
    def __init__(self, tool: FunctionTool, gate: Gate) -> None:
        self._tool, self._gate = tool, gate

    async def __call__(self, context: ToolContext[Any], input_json: str) -> Any:
        try:
            args, normalized_args = self._parse_arguments(input_json)
            async with self._gate.authorize(self._tool.qualified_name, normalized_args) as permit:
                context.tool_arguments = approved_json = json.dumps(permit.apply_edits(args))
                tool = self._copy_with_failure_recording(permit)
                if tool.timeout_seconds is None:
                    return await tool.on_invoke_tool(context, approved_json)
                result = await invoke_function_tool(function_tool=tool, context=context, arguments=approved_json)
                return result if permit.failure is None else _mark_as_error(context, result)
        except Denied as denial:
            return _mark_as_error(context, str(denial))

    def _parse_arguments(self, input_json: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the model's arguments, and the same as the tool will see them: validated, and with defaults."""
        prepare_arguments = getattr(self._tool.on_invoke_tool, "prepare_arguments", None)
        try:
            args = json.loads(input_json or "{}")
            if not isinstance(args, dict):
                raise ValueError("Expected a JSON object.")
            prepared = prepare_arguments(input_json, self._tool.name) if prepare_arguments else None
            parameters = to_jsonable_python(prepared.parameters) if prepared and prepared.parameters else {}
        except (ValueError, ModelBehaviorError) as error:
            raise Denied(self._tool.qualified_name, f"Its arguments are invalid. {error}") from error
        return args, args | parameters

    def _copy_with_failure_recording(self, permit: Permit) -> FunctionTool:
        """Return a copy of the tool that sets `permit.failure` before the SDK converts an exception to a string."""
        original = self._tool

        async def format_failure(context: RunContextWrapper[Any], error: Exception) -> str | None:
            permit.failure = describe_error(error)
            return await maybe_invoke_function_tool_failure_error_function(
                function_tool=original, context=context, error=error
            )

        def format_timeout(context: RunContextWrapper[Any], error: Exception) -> Any:
            permit.failure = describe_error(error)
            if original.timeout_error_function:
                return original.timeout_error_function(context, error)
            return default_tool_timeout_error_message(
                tool_name=original.name, timeout_seconds=original.timeout_seconds or 0
            )

        tool = set_function_tool_failure_error_function(copy.copy(original), format_failure)
        tool.timeout_error_function = format_timeout
        return tool


def _mark_as_error(context: ToolContext[Any], message: Any) -> Any:
    """Exempt `message` from the tool's output schema, as the SDK does for its own error messages."""
    setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)
    return message
