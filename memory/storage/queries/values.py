"""Finds the slots in which a predicate may have a given value.

No range index holds values. The candidates come from the full-text index, which covers every fact that ever had the
value, or from the predicate's beliefs, whichever is cheaper to read.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from memory.domain.facts.records import Belief, Fact, build_slot_key
from memory.domain.values import Value
from memory.storage.snapshot import GraphSnapshot
from memory.storage.tables import get_table, hash_name
from memory.storage.tokenizer import tokenize_value

MAX_SEARCH_TOKENS = 24
MAX_PLAIN_NUMBER = 1e15
"""A larger number may be indexed in exponent notation, or not, depending on how it was written."""

_SEARCH_FACTS = "UNWIND $searches AS search CALL db.idx.fulltext.queryNodes('Fact', search[0]) YIELD node"
_MATCH_PREDICATE = "MATCH (n:Belief {topic: $topic})"
_COUNT_HITS_QUERY = f"{_SEARCH_FACTS} WITH node LIMIT $max_hits WITH toString(count(node)) AS doc"
_COUNT_BELIEFS_QUERY = f"{_MATCH_PREDICATE} WITH n LIMIT $max_beliefs WITH toString(count(n)) AS doc"
_FILTER_HITS = f"{_SEARCH_FACTS} WITH node, search WHERE node.predicate = $predicate AND node.seq <= $seq"
_SELECT_SLOTS = "WITH node.slot AS slot, min(node.doc) AS doc WITH doc LIMIT $max_slots"
# Reading a text costs four times as much as the rest, so only a hit with another value key is checked for being a list.
_SEARCH_SLOTS_QUERIES = [
    f"{_FILTER_HITS} AND node.doc CONTAINS search[1] {_SELECT_SLOTS}",
    f"{_FILTER_HITS} AND NOT node.doc CONTAINS search[1] "
    "MATCH (e:Event {seq: node.seq}) WITH node, search, e.texts[node.text] AS text "
    f"WHERE text STARTS WITH '[' AND text CONTAINS search[2] {_SELECT_SLOTS}",
]
_MATCH_SUBJECTS = "UNWIND $names AS name MATCH (n:Belief {subject: name, topic: $topic})"


class ValueLookup(NamedTuple):
    """Matches a value of `predicate` that equals one of `values`, or is a list that contains one."""

    predicate: str
    values: Sequence[Value]


class ValueQueries(GraphSnapshot):
    def count_lookup_rows(self, lookup: ValueLookup, max_hits: int, max_beliefs: int) -> tuple[int, int]:
        """Return the number of full-text hits for `lookup` and of its predicate's beliefs, each up to its maximum."""
        searches = _build_searches(lookup)
        [hit_count], [belief_count] = self.read(
            [_COUNT_HITS_QUERY, _COUNT_BELIEFS_QUERY],
            {
                "searches": searches or [],
                "topic": hash_name(lookup.predicate),
                "max_hits": max_hits,
                "max_beliefs": max_beliefs,
            },
        )
        return max_hits if searches is None else int(hit_count), int(belief_count)

    def search_slots(self, lookup: ValueLookup, max_slots: int) -> list[tuple[str, str]] | None:
        """Return the subject and key of each slot that has a fact matching `lookup`, of any status. Return None if
        there are more than `max_slots`.
        """
        parameters = {"searches": _build_searches(lookup), "predicate": lookup.predicate, "seq": self.seq}
        exact_docs, list_docs = self.read(_SEARCH_SLOTS_QUERIES, parameters | {"max_slots": max_slots + 1})
        if len(docs := exact_docs + list_docs) > max_slots:
            return None
        resolve_name = self.aliases.resolve_name
        return [
            (subject := resolve_name(fact.subject), build_slot_key(subject, fact.predicate, fact.member))
            for fact in map(get_table(Fact).decode, docs)
        ]

    def list_predicate_beliefs(self, predicate: str) -> list[Belief]:
        return self.query_records(Belief, _MATCH_PREDICATE, topic=hash_name(predicate))

    def list_subject_predicate_beliefs(self, subjects: Collection[str], predicate: str, limit: int) -> list[Belief]:
        """Return up to `limit` beliefs of `subjects` for `predicate`, including vacant ones."""
        return self.query_records(
            Belief,
            f"{_MATCH_SUBJECTS} WITH n LIMIT $max_rows",
            names=list(map(hash_name, subjects)),
            topic=hash_name(predicate),
            max_rows=limit,
        )


def _build_searches(lookup: ValueLookup) -> list[tuple[str, str, str]] | None:
    """Return for each value its full-text query, its key, and a substring of the JSON of any list that contains it.

    Return None if a value cannot be searched for, because neither it nor the predicate has a token.
    """
    searches = []
    for value in lookup.values:
        tokens = tokenize_value([*_iterate_search_terms(value.data), lookup.predicate]).split()
        if not tokens:
            return None
        # Other strings have several Unicode forms, and numbers several notations.
        substring = value.json if isinstance(value.data, str) and value.json.isascii() else "["
        searches.append((" ".join(tokens[:MAX_SEARCH_TOKENS]), value.key, substring))
    return searches


def _iterate_search_terms(data: Any) -> Iterator[object]:
    """Yield the parts of `data` whose tokens every equal value has too."""
    if isinstance(data, list | dict):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _iterate_search_terms(item)
    elif isinstance(data, str | bool):
        yield data
    elif data is not None and abs(data) < MAX_PLAIN_NUMBER:
        yield int(data) if data == int(data) else data
