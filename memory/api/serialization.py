"""The API's JSON responses, and its RFC 9457 error responses."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import pydantic_core
from django.core.exceptions import BadRequest
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpResponse, HttpResponseBase
from pydantic import BaseModel, ConfigDict

from memory.domain.errors import DomainError, InvalidInputError, NotFoundError, UnavailableError

log = logging.getLogger(__name__)


class AsgiResponse(HttpResponseBase):
    """A view's result that the dispatcher runs as an ASGI application, which sends the response itself."""

    def __init__(self, application: Callable[[Any, Any, Any], Awaitable[None]]) -> None:
        super().__init__()
        self.application = application


class Problem(BaseModel):
    """Some problems add fields: `errors` for `invalid`, `holder` for `held` and `fenced`."""

    model_config = ConfigDict(extra="allow")

    title: str
    status: int
    code: str
    detail: str


class _InternalServerError(DomainError):
    status = 500


def build_json_response(body: bytes = b"") -> HttpResponse:
    # An explicit `charset` saves parsing it from the content type for each request.
    return HttpResponse(body, "application/json; charset=utf-8", charset="utf-8")


def to_domain_error(error: Exception) -> DomainError:
    """Convert `error` to a DomainError: 503 for a database connection error, and a logged 500 for an unexpected one."""
    if isinstance(error, DomainError):
        return error
    if isinstance(error, Http404):
        return NotFoundError("call")
    if isinstance(error, BadRequest):
        return InvalidInputError({"request": str(error)})
    if isinstance(error, OperationalError | InterfaceError | ConnectionAbortedError):
        return UnavailableError()
    log.error("Unhandled exception in an API request", exc_info=error)
    return _InternalServerError("fault", "Internal server error. It is safe to retry this request.")


def build_problem_response(error: Exception) -> HttpResponse:
    error = to_domain_error(error)
    headers_by_status = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
    body = pydantic_core.to_json(error.to_problem_details())
    return HttpResponse(body, "application/problem+json", error.status, headers=headers_by_status.get(error.status))
