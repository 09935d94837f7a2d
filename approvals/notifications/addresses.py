"""Validates a target's address, and describes it without its secrets."""

import re
from typing import Literal

import httpx
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from approvals.notifications import apprise_sender, http_requests
from approvals.notifications.errors import DeliveryError
from approvals.notifications.models import SlackApp, Target
from memory.domain.errors import InvalidInputError

type TargetKind = Literal["email", "webhook", "slack", "apprise"]

_SLACK_CHANNEL = re.compile(r"(?:#|slack:#?)([\w-]{1,80})")
_SLACK_CHANNEL_ID = re.compile(r"[CG][A-Z0-9]{8,}")


def parse_address(slug: str, address: str) -> tuple[TargetKind, str]:
    """Return the kind and the normalized form of `address`, for the tenant `slug`. Raise `InvalidInputError`."""
    scheme, separator, remainder = (address := address.strip()).partition("://")
    try:
        if match := _SLACK_CHANNEL.fullmatch(address):
            return "slack", _parse_slack_channel(slug, match[1])
        if not separator:
            return "email", _validate_email_address(address)
        if scheme.lower() in ("http", "https"):
            return "webhook", _validate_webhook_url(address)
        if scheme.lower() in apprise_sender.SERVICE_NAMES:
            return "apprise", _validate_apprise_url(f"{scheme.lower()}://{remainder}")
    except (DeliveryError, httpx.InvalidURL, ValueError) as error:
        raise InvalidInputError({"address": str(error)}) from None
    schemes = ", ".join(["https", "http", *apprise_sender.SERVICE_NAMES])
    raise InvalidInputError({"address": f"a URL's scheme must be one of: {schemes}"})


def is_same_address(target: Target, kind: TargetKind, address: str) -> bool:
    if target.kind != kind:
        return False
    if kind == "webhook":
        first_url, second_url = httpx.URL(target.address), httpx.URL(address)
        return (first_url.scheme, first_url.netloc, first_url.raw_path) == (
            second_url.scheme,
            second_url.netloc,
            second_url.raw_path,
        )
    return target.address.casefold() == address.casefold() if kind == "email" else target.address == address


def format_address(target: Target) -> str:
    """Return the address for an admin. All of an Apprise URL can be secret, even a topic."""
    return f"{target.address.partition('://')[0]}://…" if target.kind == "apprise" else target.address


def format_destination(target: Target) -> str:
    """Return as much of the address as every member and agent may read in the log."""
    match target.kind:
        case "webhook":
            return httpx.URL(target.address).host
        case "email":
            return target.address.rpartition("@")[2]
        case "apprise":
            return apprise_sender.SERVICE_NAMES[target.address.partition("://")[0]]
    return target.address


def _parse_slack_channel(slug: str, channel: str) -> str:
    if not SlackApp.objects.filter(tenant__slug=slug).exists():
        raise ValueError("connect Slack before you add a channel")
    return f"slack:{channel}" if _SLACK_CHANNEL_ID.fullmatch(channel) else f"#{channel.lower()}"


def _validate_webhook_url(address: str) -> str:
    url = httpx.URL(address)
    if not url.host:
        raise ValueError("a webhook's URL needs a host")
    http_requests.resolve_allowed_addresses(url)
    return address


def _validate_apprise_url(address: str) -> str:
    if server_url := apprise_sender.find_chosen_server(apprise_sender.create_service(address)):
        http_requests.resolve_allowed_addresses(server_url)
    return address


def _validate_email_address(address: str) -> str:
    try:
        validate_email(address)
    except ValidationError:
        raise ValueError("must be an email address, a #channel, or a URL such as https://…") from None
    if not settings.MAILERS:
        raise ValueError("this server has no mail server; its administrator can set CORDON_EMAIL_URL")
    return address
