"""The URLconf of the API dispatcher. Pages have their own, in `cordonsite.urls`."""

from django.urls import path, re_path

from memory.api import public_views
from memory.api.mcp.http import serve_mcp
from memory.api.ninja_api import build_api

api = build_api()

_OAUTH_DOCUMENT = "oauth-protected-resource|oauth-authorization-server|openid-configuration"

urlpatterns = [
    path("api/v1/", api.urls),
    re_path(r"^mcp/?$", serve_mcp),
    path("metrics", public_views.render_metrics, name="metrics"),
    re_path(rf"^(?:mcp/)?\.well-known/(?:{_OAUTH_DOCUMENT})(?:/mcp/?)?$", public_views.reject_oauth, name="oauth"),
    re_path(r"^(?:register|authorize|token)$", public_views.reject_oauth, name="oauth"),
]

PUBLIC_URL_NAMES = {"check_health", "check_liveness", "openapi-json", "metrics", "oauth"}
