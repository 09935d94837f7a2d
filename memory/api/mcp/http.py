"""MCP over streamable HTTP. The transport is stateless, so any web process can handle any request."""

from typing import Any

from django.conf import settings
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from pydantic_core import from_json

from memory.api.authentication import AuthenticatedRequest
from memory.api.mcp.recovery_hints import format_tool_error
from memory.api.mcp.tool import Tool
from memory.api.mcp.tool_listing import list_useful_tools
from memory.api.mcp.tool_registry import INSTRUCTIONS, call_tool, get_tools_for_caller
from memory.api.serialization import AsgiResponse, to_domain_error
from memory.api.thread_pool import run_for_tenant
from memory.domain.errors import InvalidInputError
from memory.services.caller import Caller

# Host validation is unnecessary: every request needs a token, which a DNS rebinding page does not have.
_SECURITY_SETTINGS = TransportSecuritySettings(validate_host=False, allowed_origins=settings.CSRF_TRUSTED_ORIGINS)


async def serve_mcp(request: AuthenticatedRequest) -> AsgiResponse:
    """Pass the request, whose body the dispatcher has already read, to the MCP library."""
    unread_messages = [{"type": "http.request", "body": request.body}]

    async def run_session(scope: dict[str, Any], receive: Any, send: Any) -> None:
        async def receive_message() -> Any:
            return unread_messages.pop() if unread_messages else await receive()

        manager = StreamableHTTPSessionManager(
            _server, json_response=True, stateless=True, security_settings=_SECURITY_SETTINGS
        )
        async with manager.run():
            await manager.handle_request(scope | {"caller": request.auth}, receive_message, send)

    return AsgiResponse(run_session)


async def _list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
    caller = _get_caller(context)
    try:
        tools = await run_for_tenant(caller, list_useful_tools, caller)
    except Exception as error:
        raise MCPError(types.INTERNAL_ERROR, format_tool_error(to_domain_error(error))) from error
    return types.ListToolsResult(tools=[_build_tool_definition(tool) for tool in tools])


async def _call_tool(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
    caller = _get_caller(context)
    tools = get_tools_for_caller(caller)
    try:
        if params.name not in tools:
            names = ", ".join(tool.name for tool in await run_for_tenant(caller, list_useful_tools, caller))
            raise InvalidInputError({"name": f"this token has no such tool. Use one of: {names}"})
        result = await call_tool(caller, tools[params.name], params.arguments or {})
    except Exception as error:
        return types.CallToolResult(
            content=[types.TextContent(text=format_tool_error(to_domain_error(error)))], is_error=True
        )
    return types.CallToolResult(content=[types.TextContent(text=result)], structured_content=from_json(result))


def _get_caller(context: ServerRequestContext[Any]) -> Caller:
    assert context.request
    caller: Caller = context.request.scope["caller"]
    return caller


def _build_tool_definition(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
        output_schema=tool.output_schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only, destructive_hint=tool.destructive, open_world_hint=False
        ),
    )


_server = Server(
    "cordon",
    instructions=INSTRUCTIONS,
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
    # No argument is sent in a header. Without this, every call would list the tools to determine that.
    get_tool_input_schema=lambda name: None,
)
