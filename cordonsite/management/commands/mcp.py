"""Relay MCP between standard input and output and a running Cordon."""

import asyncio
import os
from argparse import ArgumentParser
from typing import Any

import httpx2
from django.conf import settings
from django.core.management import BaseCommand, CommandError
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from memory.api.mcp.recovery_hints import format_tool_error
from memory.api.mcp.tool_registry import INSTRUCTIONS
from memory.domain.errors import UnavailableError
from memory.services.schemas import MAX_WAIT_SECONDS


class Command(BaseCommand):
    help = "Serve MCP over stdio, as the holder of a token. Cordon must be running."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--token", help="CORDON_TOKEN is safer, since other users can list arguments.")
        parser.add_argument("--url", help="Or CORDON_URL. By default, the instance on this data directory.")

    def handle(self, *, token: str | None, url: str | None, **options: Any) -> None:
        token = (token or os.environ.get("CORDON_TOKEN", "")).strip()
        if not token:
            raise CommandError("Set CORDON_TOKEN to an agent's token.")
        asyncio.run(_run_relay((url or os.environ.get("CORDON_URL") or settings.PUBLIC_URL).rstrip("/"), token))


async def _run_relay(url: str, token: str) -> None:
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=MAX_WAIT_SECONDS + 30) as http:
        await _check_token(http, url)
        transport = streamable_http_client(f"{url}/mcp", http_client=http, keep_open_on_network_error=True)
        async with (
            Client(transport, mode=MODERN_PROTOCOL_VERSIONS[-1], validate_tool_results=False) as client,
            stdio_server() as (read_stream, write_stream),
        ):
            server = _build_proxy_server(client)
            await server.run(read_stream, write_stream, server.create_initialization_options())


async def _check_token(http: httpx2.AsyncClient, url: str) -> None:
    try:
        response = await http.get(f"{url}/api/v1/me")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise CommandError(f"Cordon does not answer at {url}. Is it running? ({error})") from None
    if response.status_code == httpx2.codes.UNAUTHORIZED:
        raise CommandError(f"Cordon at {url} does not know this token, or it has been disabled.")


def _build_proxy_server(client: Client) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=(await client.list_tools()).tools)

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return await client.call_tool(call.name, call.arguments)
        except MCPError as error:
            unavailable = UnavailableError(
                f"Cordon did not take the call: {error}. It may be down, or this token disabled."
            )
            return types.CallToolResult(content=[types.TextContent(text=format_tool_error(unavailable))], is_error=True)

    return Server("cordon", instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool)
