"""`cordon-gate`: a stdio proxy that gates the tool calls of an MCP server."""
