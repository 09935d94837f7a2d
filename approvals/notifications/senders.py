"""Send a delivery through its target's channel."""

import httpx
from django.db import connections
from django.utils import timezone
from standardwebhooks import Webhook

from approvals.notifications import apprise_sender, http_requests, mail
from approvals.notifications.message_builder import Message, build_message
from approvals.notifications.models import Delivery
from approvals.notifications.slack import sender as slack_sender


def send_delivery(delivery: Delivery) -> None:
    """Send `delivery`, or raise `DeliveryError`. A reminder or an escalation of closed items is dropped."""
    target = delivery.target
    if delivery.type == "slack.update":
        return slack_sender.update_messages(target, delivery.items[0])
    message = build_message(delivery)
    if delivery.type in ("inbox.reminder", "inbox.escalated") and not any(item.open for item in message.items):
        return None
    if target.kind == "slack":
        return slack_sender.post_message(delivery, message)
    # There are more sending threads than pooled connections.
    connections.close_all()
    if target.kind == "email":
        return mail.send_email(target.address, message)
    if target.kind == "apprise":
        return apprise_sender.send_notification(target.address, message, is_urgent=delivery.is_urgent)
    return _post_webhook(delivery, message)


def _post_webhook(delivery: Delivery, message: Message) -> None:
    body, now = message.model_dump_json(), timezone.now()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "Cordon",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(delivery.target.secret).sign(delivery.id, now, body),
    }
    request = httpx.Request("POST", delivery.target.address, content=body, headers=headers)
    if request.url.userinfo:
        request = next(httpx.BasicAuth(request.url.username, request.url.password).auth_flow(request))
    http_requests.send_request(request)
