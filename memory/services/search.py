"""Full-text search over beliefs."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import NamedTuple

from memory.domain.facts.records import Belief, Fact, Receipt
from memory.services.beliefs import BeliefView, build_views_from_leaders, list_leading_facts
from memory.services.caller import Caller
from memory.services.item_counts import MAX_COUNTED_ITEMS, CountedPage, ItemCount, count_items, take_offset_page
from memory.services.notes import NoteQuery, ReportView, build_report_views, iterate_matching_receipts
from memory.services.routes import route
from memory.services.schemas import Page, Paging, SearchText, take_page
from memory.services.temporal_queries import BitemporalQuery
from memory.storage.reader import Reader
from memory.storage.tables import hash_name
from memory.storage.tokenizer import tokenize_value


class SearchQuery(BitemporalQuery, Paging):
    q: SearchText


class SearchHit(NamedTuple):
    """A belief that matches. If it matches only through a report's note, `report` is the latest such report."""

    belief: BeliefView
    report: ReportView | None


class _Match(NamedTuple):
    leader: Fact
    receipt: Receipt | None


@route("GET /search", tag="knowledge")
def search_beliefs(caller: Caller, query: SearchQuery) -> Page[BeliefView]:
    """List beliefs whose facts or notes contain every word of `q`. `/facts` and `/notes` search all history."""
    reader = query.create_reader(caller)
    matches, cursor = take_page(_iterate_matches(reader, query), query.limit)
    leaders = [match.leader for match in matches]
    return Page(items=build_views_from_leaders(reader, leaders, query.valid_at), next=cursor)


def list_search_hits(caller: Caller, query: SearchQuery) -> CountedPage[SearchHit]:
    """Return the beliefs of `search_beliefs`, each with the note that matched. `query.cursor` is an offset."""
    reader = query.create_reader(caller)
    numbered_matches = _iterate_matches(reader, query.model_copy(update={"cursor": 0, "limit": MAX_COUNTED_ITEMS}))
    matches, next_cursor, total_count = take_offset_page((match for _, match in numbered_matches), query)
    beliefs = build_views_from_leaders(reader, [match.leader for match in matches], query.valid_at)
    receipts = list({match.receipt for match in matches if match.receipt})
    reports_by_seq = {report.seq: report for report in build_report_views(reader, receipts)}
    hits = [
        SearchHit(belief, reports_by_seq[match.receipt.seq] if match.receipt else None)
        for belief, match in zip(beliefs, matches, strict=True)
    ]
    return CountedPage(hits, next_cursor, total_count)


def count_matching_notes(caller: Caller, query: SearchQuery) -> ItemCount:
    note_query = NoteQuery(q=query.q, limit=MAX_COUNTED_ITEMS)
    return count_items(iterate_matching_receipts(query.create_reader(caller), note_query))


def _list_alias_matches(reader: Reader, text: str) -> list[Fact]:
    """If `text` is exactly an alias, return all leading facts of its subject, under any of its names."""
    canonical_names = {
        reader.aliases.resolve_name(alias)
        for alias in reader.aliases.targets
        if tokenize_value(alias) == tokenize_value(text) != ""
    }
    return (
        [fact for _, fact in list_leading_facts(reader, reader.list_beliefs_by_subject(canonical_names))]
        if canonical_names
        else []
    )


def _load_report_facts(reader: Reader, receipts: Iterable[Receipt]) -> list[tuple[Fact, Receipt]]:
    """Return each fact of `receipts` with its receipt, in order of arrival."""
    receipts_by_seq = {receipt.seq: receipt for receipt in sorted(receipts, key=lambda receipt: receipt.seq)}
    fact_ids = [fact_id for receipt in receipts_by_seq.values() for fact_id, _, _ in receipt.facts]
    return [(fact, receipts_by_seq[fact.seq]) for fact in reader.get_records(Fact, fact_ids)]


def _iterate_matches(reader: Reader, query: SearchQuery) -> Iterator[tuple[int, _Match]]:
    """Yield each match with its belief number.

    Facts with the same slot and value have the same tokens, so a match on any of them counts for the leading fact.
    """

    def is_countable(fact: Fact) -> bool:
        return fact.eligibility == "eligible" and fact.effective_at <= valid_until

    text, valid_until = query.q, reader.horizon if query.valid_at is None else query.valid_at
    merged_facts = reader.search_merged_subjects(Fact, text) + _list_alias_matches(reader, text)
    merged_facts = list(filter(is_countable, merged_facts))
    merged_receipts = reader.search_merged_subjects(Receipt, text)
    for hits in reader.iter_belief_matches(text, query.cursor, leaders_only=query.valid_at is None):
        note_facts = [
            pair for pair in _load_report_facts(reader, merged_receipts + hits.notes) if is_countable(pair[0])
        ]
        slots = hits.slots | {hash_name(fact.slot) for fact in [*merged_facts, *(fact for fact, _ in note_facts)]}
        direct_disputes = hits.disputes | {hash_name(fact.dispute_key) for fact in merged_facts}
        receipts_by_dispute = {hash_name(fact.dispute_key): receipt for fact, receipt in note_facts}
        keys = [key for number, key in reader.list_belief_numbers(slots) if number in hits.numbers]
        for batch in batched(keys, query.limit + 1, strict=False):
            for number, leader in list_leading_facts(reader, reader.load_by_node_keys(Belief, batch), query.valid_at):
                if (dispute := hash_name(leader.dispute_key)) in direct_disputes:
                    yield number, _Match(leader, None)
                elif dispute in receipts_by_dispute:
                    yield number, _Match(leader, receipts_by_dispute[dispute])
