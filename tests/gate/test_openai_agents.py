"""`gate_agent` with handoffs, nested agents, tool timeouts, and tools that cannot be gated."""

import asyncio
import time

import pytest
from agents import Agent, Runner, UserError, WebSearchTool, function_tool, handoff
from agents.mcp import MCPServerStdio
from agents.testing.model import ScriptedModel, function_call
from pydantic import BaseModel

from cordon_client.openai_agents import gate_agent
from tests.gate.adapters import create_openai_model, list_openai_results
from tests.gate.helpers import approve_call, list_approvals, wait_for_outcome, wait_for_pending
from tests.gate.refund_tool import list_refunds, refund

HUGE_REFUND = {"order_id": "1", "amount": 10_000}


def run_agent(agent):
    return asyncio.run(Runner.run(agent, "Refund the order."))


def create_billing_agent(args=HUGE_REFUND):
    return Agent("billing", model=create_openai_model([args]), tools=[function_tool(refund)])


@pytest.mark.parametrize("wrap_target", [lambda agent: agent, handoff], ids=["agent", "handoff"])
def test_the_tools_of_a_handoff_target_are_gated(cordon, wrap_target):
    billing = create_billing_agent()
    model = ScriptedModel([[function_call("transfer_to_billing", {}, call_id="transfer")]])
    triage = Agent("triage", model=model, handoffs=[wrap_target(billing)])
    billing.handoffs.append(wrap_target(triage))
    run_agent(gate_agent(triage, cordon))
    assert "Denied by the rule “huge”" in list_openai_results(billing.model)[-1]
    assert list_refunds() == []


def test_what_cannot_be_gated_is_refused_unless_it_is_listed(cordon):
    search, nested_tool = WebSearchTool(), create_billing_agent().as_tool("billing", "Refunds orders.")
    server = MCPServerStdio({"command": "true"}, name="files")
    for item, fields in [
        (search, {"tools": [search]}),
        (search, {"handoffs": [handoff(Agent("research", tools=[search]))]}),
        (server, {"mcp_servers": [server]}),
        (nested_tool, {"tools": [nested_tool]}),
    ]:
        with pytest.raises(UserError, match=f"cannot gate '{item.name}'"):
            gate_agent(Agent("shop", **fields), cordon)
        assert gate_agent(Agent("shop", **fields), cordon, ungated=[item]).tools == fields.get("tools", [])


def test_a_gated_agent_can_be_a_tool(tenant, cordon, pool):
    billing = gate_agent(create_billing_agent(), cordon)
    model = create_openai_model([{"input": "Refund it."}], "billing")
    agent = Agent("shop", model=model, tools=[billing.as_tool("billing", "Refunds orders.")])
    future = pool.submit(run_agent, gate_agent(agent, cordon))
    approve_call(tenant)
    future.result()
    assert "Denied by the rule “huge”" in list_openai_results(billing.model)[0]


def test_gating_twice_and_cloning_gate_each_call_once(tenant, cordon):
    agent = create_billing_agent({"order_id": "1", "amount": 20})
    run_agent(gate_agent(gate_agent(agent, cordon), cordon).clone(name="copy"))
    assert len(list_approvals(tenant)) == 1
    assert list_refunds() == [("1", 20)]


def test_a_tool_keeps_its_failure_error_function(tenant, cordon):
    tool = function_tool(refund, failure_error_function=lambda context, error: f"Sorry: {error}")
    model = create_openai_model([{"order_id": "expired", "amount": 20}])
    run_agent(gate_agent(Agent("shop", model=model, tools=[tool]), cordon))
    assert list_openai_results(model) == ["Sorry: Card expired"]
    assert wait_for_outcome(tenant)["outcome_note"] == "RuntimeError: Card expired"


def test_a_tool_with_an_output_schema_returns_its_denial(cordon):
    class Receipt(BaseModel):
        amount: int

    @function_tool(name_override="refund", output_type=Receipt)
    def refund_with_receipt(amount: int) -> Receipt:
        return Receipt(amount=amount)

    model = create_openai_model([{"amount": 10_000}])
    run_agent(gate_agent(Agent("shop", model=model, tools=[refund_with_receipt]), cordon))
    assert "Denied by the rule “huge”" in list_openai_results(model)[0]


@pytest.mark.parametrize(("run_seconds", "outcome"), [(0, "succeeded"), (60, "failed")])
def test_the_timeout_of_a_tool_excludes_the_wait_for_a_person(tenant, cordon, pool, run_seconds, outcome):
    @function_tool(timeout=0.3)
    async def export_orders() -> str:
        await asyncio.sleep(run_seconds)
        return "Exported"

    agent = Agent("shop", model=create_openai_model([{}], "export_orders"), tools=[export_orders])
    future = pool.submit(run_agent, gate_agent(agent, cordon))
    wait_for_pending(tenant)
    time.sleep(0.5)
    approve_call(tenant)
    assert future.result().final_output == "Done."
    assert wait_for_outcome(tenant)["outcome"] == outcome
