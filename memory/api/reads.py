"""Runs reads so that they cannot delay writes: cheap ones in a thread, and expensive ones in a read process.

A read's cost is unknown until it runs. So it starts in a thread, and starts again in a read process if it exceeds
MAX_THREAD_COST. It must therefore be safe to repeat, and its function, arguments and result must be picklable.
"""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import AsyncExitStack
from contextvars import Context
from typing import Any

from cachetools import TTLCache

from memory.api import read_processes
from memory.api.concurrency import Slot, yield_to_event_loop
from memory.api.disconnects import run_while_connected
from memory.api.thread_pool import build_tenant_slot, run_in_thread
from memory.read_budget import ReadInterrupted, limit_cost
from memory.services.caller import Caller

MAX_THREAD_COST = 3_000_000
MAX_RUNNING_PER_CALLER = 4
MAX_RUNNING_SHARED_READS = 2

_expensive_reads: TTLCache[str, None] = TTLCache(maxsize=1000, ttl=10)
_queued_shared_reads: dict[Hashable, asyncio.Task[Any]] = {}


async def run_read[T](caller: Caller, function: Callable[..., T], *args: object) -> T:
    """Return `function(*args)`, within the limits of `caller` and its tenant."""
    caller_key = caller.tenant, caller.role, caller.name
    slots = Slot(caller_key, MAX_RUNNING_PER_CALLER), build_tenant_slot(caller, "read")
    return await run_metered_read(caller.tenant, caller_key, slots, function, *args)


async def run_metered_read[T](
    tenant: str, caller_key: Hashable, slots: tuple[Slot, ...], function: Callable[..., T], *args: object
) -> T:
    """Return `function(*args)`. `slots` are held only while it runs in a thread."""
    async with AsyncExitStack() as stack:
        for slot in slots:
            await stack.enter_async_context(slot)
        results = await _try_in_thread(function, args)
    return await _complete_read(results, tenant, caller_key, function, args)


async def run_shared_read[T](caller: Caller, key: Hashable, function: Callable[..., T], *args: object) -> T:
    """Like `run_read`, but the tenant's callers that pass the same `key` share one call, made with the first's `args`.

    A caller joins only a call that has not started, so the result is never older than its request.
    """
    shared_key = caller.graph, function, key

    async def read() -> T:
        async with Slot((caller.graph, function), MAX_RUNNING_SHARED_READS, max_queued=float("inf")):
            del _queued_shared_reads[shared_key]
            results = await _try_in_thread(function, args)
        # It must not wait behind the first caller's other reads.
        return await _complete_read(results, caller.tenant, (caller.graph, function), function, args)

    if shared_key not in _queued_shared_reads:
        # The empty context keeps the first caller's disconnect from cancelling the read.
        _queued_shared_reads[shared_key] = asyncio.create_task(read(), context=Context())
    result: T = await asyncio.shield(_queued_shared_reads[shared_key])
    await yield_to_event_loop((caller.graph, "shared result"))
    return result


async def _try_in_thread[T](function: Callable[..., T], args: tuple[object, ...]) -> list[T]:
    """Return a list of the result, or an empty list if the read exceeds MAX_THREAD_COST or has just done so."""
    if _expensive_reads and repr(args) in _expensive_reads:
        return []
    if not (results := await run_in_thread(call_within_budget, function, args)):
        _expensive_reads[repr(args)] = None
    return results


def call_within_budget[T](function: Callable[..., T], args: tuple[object, ...]) -> list[T]:
    """Return a list of the result, or an empty list if the read exceeds MAX_THREAD_COST."""
    try:
        with limit_cost(MAX_THREAD_COST):
            return [function(*args)]
    except ReadInterrupted:
        return []


async def _complete_read[T](
    results: list[T], tenant: str, caller_key: Hashable, function: Callable[..., T], args: tuple[object, ...]
) -> T:
    if results:
        return results[0]
    return await run_while_connected(read_processes.run_in_process(tenant, caller_key, function, args))
