"""Django's pages and static files as an ASGI application."""

import asyncio
import time
from functools import cache
from io import BytesIO
from typing import Any

from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.http import HttpResponseBase
from servestatic import ServeStaticASGI

import cordonsite.celery  # noqa: F401  (so that tasks sent from a page reach our broker)
from memory.api.concurrency import Slot
from memory.api.reads import MAX_RUNNING_PER_CALLER, run_metered_read
from memory.api.thread_pool import MAX_RUNNING_PER_TENANT, run_in_thread
from memory.domain.errors import DomainError
from memory.views.error_middleware import build_error_response
from memory.views.shared_fragments import RECEIVED_AT_KEY

LIVE_UPDATE_HEADER = "X-Live-Update"
MAX_UPDATE_PAUSE_SECONDS = 0.1


class _PageRequest(ASGIRequest):
    def __reduce__(self) -> tuple[Any, ...]:
        # Only a GET goes to a read process, so there is no body.
        return _PageRequest, (self.scope, BytesIO())


class _PageHandler(ASGIHandler):
    """Run the middleware and the view together on a pooled thread.

    Django's ASGIHandler switches threads twice per middleware, and opens new database connections per request.
    """

    request_class = _PageRequest

    def __init__(self) -> None:
        self.load_middleware(is_async=False)

    async def get_response_async(self, request: Any) -> Any:
        request.scope[RECEIVED_AT_KEY] = time.monotonic()
        try:
            return await _schedule_request(request)
        except DomainError as error:
            return build_error_response(request, error)


class _LiveUpdateSlot(Slot):
    """While updates are queued, each is followed by a pause as long as itself, so they take at most half of a core."""

    async def __aenter__(self) -> None:
        await super().__aenter__()
        self.started_at = time.monotonic()

    async def __aexit__(self, *_: object) -> None:
        try:
            if self.has_waiters:
                await asyncio.sleep(min(time.monotonic() - self.started_at, MAX_UPDATE_PAUSE_SECONDS))
        finally:
            await super().__aexit__()


async def _schedule_request(request: ASGIRequest) -> HttpResponseBase:
    """Forms, the pages that people open, and the live updates of each of a tenant's pages have separate slots."""
    _, prefix, slug, page_name, *_ = f"{request.path}///".split("/")
    if prefix != "t" or request.method != "GET":
        async with Slot((prefix, slug, "form"), MAX_RUNNING_PER_TENANT):
            return await run_in_thread(_render_page, request)
    if LIVE_UPDATE_HEADER in request.headers:
        slot = _LiveUpdateSlot((slug, "live update", page_name), 1)
        return await run_metered_read(slug, (slug, "live update"), (slot,), _render_page, request)
    session_key = "session", request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    slots = Slot(session_key, MAX_RUNNING_PER_CALLER), Slot((slug, "page"), MAX_RUNNING_PER_TENANT)
    return await run_metered_read(slug, session_key, slots, _render_page, request)


def _render_page(request: ASGIRequest) -> HttpResponseBase:
    return _get_handler().get_response(request)


@cache
def _get_handler() -> _PageHandler:
    return _PageHandler()


def build_page_application() -> ServeStaticASGI:
    application = ServeStaticASGI(_get_handler(), add_headers_function=_add_nosniff_header)
    for directory in {storage.location for finder in finders.get_finders() for _, storage in finder.list([])}:
        application.add_files(directory, settings.STATIC_URL)
    return application


def _add_nosniff_header(headers: Any, *_: str) -> None:
    headers["X-Content-Type-Options"] = "nosniff"
