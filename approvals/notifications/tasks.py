"""Celery tasks that send due deliveries. All state is in the database, so a lost queue message loses nothing."""

import logging
from datetime import datetime, timedelta

from celery import shared_task
from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals.notifications import outbox, senders
from approvals.notifications.errors import DeliveryError
from approvals.notifications.models import Delivery, Target
from memory.accounts.models import Tenant
from memory.domain.errors import DomainError
from memory.services.work_checks import WorkCheck
from memory.tasks import periodic_task, run_for_due_tenants

CLAIM_TIMEOUT = timedelta(seconds=30)
MAX_BACKOFF_SECONDS = 300
MAX_PAUSE = timedelta(hours=1)
MAX_RETRY_PERIOD = timedelta(days=3)
# With the Redis transport, 0 is the highest priority and 9 the lowest.
RETRY_PRIORITY = 9

log = logging.getLogger(__name__)


def _has_due_deliveries() -> bool:
    # The first query is much cheaper to compile.
    return Delivery.objects.filter(due__isnull=False).exists() and _select_due_deliveries(timezone.now()).exists()


@periodic_task(WorkCheck("notices", _has_due_deliveries))
def dispatch_notifications() -> None:
    run_for_due_tenants(
        "notices", Tenant.objects.filter(archived=False, targets__isnull=False).distinct(), outbox.enqueue_notifications
    )
    for delivery in claim_due_deliveries():
        # First attempts overtake retries, so that unreachable targets do not delay the others.
        send_delivery.apply_async(
            (delivery.pk, delivery.due),
            queue="urgent-notifications" if delivery.is_urgent else "notifications",
            priority=RETRY_PRIORITY if delivery.attempts else 0,
        )


def claim_due_deliveries() -> list[Delivery]:
    """Claim and return due deliveries. A target has at most one urgent and one routine delivery in progress, so a slow
    target occupies one thread of each queue, and an urgent message never waits for a routine one.

    A claim sets `due` to its expiry, so a crashed worker's delivery is retried.
    """
    now, claimed_deliveries = timezone.now(), []
    busy_lanes = set(
        Delivery.objects.filter(_build_deferred_filter(now), sending=True).values_list("target", "is_urgent")
    )
    due_deliveries = _select_due_deliveries(now)
    for delivery in due_deliveries.order_by("attempts", "created").only("target", "due", "attempts", "is_urgent"):
        lane = delivery.target_id, delivery.is_urgent
        if lane not in busy_lanes and (expires_at := _claim_delivery(delivery.pk, delivery.due)):
            delivery.due = expires_at
            busy_lanes.add(lane)
            claimed_deliveries.append(delivery)
    return claimed_deliveries


def _build_deferred_filter(now: datetime) -> Q:
    # A `due` beyond the maximum backoff was set while the clock was ahead, so treat it as due.
    return Q(due__gt=now, due__lte=now + timedelta(seconds=MAX_BACKOFF_SECONDS) + CLAIM_TIMEOUT)


def _select_due_deliveries(now: datetime) -> QuerySet[Delivery]:
    return Delivery.objects.filter(
        ~_build_deferred_filter(now), due__isnull=False, target__tenant__archived=False, target__is_stopped=False
    ).exclude(target__paused_until__gt=now, target__paused_until__lte=now + MAX_PAUSE)


def _claim_delivery(delivery_id: str, expected_due: datetime | None) -> datetime | None:
    """Claim a delivery and return the claim's expiry, or None if its `due` is no longer `expected_due`."""
    expires_at = timezone.now() + CLAIM_TIMEOUT
    is_claimed = Delivery.objects.filter(pk=delivery_id, due=expected_due).update(due=expires_at, sending=True)
    return expires_at if is_claimed else None


@shared_task
def send_delivery(delivery_id: str, claim_expires_at: datetime | None) -> None:
    # Renew the claim. This fails if it expired while the message was waiting, and the delivery was claimed again.
    if not _claim_delivery(delivery_id, claim_expires_at):
        return
    undelivered = Delivery.objects.filter(pk=delivery_id, delivered=None)
    if delivery := undelivered.select_related("target__tenant").first():
        error, now = _attempt_delivery(delivery), timezone.now()
        backoff = timedelta(seconds=min(2 * 2 ** min(delivery.attempts, 20), MAX_BACKOFF_SECONDS))
        if error and error.is_permanent:
            Target.objects.filter(pk=delivery.target_id).update(is_stopped=True)
        if error and error.retry_after_seconds > 0:
            pause = timedelta(seconds=min(error.retry_after_seconds, MAX_PAUSE.total_seconds()))
            Target.objects.filter(pk=delivery.target_id).update(paused_until=now + pause)
        undelivered.update(
            sending=False,
            attempts=delivery.attempts + 1,
            error=str(error or "").replace("\0", "")[:300],
            delivered=None if error else now,
            due=now + backoff if error and now - delivery.created < MAX_RETRY_PERIOD else None,
        )


def _attempt_delivery(delivery: Delivery) -> DeliveryError | None:
    try:
        senders.send_delivery(delivery)
    except DeliveryError as error:
        return error
    except DomainError as error:
        return DeliveryError(str(error))
    except Exception:
        log.exception("Delivery %s failed", delivery.id)
        return DeliveryError("The server met a fault of its own. See the worker's log.")
    return None
