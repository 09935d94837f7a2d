"""Notification content, batching, retries and escalation, with the worker's tasks called in this process."""

import email.policy

import pytest
from django.core import mail
from django.utils import timezone

from approvals.notifications import outbox, tasks
from approvals.notifications.http_requests import is_public_address
from approvals.notifications.models import Delivery, Target
from tests.support.api_client import parse_error
from tests.support.notifications import deliver_notifications


def test_a_notification_is_signed_and_sent_once_and_a_burst_is_batched(rescue_tenant, webhook):
    team = rescue_tenant.add_agent("t")
    team.send_claim("old", "missing", 1, hedged=True)
    target = rescue_tenant.admin_client.post_json("/targets", address=webhook.url)
    team.send_claim("C-5", "live_victims", 2)
    deliver_notifications(rescue_tenant)
    for index in range(30):
        team.send_claim("C-5", "live_victims", 2)
        team.send_claim(f"<!channel> {index}", "missing", 1, hedged=True)
        deliver_notifications(rescue_tenant)
    deliver_notifications(rescue_tenant, skip_delays=True)
    deliver_notifications(rescue_tenant, skip_delays=True)
    urgent_message, batched_message = webhook.list_verified_messages(target)
    assert urgent_message["title"] == f"[{rescue_tenant.tenant}] Urgent. C-5: 2 people may be alive (and 1 more)"
    assert len(batched_message["items"]) == 30
    assert "<" not in batched_message["text"]
    assert "secret" not in rescue_tenant.admin_client.list_items("/targets")[0]


@pytest.mark.parametrize("subject", ["C-5\u2028Bcc: spy@example.org", "=?utf-8?q?=0ABcc:_spy@example.org?="])
def test_a_subject_name_cannot_inject_a_mail_header(rescue_tenant, settings, subject):
    settings.MAILERS = {"default": {"BACKEND": "django.core.mail.backends.locmem.EmailBackend"}}
    rescue_tenant.admin_client.post_json("/targets", address="duty@example.org")
    rescue_tenant.add_agent("t").send_claim(subject, "live_victims", 2)
    deliver_notifications(rescue_tenant)
    message = email.message_from_bytes(mail.outbox[-1].message().as_bytes(), policy=email.policy.default)
    assert message["Bcc"] is None
    assert "2 people may be alive" in message["Subject"]
    assert "\n" not in message["Subject"]


def test_two_workers_queue_the_same_notification_once(rescue_tenant, webhook):
    rescue_tenant.admin_client.post_json("/targets", address=webhook.url)
    rescue_tenant.add_agent("t").send_claim("C-5", "live_victims", 2)
    for target in [Target.objects.get(tenant=rescue_tenant.tenant) for _ in range(2)]:
        outbox._enqueue_new_items(rescue_tenant.tenant, target)
    assert tasks.dispatch_notifications.work_check.predicate()
    assert len(tasks.claim_due_deliveries()) == 1
    assert tasks.claim_due_deliveries() == []
    assert Delivery.objects.filter(target__tenant=rescue_tenant.tenant).count() == 1


def test_a_message_whose_claim_was_superseded_sends_nothing(rescue_tenant, webhook):
    rescue_tenant.admin_client.post_json("/targets", address=webhook.url)
    rescue_tenant.add_agent("t").send_claim("C-5", "live_victims", 2)
    outbox.enqueue_notifications(rescue_tenant.tenant)
    deliveries = Delivery.objects.filter(target__tenant=rescue_tenant.tenant)
    tasks.claim_due_deliveries()
    superseded = deliveries.get()
    deliveries.update(due=timezone.now())
    tasks.claim_due_deliveries()
    tasks.send_delivery(superseded.pk, superseded.due)
    assert webhook.requests == []
    tasks.send_delivery(superseded.pk, deliveries.get().due)
    assert len(webhook.requests) == 1


@pytest.mark.parametrize("status", [500, 307])
def test_a_failed_delivery_is_displayed_and_retried_with_the_same_id(rescue_tenant, webhook, status):
    target, webhook.status = rescue_tenant.admin_client.post_json("/targets", address=webhook.url), status
    rescue_tenant.add_agent("t").send_claim("C-5", "live_victims", 2)
    deliver_notifications(rescue_tenant)
    deliver_notifications(rescue_tenant)
    assert len(webhook.requests) == 1
    assert "Notifications are not getting through" in rescue_tenant.get_page("board/")
    assert f"It answered {status}" in rescue_tenant.get_page("notifications/")
    rescue_tenant.add_member("deputy")
    assert webhook.url not in rescue_tenant.get_page("notifications/", name="deputy")
    webhook.status = 200
    deliver_notifications(rescue_tenant, skip_delays=True)
    assert len(webhook.list_verified_messages(target)) == 1
    assert len({headers["webhook-id"] for _, headers, _ in webhook.requests}) == 1
    assert "not getting through" not in rescue_tenant.get_page("board/")


def test_an_urgent_alert_escalates_unless_snoozed_or_acknowledged(rescue_tenant, webhook):
    escalation_target, team = (
        rescue_tenant.admin_client.post_json(
            "/targets", address=webhook.url, escalate_after_seconds=300, urgency="urgent"
        ),
        rescue_tenant.add_agent("t"),
    )

    def count_messages_after(minutes):
        rescue_tenant.advance_clock(minutes)
        deliver_notifications(rescue_tenant)
        return len(webhook.list_verified_messages(escalation_target))

    def update_alert(action, **fields):
        [alert] = team.list_items("/alerts")
        rescue_tenant.admin_client.post_json(f"/alerts/{alert['id']}/{action}", version=alert["version"], **fields)

    team.send_claim("C-5", "live_victims", 1)
    assert count_messages_after(4) == 0
    team.send_claim("C-5", "live_victims", 2)
    assert count_messages_after(1) == 1
    assert count_messages_after(10) == 1
    update_alert("snooze", seconds=600)
    assert count_messages_after(14) == 1
    assert count_messages_after(1) == 2
    update_alert("acknowledge")
    assert count_messages_after(60) == 2
    team.send_claim("C-5", "live_victims", 3)
    assert count_messages_after(4) == 2
    assert count_messages_after(1) == 3
    assert (
        "Not acknowledged: Urgent. C-5: 3 people may be alive"
        in webhook.list_verified_messages(escalation_target)[-1]["title"]
    )


def test_a_private_address_is_refused_when_added_and_when_used(rescue_tenant, webhook, settings):
    target = rescue_tenant.admin_client.post_json("/targets", address=webhook.url)
    settings.ALLOW_PRIVATE_WEBHOOKS = False
    for address in (
        webhook.url,
        webhook.url.replace("127.0.0.1", "localhost"),
        "ftp://localhost/",
        "http://",
        "nobody",
        "a@example.org",
    ):
        assert parse_error(rescue_tenant.admin_client.post("/targets", json={"address": address})) == (422, "invalid")
    rescue_tenant.admin_client.post_json(f"/targets/{target['id']}/try")
    deliver_notifications(rescue_tenant)
    assert webhook.requests == []
    assert "private address" in rescue_tenant.admin_client.list_items("/targets")[0]["error"]


def test_is_public_rejects_private_and_reserved_addresses():
    private_addresses = [
        "10.1.2.3",
        "169.254.0.1",
        "100.64.0.1",
        "::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "fd00::1",
        "224.0.0.1",
    ]
    assert [address for address in [*private_addresses, "93.184.216.34"] if is_public_address(address)] == [
        "93.184.216.34"
    ]
