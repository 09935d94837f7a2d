"""The API's dispatcher: resolve, authenticate, rate-limit, read the body, and call the view.

It replaces Django's handler, whose thread switches cost more than a commit. No browser middleware applies.
"""

from functools import lru_cache
from io import BytesIO
from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.urls import Resolver404, ResolverMatch, resolve

from memory.api import event_stream, rate_limits, urls
from memory.api.authentication import AuthenticatedRequest, authenticate_request
from memory.api.concurrency import yield_to_event_loop
from memory.api.disconnects import receive_request_message
from memory.api.serialization import AsgiResponse, build_problem_response
from memory.api.thread_pool import run_in_thread
from memory.domain.errors import DomainError, ForbiddenError, NotFoundError, PayloadTooLargeError

MAX_BODY_BYTES = 1024 * 1024
MAX_BATCH_BODY_BYTES = 16 * MAX_BODY_BYTES

_BATCH_PATH_PREFIXES = ("/api/v1/reports/batch", "/api/v1/inbound/")
_DEVICE_CALLS = frozenset(
    {
        *("GET /me", "GET /leases", "GET /beliefs"),
        *("POST /reports", "POST /reports/parse", "POST /leases/check-in", "POST /leases/release"),
    }
)


class _MethodNotAllowedError(DomainError):
    status = 405


def is_api_path(path: str) -> bool:
    return path.startswith("/api/") or _resolve_path(path) is not None


async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
    request, body_file = None, BytesIO()
    if scope["path"] == event_stream.PATH:
        # Followers arrive in bursts, since one write answers all of them.
        await yield_to_event_loop(event_stream.PATH)
    try:
        request = AuthenticatedRequest(scope, body_file)
        response = await _dispatch_request(request, receive, body_file)
    except ConnectionAbortedError:
        return None
    except Exception as error:
        response = (
            build_problem_response(error) if request is None else event_stream.build_error_response(request, error)
        )
    if isinstance(response, AsgiResponse):
        return await response.application(scope, receive, send)
    assert isinstance(response, HttpResponse)
    return await _send_response(send, response)


async def _dispatch_request(request: AuthenticatedRequest, receive: Any, body_file: BytesIO) -> HttpResponseBase:
    match = _resolve_path(request.path)
    response: HttpResponseBase
    if match and match.url_name in urls.PUBLIC_URL_NAMES:
        response = await run_in_thread(match.func, request)
    else:
        # The body is read only for a caller that is known and within its limits.
        request.auth = await authenticate_request(request)
        declared_bytes = int(request.META.get("CONTENT_LENGTH") or 0)
        rate_limits.enforce_rate_limits(request.auth, min(declared_bytes, MAX_BATCH_BODY_BYTES))
        if match is None:
            raise NotFoundError("call")
        if request.auth.is_device and f"{request.method} {request.path.removeprefix('/api/v1')}" not in _DEVICE_CALLS:
            raise ForbiddenError("forbidden", "A device link's token can only report, check in and read its work.")
        request.body_bytes = await _read_body(request.path, declared_bytes, receive, body_file)
        if request.body_bytes > declared_bytes:
            rate_limits.enforce_rate_limits(request.auth, request.body_bytes)
        receive_request_message.set(receive)
        response = await match.func(request, **match.kwargs)
    if response.status_code == _MethodNotAllowedError.status:
        allowed_methods = response["Allow"]
        response = build_problem_response(
            _MethodNotAllowedError("method_not_allowed", f"This call takes {allowed_methods}.")
        )
        response["Allow"] = allowed_methods
    return response


@lru_cache(maxsize=1024)
def _resolve_path(path: str) -> ResolverMatch | None:
    try:
        return resolve(path, urls.__name__)
    except Resolver404:
        return None


async def _read_body(path: str, declared_bytes: int, receive: Any, body_file: BytesIO) -> int:
    """Read the request body into `body_file` and return its size. Raise 413 if it exceeds the limit for `path`."""
    max_bytes = MAX_BATCH_BODY_BYTES if path.startswith(_BATCH_PATH_PREFIXES) else MAX_BODY_BYTES
    while max(declared_bytes, body_file.tell()) <= max_bytes:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionAbortedError
        body_file.write(message.get("body", b""))
        if not message.get("more_body") and (body_bytes := body_file.tell()) <= max_bytes:
            body_file.seek(0)
            return body_bytes
    raise PayloadTooLargeError(
        "too_large", f"The body of this call may have at most {max_bytes:,} bytes.", limit=max_bytes
    )


async def _send_response(send: Any, response: HttpResponse) -> None:
    body = response.content
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": body})
