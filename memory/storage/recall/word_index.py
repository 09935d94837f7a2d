"""The word index: one node for each current belief or note, and the number of entries that have each term.

Superseded values are overwritten, so the cost of a search does not depend on the length of the history.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from secrets import randbits
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from memory.storage.commit import NO_STOP_WORDS
from memory.storage.engine import Graph, build_concat_expression
from memory.storage.recall.derived_graph import DerivedGraph, IndexState
from memory.storage.recall.entries import Entry, format_anchor_tag, format_position
from memory.storage.tables import MAX_SEQ, to_json

_INDEX_STATEMENTS = (
    "CREATE INDEX FOR (n:Term) ON (n.key)",
    "CREATE INDEX FOR (n:Entry) ON (n.key, n.position, n.time, n.number)",
    f"CREATE FULLTEXT INDEX FOR (n:Entry) ON (n.words) OPTIONS {{stopwords: {NO_STOP_WORDS}, nostem: true}}",
)
_ENTRY_PROPERTIES = "doc: r[1], words: r[2], time: r[3], number: r[4]"
_COUNTS_QUERY = (
    f"UNWIND $tokens AS token MATCH (n:Term {{key: token}}) WITH {build_concat_expression('token', 'n.count')} AS line"
)
_SEARCH = "CALL db.idx.fulltext.queryNodes('Entry', {}) YIELD node"

_decode_entry = msgspec.json.Decoder(Entry).decode


class WordIndexState(IndexState, frozen=True):
    """Every change up to the event `seq` is indexed, and so are the next event's beliefs up to `belief_number`.

    `version` is that of the code that built the entries. The counts exclude vacant entries.
    """

    version: int
    seq: int = 0
    belief_number: int = -1
    entry_count: int = 0
    note_count: int = 0
    total_length: int = 0
    last_number: int = 0


class Lookup(NamedTuple):
    """What one read fetches. Each of `searches` is a full-text query, and yields at most `search_limit` entries.

    `wide_search` and `period`, a range of times, yield at most `wide_limit` each.
    """

    keys: Collection[str] = ()
    positions: Collection[str] = ()
    searches: Collection[str] = ()
    search_limit: int = 0
    wide_search: str = ""
    period: range = range(0)
    wide_limit: int = 0


class WordIndex(DerivedGraph[WordIndexState]):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.derived_names.words, WordIndexState)

    def create(self, instance_id: int, version: int) -> WordIndexState:
        return self._create(_INDEX_STATEMENTS, WordIndexState(randbits(52), instance_id, version))

    def read_counts(self, tokens: Collection[str]) -> tuple[WordIndexState, dict[str, int]]:
        """Return the state, and the number of entries with each of `tokens` that has ever been indexed."""
        state, [lines] = self._read([_COUNTS_QUERY], {"tokens": list(tokens)})
        return state, {token: int(count) for token, count in map(str.split, lines)}

    def fetch_entries(self, lookup: Lookup) -> list[Entry]:
        searches = {f"search{index}": words for index, words in enumerate(lookup.searches)}
        clauses = {
            "UNWIND $keys AS key MATCH (node:Entry {key: key})": lookup.keys,
            "UNWIND $positions AS position MATCH (node:Entry {position: position})": lookup.positions,
            # Not UNWIND with a subquery: after a LIMIT, FalkorDB continues the previous row's search.
            **{f"{_SEARCH.format(f'${name}')} WITH node LIMIT {lookup.search_limit}": True for name in searches},
            f"{_SEARCH.format('$wide')} WITH node LIMIT {lookup.wide_limit}": lookup.wide_search,
            "MATCH (node:Entry) WHERE node.time >= $start AND node.time < $stop "
            f"WITH node LIMIT {lookup.wide_limit}": lookup.period,
        }
        if not (queries := [f"{clause} WITH node.doc AS line" for clause, argument in clauses.items() if argument]):
            return []
        parameters = {"keys": list(lookup.keys), "positions": list(lookup.positions), **searches}
        bounds = {"start": lookup.period.start, "stop": lookup.period.stop}
        _, results = self._read(queries, {**parameters, **bounds, "wide": lookup.wide_search})
        return list(map(_decode_entry, dict.fromkeys(line for lines in results for line in lines)))

    def list_anchored_keys(self, belief_keys: Collection[str]) -> list[str]:
        """Return the keys of the notes whose `anchor` is one of `belief_keys`."""
        words = "|".join(map(format_anchor_tag, belief_keys))
        return self._read([f"{_SEARCH.format('$words')} WITH node.key AS line"], {"words": words})[1][0]

    def list_entries_by_number(self, numbers: range) -> list[Entry]:
        query = "MATCH (n:Entry) WHERE n.number >= $start AND n.number < $stop WITH n.doc AS line"
        return list(map(_decode_entry, self._read([query], {"start": numbers.start, "stop": numbers.stop})[1][0]))

    def write_entries(
        self, state: WordIndexState, entries: Sequence[Entry], seq: int, belief_number: int
    ) -> WordIndexState:
        """Store `entries`, which have distinct keys, and move the cursor to `seq` and `belief_number`."""
        old_entries = {entry.key: entry for entry in self.fetch_entries(Lookup(keys=[e.key for e in entries]))}
        entries = [entry for entry in entries if entry.terms or entry.key in old_entries]
        deltas = Counter(token for entry in entries for token in entry.counted_tokens)
        deltas.subtract(token for entry in old_entries.values() for token in entry.counted_tokens)
        counter_keys = {_format_counter_key(entry) for entry in entries if entry.is_sequential}
        old_counts = self.read_counts([*(token for token, delta in deltas.items() if delta), *counter_keys])[1]

        created_rows, updated_rows = list[object](), list[object]()
        for number, entry in enumerate(entries, state.last_number + 1):
            old_entry, position = old_entries.get(entry.key), 0
            if old_entry:
                position = old_entry.position
            elif entry.is_sequential:
                deltas[counter_key := _format_counter_key(entry)] += 1
                position = old_counts.get(counter_key, 0) + deltas[counter_key]
            row = _build_row(replace(entry, number=number, position=position))
            (updated_rows if old_entry else created_rows).append(row)
        counts = [(token, old_counts.get(token, 0) + delta) for token, delta in deltas.items() if delta]

        signed_entries = [*((1, entry) for entry in entries), *((-1, entry) for entry in old_entries.values())]
        new_state = replace(
            state,
            seq=seq,
            belief_number=belief_number,
            entry_count=state.entry_count + sum(sign for sign, entry in signed_entries if entry.terms),
            note_count=state.note_count + sum(sign for sign, entry in signed_entries if entry.anchor),
            total_length=state.total_length + sum(sign * entry.length for sign, entry in signed_entries),
            last_number=state.last_number + len(entries),
        )
        sections: list[tuple[str, Sequence[object]]] = [
            (f"CREATE (:Entry {{key: r[0], {_ENTRY_PROPERTIES}, position: r[5]}})", created_rows),
            (f"MATCH (n:Entry {{key: r[0]}}) SET n += {{{_ENTRY_PROPERTIES}}}", updated_rows),
            ("CREATE (:Term {key: r[0], count: r[1]})", [row for row in counts if row[0] not in old_counts]),
            ("MATCH (n:Term {key: r[0]}) SET n.count = r[1]", [row for row in counts if row[0] in old_counts]),
        ]
        return self._write(state, new_state, sections)


def _format_counter_key(entry: Entry) -> str:
    """Return the key of the Term node that counts the positions used in the subject of `entry`."""
    return f"p_{entry.subject}"


def _build_row(entry: Entry) -> list[object]:
    position = format_position(entry.subject, entry.position) if entry.position else None
    # No period contains MAX_SEQ, so a search by time skips vacant entries.
    time = entry.time if entry.terms else MAX_SEQ
    return [entry.key, to_json(entry), entry.build_search_text(), time, entry.number, position]
