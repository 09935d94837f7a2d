"""The change feed: one Channels group per tenant, told of each commit. Pages, streams and long polls subscribe to it.

A message holds only the new seq, and may be lost. Subscribers read the data themselves, and also check periodically.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import redis
from channels.layers import get_channel_layer

COALESCE_SECONDS = 0.05
TIMEOUT_SECONDS = 2
RESUBSCRIBE_SECONDS = 1

log = logging.getLogger(__name__)

_lock = threading.Lock()
_pending_seqs: dict[str, int] = {}
_has_urgent_message = threading.Event()
# Python joins this thread at exit. A daemon thread killed during a send can abort a short-lived command.
_executor = ThreadPoolExecutor(1, "publish")
_get_event_loop = cache(asyncio.new_event_loop)


def publish_change(tenant: str, seq: int, *, is_urgent: bool = False) -> None:
    """Queue a message that the log of `tenant` has reached `seq`, without blocking.

    Messages are at least `COALESCE_SECONDS` apart, unless `is_urgent`.
    """
    # `submit` raises RuntimeError during interpreter shutdown.
    with _lock, suppress(RuntimeError):
        if not _pending_seqs:
            _executor.submit(_send_pending)
        _pending_seqs[tenant] = max(seq, _pending_seqs.get(tenant, 0)) if is_urgent else seq
        if is_urgent:
            _has_urgent_message.set()


async def follow_changes(tenant: str, on_subscribe: Callable[[], object], on_change: Callable[[int], object]) -> None:
    """Call `on_change` with each published seq of `tenant`, until cancelled. Resubscribe after a failure.

    `on_subscribe` is called after each attempt to subscribe: changes before that moment were not delivered.
    """
    layer: Any = get_channel_layer()
    while True:
        with suppress(Exception):
            channel = None
            try:
                channel = await layer.new_channel()
                await layer.group_add(_get_group_name(tenant), channel)
                on_subscribe()
                while True:
                    on_change((await layer.receive(channel))["seq"])
            finally:
                if channel:
                    with suppress(Exception):
                        await layer.group_discard(_get_group_name(tenant), channel)
        on_subscribe()
        await asyncio.sleep(RESUBSCRIBE_SECONDS)


def _get_group_name(tenant: str) -> str:
    return f"tenant.{tenant}"


def _send_message(tenant: str, seq: int) -> None:
    layer: Any = get_channel_layer()
    send_coroutine = layer.group_send(_get_group_name(tenant), {"type": "log.grew", "seq": seq})
    _get_event_loop().run_until_complete(asyncio.wait_for(send_coroutine, TIMEOUT_SECONDS))


def _send_pending() -> None:
    with _lock:
        seq_by_tenant = _pending_seqs.copy()
        _pending_seqs.clear()
        _has_urgent_message.clear()
    try:
        for tenant, seq in seq_by_tenant.items():
            try:
                _send_message(tenant, seq)
            except redis.ConnectionError:
                # A pooled connection fails once after Redis has restarted.
                _send_message(tenant, seq)
    except Exception as error:
        log.warning("Cannot publish to the change feed: %s", error)
    _has_urgent_message.wait(COALESCE_SECONDS)
