"""MCP tools that remember and recall."""

from pydantic import BaseModel, Field

from memory.api.mcp.recovery_hints import CLAIM_REASON_HINTS
from memory.api.mcp.tool import Tool
from memory.services import memories
from memory.services.caller import AGENTS, Caller
from memory.services.recall.documents import DocumentKind
from memory.services.schemas import OutputTime

DEFAULT_MAX_TOKENS = 8000


class Remembered(memories.MemoryAnswer):
    advice: str | None


class RecallInput(memories.RecallQuery):
    max_tokens: int = Field(default=DEFAULT_MAX_TOKENS, ge=1)


class RecalledItem(BaseModel):
    fact: str
    kind: DocumentKind
    subject: str
    text: str
    score: float
    stale: bool
    disputed: bool
    approved_by: list[str]
    writer: str
    source: str
    effective_at: OutputTime


class Recalled(BaseModel):
    items: list[RecalledItem]
    warnings: list[str]


def _remember(caller: Caller, payload: memories.MemoryIn) -> dict[str, object]:
    answer = memories.create_memory(caller, payload)
    return dict(answer) | {"advice": answer.reason and CLAIM_REASON_HINTS[answer.reason]}


TOOLS = (
    Tool(
        "recall",
        "Ask the memory a question in plain words. Returns believed memories, facts, notes and playbooks, best first. "
        "Check a stale or disputed one before you act on it.",
        RecallInput,
        Recalled,
        memories.recall_items,
    ),
    Tool(
        "remember",
        "Store one self-contained statement for later `recall`. Give a `key` to what can change, such as a preference.",
        memories.MemoryIn,
        Remembered,
        _remember,
        AGENTS,
    ),
)
