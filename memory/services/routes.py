"""The `route` decorator, which publishes a use case in the REST API. `memory.api.ninja_api` serves what it records."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import iscoroutinefunction
from typing import Any, Literal

type RouteKind = Literal["read", "write", "batch"]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    tag: str
    operation_id: str
    use_case: Callable[..., Any]
    long_poll: bool
    kind: RouteKind

    @cached_property
    def is_async(self) -> bool:
        return iscoroutinefunction(self.use_case)


ROUTES: list[Route] = []


def route[F: Callable[..., Any]](
    endpoint: str, *, tag: str, operation_id: str | None = None, long_poll: bool = False, kind: RouteKind | None = None
) -> Callable[[F], F]:
    """Serve the decorated use case at `endpoint`, such as "POST /leases", and return it unchanged.

    Its parameters are the `Caller`, then one for each path parameter in order, then `query` (the query string) or
    `payload` (the JSON body). Its return type is the response schema, and its docstring is the public description.
    `operation_id` defaults to its name. With `long_poll`, `?wait=` delays the call while the item `{id}` is pending.
    `kind` selects the concurrency limit, and defaults to "read" for GET and "write" otherwise. A read may be run twice.
    A module outside `memory.services` must be listed in the API_ROUTE_MODULES setting.
    """
    method, path = endpoint.split()

    def register_route(use_case: F) -> F:
        route_kind = kind or ("read" if method == "GET" else "write")
        ROUTES.append(Route(method, path, tag, operation_id or use_case.__name__, use_case, long_poll, route_kind))
        return use_case

    return register_route
