"""Send a message to one of the allowed Apprise services."""

import sys
from contextvars import ContextVar
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

import httpx

from approvals.notifications import http_requests
from approvals.notifications.errors import DeliveryError
from approvals.notifications.message_builder import Message, neutralize_chat_markup

if TYPE_CHECKING:
    from apprise import NotifyBase

SERVICE_NAMES = {
    "ntfy": "ntfy",
    "ntfys": "ntfy",
    "pover": "Pushover",
    "tgram": "Telegram",
    "workflows": "Teams",
    "pagerduty": "PagerDuty",
    "twilio": "Twilio SMS",
    "vonage": "Vonage SMS",
}
# Other parameters can read a local file, fetch a URL, turn off TLS verification or change how text is interpreted.
ALLOWED_PARAMETERS = frozenset(
    "to from token auth mode priority sound expire interval silent topic thread region severity group class "  # noqa: SIM905
    "pa route routeid sig id api-version".split()
)

_errors = ContextVar[list[DeliveryError]]("apprise_errors")


def create_service(address: str) -> NotifyBase:
    """Parse `address`. Raise `DeliveryError` unless it is a valid URL of an allowed service."""
    import apprise

    scheme, query = address.partition("://")[0], address.partition("?")[2]
    # Apprise also separates parameters with semicolons.
    names = {name for name, _ in parse_qsl(query.replace(";", "&"), keep_blank_values=True)}
    if refused_names := sorted(names - ALLOWED_PARAMETERS):
        raise DeliveryError(f"The parameter {refused_names[0][:40]} is not allowed.")
    asset = apprise.AppriseAsset(app_id="Cordon", app_desc="Cordon", image_url_mask="", async_mode=False)
    service = apprise.Apprise.instantiate(address, asset=asset) if scheme in SERVICE_NAMES else None
    if service is None or not getattr(service, "targets", getattr(service, "topics", True)):
        raise DeliveryError(f"It is not a complete {SERVICE_NAMES.get(scheme, scheme)} URL. See docs/notifications.md.")
    if _is_ntfy_fallback(service, address):
        raise DeliveryError("The ntfy server's host or port is not valid. For ntfy.sh, use ntfys://TOPIC.")
    _replace_http_library(type(service).__module__)
    return service


def find_chosen_server(service: NotifyBase) -> httpx.URL | None:
    """Return the server that the URL of `service` names, or None if the service has a fixed one."""
    if not (type(service).__name__ == "NotifyWorkflows" or getattr(service, "mode", None) == "private"):
        return None
    return httpx.URL(scheme="https" if service.secure else "http", host=service.host.strip("[]"), port=service.port)


def send_notification(address: str, message: Message, *, is_urgent: bool) -> None:
    import apprise

    service = create_service(address)
    if hasattr(service, "click"):
        service.click = message.most_specific_url
    if is_urgent and address.startswith("ntfy") and "priority=" not in address:
        vars(service)["priority"] = "high"
    title, body = _fit_text(service, message)
    errors: list[DeliveryError] = []
    _errors.set(errors)
    notify_type = apprise.NotifyType.FAILURE if is_urgent else apprise.NotifyType.WARNING
    if not apprise.Apprise(service, asset=service.asset).notify(body, title, notify_type, apprise.NotifyFormat.TEXT):
        raise errors[0] if errors else DeliveryError("The service refused the message.")


def _is_ntfy_fallback(service: NotifyBase, address: str) -> bool:
    """Return whether Apprise has replaced an invalid server in `address` with the public ntfy.sh."""
    authority, _, path = address.partition("://")[2].partition("?")[0].partition("/")
    host = authority.rpartition("@")[2].lower()
    is_public_ntfy = type(service).__name__ == "NotifyNtfy" and vars(service)["mode"] == "cloud"
    return is_public_ntfy and host != "ntfy.sh" and bool(path or ":" in host)


def _fit_text(service: NotifyBase, message: Message) -> tuple[str, str]:
    """Return a title and a body within the limits of `service`. However short the body, it has a whole link."""
    title, body, url = (
        neutralize_chat_markup(message.title),
        neutralize_chat_markup(message.body),
        message.most_specific_url,
    )
    title_length = service.title_maxlen
    # Escaping can lengthen the text.
    body_length = service.body_maxlen if service.body_maxlen <= 200 else service.body_maxlen * 4 // 5
    if title_length <= 0:
        title, body = "", f"{title}\n{body}"
    # The limit of ntfy is in bytes, and it turns a longer body into an attachment.
    is_byte_limit = type(service).__name__ == "NotifyNtfy"
    if len(body.encode() if is_byte_limit else body) > body_length:
        text, text_length = body.replace(f"{url}\n", ""), max(body_length - len(url) - 4, 0)
        text = text.encode()[:text_length].decode(errors="ignore") if is_byte_limit else text[:text_length]
        # Half of another item's link would lead nowhere.
        head, _, last_line = text.rpartition("\n")
        body = f"{f'{head}\n' if head and url[:4].startswith(last_line[:4]) else text}...\n{url}"
    return title[:title_length], body


@cache
def _replace_http_library(module_name: str) -> None:
    """Make a service's module send through `http_requests`. Apprise has no hook for addresses or responses."""
    module = vars(sys.modules[module_name])
    library = module["requests"]
    module["requests"] = SimpleNamespace(
        post=_post_request, codes=library.codes, RequestException=library.RequestException
    )


def _post_request(url: str, *, data: Any = None, auth: tuple[str, str] | None = None, **options: Any) -> httpx.Response:
    body: dict[str, Any] = {"data": data} if isinstance(data, dict) else {"content": data}
    request = httpx.Request("POST", url, headers=options.get("headers"), params=options.get("params"), **body)
    try:
        return http_requests.send_request(
            next(httpx.BasicAuth(auth[0], auth[1] or "").auth_flow(request)) if auth else request, read_body=True
        )
    except DeliveryError as error:
        _errors.get().append(error)
        raise
