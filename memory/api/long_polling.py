"""Long polling. Waiters occupy no thread. Those of one tenant share one change feed subscription and one query."""

import asyncio
import time
from contextlib import suppress
from itertools import batched

from sse_starlette.sse import AppStatus

from memory.api.disconnects import run_while_connected
from memory.api.thread_pool import run_in_thread
from memory.domain.errors import DomainError
from memory.services import pending_items
from memory.services.caller import Caller
from memory.services.change_feed import follow_changes

RECHECK_SECONDS = 1
"""The longest delay if a message of the change feed is lost, or an approval expires without an event."""
WAKEUPS_PER_LOOP_ITERATION = 50
IDLE_SECONDS = 10
"""How long a subscription outlives its last waiter, whose client usually polls again at once."""

type WaitCondition = str | int
"""The id of an item that must stop being pending, or a seq that the log must exceed."""

_groups: dict[tuple[asyncio.AbstractEventLoop, str], _WaiterGroup] = {}


async def wait_until_resolved(caller: Caller, item_id: str, timeout_seconds: float) -> None:
    """Wait until the approval, observation or turn `item_id` is not pending."""
    await wait_for_condition(caller, item_id, timeout_seconds)


async def wait_while_connected(caller: Caller, condition: WaitCondition, timeout_seconds: float) -> bool:
    """Wait for `condition` or the timeout. Return False as soon as the client disconnects or the server stops."""
    try:
        await run_while_connected(wait_for_condition(caller, condition, timeout_seconds))
    except ConnectionAbortedError:
        return False
    return not AppStatus.should_exit


async def wait_for_condition(caller: Caller, condition: WaitCondition, timeout_seconds: float) -> None:
    if not timeout_seconds:
        return
    key = asyncio.get_running_loop(), caller.graph
    if key not in _groups:
        _groups[key] = _WaiterGroup(caller)
    group, future = _groups[key], key[0].create_future()
    group.waiters[future] = condition
    group.needs_check.set()
    try:
        await asyncio.wait([future], timeout=timeout_seconds)
    finally:
        del group.waiters[future]


class _WaiterGroup:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.waiters: dict[asyncio.Future[None], WaitCondition] = {}
        self.needs_check = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        request_check = self.needs_check.set
        subscription = asyncio.create_task(follow_changes(self.caller.tenant, request_check, lambda _: request_check()))
        last_check = time.monotonic()
        try:
            while self.waiters or time.monotonic() < last_check + IDLE_SECONDS:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.needs_check.wait(), RECHECK_SECONDS)
                self.needs_check.clear()
                if self.waiters:
                    last_check = time.monotonic()
                    await self._wake_satisfied_waiters()
                    # Spend at most half of the time on checks, so that many waiters cannot starve the writers.
                    await asyncio.sleep(min(time.monotonic() - last_check, RECHECK_SECONDS))
        finally:
            del _groups[asyncio.get_running_loop(), self.caller.graph]
            subscription.cancel()

    async def _wake_satisfied_waiters(self) -> None:
        waiters = dict(self.waiters)
        item_ids = {condition for condition in waiters.values() if isinstance(condition, str)}
        try:
            pending_ids, seq = await run_in_thread(pending_items.filter_pending_ids, self.caller, item_ids)
            unmet_conditions = {*pending_ids, seq}
        except DomainError:
            # Wake all waiters. Each one's subsequent read reports the error.
            unmet_conditions = set()
        # When the server is stopping, answer every waiter as if it had timed out.
        futures = [
            future
            for future, condition in waiters.items()
            if (AppStatus.should_exit or condition not in unmet_conditions) and not future.done()
        ]
        for future_batch in batched(futures, WAKEUPS_PER_LOOP_ITERATION, strict=False):
            for future in future_batch:
                future.set_result(None)
            await asyncio.sleep(0)
