"""The same scenarios through the decorator, each framework and the MCP proxy."""

import asyncio
from contextlib import suppress

import pytest

from tests.gate import adapters
from tests.gate.helpers import approve_call, list_approvals, list_statuses, wait_for_outcome, wait_for_pending
from tests.gate.refund_tool import list_refunds
from tests.support.api_client import assert_ok
from tests.support.instance import wait_until

FRAMEWORKS = ["pydantic-ai", "langchain", "openai-agents"]
LARGE_REFUND = {"order_id": "1", "amount": 100}


@pytest.fixture(params=adapters.ADAPTERS)
def run_calls(request, token):
    return adapters.ADAPTERS[request.param]


def test_a_rule_allows_a_call(tenant, run_calls):
    assert run_calls([{"order_id": "1", "amount": 20}]) == ["Refunded 20"]
    assert list_refunds() == [("1", 20)]
    assert wait_for_outcome(tenant)["outcome"] == "succeeded"


def test_a_rule_denies_a_call(run_calls):
    results = run_calls([{"order_id": "1", "amount": 10_000}])
    assert results == ["This call to refund was denied and did not run. Denied by the rule “huge”."]
    assert list_refunds() == []


def test_the_tool_runs_with_the_edited_arguments(tenant, run_calls, pool):
    future = pool.submit(run_calls, [LARGE_REFUND])
    approve_call(tenant, {"order_id": "1", "amount": 80})
    assert future.result() == ["Refunded 80"]
    assert list_refunds() == [("1", 80)]


def test_the_model_receives_the_reason_for_a_rejection(tenant, run_calls, pool):
    future = pool.submit(run_calls, [LARGE_REFUND])
    assert_ok(tenant.admin_client.decide_approval(wait_for_pending(tenant)[0], "reject", reason="Paid already."))
    assert future.result()[0].endswith("Rejected by chief: Paid already.")
    assert list_refunds() == []


def test_a_timeout_withdraws_the_call(tenant, run_calls):
    assert "Nobody decided within the timeout of 0.2 seconds" in run_calls([LARGE_REFUND], timeout=0.2)[0]
    assert list_statuses(tenant) == ["void"]
    assert list_refunds() == []


def test_two_parallel_calls_are_decided_independently(tenant, run_calls, pool):
    future = pool.submit(run_calls, [LARGE_REFUND, {"order_id": "1", "amount": 200}])
    first, second = sorted(wait_for_pending(tenant, 2), key=lambda approval: approval["action"]["args"]["amount"])
    assert_ok(tenant.admin_client.decide_approval(second))
    assert wait_until(list_refunds) == [("1", 200)]
    assert_ok(tenant.admin_client.decide_approval(first))
    assert future.result() == ["Refunded 100", "Refunded 200"]
    assert list_refunds() == [("1", 100), ("1", 200)]


def test_the_tool_does_not_run_while_the_server_is_down(run_calls, proxy):
    proxy.mode = "down"
    assert "unreachable" in run_calls([{"order_id": "1", "amount": 20}], url=proxy.url)[0]
    assert list_refunds() == []


def test_an_exception_is_reported_as_a_failure_with_its_message(tenant, run_calls):
    # Some frameworks propagate the exception, and others pass it to the model.
    with suppress(RuntimeError):
        run_calls([{"order_id": "expired", "amount": 20}])
    approval = wait_for_outcome(tenant)
    assert approval["outcome"] == "failed"
    assert "Card expired" in approval["outcome_note"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_rules_see_the_subject_and_the_defaults(tenant, token, framework):
    adapters.ADAPTERS[framework](
        [{"order_id": "7", "amount": 20}], subject=lambda tool, args: f"{tool}/{args['order_id']}"
    )
    [approval] = list_approvals(tenant)
    assert approval["subject"] == "refund/7"
    assert approval["action"]["args"] == {"order_id": "7", "amount": 20, "express": False}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_value_that_the_framework_coerces_does_not_avoid_a_rule(token, framework):
    results = adapters.ADAPTERS[framework]([{"order_id": "1", "amount": 20, "express": "yes"}])
    assert "Denied by the rule “express”" in results[0]
    assert list_refunds() == []


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_invalid_edit_is_a_failure_and_the_run_continues(tenant, token, pool, framework):
    future = pool.submit(adapters.ADAPTERS[framework], [LARGE_REFUND])
    approve_call(tenant, {"amount": 80})
    assert len(future.result()) == 1
    assert wait_for_outcome(tenant)["outcome"] == "failed"
    assert list_refunds() == []


@pytest.mark.parametrize(
    "runner",
    [adapters.run_async_decorator, adapters.run_pydantic_ai, adapters.run_async_langchain, adapters.run_openai_agents],
)
@pytest.mark.parametrize("run_with_client", [adapters.run_with_blocking_client, adapters.run_with_async_client])
def test_cancelling_a_run_withdraws_its_call(tenant, token, runner, run_with_client):
    async def cancel_run(cordon, calls, timeout):
        task = asyncio.create_task(runner(cordon, calls, timeout))
        await asyncio.to_thread(wait_for_pending, tenant)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        # Wait before the client is closed, because closing it also withdraws its calls.
        await asyncio.to_thread(wait_until, lambda: list_statuses(tenant) == ["void"], 10)

    run_with_client(cancel_run, [LARGE_REFUND])
    assert list_refunds() == []


def test_langchain_does_not_ignore_an_added_argument(tenant, token, pool):
    future = pool.submit(adapters.ADAPTERS["langchain"], [LARGE_REFUND])
    approve_call(tenant, LARGE_REFUND | {"curency": "USD"})
    assert "no argument `curency`" in future.result()[0]
    assert (list_refunds(), wait_for_outcome(tenant)["outcome"]) == ([], "failed")
