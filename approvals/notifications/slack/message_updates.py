"""Finds the posted Slack messages whose item has changed, wherever that happened."""

from django.utils.crypto import salted_hmac

from approvals.notifications.models import Delivery, Target
from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.services.inbox_entries import InboxItem
from memory.storage.reader import Reader


def compute_digest(text: str) -> str:
    """Return a keyed digest, which cannot be used to test a guess at a redacted text."""
    return salted_hmac("slack-message", text, algorithm="sha256").hexdigest()


def compute_item_state(reader: Reader, item: InboxItem) -> str:
    """Return a digest that changes when the message about `item` must. A repeated report does not change it."""
    if isinstance(item, Alert):
        return compute_digest(repr((item.changed_seq, item.acknowledged_by, item.closure)))
    return compute_digest(repr((reader.get_approval_status(item), item.votes, item.reviews, item.due)))


def is_final(item: InboxItem) -> bool:
    return item.closure is not None if isinstance(item, Alert) else not (item.is_live or item.due)


def enqueue_updates(target: Target) -> None:
    if not (shown_states := list(target.slack_messages.values_list("item_id", "state"))):
        return
    reader, item_ids = target.tenant.build_caller().create_reader(), {item_id for item_id, _ in shown_states}
    items: list[InboxItem] = [*reader.get_records(Alert, item_ids), *reader.get_records(Approval, item_ids)]
    states = {item.id: compute_item_state(reader, item) for item in items}
    for item_id in {item_id for item_id, state in shown_states if states.get(item_id) != state}:
        enqueue_update(target, item_id)


def enqueue_update(target: Target, item_id: str) -> None:
    pending_updates = target.deliveries.filter(type="slack.update", delivered=None)
    if [item_id] not in pending_updates.values_list("items", flat=True):
        Delivery.objects.create(target=target, type="slack.update", items=[item_id])
