"""`GET /events`: the event log as a page, a long poll, or server-sent events.

A tenant's followers that are at the same position share one query and one encoding of its result.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja import Query
from sse_starlette import EventSourceResponse, ServerSentEvent

from memory.api import claude_code_hook
from memory.api.authentication import AuthenticatedRequest, authenticate_request
from memory.api.long_polling import wait_for_condition, wait_while_connected
from memory.api.reads import run_shared_read
from memory.api.serialization import AsgiResponse, build_json_response, build_problem_response, to_domain_error
from memory.domain.errors import DomainError, TooManyRequestsError
from memory.services import event_feed
from memory.services.caller import Caller
from memory.services.event_feed import EventQuery, EventView
from memory.services.schemas import Page

PATH = "/api/v1/events"
TOKEN_RECHECK_SECONDS = 15
RETRY_MS = 1000


class _EncodedEvents(NamedTuple):
    """An encoded `EventPage`."""

    body: bytes
    is_empty: bool
    cursor: int
    head_seq: int | None


async def list_events(request: AuthenticatedRequest, query: Query[EventQuery]) -> Page[EventView] | HttpResponseBase:
    """List the event log, oldest first. With `wait`, the response is sent as soon as there is an event after `after`.

    With `Accept: text/event-stream`, the response is an endless stream that resumes from `Last-Event-ID`.
    """
    caller = request.auth
    if not _is_stream_request(request):
        is_following = "wait" in request.GET
        events = await _read_events(caller, query, is_following=is_following, is_stream=False)
        if events.is_empty and events.head_seq is not None and query.wait:
            await wait_while_connected(caller, events.head_seq, query.wait)
            events = await _read_events(caller, query, is_following=False, is_stream=False)
        return build_json_response(events.body)
    if last_event_id := request.headers.get("Last-Event-ID"):
        query = EventQuery.parse(dict(query) | {"cursor": last_event_id}, strict=False)
    # Raise any error now, before the stream's headers are sent.
    events = await _read_events(caller, query, is_following=True, is_stream=True)
    return AsgiResponse(EventSourceResponse(_generate_chunks(request, events)))


def _is_stream_request(request: HttpRequest) -> bool:
    return request.path == PATH and request.META.get("HTTP_ACCEPT", "").startswith("text/event-stream")


def build_error_response(request: HttpRequest, error: Exception) -> HttpResponse:
    """Return a problem response or, to a stream request that met a transient error, an empty stream.

    Claude Code's hook gets a denial. An EventSource never reconnects after a status other than 200.
    """
    domain_error = to_domain_error(error)
    if request.path.rstrip("/") == claude_code_hook.PATH and request.method == "POST":
        return claude_code_hook.build_denial_response(domain_error)
    is_transient = domain_error.status >= 500 or isinstance(domain_error, TooManyRequestsError)
    if not (is_transient and _is_stream_request(request)):
        return build_problem_response(domain_error)
    retry_event = ServerSentEvent(comment=f"{domain_error.code}: {domain_error.detail}", retry=RETRY_MS)
    return HttpResponse(retry_event.encode(), "text/event-stream", headers={"Cache-Control": "no-store"})


async def _generate_chunks(request: AuthenticatedRequest, events: _EncodedEvents) -> AsyncIterator[bytes]:
    # A DomainError ends the stream. The client receives the error when it reconnects.
    with suppress(DomainError):
        while True:
            if events.body:
                yield events.body
            if events.head_seq is not None:
                await wait_for_condition(request.auth, events.head_seq, TOKEN_RECHECK_SECONDS)
            caller, query = await authenticate_request(request), EventQuery(cursor=events.cursor)
            events = await _read_events(caller, query, is_following=True, is_stream=True)


async def _read_events(caller: Caller, query: EventQuery, *, is_following: bool, is_stream: bool) -> _EncodedEvents:
    key = query.after, query.prev, query.cursor, query.limit, is_following, is_stream
    return await run_shared_read(caller, key, _encode_events, caller, query, is_following, is_stream)


def _encode_events(caller: Caller, query: EventQuery, is_following: bool, is_stream: bool) -> _EncodedEvents:
    page = event_feed.load_event_page(caller, query, is_following=is_following)
    if is_stream:
        # Each id is a cursor, so that a client that reconnects misses nothing. Non-ASCII characters are escaped,
        # because some clients treat U+2028 and similar as line terminators.
        body = b"".join(
            ServerSentEvent(event.model_dump_json(ensure_ascii=True), id=str(cursor)).encode()
            for event, cursor in page.events
        )
    else:
        body = page.to_page().model_dump_json().encode()
    return _EncodedEvents(body, not page.events, page.cursor, page.head_seq)
