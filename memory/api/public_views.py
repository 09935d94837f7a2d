"""The views that need no tenant's token: health checks, metrics, and the answer to OAuth discovery."""

from typing import Literal

import prometheus_client
from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from ninja import Router
from pydantic import BaseModel

from memory.accounts.models import Tenant
from memory.api.authentication import get_bearer_token
from memory.domain.errors import UnauthenticatedError, UnavailableError
from memory.services import health, metrics

router = Router(tags=["setup"])


class Health(BaseModel):
    status: Literal["ok", "clock_skew"] = "ok"
    detail: str | None = None


@router.get("/health", response=Health, exclude_none=True, operation_id="check_health")
def check_health(request: HttpRequest) -> Health:
    """Return 200 if reports can be written. `status` is temporarily `clock_skew` after the clock is set back."""
    health.check_engine()
    if disk_warning := health.get_disk_warning():
        raise UnavailableError(disk_warning)
    Tenant.objects.exists()
    warning = health.get_clock_warning()
    return Health(status="clock_skew", detail=warning) if warning else Health()


@router.get("/alive", response=Health, exclude_none=True, operation_id="check_alive")
def check_liveness(request: HttpRequest) -> Health:
    """Return 200 if this process responds, even if a database is down: restarting the process would not fix that."""
    return Health()


def render_metrics(request: ASGIRequest) -> HttpResponse:
    """Render Prometheus metrics. They cover all tenants, so `METRICS_TOKEN` is required instead of a tenant token."""
    if not (settings.METRICS_TOKEN and constant_time_compare(get_bearer_token(request), settings.METRICS_TOKEN)):
        raise UnauthenticatedError(
            "unauthenticated", "Set CORDON_METRICS_TOKEN on the server, and send it as the token."
        )
    return HttpResponse(metrics.render_metrics(), prometheus_client.CONTENT_TYPE_LATEST)


def reject_oauth(request: HttpRequest) -> HttpResponse:
    """Answer the requests that an OAuth-capable MCP client makes after a 401, with an RFC 6749 error that it shows."""
    description = (
        "Cordon does not use OAuth: the token is missing, wrong or disabled. "
        "Get one on the tenant's Connect page, and send it as `Authorization: Bearer TOKEN`."
    )
    return JsonResponse({"error": "invalid_client", "error_description": description}, status=404)
