"""Monitoring alerts that fire again, or that share a predicate."""

import json
from itertools import permutations

import pytest

from memory.services.tenants import read_built_in_policy
from tests.api.test_inbound_webhooks import build_alert, send_alerts
from tests.support.api_client import assert_ok

END_TIME = "2027-01-02T11:00:00Z"
SHARED_PREDICATE_TOML = '[predicates.health]\n[[inbound]]\npredicate = "health"\n'


@pytest.fixture
def incident_tenant(make_tenant):
    return make_tenant("incident")


@pytest.fixture
def resolved_feed(incident_tenant):
    """A monitor agent whose alert has fired and resolved. The resulting Cordon alert is resolved too."""
    feed = incident_tenant.add_agent("feed", "monitor")
    send_alerts(feed, build_alert())
    send_alerts(feed, build_alert(ended=END_TIME))
    incident_tenant.resolve_all_alerts()
    return feed


def get_state(tenant):
    [belief] = tenant.admin_client.list_items("/beliefs")
    return belief["value"]


def test_an_alert_that_returns_with_its_old_start_is_firing_until_it_resolves_again(incident_tenant, resolved_feed):
    for ended in ("2027-01-02T12:00:00Z", "2027-01-02T13:00:00Z"):
        incident_tenant.advance_clock(6)
        send_alerts(resolved_feed, build_alert())
        send_alerts(resolved_feed, build_alert(ended=END_TIME))
        assert get_state(incident_tenant) == "firing"
        assert incident_tenant.list_alerts() == [("grave_believed", True)]
        incident_tenant.resolve_all_alerts()
        assert send_alerts(resolved_feed, build_alert())[0]["duplicate"]
        send_alerts(resolved_feed, build_alert(ended=ended))
        assert get_state(incident_tenant) == "resolved"


def test_a_repeat_of_a_retracted_firing_is_stored_once(incident_tenant):
    feed = incident_tenant.add_agent("feed", "monitor")
    send_alerts(feed, build_alert())
    assert_ok(incident_tenant.admin_client.retract_fact(incident_tenant.admin_client.list_items("/facts")[0]))
    incident_tenant.resolve_all_alerts()
    assert [send_alerts(feed, build_alert())[0]["duplicate"] for _ in range(2)] == [False, True]
    assert get_state(incident_tenant) == "firing"
    assert incident_tenant.list_alerts() == [("grave_believed", True)]


def test_a_quarantined_firing_is_believed_once_its_feed_is_resumed(incident_tenant):
    feed = incident_tenant.add_agent("feed", "monitor")
    incident_tenant.submit_form("teams/act/", action="pause", agent="feed")
    assert [send_alerts(feed, build_alert())[0]["duplicate"] for _ in range(2)] == [False, True]
    assert incident_tenant.admin_client.list_items("/beliefs") == []
    incident_tenant.submit_form("teams/act/", action="resume", agent="feed")
    send_alerts(feed, build_alert())
    assert get_state(incident_tenant) == "firing"


def test_the_resolution_of_an_earlier_firing_requires_approval(incident_tenant):
    feed = incident_tenant.add_agent("feed", "monitor")
    send_alerts(feed, build_alert())
    send_alerts(feed, build_alert() | {"startsAt": "2027-01-02T10:50:00Z"})
    send_alerts(feed, build_alert(ended=END_TIME))
    assert get_state(incident_tenant) == "firing"
    assert len(incident_tenant.list_pending_approvals(kind="promote")) == 1


def test_a_possible_retry_requires_approval_until_the_sender_repeats_it(incident_tenant, resolved_feed):
    send_alerts(resolved_feed, build_alert())
    assert send_alerts(resolved_feed, build_alert())[0]["duplicate"]
    assert get_state(incident_tenant) == "resolved"
    assert incident_tenant.list_alerts() == [("grave_unbelieved", True)]
    assert "late retry" in incident_tenant.get_page()
    incident_tenant.advance_clock(240)
    send_alerts(resolved_feed, build_alert())
    assert get_state(incident_tenant) == "firing"
    assert incident_tenant.list_pending_approvals() == []


def test_a_possible_retry_requests_approval_where_firing_is_not_grave(open_tenant):
    feed = open_tenant.add_agent("feed")
    for alert in (build_alert(), build_alert(ended=END_TIME), build_alert()):
        send_alerts(feed, alert)
    assert_ok(open_tenant.admin_client.decide_approval(open_tenant.list_pending_approvals()[0]))
    assert get_state(open_tenant) == "firing"
    send_alerts(feed, build_alert(ended="2027-01-02T12:00:00Z"))
    assert get_state(open_tenant) == "resolved"


def test_a_later_resolution_closes_the_approval_request(incident_tenant, resolved_feed):
    send_alerts(resolved_feed, build_alert())
    send_alerts(resolved_feed, build_alert(ended="2027-01-02T12:00:00Z"))
    assert incident_tenant.list_pending_approvals() == []


def test_a_new_start_time_raises_an_alert_even_without_a_resolution(incident_tenant):
    feed = incident_tenant.add_agent("feed", "monitor")
    send_alerts(feed, build_alert())
    incident_tenant.resolve_all_alerts()
    send_alerts(feed, build_alert())
    assert incident_tenant.list_alerts() == []
    send_alerts(feed, build_alert("2027-01-03T10:00:00Z"))
    assert incident_tenant.list_alerts() == [("grave_believed", True)]


def test_a_new_start_time_clears_an_acknowledgement(incident_tenant):
    feed = incident_tenant.add_agent("feed", "monitor")
    send_alerts(feed, build_alert())
    [alert] = incident_tenant.admin_client.list_items("/alerts")
    incident_tenant.admin_client.post_json(f"/alerts/{alert['id']}/acknowledge", version=alert["version"])
    send_alerts(feed, build_alert(ended=END_TIME), build_alert("2027-01-03T10:00:00Z"))
    assert incident_tenant.admin_client.get_json(f"/alerts/{alert['id']}")["acknowledged_by"] is None


def test_a_shared_predicate_is_firing_while_any_alert_is_in_any_order_of_delivery(make_tenant):
    tenant = make_tenant(read_built_in_policy("incident") + SHARED_PREDICATE_TOML)
    feed = tenant.add_agent("feed", "monitor")
    deliveries = [{"job": "a"}, {"job": "a", "ended": END_TIME}, {"job": "b", "started": "2027-01-02T10:30:00Z"}]
    for index, order in enumerate(permutations(deliveries)):
        service = f"service-{index}"
        for fields in order:
            send_alerts(feed, build_alert(service=service, **fields))
        assert tenant.get_belief_values(service, "health") == ["firing"]
        send_alerts(feed, build_alert(service=service, **deliveries[2], ended="2027-01-02T10:45:00Z"))
        assert tenant.get_belief_values(service, "health") == ["resolved"]


def test_retracting_an_unresolved_alert_lets_a_shared_predicate_resolve(make_tenant):
    tenant = make_tenant(read_built_in_policy("incident") + SHARED_PREDICATE_TOML)
    feed = tenant.add_agent("feed", "monitor")
    [silenced_result, _] = send_alerts(feed, build_alert(job="a"), build_alert(job="b"))
    assert_ok(tenant.admin_client.retract_fact(silenced_result["facts"][0]))
    send_alerts(feed, build_alert(job="b", ended=END_TIME))
    assert get_state(tenant) == "resolved"


def test_the_order_of_delivery_does_not_matter_when_the_senders_clock_is_ahead(incident_tenant):
    feed = incident_tenant.add_agent("feed", "monitor")
    send_alerts(feed, build_alert(incident_tenant.format_time(70)))
    send_alerts(feed, build_alert(incident_tenant.format_time(50), ended=incident_tenant.format_time(60)))
    assert get_state(incident_tenant) == "firing"


def test_a_malformed_alert_is_reported_and_the_others_are_stored(incident_tenant):
    results = send_alerts(
        incident_tenant.add_agent("feed", "monitor"), build_alert(started="today", job="a"), build_alert()
    )
    assert results[0]["error"]["errors"][0]["field"] == "alerts.0.startsAt"
    assert get_state(incident_tenant) == "firing"
    assert "Alerts that could not be read: 1" in incident_tenant.get_page()


def test_a_lone_surrogate_is_replaced(incident_tenant):
    summary = "cut \ud83d, whole \U0001f525, literal \\ud83d"
    body = json.dumps({"alerts": [build_alert() | {"annotations": {"summary": summary}}, build_alert(job="b")]})
    assert_ok(incident_tenant.add_agent("feed", "monitor").post("/inbound/grafana", content=body))
    notes = [fact["note"] for fact in incident_tenant.admin_client.list_items("/facts")]
    assert notes == ["summary: cut \ufffd, whole \U0001f525, literal \\ud83d", None]
