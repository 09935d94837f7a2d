"""Makes every HTTP request to an address that a tenant chose: with a deadline, and never to a private address."""

import asyncio
import ipaddress
import socket
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from itertools import count
from urllib.request import getproxies, proxy_bypass

import httpx
from django.conf import settings
from django.utils import timezone

from approvals.notifications.errors import DeliveryError

TIMEOUT_SECONDS = 8
MAX_RESPONSE_BYTES = 65_536

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_request_numbers = count()


def send_request(request: httpx.Request, *, read_body: bool = False) -> httpx.Response:
    """Send `request` and return its successful response. Raise `DeliveryError` for any other result."""
    url, proxy = request.url, find_proxy(request.url)
    addresses = resolve_allowed_addresses(url)
    if not proxy:
        # Connect to a validated IP address, because a second DNS lookup could differ. Retries rotate the addresses.
        request.url = url.copy_with(host=addresses[next(_request_numbers) % len(addresses)])
        request.extensions = {"sni_hostname": url.host}
    try:
        response = asyncio.run(asyncio.wait_for(_fetch_response(request, proxy, read_body), TIMEOUT_SECONDS))
    except TimeoutError:
        raise DeliveryError(f"It did not answer within {TIMEOUT_SECONDS} seconds.") from None
    except (OSError, httpx.HTTPError) as error:
        raise DeliveryError(f"The connection failed: {str(error) or type(error).__name__}") from error
    if response.status_code == HTTPStatus.GONE:
        raise DeliveryError("It answered 410, so nothing more is sent to it.", is_permanent=True)
    if not response.is_success:
        hint = " Redirects are not followed." if response.is_redirect else ""
        delay = parse_retry_after(response.headers)
        raise DeliveryError(f"It answered {response.status_code}.{hint}", retry_after_seconds=delay)
    return response


def parse_retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds in the Retry-After header, which is a number or a date, or 0 if it is neither."""
    # Slack's SDK stores the header under two spellings, so use only the first match.
    value = next((text.strip() for name, text in headers.items() if name.lower() == "retry-after"), "")
    with suppress(ValueError, TypeError):
        return float(value) if value.isdigit() else (parsedate_to_datetime(value) - timezone.now()).total_seconds()
    return 0


def find_proxy(url: httpx.URL) -> str | None:
    """Return the proxy that HTTPS_PROXY or HTTP_PROXY names for `url`, unless NO_PROXY excludes its host."""
    proxy = None if proxy_bypass(url.host) else getproxies().get(url.scheme)
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def resolve_allowed_addresses(url: httpx.URL) -> list[str]:
    """Resolve the host of `url`. Raise `DeliveryError` for a private address, unless the settings allow it."""
    if url.port is not None and not 0 < url.port < 2**16:
        raise DeliveryError(f"The port must be from 1 to 65535, not {url.port}.")
    try:
        address_infos = socket.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    except OSError as error:
        # On some networks, only the proxy can resolve public names.
        if find_proxy(url):
            return []
        raise DeliveryError(f"The host {url.host} cannot be found: {error.strerror}.") from error
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in address_infos))
    if not (settings.ALLOW_PRIVATE_WEBHOOKS or all(map(is_public_address, addresses))):
        raise DeliveryError(
            f"{url.host} is a private address. The server allows those only with CORDON_ALLOW_PRIVATE_WEBHOOKS=1."
        )
    return addresses


def is_public_address(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(address) % 2**32) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast


async def _fetch_response(request: httpx.Request, proxy: str | None, read_body: bool) -> httpx.Response:
    async with httpx.AsyncHTTPTransport(proxy=proxy) as transport:
        response, body = await transport.handle_async_request(request), b""
        if read_body and response.is_success:
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) > MAX_RESPONSE_BYTES:
                    break
        await response.aclose()
    return httpx.Response(response.status_code, headers=response.headers, content=body)
