"""A synchronous wrapper around the official MCP client."""

import os
import sys
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth

from tests.support.instance import ROOT


class SyncMcpClient:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def list_tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def start_call(self, tool, /, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def __call__(self, tool, /, **arguments):
        """Call `tool` and return its structured result, which the client validates against the tool's schema."""
        result = self.start_call(tool, **arguments).result()
        assert not result.is_error, result.content
        return result.structured_content

    def call_expecting_error(self, tool, /, **arguments):
        """Call `tool`, assert that it fails, and return the error text."""
        result = self.start_call(tool, **arguments).result()
        assert result.is_error, result.content
        return result.content[0].text


@contextmanager
def connect_mcp(url, token, transport="http", mode="auto"):
    if transport == "http":
        client = Client(f"{url}/mcp", auth=BearerAuth(token), mode=mode)
    else:
        environment = os.environ | {"CORDON_URL": url, "CORDON_TOKEN": token}
        command = StdioServerParameters(command=sys.executable, args=[str(ROOT / "manage.py"), "mcp"], env=environment)
        client = Client(command, mode=mode)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield SyncMcpClient(portal, client)
