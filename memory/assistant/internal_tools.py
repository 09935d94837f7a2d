"""Read-only tools that only the rule-based assistant calls. They are tools so that `ToolClient` records these reads."""

from typing import Any

from pydantic import BaseModel, Field

from memory.api.mcp.tool import Tool
from memory.api.mcp.tool_registry import get_tools_for_caller
from memory.domain.names import Name
from memory.services import leases, mentions
from memory.services.caller import Caller
from memory.services.schemas import MAX_PAGE_SIZE, InputSchema, Page

MAX_COUNTED_ITEMS = 200


class CountQuery(InputSchema):
    tool: str
    filters: dict[str, Any]


class ItemCount(BaseModel):
    total: int
    complete: bool = Field(description="If false, `total` is a lower bound.")


class OverdueQuery(InputSchema):
    subject: Name | None = None


def _list_overdue_leases(caller: Caller, query: OverdueQuery) -> Page[leases.LeaseView]:
    """Return every red lease, and then every amber one."""
    items: list[leases.LeaseView] = []
    cursor: str | None = "0"
    while cursor is not None:
        arguments = {"subject": query.subject, "cursor": cursor, "limit": MAX_PAGE_SIZE}
        page = leases.list_leases(caller, leases.LeaseQuery.parse(arguments, strict=False))
        items, cursor = items + page.items, page.next
    return Page(items=[lease for welfare in ("red", "amber") for lease in items if lease.welfare == welfare], next=None)


def _count_items(caller: Caller, query: CountQuery) -> ItemCount:
    tool = get_tools_for_caller(caller)[query.tool]
    arguments = tool.input_model.parse(query.filters | {"limit": MAX_COUNTED_ITEMS}, strict=False)
    result = dict(tool.handler(caller, arguments))
    total = sum(len(field) for field in result.values() if isinstance(field, list))
    return ItemCount(total=total, complete=result.get("complete", result.get("next") is None))


INTERNAL_TOOLS = {
    tool.name: tool
    for tool in (
        Tool("names", "Find names in a text.", mentions.MentionQuery, mentions.Mentions, mentions.find_mentions),
        Tool("overdue", "List overdue leases.", OverdueQuery, Page[leases.LeaseView], _list_overdue_leases),
        Tool("count", "Count the items that a list tool has.", CountQuery, ItemCount, _count_items),
    )
}
