"""A stdio MCP server with the refund tool."""

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from tests.gate import refund_tool

server = MCPServer("shop")


@server.tool()
def refund(order_id: str, amount: int, express: bool = False) -> str:
    try:
        return refund_tool.refund(order_id, amount, express)
    except RuntimeError as error:
        raise ToolError(str(error)) from error


server.run()
