"""Apprise targets: ntfy against a server on loopback, and the other services' requests without a network."""

import json
from urllib.parse import unquote_plus

import httpx
import pytest
import requests

from approvals.notifications import apprise_sender, http_requests
from tests.support.notifications import deliver_notifications, get_target, send_test_message
from tests.support.tool_calls import call_tool

# The address and the expected host of each scheme.
SERVICES = {
    "ntfy": ("ntfy://user:password@127.0.0.1/topic", "127.0.0.1"),
    "ntfys": ("ntfys://topic", "ntfy.sh"),
    "pover": ("pover://user@token", "api.pushover.net"),
    "tgram": ("tgram://123456789:abcdefg_hij/1234", "api.telegram.org"),
    "workflows": ("workflows://127.0.0.1/workflow/signature", "127.0.0.1"),
    "pagerduty": ("pagerduty://integration@key", "events.pagerduty.com"),
    "twilio": (f"twilio://AC{'a' * 32}:{'b' * 32}@12025550100/12025550101", "api.twilio.com"),
    "vonage": ("vonage://key:secret@12025550100/12025550101", "rest.nexmo.com"),
}


@pytest.fixture(autouse=True)
def _disable_requests_library(monkeypatch):
    """Fail before any connection if Apprise uses its own HTTP library."""
    monkeypatch.setattr(requests.Session, "send", lambda *_, **__: pytest.fail("Apprise bypassed `http_requests`"))


def test_ntfy_gets_an_urgent_message_and_its_secrets_are_never_shown(rescue_tenant, webhook, settings):
    client, address = (
        rescue_tenant.admin_client,
        f"ntfy://user:hidden-pass@127.0.0.1:{webhook.server_port}/hidden-topic",
    )
    target = client.post_json("/targets", address=address, urgency="urgent")
    rescue_tenant.add_agent("t").send_claim("C-5", "live_victims", 2)
    deliver_notifications(rescue_tenant)
    [(_, raw_headers, body)] = webhook.requests
    headers, payload = httpx.Headers(raw_headers), json.loads(body)
    assert payload["topic"] == "hidden-topic"
    assert "2 people may be alive" in payload["title"]
    assert headers["Authorization"].startswith("Basic ")
    assert headers["X-Priority"] == "high"
    assert "/items/" in headers["X-Click"]

    webhook.status = 503
    assert send_test_message(rescue_tenant, target) == "It answered 503."
    settings.ALLOW_PRIVATE_WEBHOOKS = False
    assert "private address" in send_test_message(rescue_tenant, target)
    assert len(webhook.requests) == 2
    outputs = [json.dumps(target), client.get("/targets").text, client.get("/events").text]
    outputs += [rescue_tenant.get_page("notifications/"), rescue_tenant.get_page("audit/")]
    assert not any("hidden-pass" in output or "hidden-topic" in output for output in outputs)


@pytest.mark.parametrize("scheme", apprise_sender.SERVICE_NAMES)
def test_each_service_sends_one_request_with_the_link_through_send_request(
    tenant, agent, settings, monkeypatch, scheme
):
    sent_requests, (address, expected_host) = [], SERVICES[scheme]

    def record_request(request, **_):
        sent_requests.append(request)
        return httpx.Response(200, json={"ok": True, "status": 1, "messages": [{"status": "0"}]})

    settings.ALLOW_PRIVATE_WEBHOOKS = True
    monkeypatch.setattr(http_requests, "send_request", record_request)
    target = tenant.admin_client.post_json("/targets", address=address)
    call = call_tool(agent, "refund", {f"field_{index}": "<b>&" * 70 for index in range(20)})
    deliver_notifications(tenant)
    assert get_target(tenant, target)["error"] is None
    [request] = sent_requests
    assert request.url.host == expected_host
    body = unquote_plus(request.read().decode())
    assert "billing asks to call refund" in body
    assert f"/items/{call['approval']}/" in body
    assert "<b>&" not in body


def test_other_schemes_unsafe_parameters_and_private_servers_are_refused(tenant):
    for address, expected_error in [
        ("json://127.0.0.1/path", "scheme must be one of"),
        ("syslog://", "scheme must be one of"),
        ("ntfy://127.0.0.1/topic?verify=no", "parameter verify"),
        ("ntfy://127.0.0.1/topic?priority=high;attach=x", "parameter attach"),
        ("workflows://127.0.0.1/workflow/signature?template=x", "parameter template"),
        ("tgram://123456789:abcdefg_hij", "not a complete Telegram URL"),
        ("ntfy://127.0.0.1:x/topic", "host or port is not valid"),
        ("pover://", "not a complete Pushover URL"),
        ("ntfy://127.0.0.1/topic", "private address"),
        ("workflows://127.0.0.1/workflow/signature", "private address"),
    ]:
        response = tenant.admin_client.post("/targets", json={"address": address})
        assert response.status_code == 422, address
        assert expected_error in response.text, address
