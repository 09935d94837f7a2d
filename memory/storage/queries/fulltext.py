"""Full-text queries. A record matches if it has every token of the search text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from memory.domain.facts.records import Belief, Fact, Receipt
from memory.storage.engine import build_concat_expression
from memory.storage.queries.listing import ListingQueries
from memory.storage.search_index import BUCKET_SIZE, TagKind, format_bucket_tag
from memory.storage.tables import hash_name
from memory.storage.tokenizer import tokenize_value

MAX_ROWS = 256
MAX_BUCKETS_PER_QUERY = 256
GROWTH_FACTOR = 4
MAX_SCANNED_SLOTS = 16
LEADERS_PER_QUERY = 32

_SEARCH_FACTS, _SEARCH_NOTES = (
    f"CALL db.idx.fulltext.queryNodes('{label}', $words) YIELD node" for label in ("Fact", "Receipt")
)
_SELECT_NUMBER_AND_KEY = f"WITH {build_concat_expression('node.n', 'node.key')} AS doc"
_SEARCH_KNOWN_FACTS = f"{_SEARCH_FACTS} WHERE node.seq <= $seq"
# `words` ends with the tag of the belief's bucket.
_SAMPLE_VALUES = f"{_SEARCH_KNOWN_FACTS} WITH string.join([node.slot, node.dispute, right(node.words, 12)], ' ') AS doc"
_SEARCH_VALUES = (
    f"{_SEARCH_KNOWN_FACTS} WITH DISTINCT node.slot AS slot, node.dispute AS dispute "
    f"WITH {build_concat_expression('slot', 'dispute')} AS doc"
)
_SEARCH_NOTE_DOCS = f"{_SEARCH_NOTES} WITH node.doc AS doc"
_FILTER_FACTS = (
    f"{_SEARCH_FACTS} WHERE node.n IN $numbers WITH {build_concat_expression('node.slot', 'node.dispute')} AS doc"
)
_NUMBER_TOKEN_PATTERN = re.compile(r"\b\d+e?\b")


class BeliefMatches(NamedTuple):
    """All matches that affect the beliefs whose `n` is in `numbers`. `slots` and `disputes` are node keys."""

    numbers: range
    slots: set[str]
    disputes: set[str]
    notes: list[Receipt]


class FullTextQueries(ListingQueries):
    def search_records[R: (Fact, Receipt)](
        self, record_type: type[R], text: str, cursor: int, chunk_size: int, *, newest_first: bool = False
    ) -> Iterator[list[R]]:
        """Yield chunks of the records that match the full-text query `text`, starting after number `cursor`."""
        end = self._get_last_number(record_type) + 1
        numbers = range(min(cursor, end) or end) if newest_first else range(cursor + 1, end)
        query = f"{_SEARCH_FACTS if record_type is Fact else _SEARCH_NOTES} {_SELECT_NUMBER_AND_KEY}"
        keys = (
            key
            for rows in self._iter_numbered_rows(query, tokenize_value(text), numbers, newest_first)
            for n, key in sorted(((int(n), key) for n, key in map(str.split, rows)), reverse=newest_first)
            if n in numbers
        )
        return (self.load_by_node_keys(record_type, key_batch) for key_batch in batched(keys, chunk_size, strict=False))

    def iter_belief_matches(self, text: str, after_number: int, *, leaders_only: bool) -> Iterator[BeliefMatches]:
        """Yield the matches for beliefs with `n` above `after_number`, in order. With `leaders_only`, those of values
        that do not lead at the snapshot's seq may be omitted.

        Records that a merge has moved may be missed: see `search_merged_subjects`.
        """
        if not (tokens := tokenize_value(text)):
            return
        numbers = range(after_number + 1, self.head.item_count + 1)
        values, notes = self._read_samples([_SAMPLE_VALUES, _SEARCH_NOTE_DOCS], tokens)
        distinct_values = values
        if len(values) == MAX_ROWS and len({row.split()[0] for row in values}) <= MAX_SCANNED_SLOTS:
            # With so few beliefs, every bucket would be searched, which is slower than one scan.
            [distinct_values] = self._read_samples([_SEARCH_VALUES], tokens)
        if max(len(distinct_values), len(notes)) < MAX_ROWS:
            yield _build_matches(numbers, distinct_values, self.cache_records(Receipt, notes))
            return
        # The index returns the oldest facts first, so the buckets before theirs probably have no hits.
        first_hit_bucket = min((int(row.rpartition("_")[2]) for row in values), default=0)
        groups = _group_buckets(_list_bucket_starts(numbers), first_hit_bucket - numbers.start // BUCKET_SIZE)
        queries = [_SAMPLE_VALUES, _SEARCH_NOTE_DOCS] if notes else [_SAMPLE_VALUES]
        # Equal values have the same tokens, except for numbers in different notations.
        can_test_leaders = leaders_only and not _NUMBER_TOKEN_PATTERN.search(tokens)
        for starts, words, results in self._search_buckets(queries, tokens, "belief", groups):
            group_numbers = range(max(starts[0], numbers.start), starts[-1] + BUCKET_SIZE)
            receipts = self.cache_records(
                Receipt, self._complete_rows(_SEARCH_NOTE_DOCS, words, results[1]) if notes else []
            )
            if len(results[0]) == MAX_ROWS and can_test_leaders:
                yield from self._iter_leader_matches(words, group_numbers, receipts)
            else:
                yield _build_matches(group_numbers, self._complete_rows(_SEARCH_VALUES, words, results[0]), receipts)

    def search_merged_subjects[R: (Fact, Receipt)](self, record_type: type[R], text: str) -> list[R]:
        """Return the records that match `text` and whose subject is, or has been, an alias."""
        alias_names, tokens = {merge.alias for merge in self.aliases.history}, tokenize_value(text)
        if not (alias_names and tokens):
            return []
        # A record is indexed with its subject's tokens, if the subject has any.
        if all(name_tokens := [tokenize_value(name) for name in alias_names]):
            tokens += f" ({'|'.join(f'({name})' for name in name_tokens)})"
        match_clause = (
            f"{_SEARCH_FACTS if record_type is Fact else _SEARCH_NOTES} WITH node AS n WHERE n.subject IN $names"
        )
        return self.query_records(record_type, match_clause, words=tokens, names=list(map(hash_name, alias_names)))

    def _iter_numbered_rows(self, query: str, tokens: str, numbers: range, descending: bool) -> Iterator[list[str]]:
        """Yield the rows of `query` for consecutive ranges of record `numbers`. Other rows may be included."""
        [rows] = self._read_samples([query], tokens) if tokens else [[]]
        if len(rows) < MAX_ROWS:
            yield rows
            return
        groups = _group_buckets(_list_bucket_starts(numbers)[:: -1 if descending else 1])
        for _, words, [rows] in self._search_buckets([query], tokens, "own", groups):
            yield self._complete_rows(query, words, rows)

    def _iter_leader_matches(self, words: str, numbers: range, notes: list[Receipt]) -> Iterator[BeliefMatches]:
        """Yield the matches of the leading facts of the beliefs `numbers`, without reading their histories."""
        beliefs = self.query_records(
            Belief, "MATCH (n:Belief) WHERE n.n >= $low AND n.n < $high", low=numbers.start, high=numbers.stop
        )
        if not set(self.aliases.targets.values()).isdisjoint(belief.subject for belief in beliefs):
            # A leader that a merge has moved is indexed under another subject and bucket.
            yield _build_matches(numbers, self._read_all(_SEARCH_VALUES, words), notes)
            return
        for index in range(0, len(numbers), LEADERS_PER_QUERY):
            belief_numbers = numbers[index : index + LEADERS_PER_QUERY]
            fact_numbers = [belief.rank[2] for belief in beliefs if belief.rank and belief.n in belief_numbers]
            leader_words = f"{words} {_format_tag_filter('own', fact_numbers)}"
            rows = self.query_docs(_FILTER_FACTS, words=leader_words, numbers=fact_numbers) if fact_numbers else []
            yield _build_matches(belief_numbers, rows, notes)

    def _search_buckets(
        self, queries: Sequence[str], tokens: str, tag_kind: TagKind, groups: Iterable[range]
    ) -> Iterator[tuple[range, str, list[list[str]]]]:
        """Yield each of `groups` with its full-text query and its samples of `queries`.

        A group with too many rows is split, so only the samples of a single bucket can be incomplete.
        """
        for starts in groups:
            words = f"{tokens} {_format_tag_filter(tag_kind, starts)}"
            results = self._read_samples(queries, words)
            if (middle := len(starts) // 2) and max(map(len, results)) == MAX_ROWS:
                yield from self._search_buckets(queries, tokens, tag_kind, [starts[:middle], starts[middle:]])
            else:
                yield starts, words, results

    def _read_samples(self, queries: Sequence[str], words: str) -> list[list[str]]:
        return self.read([f"{query} LIMIT {MAX_ROWS}" for query in queries], {"words": words, "seq": self.seq})

    def _read_all(self, query: str, words: str) -> list[str]:
        return self.query_docs(query, words=words, seq=self.seq)

    def _complete_rows(self, query: str, words: str, sample: list[str]) -> list[str]:
        return sample if len(sample) < MAX_ROWS else self._read_all(query, words)


def _build_matches(numbers: range, rows: list[str], notes: list[Receipt]) -> BeliefMatches:
    """Each of `rows` starts with a slot and a dispute."""
    fields = [row.split() for row in rows]
    return BeliefMatches(numbers, {row[0] for row in fields}, {row[1] for row in fields}, notes)


def _list_bucket_starts(numbers: range) -> range:
    return range(numbers.start - numbers.start % BUCKET_SIZE, numbers.stop, BUCKET_SIZE)


def _group_buckets(starts: range, empty_count: int = 0) -> Iterator[range]:
    """Split the first `empty_count` of `starts` into the largest groups, and the rest into groups of growing size."""
    empty_starts, group_size = starts[: max(0, empty_count)], 1
    for index in range(0, len(empty_starts), MAX_BUCKETS_PER_QUERY):
        yield empty_starts[index : index + MAX_BUCKETS_PER_QUERY]
    starts = starts[len(empty_starts) :]
    while starts:
        yield starts[:group_size]
        starts, group_size = starts[group_size:], min(group_size * GROWTH_FACTOR, MAX_BUCKETS_PER_QUERY)


def _format_tag_filter(tag_kind: TagKind, numbers: Iterable[int]) -> str:
    return f"({'|'.join(dict.fromkeys(format_bucket_tag(tag_kind, number) for number in numbers))})"
