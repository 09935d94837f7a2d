"""Runs the worker's notification tasks in the test's process."""

from datetime import timedelta

from django.utils import timezone

from approvals.notifications import outbox, tasks
from approvals.notifications.models import Delivery, Target


def deliver_notifications(tenant, *, skip_delays=False):
    """Queue and send due notifications. With `skip_delays`, first expire the retry and batching delays."""
    if skip_delays:
        Delivery.objects.filter(target__tenant=tenant.tenant, delivered=None).update(due=timezone.now())
        Target.objects.filter(tenant=tenant.tenant).update(queued=timezone.now() - timedelta(days=1))
    outbox.enqueue_notifications(tenant.tenant)
    while deliveries := tasks.claim_due_deliveries():
        for delivery in deliveries:
            tasks.send_delivery(delivery.pk, delivery.due)


def send_test_message(tenant, target):
    """Send a test message to `target`, or retry its failed one. Return the delivery's error, or None."""
    tenant.admin_client.post_json(f"/targets/{target['id']}/try")
    deliver_notifications(tenant)
    return get_target(tenant, target)["error"]


def get_target(tenant, target):
    return next(item for item in tenant.admin_client.list_items("/targets") if item["id"] == target["id"])
