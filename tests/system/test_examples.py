"""The programs in examples/."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from examples.langgraph_approval import run_agent
from examples.pydantic_ai_agent import create_agent
from tests.gate.langchain_agent import ScriptedChatModel
from tests.support.api_client import assert_ok
from tests.support.instance import ROOT, wait_until


@pytest.fixture
def tenant(make_tenant, monkeypatch, tmp_path):
    tenant = make_tenant("open", live=True)
    environment = {"CORDON_URL": tenant.url, "CORDON_TOKEN": tenant.add_agent("a").token, "XDG_STATE_HOME": tmp_path}
    for name, value in (environment | {"PYTHONPATH": ROOT / "client"}).items():
        monkeypatch.setenv(name, str(value))
    return tenant


def run_example(tenant, example, respond):
    """Run the script `example`, call `respond` with its approval request, and return its remaining output."""
    command = [sys.executable, ROOT / "examples" / example]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ, text=True) as process:
        assert "Waiting for a person" in process.stdout.readline()
        respond(wait_until(tenant.list_pending_approvals)[0])
        return process.communicate(timeout=60)[0].strip()


def test_the_plain_script_executes_the_action_as_edited_by_the_reviewer(tenant):
    action = {"tool": "scale_service", "args": {"service": "checkout", "replicas": 4}}
    output = run_example(
        tenant,
        "plain_script.py",
        lambda approval: assert_ok(tenant.admin_client.decide_approval(approval, action=action)),
    )
    assert output == "Scaling checkout to 4."
    assert tenant.admin_client.list_items("/approvals")[0]["outcome"] == "succeeded"


@pytest.mark.parametrize(
    ("decision", "expected"), [("approve", "Rolled checkout back to 411."), ("reject", "Rejected by chief")]
)
def test_the_langgraph_example_acts_only_on_an_approval(tenant, decision, expected):
    model = ScriptedChatModel(tool_name="roll_back", turns=[[{"service": "checkout", "release": 411}]])
    with ThreadPoolExecutor() as pool:
        future = pool.submit(run_agent, model, "Roll checkout back.")
        approval = wait_until(tenant.list_pending_approvals)[0]
        assert_ok(tenant.admin_client.decide_approval(approval, decision, reason="Reviewed."))
    assert expected in future.result()


def test_the_pydantic_ai_example_retries_after_a_validation_error(tenant):
    claim = {"predicate": "latency", "value": "high"}

    def respond_as_model(messages, info):
        assert "`briefing` first" in info.instructions
        last_part = messages[-1].parts[-1]
        if isinstance(last_part.content, dict):
            return ModelResponse([TextPart(last_part.content["facts"][0]["status"])])
        id_field = {"id": "1"} if "id: Field required" in last_part.content else {}
        return ModelResponse([ToolCallPart("report", {"subject": "checkout", "claims": [claim]} | id_field)])

    assert create_agent(FunctionModel(respond_as_model)).run_sync("Checkout is slow.").output == "active"
    assert tenant.get_belief_values("checkout", "latency") == ["high"]
