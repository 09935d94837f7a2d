"""Snippets that add Cordon's own MCP server to a host."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from django.conf import settings

from memory.views.snippets.snippet import Snippet, format_mcp_config

# The version is pinned because the bridge receives the token, and npx would otherwise run each new release.
BRIDGE_PACKAGE = "mcp-remote@0.18.3"


def build_mcp_snippets(url: str, token: str) -> list[Snippet]:
    http_config = {"type": "http", "url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {token}"}}
    stdio_config = {
        "command": str(settings.PROGRAM),
        "args": ["mcp"],
        "env": {"CORDON_URL": url, "CORDON_TOKEN": token},
    }
    return [
        Snippet(
            "MCP over HTTP",
            "For a host that speaks HTTP. Then ask the model to call briefing, and to report something.",
            format_mcp_config(http_config),
        ),
        Snippet(
            "MCP over stdio",
            "For a host on this server that only starts commands. The path is that of this installation.",
            format_mcp_config(stdio_config),
        ),
        _build_bridge_snippet(url, token),
    ]


def _build_bridge_snippet(url: str, token: str) -> Snippet:
    address = urlsplit(url)
    is_plain_http = address.scheme == "http"
    # Some hosts split an argument at its spaces, so the header's value is in an environment variable.
    arguments = ["-y", BRIDGE_PACKAGE, f"{url}/mcp", "--transport", "http-only", "--header", "Authorization:${AUTH}"]
    config = {
        "command": "npx",
        "args": [*arguments, "--allow-http"] if is_plain_http else arguments,
        "env": {"AUTH": f"Bearer {token}"},
    }
    warning = ""
    if _is_loopback_host(address.hostname or ""):
        warning = (
            f"Another machine cannot reach {address.hostname}. Start Cordon with “up --host 0.0.0.0” and set "
            "CORDON_PUBLIC_URL to an address that it can reach. Then use that address here."
        )
    elif is_plain_http:
        warning = "Plain HTTP sends the token unencrypted. Use it only on a network that you trust."
    return Snippet(
        "MCP from another machine",
        "For a desktop host that only starts commands, such as Claude Desktop. "
        "It needs Node.js there, for the third-party bridge mcp-remote.",
        format_mcp_config(config),
        warning=warning,
    )


def _is_loopback_host(hostname: str) -> bool:
    try:
        return ip_address(hostname).is_loopback
    except ValueError:
        return hostname.rpartition(".")[2] == "localhost"
