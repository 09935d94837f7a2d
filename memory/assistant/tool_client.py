"""In-process access to the MCP tools."""

import json
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from memory.api.mcp.recovery_hints import format_tool_error
from memory.api.mcp.tool_registry import get_tools_for_caller
from memory.assistant.internal_tools import INTERNAL_TOOLS
from memory.domain.errors import DomainError, NotFoundError
from memory.services.caller import Caller
from memory.services.citations import PAST_STATE
from memory.services.temporal_queries import BitemporalQuery

if TYPE_CHECKING:
    from memory.assistant.providers import ToolSpec


class ToolClient:
    """Calls MCP tools as `caller` and records their `results`, against which answers are validated.

    `reads` has the tool, arguments and result of each read-only call. The result is None if the item was not found.
    """

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.results: list[tuple[str, dict[str, Any]]] = []
        self.reads: list[tuple[str, dict[str, Any], dict[str, Any] | None]] = []
        self._tools = get_tools_for_caller(caller) | INTERNAL_TOOLS

    def call_tool(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        reads = self.reads if self._tools[tool].read_only else []
        try:
            result: dict[str, Any] = json.loads(self._tools[tool].call_sync(self.caller, arguments))
        except NotFoundError:
            reads.append((tool, arguments, None))
            raise
        reads.append((tool, arguments, result))
        is_historical = any(arguments.get(name) is not None for name in BitemporalQuery.model_fields)
        self.results.append((PAST_STATE if is_historical else tool, result))
        return result

    def build_tool_specs(self, names: Iterable[str]) -> list[ToolSpec]:
        tools = (self._tools[name] for name in names)
        return [
            (partial(self._call_tool_for_model, tool.name), tool.name, tool.description, tool.input_schema)
            for tool in tools
        ]

    def _call_tool_for_model(self, tool: str, /, **arguments: Any) -> str:
        try:
            return json.dumps(self.call_tool(tool, **arguments), ensure_ascii=False)
        except DomainError as error:
            return format_tool_error(error)


class CachingToolClient(ToolClient):
    """A client for read-only tools that runs each distinct call once."""

    def __init__(self, caller: Caller) -> None:
        super().__init__(caller)
        self._cache: dict[str, dict[str, Any]] = {}

    def call_tool(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        key = json.dumps([tool, arguments], sort_keys=True)
        if key not in self._cache:
            self._cache[key] = super().call_tool(tool, **arguments)
        return self._cache[key]
