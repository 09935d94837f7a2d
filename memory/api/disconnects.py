"""Detects that the client of the current request has disconnected."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Any

receive_request_message = ContextVar[Callable[[], Awaitable[object]] | None]("receive_request_message", default=None)
"""The ASGI `receive` of the current request. Once the body has been read, it returns only on a disconnect."""


async def run_while_connected[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Await `coroutine`. If the client disconnects, cancel it and raise ConnectionAbortedError."""
    if (receive := receive_request_message.get()) is None:
        return await coroutine
    disconnect, task = asyncio.ensure_future(receive()), asyncio.create_task(coroutine)
    try:
        await asyncio.wait([disconnect, task], return_when=asyncio.FIRST_COMPLETED)
        if disconnect.done():
            raise ConnectionAbortedError
        return task.result()
    finally:
        disconnect.cancel()
        task.cancel()
