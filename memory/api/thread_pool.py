"""The thread pool that runs blocking operations for the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from django.db import close_old_connections

from memory.api.concurrency import Slot
from memory.services.caller import Caller

MAX_RUNNING_PER_TENANT = 8
"""For each kind of request, such as agents' reads or people's writes."""

# Threads start on demand. Slots limit the concurrency, so that this many serve several saturated tenants.
_executor = ThreadPoolExecutor(256, "request")


async def run_in_thread[T](function: Callable[..., T], *args: object) -> T:
    def call_function() -> T:
        try:
            return function(*args)
        finally:
            close_old_connections()

    return await asyncio.get_running_loop().run_in_executor(_executor, call_function)


def build_tenant_slot(caller: Caller, kind: str) -> Slot:
    """Return the tenant's slot for requests of `kind`. People and agents have separate slots."""
    return Slot((caller.tenant, kind, caller.role == "agent"), MAX_RUNNING_PER_TENANT)


async def run_for_tenant[**P, T](caller: Caller, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function` in a thread, within the tenant's concurrency limit for writes."""
    async with build_tenant_slot(caller, "write"):
        return await run_in_thread(partial(function, *args, **kwargs))
