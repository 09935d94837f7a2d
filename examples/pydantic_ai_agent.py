"""A pydantic-ai agent whose memory is Cordon, over MCP.

pip install "pydantic-ai-slim[mcp,openai]"
CORDON_TOKEN=... python examples/pydantic_ai_agent.py openai:gpt-5 "Checkout is slow. Record that."
"""

import os
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models import Model


def create_agent(model: Model | str) -> Agent:
    url = os.environ.get("CORDON_URL", "http://127.0.0.1:8000")
    headers = {"Authorization": f"Bearer {os.environ['CORDON_TOKEN']}"}
    # The server's instructions describe the workflow: read, lease, report, and request approval before acting.
    cordon = MCPToolset(f"{url}/mcp", headers=headers, include_instructions=True, max_retries=3)
    return Agent(model, toolsets=[cordon])


if __name__ == "__main__":
    print(create_agent(sys.argv[1]).run_sync(sys.argv[2]).output)
