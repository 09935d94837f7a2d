"""HTTP requests to the server, and retries."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import httpx
import msgspec

from cordon_client.errors import Unreachable, build_error
from cordon_client.serialization import serialize_fields

T = TypeVar("T")

MAX_POLL_SECONDS = 50
MAX_BACKOFF_SECONDS = 5


class HttpTransport:
    def __init__(self, url: str, token: str, timeout: float) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError(f"`url` must begin with http:// or https://, not {url!r}")
        self.url, self._timeout = url.rstrip("/"), max(timeout, 1)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        # Each waiting call holds a connection, so a bounded pool would let waiting calls block all other requests.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
        self._http = httpx.AsyncClient(base_url=f"{self.url}/api/v1", headers=headers, limits=limits)

    async def call(
        self, path: str, response_type: type[T], body: bytes | None = None, poll_seconds: float = 0, /, **query: Any
    ) -> T:
        """Send a GET, or a POST if `body` is set, and decode a `response_type`. Raise Unreachable for any retryable
        failure. `poll_seconds` is the `wait` in `body`, which extends the read timeout.
        """
        timeout = httpx.Timeout(self._timeout, read=self._timeout + query.get("wait", poll_seconds))
        method = "GET" if body is None else "POST"
        try:
            response = await self._http.request(
                method, path, content=body, params=serialize_fields(query), timeout=timeout
            )
        except httpx.RequestError as error:
            raise Unreachable(f"Cordon at {self.url} did not answer: {error!r}") from error
        status = response.status_code
        # The response may come from a proxy or a captive portal.
        with suppress(msgspec.DecodeError):
            if response.is_success:
                return msgspec.json.decode(response.content, type=response_type)
            if status < 500 and status != 429 and response.headers.get("Content-Type") == "application/problem+json":
                raise build_error(msgspec.json.decode(response.content))
        if status == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            raise build_error(
                {"status": status, "code": "too_large", "detail": "A proxy rejected the body as too large."}
            )
        raise Unreachable(f"{response.url} answered {status}: {response.text[:200]}")

    async def close(self) -> None:
        await self._http.aclose()


def generate_backoff_delays() -> Iterator[float]:
    """Yield exponential backoff delays with jitter, so that agents do not all reconnect at once."""
    delay = 0.05
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(delay * 2, MAX_BACKOFF_SECONDS)


async def retry_with_backoff(operation: Callable[[], Awaitable[T]], timeout: float = math.inf) -> T:
    """Await `operation`, and retry on Unreachable for up to `timeout` seconds."""
    deadline, delays = time.monotonic() + timeout, generate_backoff_delays()
    while True:
        try:
            return await operation()
        except Unreachable:
            if (remaining_seconds := deadline - time.monotonic()) <= 0:
                raise
        await asyncio.sleep(min(next(delays), remaining_seconds))
