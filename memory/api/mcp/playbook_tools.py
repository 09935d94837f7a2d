"""MCP tools for playbooks."""

from memory.api.mcp.tool import Tool
from memory.services import playbooks
from memory.services.caller import AGENTS
from memory.services.schemas import Page
from memory.services.temporal_queries import BitemporalQuery


class PlaybookInput(BitemporalQuery, playbooks.PlaybookNameIn):
    pass


_MOMENT_FIELDS = tuple(BitemporalQuery.model_fields)

TOOLS = (
    Tool(
        "playbooks",
        "List the procedures that people have approved. Read one with `playbook`.",
        playbooks.PlaybookQuery,
        Page[playbooks.PlaybookSummary],
        playbooks.list_playbooks,
        hidden_fields=_MOMENT_FIELDS,
    ),
    Tool(
        "playbook",
        "Read an approved procedure. If it is `stale`, a fact that it cites has changed: check before you follow it.",
        PlaybookInput,
        playbooks.PlaybookView,
        lambda caller, arguments: playbooks.get_playbook(caller, arguments.name, arguments),
        hidden_fields=_MOMENT_FIELDS,
    ),
    Tool(
        "draft_playbook",
        "Draft a procedure, or a new version of one. It is used only once a person approves it.",
        playbooks.PlaybookIn,
        playbooks.DraftAnswer,
        playbooks.draft_playbook,
        AGENTS,
    ),
)
