"""LangGraph runs that are paused, resumed, killed and replayed."""

import signal
import subprocess

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from cordon_client import Cordon
from cordon_client.langchain import CordonMiddleware
from tests.gate.helpers import approve_call, intercept_responses, list_statuses, run_python, wait_for_pending
from tests.gate.langchain_agent import CONFIG, PROMPT, create_refund_agent, parse_results
from tests.gate.refund_tool import list_refunds

SMALL_REFUND = {"order_id": "1", "amount": 20}
LARGE_REFUND = {"order_id": "1", "amount": 100}


@pytest.fixture
def start_agent(token, tmp_path):
    return lambda mode, **options: run_python("-m", "tests.gate.langchain_agent", tmp_path / "run.db", mode, **options)


@pytest.mark.parametrize("mode", ["block", "pause"])
def test_a_waiting_run_survives_a_restart_of_its_process(tenant, start_agent, mode):
    with start_agent(mode) as process:
        [approval] = wait_for_pending(tenant)
        if mode == "pause":
            assert process.communicate(timeout=60)[0].strip() == approval["id"]
    approve_call(tenant, {"order_id": "1", "amount": 80})
    assert list_statuses(tenant) == ["approved"]
    with start_agent(mode) as process:
        assert process.communicate(timeout=60)[0].strip() == "Refunded 80"
    assert list_refunds() == [("1", 80)]
    assert [approval["outcome"] for approval in tenant.admin_client.list_items("/approvals")] == ["succeeded"]


def test_ctrl_c_withdraws_a_call_that_waits_in_a_worker_thread(tenant, start_agent):
    with start_agent("block", stderr=subprocess.PIPE) as process:
        wait_for_pending(tenant)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    assert list_statuses(tenant) == ["void"]


def test_resuming_does_not_approve_a_paused_call(tenant, cordon):
    middleware = CordonMiddleware(cordon, pause=True)
    agent = create_refund_agent(middleware, [SMALL_REFUND, LARGE_REFUND], checkpointer=InMemorySaver())
    states = [agent.invoke(graph_input, CONFIG) for graph_input in (PROMPT, Command(resume=True), Command(resume=True))]
    assert list_refunds() == [("1", 20)]
    approval = approve_call(tenant)
    assert [state["__interrupt__"][0].value["approval"] for state in states] == [approval["id"]] * 3
    assert parse_results(agent.invoke(Command(resume=True), CONFIG)) == ["Refunded 20", "Refunded 100"]
    assert list_refunds() == [("1", 20), ("1", 100)]


def test_a_paused_call_is_withdrawn_if_it_is_pending_after_the_timeout(tenant, cordon):
    saver = InMemorySaver()
    create_refund_agent(CordonMiddleware(cordon, pause=True), [LARGE_REFUND], checkpointer=saver).invoke(PROMPT, CONFIG)
    agent = create_refund_agent(CordonMiddleware(cordon, pause=True, timeout=0), [LARGE_REFUND], checkpointer=saver)
    assert "timeout" in parse_results(agent.invoke(None, CONFIG))[0]
    assert list_statuses(tenant) == ["void"]


def test_pausing_requires_a_checkpointer(cordon):
    with pytest.raises(ValueError, match="checkpointer"):
        create_refund_agent(CordonMiddleware(cordon, pause=True), [LARGE_REFUND]).invoke(PROMPT)


def test_a_reused_tool_call_id_is_a_new_call(cordon):
    agent = create_refund_agent(CordonMiddleware(cordon), [SMALL_REFUND], [SMALL_REFUND], checkpointer=InMemorySaver())
    assert parse_results(agent.invoke(PROMPT, CONFIG)) == ["Refunded 20", "Refunded 20"]
    assert list_refunds() == [("1", 20), ("1", 20)]


@pytest.mark.parametrize("proxy_mode", ["up", "drop_response"])
def test_a_replayed_step_does_not_run_its_tool_again(token, proxy, proxy_mode):
    with Cordon(proxy.url) as cordon:
        agent = create_refund_agent(CordonMiddleware(cordon), [SMALL_REFUND], checkpointer=InMemorySaver())
        agent.invoke(PROMPT, CONFIG)
        cordon.flush()
        [checkpoint] = [state for state in agent.get_state_history(CONFIG) if state.next == ("tools",)]
        proxy.mode = proxy_mode
        intercept_responses(proxy, lambda response: setattr(proxy, "mode", "up"))
        assert "may already have run" in parse_results(agent.invoke(None, checkpoint.config))[0]
    assert list_refunds() == [("1", 20)]
