"""Select the tools that `tools/list` returns. A tool that is not listed can still be called."""

from memory.api.mcp.tool import Tool
from memory.api.mcp.tool_registry import get_tools_for_caller
from memory.domain.policy import Policy
from memory.services.caller import Caller
from memory.services.caller_profile import get_caller_profile
from memory.services.overview import get_tenant_state

# Only a person can act on what these return.
_SUPERVISION_TOOLS = ("facts", "sources", "blast_radius", "inbox", "sessions")


def list_useful_tools(caller: Caller) -> list[Tool]:
    """Return all of a person's tools, or those of an agent's that its policy and role make useful."""
    tools = get_tools_for_caller(caller).values()
    if caller.role != "agent":
        return list(tools)
    can_write = any(predicate.writable for predicate in get_caller_profile(caller).predicates)
    unlisted_names = _find_unlisted_names(get_tenant_state(caller).policy, can_write=can_write)
    return [tool for tool in tools if tool.name not in unlisted_names]


def _find_unlisted_names(policy: Policy, *, can_write: bool) -> set[str]:
    has_queue = bool(policy.tasks) and policy.leases.self_assign
    is_useful_by_names: dict[tuple[str, ...], bool] = {
        _SUPERVISION_TOOLS: False,
        ("take_lease",): policy.leases.self_assign,
        ("claim_task", "finish_task"): has_queue,
        # A queue whose leases expire passes work on by itself.
        ("hand_over", "handover", "take_over"): not (has_queue and policy.leases.on_silence == "expire"),
        ("retract", "stale_conclusions"): can_write,
        ("disputes",): any(predicate.critical for predicate in policy.predicates.values()),
        ("lessons",): policy.is_field_work,
    }
    return {name for names, is_useful in is_useful_by_names.items() if not is_useful for name in names}
