"""The content of messages, masking, filters, reminders and the escalation of approvals."""

import json
from urllib.parse import urlsplit

import pytest
from django.test import Client

from approvals.notifications.masking import MASK, SecretMasker
from tests.support.api_client import assert_ok, parse_error
from tests.support.harness import get_or_create_user
from tests.support.notifications import deliver_notifications
from tests.support.tool_calls import call_tool, decide_call
from tests.support.webhook_receiver import run_webhook_receiver


def list_item_ids(webhook):
    return [item["id"] for _, _, body in webhook.requests for item in json.loads(body)["items"]]


def test_a_message_has_the_action_note_evidence_expiry_and_a_link_that_survives_sign_in(tenant, agent, webhook):
    target = tenant.admin_client.post_json("/targets", address=webhook.url)
    fact = agent.send_claim("order/7781", "damage", "cracked screen")
    proposal = {"action": {"refund": 950}, "based_on": [fact["id"]], "note": "The parcel was damaged."}
    approval_id = agent.post_json("/proposals", id="1", subject="order/7781", **proposal)["approval"]
    deliver_notifications(tenant)
    [message] = webhook.list_verified_messages(target)
    [item] = message["items"]
    assert message.keys() == {"type", "timestamp", "tenant", "exercise", "url", "title", "text", "items"}
    assert item.keys() >= {"id", "kind", "subject", "urgent", "open", "title"}
    assert (item["action"], item["note"]) == (proposal["action"], proposal["note"])
    assert item["expires_at"] == tenant.format_time(60)
    for text in ("refund: 950", proposal["note"], "cracked screen", "from billing", "Expires at", item["url"]):
        assert text in message["text"]

    user, browser, path = get_or_create_user("chief"), Client(headers={"host": "localhost"}), urlsplit(item["url"]).path
    user.set_password("test-password")
    user.save()
    credentials = {"login": "chief", "username": "chief", "password": "test-password"}
    response = browser.post(browser.get(path).url, credentials, follow=True)
    assert response.redirect_chain[0][0] == path == f"/t/{tenant.tenant.slug}/items/{approval_id}/"
    assert proposal["note"] in response.text


def test_secrets_are_masked_in_the_action_note_evidence_and_titles(tenant, agent, webhook):
    target = tenant.admin_client.post_json("/targets", address=webhook.url)
    fact = agent.send_claim("db", "password", "secret-one")
    agent.send_claim("cache", "password", "secret-two", hedged=True, note="It is secret-two.")
    action = {"command": "login secret-three", "apiKey": "secret-three", "user": "root"}
    agent.post_json("/proposals", id="1", subject="db", action=action, based_on=[fact["id"]], note="Use secret-three")
    deliver_notifications(tenant)
    [message] = webhook.list_verified_messages(target)
    assert len(message["items"]) == 2
    assert {"command": f"login {MASK}", "apiKey": MASK, "user": "root"} in [item["action"] for item in message["items"]]
    assert "secret-" not in json.dumps(message)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"headers": {"Authorization": "abc"}}, {"headers": {"Authorization": MASK}}),
        ([{"name": "DB_PASSWORD", "value": 1234}], [{"name": "DB_PASSWORD", "value": MASK}]),
        ("login --password abcd --user root", f"login --password {MASK} --user root"),
        ("TOKEN=abcd run", f"TOKEN={MASK} run"),
        ("postgres://root:abcd@db/app", f"postgres://{MASK}@db/app"),
        ({"author": "x", "passengers": 2, "max_tokens": 9}, {"author": "x", "passengers": 2, "max_tokens": 9}),
    ],
)
def test_mask_value_replaces_only_secrets(value, expected):
    assert SecretMasker().mask_value(value) == expected


def test_a_titles_only_target_gets_no_action_note_or_evidence(tenant, agent, webhook):
    target = tenant.admin_client.post_json("/targets", address=webhook.url, titles_only=True)
    fact = agent.send_claim("order/1", "damage", "private")
    agent.post_json(
        "/proposals", id="1", subject="order/1", action={"to": "private"}, based_on=[fact["id"]], note="private"
    )
    call_tool(agent, "refund", {"to": "private"})
    deliver_notifications(tenant)
    [message] = webhook.list_verified_messages(target)
    assert "billing asks to call refund" in message["text"]
    assert "private" not in json.dumps(message)


def test_an_undecided_approval_causes_one_escalation_and_one_reminder(tenant, agent, webhook):
    def advance_and_list_types(minutes):
        tenant.advance_clock(minutes)
        deliver_notifications(tenant)
        return [[json.loads(body)["type"] for _, _, body in server.requests] for server in (webhook, backup)]

    with run_webhook_receiver() as backup:
        tenant.admin_client.post_json("/targets", address=webhook.url)
        tenant.admin_client.post_json("/targets", address=backup.url, escalate_after_seconds=300)
        call, decided_call = call_tool(agent, "refund", {"amount": 1}), call_tool(agent, "refund", {"amount": 2})
        assert advance_and_list_types(4) == [["inbox.new"], []]
        assert_ok(decide_call(tenant.admin_client, decided_call))
        assert advance_and_list_types(1) == advance_and_list_types(4) == [["inbox.new"], ["inbox.escalated"]]
        expected_types = [["inbox.new", "inbox.reminder"], ["inbox.escalated"]]
        assert [advance_and_list_types(minutes) for minutes in (1, 1, 10)] == [expected_types] * 3
    assert list_item_ids(backup) == list_item_ids(webhook)[2:] == [call["approval"]]
    assert "Not decided: " in json.loads(backup.requests[0][2])["title"]
    assert "Expires soon: " in json.loads(webhook.requests[1][2])["title"]


@pytest.mark.parametrize(
    ("filters", "expected_kinds"),
    [
        ({"urgency": "urgent"}, ["grave_unbelieved"]),
        ({"urgency": "routine"}, ["promote"]),
        ({"kinds": ["alert"]}, ["grave_unbelieved"]),
        ({"kinds": ["merge"]}, []),
    ],
)
def test_a_target_is_filtered_by_kind_and_urgency(rescue_tenant, webhook, filters, expected_kinds):
    target = rescue_tenant.admin_client.post_json("/targets", address=webhook.url, **filters)
    rescue_tenant.add_agent("t").send_claim("C-5", "live_victims", 2)
    deliver_notifications(rescue_tenant)
    messages = webhook.list_verified_messages(target)
    assert [item["kind"] for message in messages for item in message["items"]] == expected_kinds


def test_a_target_is_filtered_by_rule_and_impossible_filters_are_refused(tenant, agent, webhook):
    for filters in ({"rules": ["unknown"]}, {"kinds": ["unknown"]}, {"rules": ["deploys"], "urgency": "urgent"}):
        response = tenant.admin_client.post("/targets", json={"address": webhook.url} | filters)
        assert parse_error(response) == (422, "invalid")
    assert tenant.submit_form("notifications/change/", address=webhook.url, rules=["deploys"]).status_code == 200
    call_tool(agent, "refund")
    call = call_tool(agent, "deploy")
    deliver_notifications(tenant)
    assert list_item_ids(webhook) == [call["approval"]]
