"""Snippets that gate an agent's tool calls."""

import json
from secrets import token_hex

from memory.services.schemas import MAX_WAIT_SECONDS
from memory.views.snippets.snippet import (
    Snippet,
    format_curl_command,
    format_install_command,
    format_mcp_config,
    format_python_script,
)

# The server must deny an undecided call before Claude Code's timeout.
HOOK_WAIT_SECONDS = 570
HOOK_TIMEOUT_SECONDS = 600
OUTCOME_HOOK_TIMEOUT_SECONDS = 10

_DECORATOR_EXAMPLE = """\
@cordon.gate
def refund(order: str, amount: int) -> str:
    return f'Refunded {amount} on order {order}'

print(refund('7781', 120))"""

# The title, the client's extra, the import and the usage.
_FRAMEWORKS = (
    (
        "pydantic-ai",
        "pydantic-ai",
        "from cordon_client.pydantic_ai import CordonGate\nfrom pydantic_ai import Agent",
        "agent = Agent(model, capabilities=[CordonGate(cordon)])",
    ),
    (
        "LangChain",
        "langchain",
        "from cordon_client.langchain import CordonMiddleware\nfrom langchain.agents import create_agent",
        "agent = create_agent(model, tools, middleware=[CordonMiddleware(cordon)])",
    ),
    (
        "OpenAI Agents",
        "openai-agents",
        "from cordon_client.openai_agents import gate_agent",
        "agent = gate_agent(agent, cordon)",
    ),
)


def build_gate_snippets(url: str, token: str) -> list[Snippet]:
    call = {"id": token_hex(4), "tool": "refund", "args": {"order": "7781", "amount": 120}, "wait": MAX_WAIT_SECONDS}
    proxy_config = {
        "command": "cordon-gate",
        "args": ["--", "COMMAND", "ARGUMENT"],
        "env": {"CORDON_URL": url, "CORDON_TOKEN": token},
    }
    return [
        Snippet(
            "Python function",
            "Run this script. The function runs only once a rule or a person has allowed the call.",
            format_python_script(url, token, _DECORATOR_EXAMPLE),
            format_install_command(),
        ),
        *(
            Snippet(
                title,
                "Add this to your program. It gates the agent's tools.",
                format_python_script(url, token, usage, imports),
                format_install_command(extra),
            )
            for title, extra, imports, usage in _FRAMEWORKS
        ),
        Snippet(
            "curl",
            f"Waits up to {MAX_WAIT_SECONDS} seconds for a decision. On “pending”, send it again. "
            "On “allow”, run the tool with the returned args.",
            format_curl_command(f"{url}/api/v1/tool-calls", token, call),
        ),
        Snippet(
            "Claude Code",
            "Merge this into .claude/settings.local.json, and keep that file out of version control. "
            "Cordon then decides every tool call. To gate only some, set each matcher to a pattern such as Bash|Write.",
            _format_hook_settings(url, token),
            warning="It needs Claude Code 2.1.295 or later. An earlier version lets calls go on while Cordon is down.",
        ),
        Snippet(
            "Any MCP server",
            "In your MCP host's configuration, put this in place of a server's entry. "
            "COMMAND and ARGUMENT are what started that server.",
            format_mcp_config(proxy_config, "gated-server"),
            format_install_command(),
        ),
    ]


def _format_hook_settings(url: str, token: str) -> str:
    hook_url = f"{url}/api/v1/hooks/claude-code"
    outcome_hook = {
        "type": "http",
        "url": hook_url,
        "headers": {"Authorization": f"Bearer {token}"},
        "timeout": OUTCOME_HOOK_TIMEOUT_SECONDS,
    }
    gate_hook = outcome_hook | {
        "url": f"{hook_url}?wait={HOOK_WAIT_SECONDS}",
        "timeout": HOOK_TIMEOUT_SECONDS,
        "onFailure": "block",
    }
    hooks = {"PreToolUse": gate_hook, "PostToolUse": outcome_hook, "PostToolUseFailure": outcome_hook}
    return json.dumps(
        {"hooks": {event: [{"matcher": "*", "hooks": [hook]}] for event, hook in hooks.items()}}, indent=2
    )
