"""Count the items of a paged list. Counting stops at MAX_COUNTED_ITEMS, so its cost does not grow with the list."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from memory.services.schemas import Paging

MAX_COUNTED_ITEMS = 500


@dataclass(frozen=True)
class ItemCount:
    """The length of a list or, unless `is_exact`, a number that its length exceeds."""

    value: int
    is_exact: bool = True

    def __str__(self) -> str:
        return f"{self.value:,}" if self.is_exact else f"more than {self.value:,}"


class CountedPage[T](NamedTuple):
    """A page of a list. `total_count` is None if the page is the whole list."""

    items: list[T]
    next_cursor: int | str | None
    total_count: ItemCount | None


def count_items(items: Iterable[object]) -> ItemCount:
    count = sum(1 for _ in islice(items, MAX_COUNTED_ITEMS + 1))
    return ItemCount(min(count, MAX_COUNTED_ITEMS), count <= MAX_COUNTED_ITEMS)


def take_offset_page[T](items: Iterable[T], paging: Paging) -> CountedPage[T]:
    """Return `paging.limit` of `items` from the offset `paging.cursor`. Counting starts at that offset."""
    start, end = paging.cursor, paging.cursor + paging.limit
    max_count = max(start + MAX_COUNTED_ITEMS, end)
    loaded_items = list(islice(items, max_count + 1))
    has_more = len(loaded_items) > end
    total_count = ItemCount(min(len(loaded_items), max_count), len(loaded_items) <= max_count)
    return CountedPage(loaded_items[start:end], end if has_more else None, total_count if has_more or start else None)
