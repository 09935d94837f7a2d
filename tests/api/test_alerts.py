"""Which claims raise alerts, and how alerts are acknowledged, snoozed and resolved."""

import re

import pytest

from tests.support.api_client import parse_error
from tests.support.instance import ROOT


@pytest.fixture
def lead(rescue_tenant):
    team = rescue_tenant.add_agent("lead")
    assert team.acquire_lease("C-5") == 1
    return team


@pytest.mark.parametrize(
    ("role", "value", "options"),
    [
        ("team", 2, {}),
        ("team", 2, {"hedged": True}),
        ("public", 2, {}),
        ("team", "two", {}),
        ("team", 2, {"source": "x"}),
    ],
)
def test_an_unbelieved_grave_claim_raises_an_urgent_alert(rescue_tenant, role, value, options):
    fact = rescue_tenant.add_agent("a", role).send_claim("C-5", "live_victims", value, **options)
    [alert] = rescue_tenant.admin_client.list_items("/alerts")
    assert alert["kind"] == "grave_unbelieved"
    assert alert["urgent"] is True
    assert alert["facts"] == [fact["id"]]


def test_a_backdated_grave_claim_is_urgent_when_clocks_are_not_trusted(rescue_tenant, lead):
    rescue_tenant.advance_clock(10)
    lead.send_claim("C-5", "live_victims", 0, epoch=1)
    lead.send_claim("C-5", "live_victims", 2, epoch=1, observed_at=rescue_tenant.format_time(-5))
    assert rescue_tenant.get_belief_values("C-5", "live_victims") == [0]
    assert rescue_tenant.list_alerts() == [("grave_unbelieved", True)]


def test_an_outranked_grave_claim_is_urgent_unless_its_writer_has_a_newer_claim(rescue_tenant, lead):
    trust_clocks_policy = rescue_tenant.admin_client.get_json("/policy")["toml"].replace(
        "critical = true", "critical = true\ntrust_clocks = true"
    )
    rescue_tenant.admin_client.put("/policy", json={"toml": trust_clocks_policy}).raise_for_status()
    lead.send_claim("C-5", "live_victims", 0, epoch=1)
    rescue_tenant.advance_clock(10)
    lead.send_claim("C-5", "live_victims", 0, epoch=1)
    lead.send_claim("C-5", "live_victims", 2, epoch=1, observed_at=rescue_tenant.format_time(-5))
    assert rescue_tenant.list_alerts() == []
    rescue_tenant.admin_client.send_claim("C-5", "live_victims", 0, note="Checked.")
    lead.send_claim("C-5", "live_victims", 2, epoch=1, observed_at=rescue_tenant.format_time(-5))
    assert rescue_tenant.list_alerts() == [("grave_unbelieved", True)]


def test_gaining_and_losing_a_grave_belief_each_raise_an_alert(rescue_tenant, lead):
    lead.send_claim("C-5", "live_victims", 1, epoch=1)
    assert rescue_tenant.list_alerts() == [("grave_believed", True)]
    rescue_tenant.resolve_all_alerts()
    lead.post_json("/leases/release", subject="C-5", epoch=1)
    successor = rescue_tenant.add_agent("relief")
    successor.send_claim("C-5", "live_victims", 0, epoch=successor.acquire_lease("C-5"))
    assert rescue_tenant.list_alerts() == [("grave_lost", True)]


def test_a_writers_own_update_and_a_repeated_value_raise_no_alert(rescue_tenant, lead):
    lead.send_claim("C-5", "live_victims", 1, epoch=1)
    rescue_tenant.resolve_all_alerts()
    rescue_tenant.add_agent("other").send_claim("C-5", "live_victims", 1)
    lead.send_claim("C-5", "live_victims", 0, epoch=1)
    assert rescue_tenant.list_alerts() == []
    assert rescue_tenant.list_pending_approvals() == []


def test_fenced_misdated_invalid_and_note_only_reports_raise_non_urgent_alerts(rescue_tenant, lead):
    lead.send_claim("C-5", "status", "search", epoch=1)
    rescue_tenant.add_agent("other").send_claim("C-5", "status", "closed")
    lead.send_claim("C-5", "status", "rescue", epoch=1, observed_at="1970-01-01T00:05:00Z")
    lead.send_claim("C-5", "colour", "red")
    lead.send_report("C-5", [], note="We hear knocking.")
    assert rescue_tenant.list_alerts() == [
        (kind, False) for kind in ("fenced", "wrong_clock", "invalid_claim", "unread_note")
    ]
    assert rescue_tenant.admin_client.list_items("/alerts")[-1]["notes"][0]["note"] == "We hear knocking."


def test_only_a_new_value_cancels_a_snooze_and_invalidates_an_older_resolution(rescue_tenant):
    team = rescue_tenant.add_agent("a")
    team.send_claim("C-5", "live_victims", 2)
    [original_alert] = team.list_items("/alerts")
    path, version = f"/alerts/{original_alert['id']}", original_alert["version"]
    rescue_tenant.admin_client.post_json(f"{path}/acknowledge", version=version)
    rescue_tenant.admin_client.post_json(f"{path}/snooze", version=version, seconds=600)

    def read_alert_state():
        alert = team.get_json(path)
        return alert["count"], alert["acknowledged_by"], alert["snoozed_until"]

    team.send_claim("C-5", "live_victims", 2)
    assert read_alert_state() == (2, "chief", rescue_tenant.format_time(10))
    team.send_claim("C-5", "live_victims", 3)
    assert read_alert_state() == (3, None, None)
    assert parse_error(
        rescue_tenant.admin_client.post(f"{path}/resolve", json={"version": version, "outcome": "x"})
    ) == (409, "changed")


def test_resolving_an_urgent_alert_requires_an_operator_and_an_outcome(rescue_tenant):
    team = rescue_tenant.add_agent("a")
    team.send_claim("C-5", "live_victims", 2)
    rescue_tenant.advance_clock(60 * 24 * 400)
    [alert] = team.list_items("/alerts")
    path, body = f"/alerts/{alert['id']}/resolve", {"version": alert["version"], "outcome": "Both out."}
    assert parse_error(team.post(path, json=body)) == (403, "forbidden")
    assert parse_error(rescue_tenant.admin_client.post(path, json=body | {"outcome": " "})) == (422, "invalid")
    rescue_tenant.admin_client.post_json(path, **body)
    [resolved_alert] = team.list_items("/alerts", status="resolved")
    assert resolved_alert["resolved_by"] == "chief"
    assert resolved_alert["outcome"] == "Both out."
    assert rescue_tenant.list_alerts() == []


def test_clearing_a_grave_value_that_another_team_also_reported_is_urgent(rescue_tenant, lead):
    lead.send_claim("C-5", "live_victims", 3, epoch=1)
    lead.post_json("/leases/release", subject="C-5", epoch=1)
    successor = rescue_tenant.add_agent("relief")
    successor.send_claim("C-5", "live_victims", 3, epoch=successor.acquire_lease("C-5"))
    rescue_tenant.resolve_all_alerts()
    successor.send_claim("C-5", "live_victims", 0, epoch=2)
    assert rescue_tenant.list_alerts() == [("grave_lost", True)]


def test_a_grave_claim_outranked_by_its_writers_older_promoted_claim_is_urgent(rescue_tenant, lead):
    rescue_tenant.advance_clock(10)
    lead.send_claim("C-5", "live_victims", 0, epoch=1)
    lead.send_claim("C-5", "live_victims", 1, epoch=1, hedged=True, observed_at=rescue_tenant.format_time(-9))
    rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0])
    rescue_tenant.resolve_all_alerts()
    lead.send_claim("C-5", "live_victims", 9, epoch=1, observed_at=rescue_tenant.format_time(-5))
    assert rescue_tenant.list_alerts() == [("grave_unbelieved", True)]


def test_by_default_a_grave_claim_dated_before_its_writers_last_is_urgent(make_tenant):
    [sample_policy, *_] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/policy.md").read_text(), re.DOTALL)
    harness = make_tenant(sample_policy)
    team = harness.add_agent("team")
    team.acquire_lease("C-5")
    harness.advance_clock(1)
    team.send_claim("C-5", "live_victims", 0, epoch=1)
    team.send_claim("C-5", "live_victims", 3, epoch=1, observed_at=harness.format_time(-2 / 60))
    assert harness.list_alerts() == [("grave_unbelieved", True)]
