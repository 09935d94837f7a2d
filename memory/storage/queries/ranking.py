"""Finds the leading fact of a slot without reading the slot's whole history."""

from collections import Counter
from collections.abc import Collection

from memory.domain.facts.records import Fact
from memory.storage.engine import build_concat_expression
from memory.storage.snapshot import SEARCHES_PER_PAGE, GraphSnapshot

HISTORY_SAMPLE_SIZE = 32
MAX_OVERFETCH_FACTOR = 64
INITIAL_WINDOW_MS = 1000
MAX_WINDOW_MS = 2**50

_SAMPLE_QUERY = (
    "UNWIND $values AS slot CALL { WITH slot MATCH (n:Fact {slot: slot}) RETURN n LIMIT $max_rows } "
    f"WITH {build_concat_expression('slot', 'n.key')} AS doc"
)
_PROMOTED_QUERY = "MATCH (n:Fact {slot: $slot, promoted: 1}) WITH n.key AS doc"
_MATCH_WINDOW = "MATCH (n:Fact {slot: $slot}) WHERE n.effective > $since AND n.effective <= $until AND n.seq <= $seq"
_COUNT_QUERY = f"{_MATCH_WINDOW} WITH n LIMIT $max_rows WITH toString(count(n)) AS doc"
_LATEST_QUERY = f"{_MATCH_WINDOW} WITH n ORDER BY n.effective DESC, n.n DESC LIMIT $max_rows WITH n.key AS doc"


class RankingQueries(GraphSnapshot):
    def find_slot_leaders(self, slots: Collection[str], until: int) -> dict[str, Fact]:
        index_keys = self.expand_index_keys(slots)
        docs = self.query_docs_in_pages(_SAMPLE_QUERY, index_keys, SEARCHES_PER_PAGE, max_rows=HISTORY_SAMPLE_SIZE)
        rows = [doc.split() for doc in docs]
        long_slots = {slot for slot, count in Counter(slot for slot, _ in rows).items() if count == HISTORY_SAMPLE_SIZE}
        candidates = self.get_records(Fact, [key for slot, key in rows if slot not in long_slots])
        for slot in long_slots:
            candidates += self._list_leader_candidates(slot, until)
        requested_slots = set(slots)
        ranked = sorted(
            (fact for fact in candidates if _is_eligible(fact, until) and fact.slot in requested_slots),
            key=lambda fact: fact.rank,
        )
        return {fact.slot: fact for fact in ranked}

    def _list_leader_candidates(self, slot: str, until: int) -> list[Fact]:
        """Return the promoted facts of `slot`, and its latest facts back to one that ranks by its effective time."""
        promoted = self.get_records(Fact, self.query_docs(_PROMOTED_QUERY, slot=slot))
        max_rows = HISTORY_SAMPLE_SIZE
        while True:
            since = until - self._find_window_size(slot, until, max_rows)
            keys = self.query_docs(_LATEST_QUERY, slot=slot, since=since, until=until, seq=self.seq, max_rows=max_rows)
            latest = [fact for fact in self.get_records(Fact, keys) if _is_eligible(fact, until)]
            if any(fact.rank[0] >= fact.effective_at for fact in latest) or len(keys) < max_rows:
                return promoted + latest
            max_rows *= 8

    def _find_window_size(self, slot: str, until: int, min_count: int) -> int:
        """Binary-search for a window before `until` that holds at least `min_count` facts, but not many more.

        The window matters because FalkorDB sorts every match before it applies LIMIT.
        """
        window_ms, lower_bound, upper_bound, max_count = INITIAL_WINDOW_MS, 0, 0, min_count * MAX_OVERFETCH_FACTOR
        while window_ms < MAX_WINDOW_MS and upper_bound != lower_bound + 1:
            [count] = map(
                int,
                self.query_docs(
                    _COUNT_QUERY, slot=slot, since=until - window_ms, until=until, seq=self.seq, max_rows=max_count
                ),
            )
            if min_count <= count < max_count:
                return window_ms
            lower_bound, upper_bound = (window_ms, upper_bound) if count < min_count else (lower_bound, window_ms)
            window_ms = (lower_bound + upper_bound + 1) // 2 if upper_bound else window_ms * 16
        return window_ms


def _is_eligible(fact: Fact, until: int) -> bool:
    return fact.effective_at <= until and fact.eligibility == "eligible"
