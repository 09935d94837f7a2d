"""Shared code for tenant pages: the membership check, the request context and htmx responses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, Concatenate

from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django.utils.safestring import SafeString
from django_htmx.http import trigger_client_event

from memory.accounts.models import Membership, Tenant
from memory.domain.errors import InvalidInputError
from memory.services import health
from memory.services.caller import Caller
from memory.services.item_counts import CountedPage
from memory.services.overview import Overview, get_overview
from memory.services.schemas import InputSchema
from memory.services.temporal_queries import BitemporalQuery
from memory.views.error_middleware import build_error_response
from memory.views.time_filter import REWINDABLE_URL_NAMES, TimeFilter, build_time_filter


@dataclass
class TenantRequest:
    """A member's request for one of a tenant's pages."""

    request: HttpRequest
    member: Membership
    memberships: list[Membership]

    @property
    def tenant(self) -> Tenant:
        return self.member.tenant

    @cached_property
    def caller(self) -> Caller:
        return self.member.build_caller()

    @cached_property
    def overview(self) -> Overview:
        return get_overview(self.caller)

    @cached_property
    def is_worker_alive(self) -> bool:
        return health.is_worker_alive()

    @property
    def is_archiving_failing(self) -> bool:
        return health.is_unarchived(self.tenant.graph)

    @cached_property
    def disk_warning(self) -> str | None:
        return health.get_disk_warning()

    @cached_property
    def clock_warning(self) -> str | None:
        return health.get_clock_warning()

    @property
    def page_state(self) -> str:
        return format_page_state(self.tenant, self.overview.version, self.is_worker_alive)

    @cached_property
    def params(self) -> dict[str, str]:
        """The non-empty form fields of a POST, or the non-empty query parameters of any other request."""
        fields = self.request.POST if self.request.method == "POST" else self.request.GET
        return {name: str(value) for name, value in fields.items() if value}

    @cached_property
    def time_filter(self) -> TimeFilter:
        resolver_match = self.request.resolver_match
        if not (resolver_match and resolver_match.url_name in REWINDABLE_URL_NAMES):
            return TimeFilter()
        return build_time_filter(self._parse_fields(BitemporalQuery, self.params), self.params, self.overview.now)

    @property
    def can_write(self) -> bool:
        """Whether the page may offer a coordinator's actions. They act on the present, so a rewound page has none."""
        return self.caller.is_coordinator and not self.time_filter.is_active

    def parse[I: InputSchema](self, model: type[I], **overrides: object) -> I:
        """Parse `model` from `params` and `overrides`. A time without an offset is in the tenant's time zone."""
        params = {name: value for name, value in self.params.items() if name not in self.time_filter.ignored_names}
        return self._parse_fields(model, params, **overrides)

    def _parse_fields[I: InputSchema](self, model: type[I], params: dict[str, str], /, **overrides: object) -> I:
        fields = {name: value for name, value in params.items() if name in model.model_fields}
        return model.parse(fields | overrides, strict=False, zone=lambda: self.overview.policy.time_zone)

    def render_page(self, template: str, page: CountedPage[Any], **context: Any) -> HttpResponse:
        """Render `template` with `page.items` as `items`, and the variables of partials/pager.html."""
        return self.render(template, items=page.items, cursor=page.next_cursor, total_count=page.total_count, **context)

    def render(self, template: str, **context: Any) -> HttpResponse:
        return HttpResponse(self.render_fragment(template, **context))

    def render_fragment(self, template: str, **context: Any) -> SafeString:
        base_context = {
            "tenant_request": self,
            "tenant": self.tenant,
            "policy": self.overview.policy,
            "now": self.overview.now,
            "time_filter": self.time_filter,
        }
        with timezone.override(self.overview.policy.time_zone):
            return render_to_string(template, base_context | context, self.request)


def add_saved_event(response: HttpResponse, message: str = "") -> HttpResponse:
    """Add the `saved` client event to `response`. The page then refreshes, and shows `message` if there is one."""
    return trigger_client_event(response, "saved", {"message": message} if message else {})


def build_success_response(message: str) -> HttpResponse:
    """Return an empty response, which removes the form, with the `saved` event."""
    return add_saved_event(HttpResponse(""), message)


def build_no_content_response(message: str = "") -> HttpResponse:
    """Return a 204 response, which keeps the form, with the `saved` event."""
    return add_saved_event(HttpResponse(status=204), message)


def format_page_state(tenant: Tenant, version: int, is_worker_alive: bool) -> str:
    """Return the string that an open page compares to detect that it is out of date."""
    return f"{tenant.graph}/{version}/{is_worker_alive:d}"


def require_tenant_member[**P](
    view: Callable[Concatenate[TenantRequest, P], HttpResponse],
) -> Callable[..., HttpResponse]:
    """Decorate `view` to receive a `TenantRequest`. Non-members get 404, so that they cannot enumerate tenants."""

    @wraps(view)
    def call_view(request: HttpRequest, slug: str, *args: P.args, **kwargs: P.kwargs) -> HttpResponse:
        if not request.user.is_authenticated:
            # With a redirect, htmx would swap the sign-in form into the page and discard the user's input.
            is_htmx_request = "HX-Request" in request.headers
            return HttpResponse(status=401) if is_htmx_request else redirect_to_login(request.get_full_path())
        memberships = list(Membership.objects.filter_active().filter(user=request.user))
        member = next((member for member in memberships if member.tenant.slug == slug), None)
        if member is None:
            raise Http404
        tenant_request = TenantRequest(request, member, memberships)
        if request.method == "GET":
            # Load the overview first, so that the page's version is never newer than its content.
            tenant_request.overview  # noqa: B018
        try:
            response = view(tenant_request, *args, **kwargs)
        except InvalidInputError as error:
            # The middleware handles other errors. It has no policy, which field labels depend on.
            response = build_error_response(request, error, tenant_request.overview.policy)
        add_never_cache_headers(response)
        return response

    return call_view
