"""Rank the board's subjects by their beliefs.

Each process keeps the latest rankings in an LRU cache, and reads only the subjects that have changed since.
"""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from threading import Lock
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

from memory.domain.facts.records import Belief
from memory.domain.leases.records import Subject
from memory.domain.policy import Policy
from memory.domain.records import PolicyRecord
from memory.read_budget import suspend_meter
from memory.services.beliefs import rewind_beliefs
from memory.storage.reader import Reader

UNKNOWN_RANK = 1e300
MAX_CACHED_SUBJECTS = 300_000
MAX_CACHED_NUMBERS = 200_000


class SubjectSortKey(NamedTuple):
    """Sorts in board order. `counts` holds the subject's values in the summed columns."""

    is_calm: bool
    is_finished: bool
    priority: tuple[float, ...]
    subject_number: int
    subject: str
    counts: tuple[tuple[str, int], ...]


@dataclass
class BoardRanking:
    """Sort keys and column totals as of `seq`. Never mutated once shared.

    `item_count` is the graph head's count of numbered records at `seq`.
    """

    seq: int = 0
    item_count: int = 0
    aliases: frozenset[str] = frozenset()
    order: list[SubjectSortKey] = field(default_factory=list)
    by_subject: dict[str, SubjectSortKey] = field(default_factory=dict)
    sums: dict[str, int] = field(default_factory=dict)
    known_counts: Counter[str] = field(default_factory=Counter)

    def apply_changes(self, reader: Reader, aliases: frozenset[str], changed: Sequence[SubjectSortKey]) -> BoardRanking:
        """Return a copy as of `reader.seq`, with the `changed` keys replaced and `aliases` removed."""
        ranking = replace(self, seq=reader.seq, item_count=reader.head.item_count, aliases=aliases)
        if not changed and aliases == self.aliases:
            return ranking
        ranking.order, ranking.by_subject, ranking.sums, ranking.known_counts = (
            self.order.copy(),
            self.by_subject.copy(),
            self.sums.copy(),
            self.known_counts.copy(),
        )
        for name in (*aliases, *(sort_key.subject for sort_key in changed)):
            if old_key := ranking.by_subject.pop(name, None):
                del ranking.order[bisect_left(ranking.order, old_key)]
                ranking._update_totals(old_key, -1)
        for sort_key in sorted(changed):
            insort(ranking.order, sort_key)
            ranking._update_totals(sort_key, 1)
            ranking.by_subject[sort_key.subject] = sort_key
        return ranking

    def _update_totals(self, sort_key: SubjectSortKey, sign: int) -> None:
        for predicate, number in sort_key.counts:
            self.sums[predicate] = self.sums.get(predicate, 0) + sign * number
            self.known_counts[predicate] += sign


_lock = Lock()
_ranking_cache = LRUCache[object, BoardRanking](
    MAX_CACHED_SUBJECTS, lambda ranking: min(len(ranking.order) + 100, MAX_CACHED_SUBJECTS)
)
_update_locks = WeakValueDictionary[object, Lock]()
# A value key is a digest of the value, so entries never go stale. However, 3 and 3.0 share a key.
_number_cache: dict[str, float | None] = {}


def get_ranking(reader: Reader, valid_at: int | None = None) -> BoardRanking:
    aliases = frozenset(reader.aliases.targets)
    if valid_at is not None:
        return BoardRanking().apply_changes(
            reader, aliases, _compute_changed_keys(reader, BoardRanking(), frozenset(), valid_at)
        )
    cache_key = (
        reader.graph.name,
        reader.instance_id,
        reader.head.epoch_floor,
        reader.head.withdrawal_seq,
        reader.require_record(PolicyRecord).seqs,
    )
    if reader.is_historical:
        return _update_ranking(reader, BoardRanking(), aliases)
    with _lock:
        update_lock = _update_locks.setdefault(cache_key, Lock())
    # Later requests reuse this work, and concurrent ones wait for it.
    with update_lock, suspend_meter():
        with _lock:
            previous = _ranking_cache.get(cache_key) or BoardRanking()
        ranking = _update_ranking(reader, previous, aliases)
        with _lock:
            _ranking_cache[cache_key] = ranking
    return ranking


def _update_ranking(reader: Reader, previous: BoardRanking, aliases: frozenset[str]) -> BoardRanking:
    if previous.seq >= reader.seq:
        return previous
    return previous.apply_changes(reader, aliases, _compute_changed_keys(reader, previous, previous.aliases - aliases))


def list_summed_columns(policy: Policy) -> list[str]:
    return [
        name for name in policy.board_columns if (rule := policy.get_predicate_policy(name)) and rule.type == "integer"
    ]


def load_numeric_values(reader: Reader, beliefs: Sequence[Belief]) -> dict[str, float]:
    """Map value key to number for each of `beliefs` that has a numeric value."""
    cached = {
        belief.value: _number_cache[belief.value]
        for belief in beliefs
        if belief.value and belief.value in _number_cache
    }
    leaders = reader.load_facts_with_values(
        list({belief.value: belief.fact for belief in beliefs if belief.fact and belief.value not in cached}.values())
    )
    texts = reader.load_texts((fact.seq, fact.text) for fact in leaders)
    loaded = {
        fact.value: data if type(data := texts[fact.seq, fact.text]) in (int, float) else None for fact in leaders
    }
    if len(_number_cache) < MAX_CACHED_NUMBERS:
        _number_cache.update(loaded)
    return {key: number for key, number in (cached | loaded).items() if number is not None}


def _compute_changed_keys(
    reader: Reader, previous: BoardRanking, unmerged_names: frozenset[str], valid_at: int | None = None
) -> list[SubjectSortKey]:
    """Return sort keys for the subjects created, changed or unmerged since `previous`."""
    policy = reader.policy
    ranked_predicates = {*policy.priority, *list_summed_columns(policy)}
    state_predicates = {name for name, rule in policy.predicates.items() if rule.critical or rule.ends_lease}
    beliefs: Sequence[Belief] = reader.list_beliefs_by_predicate(ranked_predicates | state_predicates, previous.seq)
    changed_subjects = {
        belief.subject for belief in beliefs if belief.subject in previous.by_subject
    } - reader.aliases.targets.keys()
    subject_numbers = {name: previous.by_subject[name].subject_number for name in changed_subjects} | {
        subject.name: subject.n for subject in reader.list_subjects(previous.item_count)
    }
    subject_numbers |= {subject.name: subject.n for subject in reader.get_records(Subject, unmerged_names)}
    if changed_subjects := changed_subjects | unmerged_names:
        beliefs = [
            *(belief for belief in beliefs if belief.subject not in changed_subjects),
            *reader.list_beliefs_by_subject(changed_subjects),
        ]
    beliefs_with_values = [belief for belief in rewind_beliefs(reader, beliefs, valid_at) if belief.value]
    return list(_build_sort_keys(reader, subject_numbers, beliefs_with_values))


def _build_sort_keys(
    reader: Reader, subject_numbers: dict[str, int], beliefs: Sequence[Belief]
) -> Iterable[SubjectSortKey]:
    """Yield a sort key per subject. For `policy.priority`, choices sort in listed order and numbers descending."""
    policy, summed_columns = reader.policy, list_summed_columns(reader.policy)
    choices = {
        name: {policy.get_value_key(name, choice): number for number, choice in enumerate(rule.choices)}
        for name in policy.priority
        if (rule := policy.get_predicate_policy(name)) and rule.choices
    }
    numeric_predicates = {*policy.priority, *summed_columns} - choices.keys()
    numbers_by_key = load_numeric_values(
        reader, [belief for belief in beliefs if belief.predicate in numeric_predicates]
    )
    values_by_subject: dict[str, dict[str, str]] = defaultdict(dict)
    grave_subjects, finished_subjects = set(), set()
    for belief in beliefs:
        values_by_subject[belief.subject][belief.predicate] = value = belief.value or ""
        if policy.is_critical_value(belief.predicate, value):
            grave_subjects.add(belief.subject)
        if policy.is_terminal_value(belief.predicate, value):
            finished_subjects.add(belief.subject)

    def get_rank(predicate: str, value: str) -> float:
        if predicate in choices:
            return choices[predicate].get(value, UNKNOWN_RANK)
        # Zero sorts last: a count known to be zero is less urgent than an unknown count.
        return -numbers_by_key.get(value, -UNKNOWN_RANK) or inf

    for name, number in subject_numbers.items():
        values = values_by_subject[name]
        priority = tuple(get_rank(predicate, values.get(predicate, "")) for predicate in policy.priority)
        counts = tuple(
            (predicate, int(numbers_by_key[values[predicate]]))
            for predicate in summed_columns
            if values.get(predicate) in numbers_by_key
        )
        yield SubjectSortKey(name not in grave_subjects, name in finished_subjects, priority, number, name, counts)
