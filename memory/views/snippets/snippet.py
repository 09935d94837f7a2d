"""The snippet type, and the formats that several snippets share."""

import json
import shlex
from typing import Any, NamedTuple


class Snippet(NamedTuple):
    """`install_command` is to be run in a checkout of Cordon."""

    title: str
    instructions: str
    text: str
    install_command: str = ""
    warning: str = ""


def format_install_command(extra: str = "") -> str:
    return f"pip install './client[{extra}]'" if extra else "pip install ./client"


def format_python_script(url: str, token: str, body: str, extra_import: str = "") -> str:
    """Return a script that creates the client `cordon` and then runs `body`."""
    imports = f"from cordon_client import Cordon\n{extra_import}".rstrip()
    return f"{imports}\n\ncordon = Cordon({url!r}, {token!r})\n\n{body}"


def format_curl_command(url: str, token: str, body: dict[str, Any]) -> str:
    return (
        f"curl {shlex.quote(url)} \\\n"
        f"  -H {shlex.quote(f'Authorization: Bearer {token}')} \\\n"
        f"  -d {shlex.quote(json.dumps(body, ensure_ascii=False))}"
    )


def format_mcp_config(server_config: dict[str, Any], server_name: str = "cordon") -> str:
    return json.dumps({"mcpServers": {server_name: server_config}}, indent=2)
