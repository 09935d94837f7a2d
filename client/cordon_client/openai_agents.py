"""The gate for the OpenAI Agents SDK: `agent = gate_agent(agent)`."""

import copy
from collections.abc import Collection
from typing import Any, TypeVar
from weakref import ref

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool, UserError

from cordon_client.adapter import create_gate
from cordon_client.blocking import Cordon
from cordon_client.client import AsyncCordon
from cordon_client.gate import DEFAULT_TIMEOUT_SECONDS, Gate, SubjectFunction
from cordon_client.openai_agents_tool import GatedInvoker, gate_function_tool

TContext = TypeVar("TContext")

_GATED_MARKER = "_is_gated_by_cordon"


def gate_agent(
    agent: Agent[TContext],
    cordon: Cordon | AsyncCordon | None = None,
    *,
    subject: SubjectFunction | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ungated: Collection[object] = (),
) -> Agent[TContext]:
    """Return a copy of `agent` whose function tools are gated, as are those of the agents that it hands off to.

    `subject(tool, args)` returns a call's subject. Raise UserError for a tool, MCP server, skill or plugin that cannot
    be gated, unless it is in `ungated`.
    """
    return _AgentCopier(create_gate(cordon, subject, timeout), ungated).copy_agent(agent)


class _AgentCopier:
    def __init__(self, gate: Gate, ungated: Collection[object]) -> None:
        self._gate, self._ungated = gate, ungated
        # Handoffs can form cycles. Each entry holds the original, so that its id is not reused.
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}

    def copy_agent(self, agent: Agent[Any]) -> Agent[Any]:
        if id(agent) in self._copies:
            return self._copies[id(agent)][1]
        if type(agent).get_all_tools is not Agent.get_all_tools or {"tools", "skills", "plugins"} - vars(agent).keys():
            raise UserError(f"Cordon cannot gate the agent {agent.name!r}, because it loads its tools at run time.")
        for server in agent.mcp_servers:
            self._require_ungated(agent, server, "Start the server with `cordon-gate -- COMMAND` to gate its tools.")
        for extension in (*agent.skills, *agent.plugins):
            self._require_ungated(agent, extension, "The tools of skills and plugins are loaded at run time.")
        gated_agent = agent.clone(tools=[self._copy_tool(agent, tool) for tool in agent.tools], handoffs=[])
        self._copies[id(agent)] = agent, gated_agent
        try:
            gated_agent.handoffs = [
                self._copy_handoff(target) if isinstance(target, Handoff) else self.copy_agent(target)
                for target in agent.handoffs
            ]
        except UserError:
            del self._copies[id(agent)]
            raise
        setattr(gated_agent, _GATED_MARKER, True)
        return gated_agent

    def _copy_tool(self, agent: Agent[Any], tool: Tool) -> Tool:
        if not isinstance(tool, FunctionTool):
            self._require_ungated(agent, tool, "Only function tools can be gated.")
            return tool
        if self._is_ungated(tool) or isinstance(tool.on_invoke_tool, GatedInvoker):
            return tool
        if (nested_agent := tool._agent_instance) and _can_call_ungated_tools(nested_agent):
            self._require_ungated(agent, tool, "Create it with `gate_agent(other_agent).as_tool(...)`.")
        return gate_function_tool(tool, self._gate)

    def _copy_handoff(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke_handoff(context: RunContextWrapper[Any], input_json: str) -> Agent[Any]:
            return self.copy_agent(await handoff.on_invoke_handoff(context, input_json))

        gated_handoff = copy.copy(handoff)
        gated_handoff.on_invoke_handoff = invoke_handoff
        gated_handoff.target_agents = [self.copy_agent(target) for target in handoff.target_agents]
        if handoff._agent_ref and isinstance(target := handoff._agent_ref(), Agent):
            gated_handoff._agent_ref = ref(self.copy_agent(target))
        return gated_handoff

    def _is_ungated(self, item: object) -> bool:
        return any(item is ungated_item for ungated_item in self._ungated)

    def _require_ungated(self, agent: Agent[Any], item: object, advice: str) -> None:
        if not self._is_ungated(item):
            raise UserError(
                f"Cordon cannot gate {getattr(item, 'name', type(item).__name__)!r} of the agent {agent.name!r}. "
                f"{advice} To make gate_agent skip it, pass it in `ungated=[...]`."
            )


def _can_call_ungated_tools(agent: Agent[Any]) -> bool:
    if getattr(agent, _GATED_MARKER, False):
        return False
    sources = ("tools", "mcp_servers", "handoffs", "skills", "plugins")
    return type(agent).get_all_tools is not Agent.get_all_tools or any(vars(agent).get(name, True) for name in sources)
