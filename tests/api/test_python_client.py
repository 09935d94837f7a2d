"""The Python client against a real server."""

import asyncio
import subprocess
import sys
import threading
from datetime import UTC, datetime
from itertools import islice
from types import SimpleNamespace

import pytest

from cordon_client import (
    AsyncCordon,
    BadGrant,
    Claim,
    Cordon,
    CordonError,
    Fenced,
    Held,
    Refused,
    Unreachable,
    verify_grant,
)
from cordon_client import lease as leasing
from cordon_client.outbox import get_default_path
from memory.accounts import accounts
from memory.accounts.models import Token
from tests.support.api_client import assert_ok
from tests.support.fault_proxy import run_fault_proxy
from tests.support.instance import ROOT, find_free_port, wait_until

SHORT_LEASE_POLICY = """
    [roles.team]
    [leases]
    on_silence = "expire"
    red_seconds = 2
    [predicates."*"]
    type = "json"
"""


@pytest.fixture(autouse=True)
def _isolate_outboxes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(leasing, "POLL_INTERVAL_SECONDS", 0.2)


@pytest.fixture
def live_tenant(make_tenant):
    return make_tenant("open", live=True)


@pytest.fixture
def proxy(server_url):
    with run_fault_proxy(server_url) as proxy:
        yield proxy


def list_fact_values(tenant):
    return [fact["value"] for fact in tenant.admin_client.list_items("/facts")]


def test_the_synchronous_client_runs_the_full_workflow(live_tenant):
    with Cordon(live_tenant.url, live_tenant.add_agent("a").token) as cordon, cordon.lease("api") as lease:
        load_fact = lease.report({"load": "high"}).wait().facts[0]
        lease.report([Claim("cause", "sale", derived_from=[load_fact])])
        assert [belief.value for belief in cordon.beliefs("api")] == ["high", "sale"]
        proposal = cordon.propose("api", {"replicas": 10}, based_on=cordon.search("sale"), claims={"scaled": True})
        assert proposal.wait(timeout=0.1).status == "pending"
        assert_ok(
            live_tenant.admin_client.decide_approval(live_tenant.list_pending_approvals()[0], action={"replicas": 3})
        )
        with lease.execute(approval := proposal.wait()) as execution:
            assert verify_grant(execution.grant, url=live_tenant.url, tenant=live_tenant.tenant.slug).action == {
                "replicas": 3
            }
        with pytest.raises(Refused, match="used"), lease.execute(approval):
            pass
    assert live_tenant.get_approval({"id": proposal.id})["outcome"] == "succeeded"
    assert live_tenant.list_leases("api") == []
    for grant, slug in [
        (execution.grant, "other"),
        (execution.grant[:-8] + "A" * 8, live_tenant.tenant.slug),
        ("x", "x"),
    ]:
        with pytest.raises(BadGrant):
            verify_grant(grant, url=live_tenant.url, tenant=slug)


def test_an_async_execution_that_raises_is_reported_as_failed(live_tenant):
    async def run_agent(token):
        async with AsyncCordon(live_tenant.url, token) as cordon, cordon.lease("api") as lease:
            proposal = await cordon.propose("api", {}, based_on=[])
            live_tenant.admin_client.decide_approval(live_tenant.list_pending_approvals()[0])
            async with lease.execute(await proposal.wait()):
                raise KeyError("secret")

    with pytest.raises(KeyError):
        asyncio.run(run_agent(live_tenant.add_agent("a").token))
    [approval] = live_tenant.admin_client.list_items("/approvals")
    assert approval["outcome"] == "failed"
    assert approval["outcome_note"] == "KeyError"
    assert live_tenant.list_leases("api") == []


@pytest.mark.parametrize("failure_mode", ["down", "drop_response", "portal"])
def test_queued_reports_keep_their_time_and_epoch_through_a_network_failure(make_tenant, proxy, failure_mode):
    tenant = make_tenant("rescue", live=True)
    token = tenant.add_agent("t").token
    with Cordon(proxy.url, token) as cordon, cordon.lease("C-5") as lease:
        proxy.mode = failure_mode
        queued = [lease.report({"live_victims": count}) for count in range(5)]
        with pytest.raises(Unreachable, match="kept in"):
            queued[0].wait(timeout=0.3)
    reconnected_at, proxy.mode = datetime.now(UTC), "up"
    with Cordon(proxy.url, token) as cordon:
        wait_until(lambda: cordon.queued() == 0)
    facts = tenant.admin_client.list_items("/facts")
    assert [(fact["value"], fact["epoch"], fact["reason"]) for fact in facts] == [
        (count, lease.epoch, None) for count in range(5)
    ]
    assert all(datetime.fromisoformat(fact["observed_at"]) < reconnected_at for fact in facts)
    assert tenant.list_leases("C-5") == []


def test_an_invalid_report_is_marked_refused_and_does_not_block_the_outbox(live_tenant, proxy):
    nested_list = []
    for _ in range(300):
        nested_list = [nested_list]
    proxy.mode, proxy.max_body_bytes = "down", 5000
    with Cordon(proxy.url, live_tenant.add_agent("a").token) as cordon:
        for invalid_arguments in (
            {"claims": {"p": float("nan")}},
            {"note": "\ud800"},
            {"observed_at": datetime(2027, 1, 1)},  # noqa: DTZ001
        ):
            with pytest.raises(ValueError, match=r"JSON|surrogates|time zone"):
                cordon.report("s", **invalid_arguments)
        reports = [("s", 1), (" ", 2), ("s", nested_list), ("s", "x" * 5000), ("s", 3)]
        queued = [cordon.report(subject, {"p": value}) for subject, value in reports]
        proxy.mode = "up"
        with pytest.raises(Refused, match="subject"):
            queued[1].wait()
        cordon.flush()
        assert [problem["code"] for _, problem in cordon.refused()] == ["invalid", "invalid", "too_large"]
    assert list_fact_values(live_tenant) == [1, 3]


def test_an_outbox_survives_an_invalid_token_and_is_never_sent_as_another_agent(live_tenant, proxy, tmp_path):
    owner_token, other_token, path = (
        live_tenant.add_agent("a").token,
        live_tenant.add_agent("b").token,
        tmp_path / "outbox",
    )
    with Cordon(proxy.url, owner_token, outbox=path) as cordon:
        cordon.report("s", {"p": 1}).wait()
    with Cordon(proxy.url, "wrong", outbox=path) as cordon, pytest.raises(Refused, match="unauthenticated"):
        cordon.report("s", {"p": 2}).wait()
    with Cordon(proxy.url, other_token, outbox=path) as cordon, pytest.raises(CordonError, match="outbox of a of"):
        cordon.report("s", {"p": 3}).wait()
    with Cordon(proxy.url, owner_token, outbox=path):
        pass
    assert [(fact["value"], fact["writer"]) for fact in live_tenant.admin_client.list_items("/facts")] == [
        (1, "a"),
        (2, "a"),
    ]


def test_two_clients_that_share_an_outbox_each_get_their_responses(live_tenant, proxy):
    token, proxy.mode = live_tenant.add_agent("a").token, "down"
    with Cordon(proxy.url, token) as offline_client, Cordon(live_tenant.url, token) as online_client:
        queued = offline_client.report("s", {"p": 1})
        online_client.report("s", {"p": 2}).wait()
        proxy.mode = "up"
        assert queued.wait().duplicate
    assert list_fact_values(live_tenant) == [1, 2]


def test_a_lease_is_renewed_and_on_fenced_is_called_when_it_is_reassigned(make_tenant):
    tenant, fenced_event = make_tenant(SHORT_LEASE_POLICY, live=True), threading.Event()
    with (
        Cordon(tenant.url, tenant.add_agent("a").token) as cordon,
        cordon.lease("s", on_fenced=lambda _: fenced_event.set()) as lease,
    ):
        wait_until(lambda: len(tenant.admin_client.list_items("/events")) > 10)
        with (
            Cordon(tenant.url, tenant.add_agent("b").token) as other_client,
            pytest.raises(Held) as exc_info,
            other_client.lease("s"),
        ):
            pass
        assert exc_info.value.holder == "a"
        assert lease.fenced is None
        tenant.admin_client.post_json("/leases/reassign", subject="s")
        assert_ok(tenant.admin_client.decide_approval(tenant.list_pending_approvals()[0], assign_to="b"))
        assert fenced_event.wait(30)
        with pytest.raises(Fenced, match="b is in charge"):
            lease.check()


def test_a_disconnected_holder_detects_that_its_lease_has_expired(make_tenant, proxy):
    tenant = make_tenant(SHORT_LEASE_POLICY, live=True)
    with Cordon(proxy.url, tenant.add_agent("a").token) as cordon, cordon.lease("s") as lease:
        proxy.mode = "down"
        assert "unreachable" in str(wait_until(lambda: lease.fenced))


def test_a_cancelled_task_releases_its_lease_and_a_nested_block_does_not(live_tenant):
    async def acquire_and_sleep(cordon):
        async with cordon.lease("s"):
            await asyncio.sleep(60)

    async def run_agent(token):
        async with AsyncCordon(live_tenant.url, token) as cordon:
            for delay in range(20):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(acquire_and_sleep(cordon), delay / 1000)
                assert live_tenant.list_leases("s") == []
            async with cordon.lease("s") as lease:
                with pytest.raises(CordonError, match="already holds"):
                    await acquire_and_sleep(cordon)
                assert len(live_tenant.list_leases("s")) == 1
            assert "released" in str(lease.fenced)

    asyncio.run(run_agent(live_tenant.add_agent("a").token))


def test_a_clock_that_is_set_back_does_not_make_a_new_report_look_old(live_tenant, monkeypatch):
    token = live_tenant.add_agent("a").token
    for value, clock in ((9, 4e9), (0, 1.7e9), (2, 1.6e9)):
        monkeypatch.setattr("cordon_client.outbox.time", SimpleNamespace(time=lambda clock=clock: clock))
        with Cordon(live_tenant.url, token) as cordon:
            cordon.report("s", {"alive": value})
    assert live_tenant.get_belief_values("s", "alive") == [2]
    assert live_tenant.admin_client.list_items("/facts")[-1]["observed_at"] < "2090"


def test_a_job_that_runs_twice_reports_once(live_tenant):
    with Cordon(live_tenant.url, live_tenant.add_agent("a").token) as cordon:
        with pytest.raises(ValueError, match="observed_at"):
            cordon.report("s", {"p": 1}, id="job")
        now = datetime.now(UTC)
        assert [cordon.report("s", {"p": 1}, id="job", observed_at=now).wait().duplicate for _ in "ab"] == [False, True]


def test_the_event_iterator_resumes_after_an_outage(live_tenant, proxy):
    agent = live_tenant.add_agent("a")
    with Cordon(proxy.url, agent.token) as cordon:
        events = cordon.events()
        received_seqs = [event.seq for event in islice(events, live_tenant.seq)]
        proxy.mode = "down"
        agent.send_report("s", {"p": 1})
        threading.Timer(0.3, setattr, [proxy, "mode", "up"]).start()
        assert [*received_seqs, next(events).seq] == list(range(1, live_tenant.seq + 1))


def test_a_script_flushes_its_outbox_at_exit_and_never_imports_django(live_tenant):
    source_code = "import sys, cordon_client as c; c.Cordon(*sys.argv[1:]).report('s', {'p': 'django' in sys.modules})"
    command = [sys.executable, "-c", source_code, live_tenant.url, live_tenant.add_agent("a").token]
    process = subprocess.run(command, cwd=ROOT / "client", capture_output=True, text=True, check=True, timeout=60)
    assert list_fact_values(live_tenant) == [False]
    assert process.stderr == ""


def queue_report_offline(token, value):
    with Cordon(f"http://127.0.0.1:{find_free_port()}", token) as offline_client:
        offline_client.report("s", {"p": value})


def test_reports_queued_under_a_replaced_token_are_sent_first(live_tenant):
    queue_report_offline(live_tenant.add_agent("a").token, 1)
    queue_report_offline(live_tenant.add_agent("b").token, "another agent's")
    with Cordon(live_tenant.url, accounts.replace_token(live_tenant.caller, "a")) as cordon:
        cordon.report("s", {"p": 2}).wait()
    assert list_fact_values(live_tenant) == [1, 2]


def test_reports_queued_under_a_deleted_token_are_named_in_a_warning(live_tenant, caplog):
    old_token = live_tenant.add_agent("a").token
    with Cordon(live_tenant.url, old_token) as cordon:
        cordon.report("s", {"p": 1})
    queue_report_offline(old_token, 2)
    Token.objects.filter(tenant=live_tenant.tenant, agent="a").delete()
    with Cordon(live_tenant.url, accounts.add_token(live_tenant.caller, "a")) as cordon:
        cordon.me()
    assert f"{get_default_path(old_token)} holds unsent writes" in caplog.text
    assert list_fact_values(live_tenant) == [1]
