"""The API's lists with the total that the console's pager shows."""

from collections.abc import Callable, Iterable

from memory.domain.sources.records import Source
from memory.services import facts, notes, sources
from memory.services.caller import Caller
from memory.services.item_counts import MAX_COUNTED_ITEMS, CountedPage, count_items
from memory.services.schemas import Page, Paging


def _add_total_count[T, Q: Paging](page: Page[T], query: Q, iterate: Callable[[Q], Iterable[object]]) -> CountedPage[T]:
    """Return `page`, the result of `query`. If it is partial, count what `iterate` yields from the list's start."""
    if not (page.next or query.cursor):
        return CountedPage(page.items, None, None)
    count_query = query.model_copy(update={"cursor": 0, "limit": MAX_COUNTED_ITEMS})
    return CountedPage(page.items, page.next, count_items(iterate(count_query)))


def list_facts(caller: Caller, query: facts.FactQuery) -> CountedPage[facts.FactView]:
    return _add_total_count(
        facts.list_facts(caller, query),
        query,
        lambda count_query: facts.iterate_matching_facts(query.create_reader(caller), count_query),
    )


def list_disputes(caller: Caller, query: facts.DisputeQuery) -> CountedPage[facts.DisputeView]:
    return _add_total_count(
        facts.list_disputes(caller, query),
        query,
        lambda count_query: facts.iterate_disputed_facts(query.create_reader(caller), count_query),
    )


def list_notes(caller: Caller, query: notes.NoteQuery) -> CountedPage[notes.ReportView]:
    return _add_total_count(
        notes.list_notes(caller, query),
        query,
        lambda count_query: notes.iterate_matching_receipts(query.create_reader(caller), count_query),
    )


def list_sources(caller: Caller, query: Paging) -> CountedPage[sources.SourceView]:
    def iterate_sources(count_query: Paging) -> Iterable[Source]:
        chunks = caller.create_reader().scan_records(Source, 0, count_query.limit + 1)
        return (source for chunk in chunks for source in chunk)

    return _add_total_count(sources.list_sources(caller, query), query, iterate_sources)
