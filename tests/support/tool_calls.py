"""Policies with action rules, and tool calls over HTTP."""

from itertools import count
from typing import Any

import tomlkit

from memory.services.tenants import read_built_in_policy
from tests.support.api_client import ApiClient

_call_numbers = count()


def build_policy(*rules: tuple[Any, ...]) -> str:
    """Return the `agents` policy with `rules`. Each is a name, a condition, a decision and optionally more keys."""
    actions = [
        {"name": name, "when": when, "decision": decision, **dict(*more)} for name, when, decision, *more in rules
    ]
    return f"{read_built_in_policy('agents')}\n{tomlkit.dumps({'actions': actions}) if actions else ''}"


def call_tool(agent: ApiClient, tool: str = "refund", args: Any = None, **fields: Any) -> Any:
    """POST a tool call, and return the answer with the request's body under `request`."""
    body = {"id": f"call-{next(_call_numbers)}", "tool": tool, "args": args or {}} | fields
    return agent.post_json("/tool-calls", **body) | {"request": body}


def repeat_call(agent: ApiClient, answer: Any, **fields: Any) -> Any:
    return call_tool(agent, **answer["request"] | fields)


def decide_call(client: ApiClient, answer: Any, decision: str = "approve", **fields: Any) -> Any:
    return client.decide_approval(client.get_json(f"/approvals/{answer['approval']}"), decision, **fields)
