"""Webhooks from Alertmanager and Grafana."""

import json
import re

import pytest

from approvals.notifications import outbox, tasks
from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok, parse_error
from tests.support.instance import ROOT
from tests.support.webhook_receiver import run_webhook_receiver

# Ten deliveries of invented alerts, recorded from Alertmanager 0.25.
RECORDED_DELIVERIES = [json.loads(line) for line in (ROOT / "tests" / "alertmanager.jsonl").read_text().splitlines()]
ZERO_TIME = "0001-01-01T00:00:00Z"


@pytest.fixture
def incident_tenant(make_tenant):
    return make_tenant("incident")


def build_alert(started="2027-01-02T10:00:00Z", ended=ZERO_TIME, **labels):
    labels = {"alertname": "Down", "service": "db"} | labels
    return {
        "status": "firing" if ended == ZERO_TIME else "resolved",
        "labels": labels,
        "startsAt": started,
        "endsAt": ended,
    }


def send_alerts(feed, *alerts, sender="alertmanager", **extra_fields):
    return feed.post_json(f"/inbound/{sender}", alerts=alerts, **extra_fields)["results"]


def get_states(tenant, **query):
    return {belief["predicate"]: belief["value"] for belief in tenant.admin_client.list_items("/beliefs", **query)}


def test_recorded_alertmanager_deliveries_give_the_expected_states(incident_tenant):
    feed, history = incident_tenant.add_agent("alertmanager", "monitor"), []
    for delivery in RECORDED_DELIVERIES:
        assert_ok(feed.post("/inbound/alertmanager", content=delivery))
        history.append([state[0] for name, state in get_states(incident_tenant).items() if "HighLatency" in name])
    assert list(map("".join, history)) == ["ff", "ff", "ff", "ff", "rf", "rr", "fr", "fr", "rr", "rr"]
    assert len(incident_tenant.admin_client.list_items("/facts", subject="payments-api")) == 11
    assert incident_tenant.list_alerts() == [("grave_believed", True), ("unread_note", False)]
    assert "left out 7 more" in incident_tenant.admin_client.list_items("/alerts")[1]["notes"][0]["note"]
    assert "InstanceDown{instance=&quot;pay-0&quot;" in incident_tenant.get_page("board/")

    final_states = get_states(incident_tenant)
    for delivery in RECORDED_DELIVERIES:
        assert_ok(feed.post("/inbound/alertmanager", content=delivery))
    assert get_states(incident_tenant) == final_states
    incident_tenant.revoke_source("alertmanager")
    assert get_states(incident_tenant) == {}


def test_delivery_order_does_not_affect_the_final_states(make_tenant):
    final_states = []
    for deliveries in (RECORDED_DELIVERIES, RECORDED_DELIVERIES[::-1]):
        tenant = make_tenant("incident")
        feed = tenant.add_agent("alertmanager", "monitor")
        for delivery in deliveries:
            assert_ok(feed.post("/inbound/alertmanager", content=delivery))
        final_states.append(get_states(tenant))
    assert final_states[0] == final_states[1] != {}


def test_two_hundred_alerts_make_one_card_and_one_notification(incident_tenant, settings):
    settings.ALLOW_PRIVATE_WEBHOOKS = True
    feed = incident_tenant.add_agent("alertmanager", "monitor")
    with run_webhook_receiver() as webhook:
        target = incident_tenant.admin_client.post_json("/targets", address=webhook.url)
        for _ in range(2):
            send_alerts(feed, *(build_alert(instance=f"db-{index}") for index in range(200)))
            outbox.enqueue_notifications(incident_tenant.tenant)
            for delivery in tasks.claim_due_deliveries():
                tasks.send_delivery(delivery.pk, delivery.due)
        [message] = webhook.list_verified_messages(target)
    assert message["title"].endswith('Urgent. db: Down{instance="db-199"} fired')
    assert list(get_states(incident_tenant).values()) == ["firing"] * 200
    assert len(incident_tenant.list_alerts()) == 1

    send_alerts(feed, *(build_alert(ended="2027-01-02T11:00:00Z", instance=f"db-{index}") for index in range(1, 200)))
    assert "db-0" in incident_tenant.get_page().partition("Critical now")[2]


def test_grafana_repeats_with_new_readings_are_duplicates(incident_tenant):
    feed = incident_tenant.add_agent("grafana", "monitor")
    extra_fields = {"fingerprint": "c6ea", "silenceURL": "http://grafana.example/s", "dashboardURL": ""}
    for reading in (44.2, 51.7):
        firing = build_alert("2027-01-02T09:51:03.157076123+02:00") | extra_fields | {"values": {"B": reading}}
        [result] = send_alerts(feed, firing | {"annotations": {"summary": f"At {reading}"}}, sender="grafana", orgId=1)
    [fact] = incident_tenant.admin_client.list_items("/facts")
    assert result["duplicate"] is True
    assert fact["note"] == "summary: At 44.2"
    assert fact["source"] == "grafana"
    assert fact["observed_at"] == "2027-01-02T07:51:03.157+00:00"


def test_alerts_with_unusual_labels_get_distinct_beliefs(incident_tenant):
    long_text = "x" * 500
    unusual_alerts = [
        *(build_alert(path=long_text + suffix) for suffix in "ab"),
        *(build_alert(alertname=f"a{char}b") for char in "\n\0"),
        build_alert(service=long_text),
        build_alert(service="\n\0"),
        build_alert(),
        build_alert() | {"labels": {"alertname": "Down", "job": "db"}},
        build_alert() | {"labels": {}, "annotations": {"summary": "s" * 30_000}},
    ]
    results = send_alerts(incident_tenant.add_agent("alertmanager", "monitor"), *unusual_alerts)
    assert [result["facts"][0]["status"] for result in results] == ["active"] * len(unusual_alerts)
    assert len(incident_tenant.admin_client.list_items("/beliefs")) == len(unusual_alerts)


def test_policy_rules_route_alerts_to_subjects_and_predicates(make_tenant):
    [rules] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/inbound.md").read_text(), re.DOTALL)
    tenant = make_tenant(read_built_in_policy("incident") + rules)
    send_alerts(
        tenant.add_agent("feed", "monitor"),
        build_alert(severity="warning"),
        build_alert(alertname="Probe", instance="db-1"),
    )
    assert get_states(tenant, subject="db") == {'warning:Down{severity="warning"}': "firing"}
    assert get_states(tenant, subject="db-1") == {"health": "down"}
    assert tenant.list_alerts() == []

    def put_invalid_policy(toml):
        return parse_error(tenant.admin_client.put("/policy", json={"toml": read_built_in_policy("incident") + toml}))

    assert put_invalid_policy("[predicates.health]") == (409, "policy_conflict")
    assert put_invalid_policy(rules.replace('predicate = "health"', 'predicate = "severity"')) == (422, "invalid")


def test_an_invalid_webhook_is_refused_with_the_field_name(incident_tenant):
    response = incident_tenant.add_agent("feed", "monitor").post(
        "/inbound/grafana", json={"alerts": [build_alert(started="today")]}
    )
    assert parse_error(response) == (422, "invalid")
    assert response.json()["errors"][0]["field"] == "alerts.0.startsAt"
