"""Calls to Slack's Web API. The SDK is imported on first use, which a server without Slack never pays for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import httpx
from django.conf import settings

from approvals.notifications.errors import DeliveryError
from approvals.notifications.http_requests import TIMEOUT_SECONDS, find_proxy, parse_retry_after

if TYPE_CHECKING:
    from slack_sdk import WebClient

_HINTS = {
    "channel_not_found": "Slack has no such channel. For a private one, invite the app and use the channel's id",
    "not_in_channel": "The app is not in this channel. Invite it with /invite",
    "is_archived": "The channel is archived",
    "ratelimited": "Slack asked for a pause",
    "missing_scope": "The token lacks a scope. Create the app from Cordon's manifest",
    **dict.fromkeys(["invalid_auth", "token_revoked", "account_inactive"], "Slack does not accept the token"),
}


class SlackError(DeliveryError):
    """`code` is the `error` of Slack's response."""

    def __init__(self, code: str, retry_after_seconds: float) -> None:
        super().__init__(f"{_HINTS.get(code, 'Slack refused it')} ({code}).", retry_after_seconds=retry_after_seconds)
        self.code = code


def create_web_client(token: str) -> WebClient:
    from slack_sdk import WebClient

    client = WebClient(token, base_url=settings.SLACK_API_URL, timeout=TIMEOUT_SECONDS, retry_handlers=[])
    # The SDK would use HTTPS_PROXY even for a host in NO_PROXY.
    client.proxy = find_proxy(httpx.URL(settings.SLACK_API_URL))
    return client


@contextmanager
def convert_slack_errors() -> Iterator[None]:
    from slack_sdk.errors import SlackApiError

    try:
        yield
    except SlackApiError as error:
        response = error.response
        code = response.data.get("error") if isinstance(getattr(response, "data", None), dict) else None
        delay = parse_retry_after(getattr(response, "headers", {}))
        raise SlackError(str(code or "invalid_response")[:60], delay) from None
    except OSError as error:
        raise DeliveryError(f"Slack cannot be reached: {getattr(error, 'reason', error)}") from None


def escape_text(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
