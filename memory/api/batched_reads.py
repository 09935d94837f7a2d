"""Serves a tenant's concurrent small reads together, with one thread switch and one query for all of them."""

import asyncio
from collections.abc import Callable, Hashable
from contextvars import Context
from typing import Any

from memory.api.concurrency import Slot
from memory.api.reads import call_within_budget, run_read
from memory.api.thread_pool import run_in_thread
from memory.services.caller import Caller

MAX_BATCH_SIZE = 32
MAX_RUNNING_BATCHES = 2

type BatchFunction[Q, R] = Callable[[Caller, list[Q]], list[R]]
"""Returns a result for each query. It must give the same results to each of a tenant's callers."""

_open_batches: dict[Hashable, tuple[list[Any], asyncio.Task[list[Any] | None]]] = {}


async def run_batched_read[Q, R](caller: Caller, function: BatchFunction[Q, R], query: Q) -> R:
    """Return the result of `query`. It joins a batch that has not started, so its result is never out of date."""
    key = caller.graph, function
    if key not in _open_batches or len(_open_batches[key][0]) == MAX_BATCH_SIZE:
        queries: list[Q] = []
        _open_batches[key] = queries, asyncio.create_task(_run_batch(caller, function, queries), context=Context())
    queries, task = _open_batches[key]
    index = len(queries)
    queries.append(query)
    if (results := await asyncio.shield(task)) is None:
        return (await run_read(caller, function, caller, [query]))[0]
    result: R = results[index]
    return result


async def _run_batch[Q, R](caller: Caller, function: BatchFunction[Q, R], queries: list[Q]) -> list[R] | None:
    """Return the results, or None if the batch exceeds the cost limit of a thread."""
    key = caller.graph, function
    async with Slot(key, MAX_RUNNING_BATCHES, max_queued=float("inf")):
        if key in _open_batches and _open_batches[key][0] is queries:
            del _open_batches[key]
        return next(iter(await run_in_thread(call_within_budget, function, (caller, queries))), None)
