"""Named concurrency limits for the event loop. A request that waits for one occupies no thread."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass
from math import inf

from memory.domain.errors import TooManyRequestsError

MAX_QUEUED_REQUESTS = 1000


class _Limit(asyncio.Semaphore):
    request_count = 0


_limits: dict[Hashable, _Limit] = {}


@dataclass
class Slot:
    """An async context manager that holds one of the `capacity` slots called `key`, in FIFO order.

    It raises a 429 error if `max_queued` requests (default: MAX_QUEUED_REQUESTS) already hold or await them.
    """

    key: Hashable
    capacity: int
    max_queued: float | None = None

    @property
    def has_waiters(self) -> bool:
        return _limits[self.key].request_count > self.capacity

    async def __aenter__(self) -> None:
        limit = _limits.get(self.key) or _limits.setdefault(self.key, _Limit(self.capacity))
        if limit.request_count >= (self.max_queued or MAX_QUEUED_REQUESTS):
            raise TooManyRequestsError(
                "queue_full", f"{limit.request_count:,} requests like this one are queued. Retry shortly."
            )
        limit.request_count += 1
        try:
            await limit.acquire()
        except BaseException:
            self._leave_queue()
            raise

    async def __aexit__(self, *_: object) -> None:
        _limits[self.key].release()
        self._leave_queue()

    def _leave_queue(self) -> None:
        limit = _limits[self.key]
        limit.request_count -= 1
        if not limit.request_count:
            del _limits[self.key]


async def yield_to_event_loop(key: Hashable) -> None:
    """Let the tasks that call this with `key` continue one per loop iteration, so that other requests run between."""
    async with Slot(key, 1, inf):
        await asyncio.sleep(0)
