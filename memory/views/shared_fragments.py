"""Shares the rendering of a page's expensive part among the members who have that page open."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from threading import Lock
from typing import Any

from cachetools import TTLCache

from memory.services.overview import Overview
from memory.views.request_context import TenantRequest

RECEIVED_AT_KEY = "received_at"
"""The key, in the ASGI scope, of the monotonic time at which the request arrived."""


@dataclass
class _Fragment:
    lock: Lock = field(default_factory=Lock)
    started_at: float = -inf
    overview: Overview | None = None
    content: Any = None


_lock = Lock()
_fragments: TTLCache[object, _Fragment] = TTLCache(maxsize=200, ttl=60)


def get_shared_fragment[T](tenant_request: TenantRequest, build_content: Callable[[], T]) -> T:
    """Return `build_content()`, which may depend on the address and the member's role, but not on the member.

    A result is reused by the requests that arrived before it was started, and at the same version and second.
    """
    request, caller, overview = tenant_request.request, tenant_request.caller, tenant_request.overview
    with _lock:
        fragment = _fragments.setdefault((caller.graph, caller.role, request.get_full_path()), _Fragment())
    with fragment.lock:
        if fragment.overview and (
            getattr(request, "scope", {}).get(RECEIVED_AT_KEY, inf) < fragment.started_at
            or (fragment.overview.version, fragment.overview.now // 1000) == (overview.version, overview.now // 1000)
        ):
            # The page must not claim a version that is newer than its content.
            tenant_request.overview = fragment.overview
        else:
            started_at = time.monotonic()
            fragment.content, fragment.overview, fragment.started_at = build_content(), overview, started_at
        content: T = fragment.content
    return content
