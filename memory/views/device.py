"""The team device page. It contains no secrets: its script reads the token from the URL fragment."""

from hashlib import sha256
from pathlib import Path

from django.contrib.staticfiles import finders
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.urls import path, reverse

CACHED_STATIC_FILES = ("cordon.css", "device.css", "device.js", "icon.svg")


def show_device_page(request: HttpRequest) -> HttpResponse:
    return render(request, "memory/teams/device.html")


def render_service_worker(request: HttpRequest) -> HttpResponse:
    """Render the service worker. It embeds a hash of the cached files, so that browsers refetch them after a change."""
    contents = [
        render_to_string("memory/teams/device.html").encode(),
        *(Path(str(finders.find(filename))).read_bytes() for filename in CACHED_STATIC_FILES),
    ]
    context = {
        "version": sha256(b"".join(contents)).hexdigest()[:12],
        "files": [reverse("device"), *map(static, CACHED_STATIC_FILES)],
    }
    return render(request, "memory/teams/device_worker.js", context, "text/javascript")


urlpatterns = [path("", show_device_page, name="device"), path("worker.js", render_service_worker)]
