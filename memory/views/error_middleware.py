"""Middleware that renders domain errors and database outages as error pages."""

import redis
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from memory.domain.errors import DomainError, UnavailableError
from memory.domain.policy import Policy
from memory.services import health
from memory.services.error_messages import describe_error


class DomainErrorMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, redis.ConnectionError | redis.TimeoutError | OperationalError):
            disk_warning = health.describe_disk_shortage()
            error = UnavailableError(disk_warning) if disk_warning else UnavailableError()
        return build_error_response(request, error) if isinstance(error, DomainError) else None


def build_error_response(request: HttpRequest, error: DomainError, policy: Policy | None = None) -> HttpResponse:
    message = describe_error(error, policy)
    if "HX-Request" in request.headers:
        return HttpResponse(message, "text/plain; charset=utf-8", error.status)
    context = error.to_problem_details() | {"detail": message}
    return HttpResponse(render_to_string("error.html", context), status=error.status)
