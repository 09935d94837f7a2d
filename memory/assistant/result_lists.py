"""List the first items of a tool's result, and say how many more there are and where to find them."""

from collections.abc import Callable, Iterator
from typing import Any

from memory.assistant.tool_client import ToolClient

MAX_LISTED_ITEMS = 10


def list_result_lines(
    tool_client: ToolClient, tool: str, filters: dict[str, Any], format_item: Callable[[Any], str], page_title: str
) -> list[str]:
    """Return a line for each of the first items of `tool` and, if it has more, a line that refers to `page_title`."""
    page = tool_client.call_tool(tool, **filters, limit=MAX_LISTED_ITEMS)
    lines = list(map(format_item, page["items"]))
    return [*lines, *(iter_remainder(tool_client, tool, filters, len(lines), page_title) if page["next"] else ())]


def iter_remainder(
    tool_client: ToolClient, tool: str, filters: dict[str, Any], listed_count: int, page_title: str
) -> Iterator[str]:
    """Yield a line that counts the items of `tool` beyond `listed_count`, if there are any."""
    count = tool_client.call_tool("count", tool=tool, filters=filters)
    if count["total"] > listed_count:
        yield format_remainder(count["total"] - listed_count, page_title, is_exact=count["complete"])


def format_remainder(count: int, page_title: str, *, is_exact: bool = True) -> str:
    return f"And {'' if is_exact else 'over '}{count} more: see the {page_title} page."
