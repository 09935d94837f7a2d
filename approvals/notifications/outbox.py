"""Create deliveries for inbox items. A target's cursor advances in the same database transaction."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import batched
from typing import Any

from django.db import transaction
from django.utils import timezone

from approvals.notifications.models import Delivery, Target
from approvals.notifications.slack import message_updates
from memory.accounts.models import Tenant
from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.services.inbox_entries import InboxItem, load_open_items
from memory.storage.reader import Reader
from memory.tasks import NO_DELAY, NextRunDelay

ITEMS_PER_MESSAGE = 500
MAX_SLACK_MESSAGES_PER_BATCH = 10
DELIVERY_RETENTION = timedelta(days=30)
NON_URGENT_INTERVAL = timedelta(seconds=10)
REMINDER_SHARE, MAX_REMINDER_LEAD_MS = 1 / 3, 3_600_000


def enqueue_notifications(tenant: Tenant) -> NextRunDelay:
    delays = []
    for target in tenant.targets.filter(is_stopped=False):
        enqueue_items = _enqueue_alert_escalations if target.escalate_after else _enqueue_new_items
        delays += [NO_DELAY] if enqueue_items(tenant, target) else []
        delays += _enqueue_overdue_approvals(tenant, target)
        if target.kind == "slack":
            message_updates.enqueue_updates(target)
    return min(delays, default=None)


def _accepts_item(target: Target, item: InboxItem) -> bool:
    """Return whether `item` passes every filter of `target`."""
    is_alert = isinstance(item, Alert)
    return (
        target.urgency in ("any", "urgent" if is_alert else "routine")
        and (not target.item_kinds or item.kind in target.item_kinds or (is_alert and "alert" in target.item_kinds))
        and (not target.rules or (isinstance(item, Approval) and not set(item.rules).isdisjoint(target.rules)))
    )


def _enqueue_new_items(tenant: Tenant, target: Target) -> bool:
    """Queue the approvals and urgent alerts after the cursor of `target`. Return whether to poll again soon."""
    reader = tenant.build_caller().create_reader()
    cursor_seq = reader.head.get_surviving_seq(target.seq)
    # A restarted exercise has a new log. Move the cursor past its setup events without notifying.
    if cursor_seq > reader.seq or (target.graph != tenant.graph and tenant.exercise):
        _create_deliveries(target, "inbox.new", [], graph=tenant.graph, seq=reader.version)
        return False
    approvals, alerts = reader.list_new_inbox_items(cursor_seq)
    new_items: list[InboxItem] = [*alerts, *approvals]
    # A restored log may have a long history that this target never received, so skip closed items.
    items = [i for i in new_items if _accepts_item(target, i) and not (i.closure and target.graph != tenant.graph)]
    # Send non-urgent items at most once per `NON_URGENT_INTERVAL`, so that a burst is batched.
    interval_elapsed = target.queued is None or abs(timezone.now() - target.queued) >= NON_URGENT_INTERVAL
    if new_items and (interval_elapsed or not items or isinstance(items[0], Alert)):
        _create_deliveries(target, "inbox.new", items, graph=tenant.graph, seq=reader.version)
    return bool(approvals)


def _enqueue_alert_escalations(tenant: Tenant, target: Target) -> bool:
    """Queue the urgent alerts unattended for `target.escalate_after` seconds. Return whether to poll again soon."""
    reader = tenant.build_caller().create_reader()
    alerts = [a for a in reader.list_urgent_alerts() if a.unattended_since is not None and _accepts_item(target, a)]
    overdue = {
        f"{alert.id} {alert.unattended_since}": alert
        for alert in alerts
        if reader.now - (alert.unattended_since or 0) >= target.escalate_after * 1000
    }
    if unnotified := [alert for escalation_key, alert in overdue.items() if escalation_key not in target.escalated]:
        _create_deliveries(target, "inbox.escalated", unnotified, escalated=sorted(overdue), seq=reader.version)
    return bool(unnotified) or len(overdue) < len(alerts)


def _enqueue_overdue_approvals(tenant: Tenant, target: Target) -> list[int]:
    """Queue the pending approvals whose escalation or reminder is due. Return the delay until each later one."""
    reader = tenant.build_caller().create_reader()
    deadlines = [
        (deadline, approval)
        for approval in _list_pending_approvals(reader)
        if _accepts_item(target, approval) and (deadline := _get_deadline(target, approval)) is not None
    ]
    now = reader.now
    overdue = [approval for deadline, approval in deadlines if target.deadline_cursor < deadline <= now]
    # The cursor is ahead after the clock was set back, or an exercise was restarted.
    if overdue or target.deadline_cursor > now:
        message_type = "inbox.escalated" if target.escalate_after else "inbox.reminder"
        _create_deliveries(target, message_type, overdue, deadline_cursor=now)
    return [deadline - now for deadline, _ in deadlines if deadline > now]


def _list_pending_approvals(reader: Reader) -> list[Approval]:
    return [
        item for card in load_open_items(reader).cards.values() for item in card.items if isinstance(item, Approval)
    ]


def _get_deadline(target: Target, approval: Approval) -> int | None:
    """Return when `target` hears that `approval` is undecided. An escalation is never later than the reminder."""
    deadlines = [approval.at + target.escalate_after * 1000] if target.escalate_after else []
    if approval.expires_at is not None:
        lead_ms = min(round((approval.expires_at - approval.at) * REMINDER_SHARE), MAX_REMINDER_LEAD_MS)
        deadlines.append(approval.expires_at - lead_ms)
    return min(deadlines, default=None)


def _create_deliveries(target: Target, message_type: str, items: Sequence[InboxItem], **cursor_fields: Any) -> None:
    """Update `cursor_fields` and create deliveries for `items`, in which alerts come first.

    The update is a compare-and-set, so only one of two concurrent workers creates the deliveries.
    """
    cursor_fields |= {"queued": timezone.now()} if items else {}
    # A Slack message has buttons for one item.
    single_count = MAX_SLACK_MESSAGES_PER_BATCH if target.kind == "slack" else 0
    batches = [*zip(items[:single_count]), *batched(items[single_count:], ITEMS_PER_MESSAGE, strict=False)]
    with transaction.atomic():
        unchanged_target = Target.objects.filter(
            pk=target.pk, queued=target.queued, seq=target.seq, deadline_cursor=target.deadline_cursor
        )
        if unchanged_target.update(**cursor_fields):
            vars(target).update(cursor_fields)
            target.deliveries.filter(delivered__lt=timezone.now() - DELIVERY_RETENTION).delete()
            Delivery.objects.bulk_create(
                Delivery(
                    target=target,
                    type=message_type,
                    items=[item.id for item in batch],
                    is_urgent=isinstance(batch[0], Alert) or message_type != "inbox.new",
                )
                for batch in batches
            )
