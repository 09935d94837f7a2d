"""Slack's Web API and Socket Mode through the real SDK, against a fake Slack on loopback."""

import json
import re
from copy import deepcopy
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.notifications import outbox
from approvals.notifications.models import SlackLink, SlackMessage, Target
from approvals.notifications.slack import interactions, sockets
from tests.support.api_client import assert_ok, parse_error
from tests.support.html_text import parse_text
from tests.support.instance import wait_until
from tests.support.notifications import deliver_notifications, send_test_message
from tests.support.slack_server import CHANNEL_ID, TOKENS, get_buttons, get_message_text, run_slack_server
from tests.support.tool_calls import call_tool, decide_call


@pytest.fixture
def slack(settings, monkeypatch):
    monkeypatch.setattr(outbox, "NON_URGENT_INTERVAL", timedelta(0))
    monkeypatch.setattr(sockets, "POLL_SECONDS", 0.05)
    with run_slack_server() as server:
        settings.SLACK_API_URL = server.url
        yield server


@pytest.fixture
def open_sockets(slack):
    open_sockets = {}
    yield open_sockets
    for socket in open_sockets.values():
        socket.stop_event.set()


@pytest.fixture
def connect_tenant(slack, open_sockets):
    """Return a function that adds the channel #ops to a tenant, and links its admin to the Slack user UCHIEF."""

    def connect(tenant):
        add_channel(tenant)
        sockets.sync_sockets(open_sockets)
        link_account(slack, tenant, "chief", "UCHIEF")

    return connect


def add_channel(tenant, **fields):
    assert_ok(tenant.admin_client.put("/slack", json=TOKENS))
    return tenant.admin_client.post_json("/targets", **{"address": "#ops"} | fields)


def request_link_command(tenant, name):
    return re.search(r"/cordon (link \w+)", tenant.submit_form("notifications/slack/link/", as_user=name).text)[1]


def link_account(slack, tenant, name, user_id):
    assert slack.send_command(user_id, request_link_command(tenant, name)).startswith("Linked.")


def post_call(slack, tenant, agent, tool="refund", args=None):
    """Make a tool call, and return its answer and its Slack message, which later updates change in place."""
    message_count = len(slack.messages)
    call = call_tool(agent, tool, args or {"amount": 950})
    deliver_notifications(tenant)
    [message] = slack.messages[message_count:]
    return call, message


def get_approval(tenant, call):
    return tenant.get_approval({"id": call["approval"]})


def test_setup_validates_tokens_and_never_shows_them(slack, tenant, open_sockets):
    client = tenant.admin_client
    assert "connect Slack" in client.post("/targets", json={"address": "#ops"}).text
    for field, token, expected_error in [
        ("bot_token", "xoxb-revoked", "does not accept the token"),
        ("app_token", "xapp-revoked", "does not accept the token"),
        ("bot_token", TOKENS["app_token"], "starts with xoxb-"),
    ]:
        response = client.put("/slack", json=TOKENS | {field: token})
        assert parse_error(response) == (422, "invalid")
        assert field in response.text
        assert expected_error in response.text
    assert client.get("/slack").status_code == 404

    assert tenant.submit_form("notifications/slack/", **TOKENS).status_code < 300
    assert client.get_json("/slack")["connected"] is False
    wait_until(lambda: sockets.sync_sockets(open_sockets) or client.get_json("/slack")["connected"], 20)
    output = tenant.get_page("notifications/") + client.get("/slack").text + client.get("/events").text
    assert "Test workspace" in output
    assert not any(token in output for token in TOKENS.values())

    client.post_json("/targets", address="#ops")
    link_account(slack, tenant, "chief", "UCHIEF")
    assert_ok(client.delete("/slack"))
    sockets.sync_sockets(open_sockets)
    assert open_sockets == {}
    assert client.list_items("/targets") == []
    assert not SlackLink.objects.filter(member__tenant=tenant.tenant).exists()


def test_a_missing_channel_and_a_rate_limit_are_reported(slack, tenant):
    assert "Slack has no such channel" in send_test_message(tenant, add_channel(tenant, address="#missing"))
    target, slack.retry_after_seconds = add_channel(tenant), 120
    assert "ratelimited" in send_test_message(tenant, target)
    assert Target.objects.get(pk=target["id"]).paused_until is not None
    slack.retry_after_seconds = None
    assert send_test_message(tenant, target) is None
    assert "This is a test." in get_message_text(slack.messages[0])


def test_a_link_code_is_single_use_and_expires_and_a_slack_user_has_one_member(slack, tenant, connect_tenant):
    connect_tenant(tenant)
    tenant.add_member("deputy")
    links = SlackLink.objects.filter(member__tenant=tenant.tenant)
    assert "To link your account" in slack.send_command("UDEPUTY", "help")
    expired_command = request_link_command(tenant, "deputy")
    links.update(code_expires=timezone.now() - timedelta(seconds=1))
    assert "wrong, used or expired" in slack.send_command("UDEPUTY", expired_command)
    command = request_link_command(tenant, "deputy")
    assert "those of deputy" in slack.send_command("UCHIEF", command)
    assert "wrong, used or expired" in slack.send_command("UOTHER", command)
    assert list(links.values_list("member__user__username", "slack_user_id")) == [("deputy", "UCHIEF")]
    assert "deputy is uchief (UCHIEF)" in parse_text(tenant.get_page("notifications/", name="deputy"))
    tenant.submit_form("notifications/slack/link/", as_user="deputy", action="unlink", link=links.get().pk)
    assert not links.exists()


def test_a_click_approves_once_and_the_log_names_the_person_and_channel(
    slack, tenant, agent, connect_tenant, monkeypatch
):
    handled_payloads, handle_interaction = [], interactions.InteractionHandler.handle_interaction

    def record_interaction(handler, payload):
        handle_interaction(handler, payload)
        handled_payloads.append(payload)

    monkeypatch.setattr(interactions.InteractionHandler, "handle_interaction", record_interaction)
    connect_tenant(tenant)
    call, message = post_call(slack, tenant, agent)
    assert "amount: 950" in get_message_text(message)
    click = slack.build_click("UCHIEF", message, "approve")
    assert slack.send_interaction(click) == "Approved."
    [event] = [event for event in agent.list_items("/events") if event["actor_channel"]]
    assert (event["actor"], event["actor_channel"]) == ("chief", f"slack:{CHANNEL_ID}")
    assert CHANNEL_ID in tenant.get_page("audit/")

    slack.send_envelope("interactive", click)
    wait_until(lambda: len(handled_payloads) == 2, 20)
    assert len(slack.ephemeral_messages) == 1
    assert slack.click_button("UCHIEF", message).startswith("Not recorded.")
    assert get_approval(tenant, call)["status"] == "approved"
    deliver_notifications(tenant)
    assert "Approved by chief." in get_message_text(message)
    assert not get_buttons(message)


def test_a_rejection_records_the_reason_from_the_dialog(slack, tenant, agent, connect_tenant):
    connect_tenant(tenant)
    call, message = post_call(slack, tenant, agent)
    assert slack.submit_rejection("UCHIEF", message, "Already refunded.") == "Rejected."
    approval = get_approval(tenant, call)
    assert (approval["status"], approval["decided_by"]) == ("rejected", "chief")
    assert "Already refunded." in approval.values()
    assert "Your reason was: Duplicate." in slack.submit_rejection("UCHIEF", message, "Duplicate.")
    deliver_notifications(tenant)
    assert "Rejected by chief." in get_message_text(message)


def test_buttons_acknowledge_an_alert_and_promote_a_report(slack, rescue_tenant, connect_tenant):
    connect_tenant(rescue_tenant)
    fact = rescue_tenant.add_agent("t").send_claim("C-5", "live_victims", 2)
    deliver_notifications(rescue_tenant)
    [alert_message] = [message for message in slack.messages if "acknowledge" in get_buttons(message)]
    [approval_message] = [message for message in slack.messages if "approve" in get_buttons(message)]
    assert slack.click_button("UCHIEF", alert_message, "acknowledge").startswith("Acknowledged.")
    assert rescue_tenant.admin_client.list_items("/alerts")[0]["acknowledged_by"] == "chief"
    deliver_notifications(rescue_tenant)
    assert "Acknowledged by chief." in get_message_text(alert_message)
    assert not get_buttons(alert_message)
    assert slack.click_button("UCHIEF", approval_message) == "Approved."
    assert rescue_tenant.get_statuses(fact) == ["active"]


def test_a_quorum_counts_each_named_approver_once(slack, tenant, agent, connect_tenant):
    connect_tenant(tenant)
    for name in ("deputy", "other"):
        tenant.add_member(name)
        link_account(slack, tenant, name, f"U{name.upper()}")
    call, message = post_call(slack, tenant, agent, "deploy")
    assert slack.click_button("UOTHER", message).startswith("Not recorded.")
    assert slack.click_button("UCHIEF", message).startswith("Noted.")
    deliver_notifications(tenant)
    assert "Needs 2 people, and has chief. Only chief or deputy may approve." in get_message_text(message)
    slack.click_button("UCHIEF", message)
    approval = get_approval(tenant, call)
    assert (approval["status"], list(approval["votes"])) == ("pending", ["chief"])
    assert slack.click_button("UDEPUTY", message) == "Approved."


def test_a_click_on_an_outdated_or_just_changed_message_is_refused(slack, tenant, agent, connect_tenant, monkeypatch):
    connect_tenant(tenant)
    call, message = post_call(slack, tenant, agent, "deploy", {"replicas": 2})
    outdated_message, action = deepcopy(message), get_approval(tenant, call)["action"]
    assert_ok(decide_call(tenant.add_member("deputy"), call, action=action | {"args": {"replicas": 200}}))
    assert slack.click_button("UCHIEF", outdated_message).startswith("Not recorded.")
    deliver_notifications(tenant)
    assert "replicas: 200" in get_message_text(message)
    monkeypatch.setattr(interactions, "MIN_READING_TIME", timedelta(hours=1))
    assert "has just changed" in slack.click_button("UCHIEF", message)
    monkeypatch.setattr(interactions, "MIN_READING_TIME", timedelta(0))
    assert slack.click_button("UCHIEF", outdated_message).startswith("Not recorded.")
    assert list(get_approval(tenant, call)["votes"]) == []
    assert slack.click_button("UCHIEF", message).startswith("Noted.")


def test_an_unlinked_user_a_viewer_and_a_removed_member_cannot_decide(slack, tenant, agent, connect_tenant):
    connect_tenant(tenant)
    tenant.add_member("deputy")
    link_account(slack, tenant, "deputy", "UDEPUTY")
    call, message = post_call(slack, tenant, agent)
    assert f"/t/{tenant.tenant.slug}/notifications/" in slack.click_button("UUNLINKED", message)
    assert "not linked" in slack.click_button("UUNLINKED", message, "reject")
    membership = tenant.tenant.memberships.filter(user__username="deputy")
    membership.update(role="viewer")
    assert slack.click_button("UDEPUTY", message).startswith("Not recorded.")
    membership.delete()
    assert "not linked" in slack.click_button("UDEPUTY", message)
    assert slack.dialogs == []
    assert get_approval(tenant, call)["status"] == "pending"


@pytest.mark.long
@pytest.mark.parametrize("disconnection", ["drop_connections", "request_reconnection"])
def test_a_click_is_received_after_a_disconnection(slack, tenant, agent, connect_tenant, disconnection):
    connect_tenant(tenant)
    _, message = post_call(slack, tenant, agent)
    getattr(slack, disconnection)()
    assert slack.click_button("UCHIEF", message) == "Approved."


def test_a_message_that_omits_part_of_the_action_has_only_a_link(slack, tenant, agent):
    target = add_channel(tenant)
    assert get_buttons(post_call(slack, tenant, agent, args={"text": "x" * 2900})[1])
    for args, expected_text in [
        ({"text": "x" * 3001}, "too long"),
        ({"text": "<" * 800}, "too long"),
        ({f"field_{index}": "x" * 50 for index in range(60)}, "too long"),
        ({"api_key": "hidden-value"}, "masked"),
    ]:
        call, message = post_call(slack, tenant, agent, args=args)
        assert not get_buttons(message)
        assert expected_text in get_message_text(message)
        assert f"/items/{call['approval']}/|Open in Cordon>" in get_message_text(message)
    assert_ok(tenant.admin_client.delete(f"/targets/{target['id']}"))
    add_channel(tenant, titles_only=True)
    _, message = post_call(slack, tenant, agent, args={"customer": "hidden-value"})
    assert not get_buttons(message)
    assert "hidden-value" not in json.dumps(slack.messages)


def test_a_message_is_updated_after_a_page_decision_a_void_and_an_expiry(slack, tenant, agent):
    add_channel(tenant)
    calls, messages = zip(*(post_call(slack, tenant, agent, args={"amount": n}) for n in range(4)), strict=True)
    tenant.submit_form(f"approvals/{calls[0]['approval']}/decision/", decision="approve", version=tenant.seq)
    agent.post_json(f"/approvals/{calls[1]['approval']}/withdraw")
    slack.messages.remove(messages[3])
    deliver_notifications(tenant)
    assert "Approved by chief." in get_message_text(messages[0])
    assert "It no longer applies" in get_message_text(messages[1])
    assert get_buttons(messages[2])
    tenant.advance_clock(16)
    deliver_notifications(tenant)
    assert "It expired before anyone decided." in get_message_text(messages[2])
    assert not any(map(get_buttons, slack.messages))
    assert tenant.admin_client.list_items("/targets")[0]["waiting"] == 0
    tracked_ids = set(SlackMessage.objects.filter(target__tenant=tenant.tenant).values_list("item_id", flat=True))
    assert tracked_ids <= {calls[0]["approval"]}


def test_agent_text_is_plain_and_cannot_mention_anyone(slack, tenant, agent):
    add_channel(tenant)
    markup = "<!channel> <@UCHIEF> @here <http://127.0.0.1/|text>"
    call_tool(agent, "refund", {"text": markup}, subject="<!here> @everyone")
    deliver_notifications(tenant)
    [message] = slack.messages
    *text_objects, link = [block["text"] for block in message["blocks"] if block["type"] == "section"]
    assert {text["type"] for text in text_objects} == {"plain_text"}
    assert link["text"].endswith("|Open in Cordon>")
    assert "&lt;!channel&gt;" in get_message_text(message)
    assert "<" not in message["text"] + json.dumps(text_objects)
    assert (message["parse"], message["link_names"], message["mrkdwn"]) == ("none", False, False)


def test_two_tenants_share_one_socket_but_not_their_links(slack, tenant, agent, make_tenant, open_sockets):
    other_tenant = make_tenant("agents")
    add_channel(tenant)
    add_channel(other_tenant)
    sockets.sync_sockets(open_sockets)
    assert len(open_sockets) == 1
    link_account(slack, tenant, "chief", "UCHIEF")
    _, message = post_call(slack, tenant, agent)
    other_call, other_message = post_call(slack, other_tenant, other_tenant.add_agent("billing"))
    assert "not linked" in slack.click_button("UCHIEF", other_message)
    assert slack.click_button("UCHIEF", message) == "Approved."
    assert get_approval(other_tenant, other_call)["status"] == "pending"
    link_account(slack, other_tenant, "chief", "UCHIEF")
    assert slack.click_button("UCHIEF", other_message) == "Approved."
