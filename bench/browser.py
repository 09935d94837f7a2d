"""HTTP and WebSocket clients for the console, signed in as an operator."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from websockets.sync.client import ClientConnection, connect

from tests.support.instance import CordonInstance


def sign_in(instance: CordonInstance) -> httpx.Client:
    browser = httpx.Client(base_url=instance.url, timeout=120)
    token = re.findall(r'csrfmiddlewaretoken" value="(\w+)', browser.get("/accounts/login/").text)[0]
    browser.post(
        "/accounts/login/", data={"login": "admin", "password": instance.password, "csrfmiddlewaretoken": token}
    )
    browser.headers["X-CSRFToken"] = browser.cookies["csrftoken"]
    return browser


def build_socket_options(browser: httpx.Client, slug: str) -> dict[str, Any]:
    origin = str(browser.base_url).rstrip("/")
    cookies = "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
    return {
        "uri": f"{origin.replace('http', 'ws')}/ws/{slug}/",
        "origin": origin,
        "additional_headers": {"Cookie": cookies},
        "proxy": None,
    }


@contextmanager
def open_websocket(browser: httpx.Client, slug: str) -> Iterator[ClientConnection]:
    with connect(**build_socket_options(browser, slug)) as socket:
        socket.recv()
        yield socket
