"""Group a tenant's open approvals and alerts into the inbox's entries, highest priority first."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.read_budget import suspend_meter
from memory.storage.reader import Reader

SILENT_GROUP_ID = "silent"
SILENT_GROUP_THRESHOLD = 3
MAX_CACHED_CARDS = 100_000
MAX_SCANNED_EVENTS = 200

type InboxItem = Approval | Alert
type ItemGroup = list[InboxItem]
"""The items of one card, newest first."""


class Priority(NamedTuple):
    """A sort key. Its flags ignore snoozed alerts, and `is_awake` is false if the entry has nothing else."""

    is_awake: bool
    is_urgent: bool
    is_grave: bool
    seq: int


class InboxEntry(NamedTuple):
    """One row of the inbox: a card, or the cards of all silent teams under the id `SILENT_GROUP_ID`."""

    id: str
    items: ItemGroup
    priority: Priority
    is_urgent: bool
    is_silent: bool
    card_ids: list[str]


@dataclass(frozen=True)
class OpenItems:
    """`cards` has an entry for each card id, in order. In `entries`, those of silent teams are grouped.

    Without a write, they stay the same from the time `valid_from` until `valid_until`.
    """

    cards: dict[str, InboxEntry]
    entries: list[InboxEntry]
    valid_from: int
    valid_until: float


class _CacheEntry(NamedTuple):
    """`open_items` reflects at least the events up to `seq`. It cannot be updated if `generation` has changed."""

    generation: tuple[int, ...]
    inbox_stamp: int
    seq: int
    open_items: OpenItems


_lock = Lock()
_cache = LRUCache[str, _CacheEntry](MAX_CACHED_CARDS, lambda cached: len(cached.open_items.cards) + 1)


@suspend_meter()
def load_open_items(reader: Reader) -> OpenItems:
    """Return the open items. Every page counts them, so each process caches them and reloads those that change."""
    head, now = reader.head, reader.now
    # A clock setback or a restore changes items that its event does not name.
    generation = (reader.instance_id, reader.settings_stamp, len(head.setbacks), len(head.restorations))
    inbox_stamp = reader.inbox_stamp
    with _lock:
        cached = _cache.get(reader.graph.name)
    if not (
        cached
        and cached.generation == generation
        and cached.open_items.valid_from <= now < cached.open_items.valid_until
    ):
        open_items = read_open_items(reader)
    elif cached.inbox_stamp == inbox_stamp:
        open_items = cached.open_items
    elif 0 < reader.seq - cached.seq <= MAX_SCANNED_EVENTS:
        open_items = _update_open_items(reader, cached.open_items, reader.list_items_in_events(cached.seq + 1))
    else:
        open_items = read_open_items(reader)
    if len(open_items.cards) < MAX_CACHED_CARDS:
        with _lock:
            _cache[reader.graph.name] = _CacheEntry(generation, inbox_stamp, reader.seq, open_items)
    return open_items


def read_open_items(reader: Reader) -> OpenItems:
    """Return the open items without using the cache."""
    approvals, alerts = reader.list_open_items()
    return _update_open_items(reader, OpenItems({}, [], reader.now, math.inf), [*approvals, *alerts])


def _update_open_items(reader: Reader, old_items: OpenItems, changed_items: ItemGroup) -> OpenItems:
    """Return `old_items` with the current version of each of `changed_items`, which may have closed."""
    now, cards = reader.now, dict(old_items.cards)
    changed_ids, card_ids = {item.id for item in changed_items}, {item.card_id for item in changed_items}
    items = [item for id_ in card_ids & cards.keys() for item in cards.pop(id_).items if item.id not in changed_ids]
    items += (
        item
        for item in changed_items
        if (item.closure is None if isinstance(item, Alert) else reader.get_approval_status(item) == "pending")
    )
    cards |= {id_: _build_entry(id_, card_items, now) for id_, card_items in group_by_card(items).items()}
    entries = sorted(cards.values(), key=lambda entry: (entry.priority, entry.items[0].n), reverse=True)
    valid_until = min(old_items.valid_until, _find_next_change(reader, items, now))
    return OpenItems({entry.id: entry for entry in entries}, group_silent_entries(entries), now, valid_until)


def group_by_card(items: Iterable[InboxItem]) -> dict[str, ItemGroup]:
    cards: dict[str, ItemGroup] = defaultdict(list)
    for item in sorted(items, key=attrgetter("n"), reverse=True):
        cards[item.card_id].append(item)
    return dict(cards)


def group_silent_entries(entries: Sequence[InboxEntry]) -> list[InboxEntry]:
    """Replace the silent teams among the sorted `entries` with one entry, if they reach `SILENT_GROUP_THRESHOLD`."""
    silent_entries = [entry for entry in entries if entry.is_silent]
    if len(silent_entries) < SILENT_GROUP_THRESHOLD:
        return list(entries)
    first_entry = silent_entries[0]
    group = first_entry._replace(
        id=SILENT_GROUP_ID,
        items=[item for entry in silent_entries for item in entry.items if item.kind == "silent"],
        card_ids=[entry.id for entry in silent_entries],
    )
    return [
        group if entry is first_entry else entry for entry in entries if entry is first_entry or not entry.is_silent
    ]


def _build_entry(card_id: str, items: ItemGroup, now: int) -> InboxEntry:
    alerts = [item for item in items if isinstance(item, Alert)]
    awake_alerts = [alert for alert in alerts if (alert.snoozed_until or 0) <= now]
    # Only new urgent evidence changes the position of an existing card.
    if urgent_alerts := [alert for alert in awake_alerts if alert.urgent]:
        is_grave = any(alert.kind.startswith("grave") for alert in urgent_alerts)
        priority = Priority(True, True, is_grave, max(alert.changed_seq for alert in urgent_alerts))
    else:
        priority = Priority(bool(awake_alerts) or len(alerts) < len(items), False, False, items[-1].seq)
    is_urgent, is_silent = any(alert.urgent for alert in alerts), any(alert.kind == "silent" for alert in alerts)
    return InboxEntry(card_id, items, priority, is_urgent, is_silent, [card_id])


def _find_next_change(reader: Reader, items: ItemGroup, now: int) -> float:
    """Return the first time at which a snooze ends, or an approval may lapse before a sweep has logged it."""
    if reader.policy.leases.on_silence == "expire" and any(item.kind == "reassign" for item in items):
        return now
    times = (item.snoozed_until if isinstance(item, Alert) else item.expires_at for item in items)
    return min((time for time in times if time and time > now), default=math.inf)
