"""Gating tool calls: decisions, approvals, edits and withdrawal."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from cordon_client import verify_grant
from tests.support.api_client import assert_ok
from tests.support.instance import wait_until
from tests.support.tool_calls import build_policy, call_tool, decide_call, repeat_call

SMALL_REFUNDS = ("small", 'tool == "refund" && args.amount < 50', "allow")
LARGE_REFUNDS = (
    "large",
    'tool == "refund" && args.amount >= 500',
    "ask",
    {"quorum": 2, "approvers": ["f1", "f2", "f3"]},
)
HUGE_REFUNDS = ("huge", 'tool == "refund" && args.amount >= 10000', "deny")


@pytest.fixture
def tenant(make_tenant):
    return make_tenant(build_policy(SMALL_REFUNDS, LARGE_REFUNDS, HUGE_REFUNDS), live=True)


@pytest.fixture
def agent(tenant):
    return tenant.add_agent("bot")


def test_a_rule_allows_a_call_once_with_a_grant(tenant, agent):
    answer = call_tool(agent, args={"amount": 20}, subject="order/1")
    assert (answer["decision"], answer["args"], answer["rule"], answer["duplicate"]) == (
        "allow",
        {"amount": 20},
        "small",
        False,
    )
    grant = verify_grant(answer["grant"], url=tenant.url, tenant=tenant.tenant.slug)
    assert (grant.action, grant.executor, grant.subject) == (
        {"tool": "refund", "args": {"amount": 20}},
        "bot",
        "order/1",
    )
    assert repeat_call(agent, answer) == answer | {"duplicate": True}
    response = agent.post("/tool-calls", json=answer["request"] | {"args": {"amount": 21}})
    assert (response.status_code, response.json()["code"]) == (409, "id_reused")


def test_an_automatic_decision_is_logged_and_needs_no_person(make_tenant):
    tenant = make_tenant(build_policy(SMALL_REFUNDS, HUGE_REFUNDS))
    agent = tenant.add_agent("bot")
    allowed, failed, denied = (call_tool(agent, args={"amount": amount}) for amount in (1, 2, 10**4))
    agent.post_json(f"/approvals/{failed['approval']}/outcome", result="failed")
    assert (denied["decision"], denied["reason"], denied["grant"]) == ("deny", "Denied by the rule “huge”.", None)
    tenant.advance_clock(600)
    assert (tenant.list_alerts(), tenant.list_pending_approvals(), agent.list_items("/tasks")) == ([], [], [])
    assert agent.get_json("/sources/bot")["last_heard"] is not None
    assert "A person is asked" not in tenant.get_page("audit/")
    assert tenant.caller.create_reader().list_new_inbox_items(0) == ([], [])
    approval = agent.get_json(f"/approvals/{allowed['approval']}")
    assert (approval["decided_by_rule"], approval["decided_by"]) == ("small", None)
    assert approval["policy_version"] == tenant.admin_client.get_json("/policy")["version"]
    assert f"Denied by the rule “huge”, under the policy of event {approval['policy_version']}" in tenant.get_page(
        "audit/"
    )


def test_an_approval_serves_only_its_agent_and_the_edited_arguments(tenant, agent):
    answer = call_tool(agent, args={"amount": 100})
    assert (answer["decision"], answer["args"], answer["rule"]) == ("pending", None, None)
    action = {"tool": "refund", "args": {"amount": 80}}
    assert_ok(decide_call(tenant.admin_client, answer, action=action))
    response = tenant.add_agent("other").post(
        f"/approvals/{answer['approval']}/execute", json={"id": "x", "epoch": 0, "action": action}
    )
    assert (response.status_code, response.json()["code"]) == (403, "not_the_executor")
    allowed = repeat_call(agent, answer)
    assert (allowed["decision"], allowed["args"], allowed["duplicate"]) == ("allow", {"amount": 80}, False)
    assert repeat_call(agent, answer)["duplicate"] is True


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ({"tool": "refund", "args": {"amount": 900}}, "falls under the rule “large”"),
        ({"tool": "refund", "args": {"amount": "900"}}, "falls under the rule “large”"),
        ({"tool": "refund", "args": {"amount": 10**5}}, "“huge” denies"),
        ({"tool": "delete", "args": {}}, "must keep the tool"),
        ({"amount": 5}, "must keep the tool"),
    ],
)
def test_an_edit_cannot_avoid_a_rule(tenant, agent, action, cause):
    answer = call_tool(agent, args={"amount": 100})
    assert cause in decide_call(tenant.admin_client, answer, action=action).json()["detail"]
    assert repeat_call(agent, answer)["decision"] == "pending"


def test_parallel_calls_on_one_leased_subject_are_both_allowed(tenant, agent):
    answers = [call_tool(agent, args={"amount": amount}, subject="order/1") for amount in (100, 200)]
    approvals = tenant.list_pending_approvals()
    tenant.add_agent("other").post_json("/leases", subject="order/1")
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(repeat_call, agent, answer, wait=20) for answer in answers]
        for approval in approvals:
            assert_ok(tenant.admin_client.decide_approval(approval))
    assert [future.result()["args"] for future in futures] == [{"amount": 100}, {"amount": 200}]


def test_a_rejection_gives_its_reason(tenant, agent):
    answer = call_tool(agent, args={"amount": 100})
    assert_ok(decide_call(tenant.admin_client, answer, "reject", reason="Already refunded."))
    denied = repeat_call(agent, answer)
    assert (denied["decision"], denied["reason"]) == ("deny", "Rejected by chief: Already refunded.")


def test_every_matching_ask_rule_must_be_met(make_tenant):
    tenant = make_tenant(
        build_policy(LARGE_REFUNDS, ("legal", "true", "ask", {"approvers": ["law"], "expires_seconds": 60}))
    )
    agent, people = tenant.add_agent("bot"), {name: tenant.add_member(name) for name in ("f1", "f2", "f3", "law")}
    answer, expiring = (call_tool(agent, args={"amount": 900}) for _ in range(2))
    assert decide_call(tenant.admin_client, answer).json()["code"] == "not_an_approver"
    statuses = [decide_call(people[name], answer).json()["status"] for name in ("f1", "f1", "f2", "f3", "law")]
    assert statuses == ["pending"] * 4 + ["approved"]
    assert repeat_call(agent, answer)["decision"] == "allow"
    tenant.advance_clock(1.1, run_sweep=False)
    assert repeat_call(agent, expiring)["reason"] == "Nobody decided before it expired."


def test_a_condition_with_an_error_sends_the_call_to_its_approvers(tenant, agent):
    answer = call_tool(agent, args={"amount": "20"})
    assert answer["decision"] == "pending"
    assert "The rule “small” cannot be evaluated: a value has the wrong type." in answer["reason"]
    assert tenant.list_pending_approvals()[0]["quorum"] == 2


def test_a_new_deny_rule_stops_an_approved_call(tenant, agent):
    answer = call_tool(agent, args={"amount": 100})
    assert_ok(decide_call(tenant.admin_client, answer))
    assert_ok(tenant.admin_client.put("/policy", json={"toml": build_policy(("stop", "true", "deny"))}))
    assert repeat_call(agent, answer)["decision"] == "deny"
    assert agent.get_json(f"/approvals/{answer['approval']}")["void_cause"] == "denied"


def test_a_paused_agent_is_not_allowed_by_a_rule(tenant, agent):
    tenant.admin_client.post_json("/agents/pause", agent="bot")
    response = agent.post("/tool-calls", json={"id": "1", "tool": "refund", "args": {"amount": 1}})
    assert (response.status_code, response.json()["code"]) == (403, "paused")


def test_only_its_agent_can_withdraw_an_unused_call(tenant, agent):
    answer = call_tool(agent, args={"amount": 100})
    path = f"/approvals/{answer['approval']}/withdraw"
    assert tenant.add_agent("other").post(path, json={}).status_code == 403
    assert [agent.post_json(path, reason="Cancelled.")["status"] for _ in range(2)] == ["void", "void"]
    assert (repeat_call(agent, answer)["decision"], tenant.list_pending_approvals()) == ("deny", [])
    used_id = call_tool(agent, args={"amount": 1})["approval"]
    assert agent.post(f"/approvals/{used_id}/withdraw", json={}).json()["code"] == "used"


def test_a_caller_that_disconnects_does_not_use_its_approval(tenant, agent):
    answer = call_tool(agent, args={"amount": 100})
    with pytest.raises(httpx.ReadTimeout):
        agent.post("/tool-calls", json=answer["request"] | {"wait": 20}, timeout=0.5)
    assert_ok(decide_call(tenant.admin_client, answer))
    # A waiter that had missed the disconnect would be woken within a second.
    time.sleep(1.2)
    assert repeat_call(agent, answer)["duplicate"] is False


def test_a_proposal_needs_no_basis_and_can_name_its_executor(tenant, agent):
    other = tenant.add_agent("other")
    approval_id = agent.post_json("/proposals", id="p", subject="db", action={"drop": 1}, executor="other")["approval"]
    assert_ok(decide_call(tenant.admin_client, {"approval": approval_id}))
    statuses = []
    for client in (agent, other):
        epoch = client.post_json("/leases", subject="db")["epoch"]
        body = {"id": "x", "epoch": epoch, "action": {"drop": 1}}
        statuses.append(client.post(f"/approvals/{approval_id}/execute", json=body).status_code)
        client.post_json("/leases/release", subject="db", epoch=epoch)
    assert statuses == [403, 200]


def send_hook_event(agent, amount, event="PreToolUse", wait=20, **fields):
    body = {
        "hook_event_name": event,
        "tool_name": "refund",
        "tool_input": {"amount": amount},
        "tool_use_id": f"toolu_{amount}",
    }
    response = agent.post(f"/hooks/claude-code?wait={wait}", json=body | {"session_id": "s", "cwd": "/srv"} | fields)
    assert response.status_code == 200
    return response.json().get("hookSpecificOutput")


def test_the_claude_code_hook_allows_edits_and_reports_outcomes(tenant, agent):
    assert send_hook_event(agent, 1)["permissionDecision"] == "allow"
    with ThreadPoolExecutor() as pool:
        future = pool.submit(send_hook_event, agent, 100)
        wait_until(tenant.list_pending_approvals)
        tenant.admin_client.decide_approval(
            tenant.list_pending_approvals()[0], action={"tool": "refund", "args": {"amount": 80}}
        )
    assert (future.result()["permissionDecision"], future.result()["updatedInput"]) == ("allow", {"amount": 80})
    assert send_hook_event(agent, 1, "PostToolUse", tool_response={"ok": True}) is None
    send_hook_event(agent, 100, "PostToolUseFailure", error="Card expired")
    outcomes = [(approval["outcome"], approval["outcome_note"]) for approval in agent.list_items("/approvals")]
    assert outcomes == [("succeeded", None), ("failed", "Card expired")]


def test_the_claude_code_hook_denies_with_status_200(tenant, agent):
    outputs = {
        "“huge”": send_hook_event(agent, 10**4),
        "withdrawn": send_hook_event(agent, 100, wait=0.1),
        "at most 65,536": send_hook_event(agent, 2, tool_input={"text": "x" * 70_000}),
        "too_large": send_hook_event(agent, 3, tool_input={"text": "x" * 1_100_000}),
        "invalid": send_hook_event(agent, 4, tool_input="ls"),
        "Only an agent": send_hook_event(tenant.admin_client, 5),
        "token": send_hook_event(tenant.create_client("expired"), 6),
    }
    for cause, output in outputs.items():
        assert (output["permissionDecision"], cause in output["permissionDecisionReason"]) == ("deny", True), cause
    assert tenant.list_pending_approvals() == []
