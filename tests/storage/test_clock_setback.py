"""The server's clock runs an hour ahead, and is set back. tests/system/test_clock_jump.py moves a real clock."""

import time

import httpx
import pytest

from memory.services.schemas import format_rfc3339
from memory.services.timeout_sweep import sweep_timeouts
from memory.storage import connection, engine, outage_tracker
from tests.support.api_client import assert_ok

MINUTE_MS = 60_000


class ServerClock:
    """A fake clock that adds `offset_minutes` to the time that FalkorDB returns with each read."""

    def __init__(self):
        self.offset_minutes = 0

    def get_ms(self):
        return time.time_ns() // 1_000_000 + self.offset_minutes * MINUTE_MS

    def format_time(self, minutes=0):
        return format_rfc3339(self.get_ms() + round(minutes * MINUTE_MS))


@pytest.fixture
def clock(server_url, monkeypatch):
    clock, original_read = ServerClock(), engine.Graph.read
    monkeypatch.setattr(
        engine.Graph, "read", lambda *args, **kwargs: original_read(*args, **kwargs)._replace(clock=clock.get_ms())
    )
    monkeypatch.setattr(connection, "get_server_time", clock.get_ms)
    yield clock
    connection.execute_command("DEL", outage_tracker._SETBACK_KEY)


@pytest.fixture
def harness(clock, make_tenant):
    return make_tenant("rescue", live=True)


@pytest.fixture
def lead(harness, clock):
    """Return a lead that reported while the clock was an hour ahead. The clock was corrected a minute ago."""
    lead = harness.add_agent("lead")
    lead.acquire_lease("C-5")
    clock.offset_minutes = 59
    lead.send_report("C-5", {"live_victims": 0, "missing": 1}, epoch=1)
    clock.offset_minutes = -1
    sweep_timeouts(harness.tenant.build_caller())
    clock.offset_minutes = 0
    return lead


def test_reports_after_the_setback_rank_by_observation_time(harness, clock, lead):
    lead.send_claim("C-5", "live_victims", 2, epoch=1, observed_at=clock.format_time(-0.5))
    assert harness.get_belief_values("C-5", "live_victims") == [2]
    lead.send_claim("C-5", "live_victims", 3, epoch=1)
    lead.send_claim("C-5", "live_victims", 4, epoch=1, observed_at=clock.format_time(-0.2))
    assert harness.get_belief_values("C-5", "live_victims") == [3]


def test_a_report_with_an_ambiguous_order_raises_a_clock_skew_alert(harness, clock, lead):
    lead.send_claim("C-5", "missing", 5, epoch=1, observed_at=clock.format_time(-2))
    assert harness.list_alerts() == [("clock_skew", False)]


def test_a_queued_report_is_believed_after_the_clock_has_caught_up(harness, clock, lead):
    clock.offset_minutes = 70
    lead.send_claim("C-5", "missing", 5, epoch=1, observed_at=clock.format_time(-60))
    assert harness.get_belief_values("C-5", "missing") == [5]


def test_facts_from_the_jump_are_searchable_and_can_be_believed_again(harness, lead):
    assert [belief["value"] for belief in harness.admin_client.list_items("/search", q="missing")] == [1]
    assert_ok(lead.retract_fact(lead.send_claim("C-5", "missing", 5, epoch=1)))
    assert harness.get_belief_values("C-5", "missing") == [1]


def test_silence_is_counted_from_the_setback(harness, clock, lead):
    assert harness.list_leases("C-5") == [("lead", 1, "green")]
    clock.offset_minutes = 60
    sweep_timeouts(harness.tenant.build_caller())
    assert harness.list_leases("C-5") == [("lead", 1, "red")]
    assert harness.list_alerts() == [("silent", True)]


def test_an_approval_and_a_roll_call_from_the_jump_use_the_corrected_clock(harness, clock):
    team = harness.add_agent("team")
    clock.offset_minutes = 60
    team.post_json("/proposals", id="p", subject="C-5", action={}, based_on=[])
    assert_ok(harness.admin_client.decide_approval(approval := harness.list_pending_approvals()[0]))
    harness.admin_client.post_json("/roll-call")
    clock.offset_minutes = 0
    team.post_json("/leases/check-in")
    assert harness.admin_client.get_json("/roll-call")["answered"] == ["team"]
    clock.offset_minutes = 16
    assert harness.get_approval(approval)["status"] == "expired"


def test_known_at_reads_work_after_the_setback(harness, clock, lead):
    lead.send_claim("C-5", "missing", 5, epoch=1)
    clock.offset_minutes = 2
    lead.send_claim("C-5", "missing", 6, epoch=1)
    assert harness.get_belief_values("C-5", "missing", known_at=clock.format_time(-1)) == [5]
    assert harness.get_belief_values("C-5", "missing", known_at=clock.format_time(-2.5)) == [1]


def test_a_temporarily_slow_clock_preserves_report_order(harness, clock):
    team = harness.add_agent("team")
    team.send_claim("C-5", "missing", 1, observed_at=clock.format_time(-1))
    queued_at, clock.offset_minutes = clock.format_time(-5), -60
    team.send_claim("C-5", "missing", 2, observed_at=queued_at)
    assert harness.get_belief_values("C-5", "missing") == [1]
    team.send_claim("C-5", "missing", 3)
    assert harness.get_belief_values("C-5", "missing") == [3]
    clock.offset_minutes = 0
    team.send_claim("C-5", "missing", 4)
    assert harness.get_belief_values("C-5", "missing") == [4]


def test_pages_and_health_report_the_skew_until_the_clock_has_caught_up(harness, clock, lead):
    health = httpx.get(f"{harness.url}/api/v1/health").raise_for_status().json()
    assert health["status"] == "clock_skew"
    assert "set back by 1 h" in health["detail"]
    assert "set back by 1 h" in harness.get_page("board/")
    assert "clock was set back, from" in harness.get_page("audit/")
    clock.offset_minutes = 61
    assert httpx.get(f"{harness.url}/api/v1/health").json() == {"status": "ok"}


def test_a_team_that_went_missing_while_the_clock_was_ahead_can_be_heard_again(harness, clock):
    team = harness.add_agent("t")
    team.acquire_lease("C-5", role="support")
    clock.offset_minutes = 300
    harness.admin_client.post_json("/leases/release", subject="C-5", epoch=0, on_behalf_of="t")
    assert "missing since" in harness.get_page("teams/")
    clock.offset_minutes = 0
    team.post_json("/leases/check-in")
    clock.offset_minutes = 90
    assert "missing since" not in harness.get_page("teams/")
