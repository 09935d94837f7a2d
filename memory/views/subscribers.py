"""Per-process websocket subscribers. Those of one tenant share a channel subscription and their database queries."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from itertools import batched
from typing import Protocol

import redis
from channels.db import database_sync_to_async
from django.contrib.sessions.models import Session
from django.utils import timezone

from memory.accounts.models import Membership
from memory.domain.errors import UnavailableError
from memory.services import health
from memory.services.change_feed import follow_changes
from memory.services.overview import get_tenant_state
from memory.views import card_viewers
from memory.views.request_context import format_page_state

MAX_BROADCAST_DELAY_SECONDS = 0.5
HEARTBEAT_BATCH_SECONDS = 0.2
MESSAGES_PER_LOOP_ITERATION = 20

type Message = dict[str, object]


class Subscriber(Protocol):
    user_id: int
    session_key: str

    async def notify(self, message: Message | None) -> None:
        """Send `message`. None means that the subscriber is no longer authorized."""


_groups_by_slug: dict[str, SubscriberGroup] = {}


async def request_status(slug: str, subscriber: Subscriber, card_id: str | None) -> None:
    """Subscribe `subscriber`, and have it notified of the page's state. `card_id` is its open inbox card."""
    group = _groups_by_slug.get(slug) or _groups_by_slug.setdefault(slug, SubscriberGroup(slug))
    group.subscribers.add(subscriber)
    await group.started.wait()
    group.heartbeats[subscriber] = card_id
    group.has_heartbeat.set()


def remove_subscriber(slug: str, subscriber: Subscriber) -> None:
    if group := _groups_by_slug.get(slug):
        group.subscribers.discard(subscriber)
        if not group.subscribers:
            _groups_by_slug.pop(slug).relay_task.cancel()


class SubscriberGroup:
    def __init__(self, slug: str) -> None:
        self.slug = slug
        self.subscribers: set[Subscriber] = set()
        self.heartbeats: dict[Subscriber, str | None] = {}
        self.started, self.has_heartbeat = asyncio.Event(), asyncio.Event()
        self._has_update, self._seq = asyncio.Event(), 0
        self.relay_task = asyncio.create_task(self._relay_updates())

    async def _relay_updates(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(follow_changes(self.slug, self.started.set, self._record_update))
            tasks.create_task(self._answer_heartbeats())
            while True:
                # After a failure, such as a database outage, pages still learn of changes by polling.
                with suppress(Exception):
                    await self._broadcast_updates()

    def _record_update(self, seq: int) -> None:
        self._seq = seq
        self._has_update.set()

    async def _broadcast_updates(self) -> None:
        while await self._has_update.wait():
            self._has_update.clear()
            started_at, seq, subscribers = time.monotonic(), self._seq, list(self.subscribers)
            members = await database_sync_to_async(self._load_members, thread_sensitive=False)(subscribers)
            await _notify_subscribers(subscribers, {subscriber: {"seq": seq} for subscriber in members})
            # Delay in proportion to the broadcast time, so that updates are coalesced and writers are not starved.
            await asyncio.sleep(min(4 * (time.monotonic() - started_at), MAX_BROADCAST_DELAY_SECONDS))

    async def _answer_heartbeats(self) -> None:
        while await self.has_heartbeat.wait():
            self.has_heartbeat.clear()
            heartbeats, self.heartbeats = self.heartbeats, {}
            # A page that gets no answer reports a lost connection.
            with suppress(Exception):
                statuses = await database_sync_to_async(self._build_statuses, thread_sensitive=False)(heartbeats)
                await _notify_subscribers(heartbeats, statuses)
            await asyncio.sleep(HEARTBEAT_BATCH_SECONDS)

    def _build_statuses(self, heartbeats: dict[Subscriber, str | None]) -> dict[Subscriber, Message]:
        if not (members := self._load_members(heartbeats)):
            return {}
        any_member = next(iter(members.values()))
        try:
            version = get_tenant_state(any_member.build_caller()).version
            state = format_page_state(any_member.tenant, version, health.is_worker_alive())
            card_ids = {subscriber: id_ for subscriber in members if (id_ := heartbeats[subscriber]) is not None}
            updates = [(members[subscriber], card_id) for subscriber, card_id in card_ids.items()]
            open_cards = card_viewers.update_open_cards(any_member.tenant, updates) if updates else {}
        except UnavailableError, redis.RedisError:
            return {subscriber: {"unavailable": True} for subscriber in members}
        return {
            subscriber: {
                "state": state,
                "readers": card_viewers.group_other_viewers(open_cards, member) if subscriber in card_ids else {},
            }
            for subscriber, member in members.items()
        }

    def _load_members(self, subscribers: Collection[Subscriber]) -> dict[Subscriber, Membership]:
        """Return the membership of each of `subscribers` that is an active member with an unexpired session."""
        memberships = Membership.objects.filter_active().filter(
            tenant__slug=self.slug, user__in={subscriber.user_id for subscriber in subscribers}
        )
        sessions = Session.objects.filter(
            pk__in={subscriber.session_key for subscriber in subscribers}, expire_date__gt=timezone.now()
        )
        members, session_keys = (
            {member.user_id: member for member in memberships},
            set(sessions.values_list("pk", flat=True)),
        )
        return {
            subscriber: members[subscriber.user_id]
            for subscriber in subscribers
            if subscriber.user_id in members and subscriber.session_key in session_keys
        }


async def _notify_subscribers(subscribers: Collection[Subscriber], messages: dict[Subscriber, Message]) -> None:
    # Other requests run between the batches.
    for batch in batched(subscribers, MESSAGES_PER_LOOP_ITERATION, strict=False):
        notifications = (subscriber.notify(messages.get(subscriber)) for subscriber in batch)
        await asyncio.gather(*notifications, return_exceptions=True)
