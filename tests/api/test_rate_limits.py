"""Rate and concurrency limits isolate tokens and tenants from each other."""

import threading
from concurrent.futures import ThreadPoolExecutor

from memory.api import concurrency
from memory.storage import graph_digest
from tests.support.api_client import parse_error
from tests.support.instance import wait_until


def test_rate_limits_apply_per_token_and_per_tenant(open_tenant, make_tenant, settings):
    settings.TOKEN_RATE, settings.TENANT_RATE = 0.5, 1.5
    limited_agent, *other_agents = (open_tenant.add_agent(name) for name in "abcde")
    assert parse_error([limited_agent.get("/me") for _ in range(8)][-1]) == (429, "rate_limited")
    assert other_agents[0].get("/me").status_code == 200
    assert "This tenant" in [agent.get("/me") for agent in other_agents for _ in range(5)][-1].text
    assert make_tenant("open").admin_client.get("/me").status_code == 200


def test_slow_requests_of_one_tenant_do_not_block_another_tenants_report(open_tenant, rescue_tenant, monkeypatch):
    unblocked, original_digest, team = threading.Event(), graph_digest.compute_digest, rescue_tenant.add_agent("t")
    monkeypatch.setattr(graph_digest, "compute_digest", lambda graph: unblocked.wait(60) and original_digest(graph))
    monkeypatch.setattr(concurrency, "MAX_QUEUED_REQUESTS", 50)
    with ThreadPoolExecutor(60) as executor:
        futures = [executor.submit(open_tenant.admin_client.get, "/digest") for _ in range(60)]
        wait_until(lambda: sum(future.done() for future in futures) == 10)
        assert team.send_claim("C-5", "live_victims", 2, epoch=team.acquire_lease("C-5"))["status"] == "active"
        unblocked.set()
    assert sorted(future.result().status_code for future in futures) == [200] * 50 + [429] * 10
