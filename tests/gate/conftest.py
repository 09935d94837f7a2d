"""A tenant with refund rules, and clients for its agent."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cordon_client import Cordon
from tests.support.fault_proxy import run_fault_proxy
from tests.support.instance import ROOT
from tests.support.tool_calls import build_policy

POLICY = build_policy(
    ("small", 'tool == "refund" && args.amount < 50', "allow"),
    ("huge", 'tool == "refund" && args.amount >= 10000', "deny"),
    ("express", 'tool == "refund" && has(args.express) && args.express == true', "deny"),
    ("tested", 'tool == "deploy" && beliefs.tests == "green"', "allow"),
)


@pytest.fixture(autouse=True)
def _set_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("REFUND_LOG", str(tmp_path / "refunds.jsonl"))
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{ROOT / 'client'}")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture
def tenant(make_tenant):
    return make_tenant(POLICY, live=True)


@pytest.fixture
def token(tenant, monkeypatch):
    token = tenant.add_agent("bot").token
    monkeypatch.setenv("CORDON_URL", tenant.url)
    monkeypatch.setenv("CORDON_TOKEN", token)
    return token


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


@pytest.fixture
def cordon(token, pool):
    """Yield a client. It is closed before `pool` is joined, which ends any call that a failed test left waiting."""
    with Cordon() as cordon:
        yield cordon


@pytest.fixture
def proxy(server_url):
    with run_fault_proxy(server_url) as proxy:
        yield proxy
