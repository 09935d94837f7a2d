"""Which MCP tools an agent's policy lists, and the tools for the queue and for withdrawal."""

import re

import pytest

from memory.api.mcp import recovery_hints
from memory.api.mcp.tool_registry import INSTRUCTIONS
from memory.services.tenants import read_built_in_policy
from tests.support.mcp_client import connect_mcp

COMMON_TOOLS = {
    *("briefing", "subjects", "beliefs", "search", "dossier", "why", "report", "check_in", "release_lease"),
    *("propose", "wait", "withdraw", "execute", "outcome"),
    *("remember", "recall", "query_subjects", "changes"),
    *("playbooks", "playbook", "draft_playbook"),
}
WRITER_TOOLS = {"take_lease", "retract", "stale_conclusions"}
QUEUE_TOOLS = {"claim_task", "finish_task"}
HANDOVER_TOOLS = {"hand_over", "handover", "take_over"}
SUPERVISION_TOOLS = {"facts", "sources", "blast_radius", "inbox", "sessions"}
ALL_TOOLS = COMMON_TOOLS | WRITER_TOOLS | QUEUE_TOOLS | HANDOVER_TOOLS | SUPERVISION_TOOLS | {"disputes", "lessons"}
NOTES_ONLY_POLICY = 'vocabulary = "software"\n[roles.reader]\n[leases]\nself_assign = false'


@pytest.mark.parametrize(
    ("policy", "role", "expected_extra_tools"),
    [
        ("agents", "agent", WRITER_TOOLS | QUEUE_TOOLS),
        ("rescue", "team", WRITER_TOOLS | HANDOVER_TOOLS | {"disputes", "lessons"}),
        ("open", "agent", WRITER_TOOLS | HANDOVER_TOOLS | {"lessons"}),
        (NOTES_ONLY_POLICY, "reader", HANDOVER_TOOLS),
    ],
)
def test_the_list_follows_the_policy_and_its_texts_name_only_listed_tools(
    make_tenant, policy, role, expected_extra_tools
):
    tenant = make_tenant(policy)
    with connect_mcp(tenant.url, tenant.add_agent("a", role).token) as tools:
        listed_tools = tools.list_tools()
    assert listed_tools.keys() == COMMON_TOOLS | expected_extra_tools
    handover_error_codes = ("mismatch", "changed")
    texts = [
        INSTRUCTIONS,
        *(tool.description for tool in listed_tools.values()),
        *recovery_hints.CLAIM_REASON_HINTS.values(),
        *recovery_hints.APPROVAL_STATUS_HINTS.values(),
        *(hint for code, hint in recovery_hints._ERROR_CODE_HINTS.items() if code not in handover_error_codes),
    ]
    assert set(re.findall(r"`(\w+)`", " ".join(texts))) & ALL_TOOLS <= listed_tools.keys()


def test_the_list_changes_with_the_policy_and_unlisted_tools_stay_callable(open_tenant):
    with connect_mcp(open_tenant.url, open_tenant.add_agent("a").token) as tools:
        assert "claim_task" not in tools.list_tools()
        assert tools("claim_task")["subject"] is None
        assert [source["name"] for source in tools("sources")["items"]] == ["a"]
        assert "blast_radius" not in tools.call_expecting_error("unknown_tool")
        open_tenant.admin_client.put("/policy", json={"toml": read_built_in_policy("agents")})
        assert "claim_task" in tools.list_tools()


def test_a_task_is_filed_claimed_and_finished_without_ids(make_tenant):
    tenant = make_tenant("agents")
    with connect_mcp(tenant.url, tenant.add_agent("a").token) as tools:
        for subject in ("first", "second"):
            tools("report", subject=subject, claims=[{"predicate": "status", "value": "open"}])
        task = tools("claim_task")
        assert (task["subject"], task["beliefs"][0]["value"]) == ("first", "open")
        tools("finish_task", subject="first", epoch=task["epoch"])
        assert tools("claim_task", where={"priority": "high"})["subject"] is None
    assert tenant.get_belief_values("first", "status") == ["done"]


def test_only_tools_that_are_harmful_to_repeat_require_an_id(open_tenant):
    claims = [{"predicate": "load", "value": "high"}]
    with connect_mcp(open_tenant.url, open_tenant.add_agent("a").token) as tools:
        schemas = {name: tool.input_schema for name, tool in tools.list_tools().items()}
        fact_ids = [tools("report", id="1", subject="api", claims=claims)["facts"][0]["id"] for _ in range(2)]
    assert {name for name, schema in schemas.items() if "id" in schema.get("required", ())} == {"propose", "execute"}
    assert fact_ids[0] == fact_ids[1]


def test_an_agent_withdraws_its_proposal(open_tenant):
    with connect_mcp(open_tenant.url, open_tenant.add_agent("a").token) as tools:
        approval_id = tools("propose", id="p", subject="api", action={"replicas": 10})["approval"]
        assert tools("withdraw", approval=approval_id) == {"id": approval_id, "status": "void"}
    assert open_tenant.list_pending_approvals() == []
