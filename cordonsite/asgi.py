"""The web process: the API, MCP, websockets and pages."""

import gc
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cordonsite.settings")
django.setup(set_prefix=False)

from channels.auth import AuthMiddlewareStack
from django.urls import get_resolver
from sse_starlette.sse import AppStatus

from cordonsite.page_handler import build_page_application
from memory.api import asgi as api
from memory.domain.errors import UnavailableError
from memory.services import health
from memory.services.recall.embedding_model import get_embedding_model
from memory.views.websocket import PageUpdateConsumer

GC_THRESHOLDS = 10_000, 3, 30
"""Most of a batch's objects are freed before the first collection, and the second examines few enough to be short."""
SWITCH_INTERVAL_SECONDS = 0.001
"""A report takes the GIL about twenty times, and each time waits this long for every thread that is computing."""

page_application: Any = build_page_application()
websocket_application: Any = AuthMiddlewareStack(PageUpdateConsumer.as_asgi())


async def application(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "http":
        await (api.application if api.is_api_path(scope["path"]) else page_application)(scope, receive, send)
    elif scope["type"] == "websocket":
        await websocket_application(scope, receive, send)
    else:
        await _handle_lifespan(receive, send)


async def _handle_lifespan(receive: Any, send: Any) -> None:
    await receive()
    get_resolver().url_patterns  # noqa: B018  (loads the page views before the first request)
    # Objects loaded at start-up are never freed, so exclude them from garbage collection.
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    threading.Thread(target=_send_heartbeats, name="heartbeat", daemon=True).start()
    if embedding_model := get_embedding_model():
        embedding_model.start_loading()
    _end_waiting_requests_on_shutdown()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await send({"type": "lifespan.shutdown.complete"})


def _end_waiting_requests_on_shutdown() -> None:
    """Chain to uvicorn's signal handlers. It sends the lifespan's shutdown event only after every request has ended."""
    server_handlers: dict[int, Any] = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def handle_signal(number: int, frame: object) -> None:
        AppStatus.should_exit = True
        server_handlers[number](number, frame)

    for number in server_handlers:
        signal.signal(number, handle_signal)


def _send_heartbeats() -> None:
    while True:
        with suppress(UnavailableError):
            health.mark_reachable()
        time.sleep(1)
