"""Views that belong to no tenant: the home redirect and the published signing keys."""

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render

from memory.accounts import signing_keys
from memory.accounts.models import Membership


@login_required
def show_home(request: HttpRequest) -> HttpResponse:
    """Redirect to the inbox of the first tenant that the user joined."""
    membership = Membership.objects.filter_active().filter(user=request.user.pk).order_by("pk").first()
    return redirect(membership.tenant) if membership else render(request, "no_tenant.html")


def list_published_keys(request: HttpRequest) -> JsonResponse:
    """Return the public keys for verifying grants and evidence, as a JWKS. No authentication is required."""
    return JsonResponse(signing_keys.build_key_set())
