"""Graph queries and changes of belief through MCP and the Python client."""

import asyncio

import pytest

from bench.seed_data import send_in_batches
from cordon_client import AsyncCordon, Cordon, Follow
from tests.support.mcp_client import connect_mcp


@pytest.fixture
def tenant(make_tenant):
    harness = make_tenant("agents", live=True)
    harness.agent = harness.add_agent("a")
    harness.agent.send_claim("404", "depends_on", "db")
    harness.agent.send_claim("db", "owner", "team-data")
    return harness


def test_mcp_follows_links_and_lists_changes(tenant):
    follow = [{"predicate": "depends_on"}, {"predicate": "owner"}]
    with connect_mcp(tenant.url, tenant.agent.token) as tools:
        for start in ("404", ["404"], '["404"]'):
            page = tools("query_subjects", start=start, follow=follow)
            assert [item["subject"] for item in page["items"]] == ["team-data"]
        assert [fact["value"] for fact in page["facts"]] == ["db", "team-data"]
        first_page = tools("changes", limit=1)
        assert [item["after"] for item in tools("changes", cursor=first_page["next"])["items"]] == ["team-data"]


def test_the_blocking_client_reads_its_own_queued_reports(tenant, tmp_path):
    with Cordon(tenant.url, tenant.agent.token, outbox=tmp_path / "outbox") as cordon:
        seq = cordon.me().seq
        cordon.report("db", {"owner": "team-core"})
        [match] = cordon.query_subjects(
            "team-core", follow=[Follow("owner", reverse=True), {"predicate": "depends_on", "reverse": True}]
        )
        [change] = cordon.changes("db", after=seq)
        assert cordon.query_subjects("404", follow=["depends_on", "owner"], at_seq=seq)[0].subject == "team-data"
    assert (match.subject, [belief.value for belief in match.facts]) == ("404", ["team-core", "db"])
    assert (change.before, change.after) == ("team-data", "team-core")


def test_the_async_client_returns_every_page(tenant, tmp_path):
    claims = [{"predicate": "tier", "value": 1}]
    send_in_batches(tenant.agent, ({"id": str(n), "subject": f"s{n}", "claims": claims} for n in range(1001)))

    async def read_lists():
        async with AsyncCordon(tenant.url, tenant.agent.token, outbox=tmp_path / "outbox") as cordon:
            return await cordon.query_subjects(where={"tier": 1}), await cordon.changes(predicate="tier")

    for items in asyncio.run(read_lists()):
        assert sorted(item.subject for item in items) == sorted(f"s{n}" for n in range(1001))
