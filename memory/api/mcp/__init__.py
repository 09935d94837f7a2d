"""MCP tools for language models. No tool decides approvals, promotes facts or revokes sources."""
