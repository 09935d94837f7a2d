"""Pages for requests that Django itself refuses with 403."""

from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import REASON_NO_CSRF_COOKIE
from django.shortcuts import render
from django.utils.http import url_has_allowed_host_and_scheme


def show_permission_denied(request: HttpRequest, exception: Exception) -> HttpResponse:
    is_admin_page = request.resolver_match is not None and request.resolver_match.app_name == "admin"
    return render(request, "403.html", {"is_admin_page": is_admin_page}, status=403)


def show_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Explain a failed CSRF check. An htmx request gets plain text, which the page shows without losing its input."""
    if reason.startswith(("Origin checking", "Referer checking")):
        explanation = "It did not come from this server's own address."
    elif reason == REASON_NO_CSRF_COOKIE:
        explanation = "Your browser did not send Cordon's cookie. It may have been cleared, or cookies may be blocked."
    else:
        explanation = "The page is too old, as happens when you sign in again in another tab."
    if "HX-Request" in request.headers:
        message = f"Nothing was saved. {explanation} Copy what you typed, and reload the page."
        return HttpResponse(message, "text/plain; charset=utf-8", 403)
    referrer = request.headers.get("Referer", "")
    form_url = referrer if url_has_allowed_host_and_scheme(referrer, request.get_host()) else None
    return render(request, "403_csrf.html", {"explanation": explanation, "form_url": form_url}, status=403)
