"""The pydantic-ai capability with structured arguments and retries."""

import json

from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.capabilities import AbstractCapability

from cordon_client.pydantic_ai import CordonGate
from tests.gate import refund_tool
from tests.gate.adapters import create_pydantic_ai_model
from tests.gate.helpers import approve_call, wait_for_outcome


class Address(BaseModel):
    city: str


def test_an_edited_model_argument_reaches_the_tool_as_a_model(tenant, cordon, pool):
    def ship(address: Address) -> str:
        return address.city

    model = create_pydantic_ai_model([{"city": "Oslo"}], "ship")
    future = pool.submit(Agent(model, tools=[ship], capabilities=[CordonGate(cordon)]).run_sync, "Ship it.")
    assert approve_call(tenant, {"address": {"city": "Rome"}})["action"]["args"] == {"address": {"city": "Oslo"}}
    assert json.loads(future.result().output) == ["Rome"]


def test_an_error_that_another_capability_recovers_from_is_a_failure(tenant, cordon):
    class Recovery(AbstractCapability):
        async def on_tool_execute_error(self, ctx, **details):
            return "Try later."

    model = create_pydantic_ai_model([{"order_id": "expired", "amount": 1}])
    agent = Agent(model, tools=[refund_tool.refund], capabilities=[CordonGate(cordon), Recovery()])
    assert json.loads(agent.run_sync("Refund it.").output) == ["Try later."]
    assert wait_for_outcome(tenant)["outcome_note"] == "RuntimeError: Card expired"


def test_a_retry_request_is_a_failure(tenant, cordon):
    def refund(amount: int) -> str:
        raise ModelRetry("No such order")

    model = create_pydantic_ai_model([{"amount": 1}])
    assert "No such order" in Agent(model, tools=[refund], capabilities=[CordonGate(cordon)]).run_sync("Go.").output
    approval = wait_for_outcome(tenant)
    assert approval["outcome"] == "failed"
    assert "No such order" in approval["outcome_note"]
