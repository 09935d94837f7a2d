"""Look up believed values by subject or by value, at one moment and within a limit on the beliefs that are read."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import batched
from typing import Any, NamedTuple

from memory.domain.errors import DomainError
from memory.domain.facts.records import Belief, Fact
from memory.domain.values import Value
from memory.services.beliefs import list_leading_facts
from memory.services.schemas import MAX_PAGE_SIZE
from memory.storage.queries.values import ValueLookup
from memory.storage.reader import Reader

MAX_BELIEFS = 25_000
MAX_VALUE_CHARACTERS = 5_000_000
HITS_PER_BELIEF = 8
"""The number of full-text hits that cost about as much to read as one belief with its value."""
_COUNT_LIMITS = (64, 2048, MAX_BELIEFS + 1)


class QueryTooBroadError(DomainError):
    status = 422

    def __init__(self, reason: str) -> None:
        super().__init__("too_broad", f"The query {reason}. Narrow `start`, `where` or `follow`.")


class BelievedValue(NamedTuple):
    """The leading `fact` of a slot. `elements` has its value and, if that is a list, each of the list's items."""

    subject: str
    fact: Fact
    elements: list[Value]


class _Plan(NamedTuple):
    lookup: ValueLookup
    uses_search: bool


class BelievedValues:
    """The lookups of one query. They raise QueryTooBroadError beyond MAX_BELIEFS or MAX_VALUE_CHARACTERS."""

    def __init__(self, reader: Reader, valid_at: int | None) -> None:
        self.reader, self._policy, self._valid_at = reader, reader.policy, valid_at
        self._merged_names = {*reader.aliases.targets, *reader.aliases.targets.values()}
        self._values_by_slot: dict[str, BelievedValue | None] = {}
        self._character_count = 0
        self._scanned_predicates: dict[str, dict[str, list[BelievedValue]]] = {}

    def build_lookup(self, predicate: str, data: Any) -> ValueLookup:
        """Match `data`, its canonical form in the policy and, if it names a merged subject, the other names."""
        original, predicate_policy = Value.from_data(data), self._policy.get_predicate_policy(predicate)
        canonical = (predicate_policy and predicate_policy.normalize_value(original)) or original
        values = {value.key: value for value in (original, canonical)}
        for value in list(values.values()):
            if isinstance(value.data, str) and value.data in self._merged_names:
                names = self.reader.aliases.list_equivalent_names(value.data)
                values |= {name.key: name for name in map(Value.from_data, names)}
        return ValueLookup(predicate, list(values.values()))

    def list_by_subject(self, subjects: Collection[str], predicate: str) -> list[BelievedValue]:
        """Return the values of `predicate` for the canonical `subjects`."""
        return self._load_values(self.reader.list_subject_predicate_beliefs(subjects, predicate, MAX_BELIEFS + 1))

    def list_by_value(self, lookup: ValueLookup) -> list[BelievedValue]:
        if lookup.predicate not in self._scanned_predicates and self._plan_cheapest([lookup])[0].uses_search:
            slots = {slot for _, slot in self._search_slots(lookup)}
            return filter_matches(self._load_values(self.reader.get_records(Belief, slots)), lookup)
        return self._scan_predicate(lookup)

    def find_candidate_subjects(self, lookups: Sequence[ValueLookup]) -> set[str]:
        """Return a superset of the subjects that match all `lookups`, using only the most selective of them."""
        return set.intersection(
            *(
                {subject for subject, _ in self._search_slots(lookup)}
                if uses_search
                else {value.subject for value in self._scan_predicate(lookup)}
                for lookup, uses_search in self._plan_cheapest(lookups)
            )
        )

    def _plan_cheapest(self, lookups: Sequence[ValueLookup]) -> list[_Plan]:
        """Count rows up to a growing limit, and return a plan for each lookup that is under the first limit to fit."""
        for max_beliefs in _COUNT_LIMITS:
            max_hits, costs = max_beliefs * HITS_PER_BELIEF, []
            for lookup in lookups:
                hit_count, belief_count = self.reader.count_lookup_rows(lookup, max_hits, max_beliefs)
                scan_cost = belief_count * HITS_PER_BELIEF
                costs.append((min(hit_count, scan_cost), _Plan(lookup, hit_count <= scan_cost)))
            if (lowest_cost := min(cost for cost, _ in costs)) < max_hits:
                # To verify the cheapest lookup's candidates would cost more than to intersect them with these.
                return [plan for cost, plan in costs if cost < max_hits and cost <= lowest_cost * HITS_PER_BELIEF]
        raise _build_belief_limit_error()

    def _search_slots(self, lookup: ValueLookup) -> list[tuple[str, str]]:
        slots = self.reader.search_slots(lookup, MAX_BELIEFS)
        if slots is None:
            raise _build_belief_limit_error()
        return slots

    def _scan_predicate(self, lookup: ValueLookup) -> list[BelievedValue]:
        values_by_key = self._scanned_predicates.get(lookup.predicate)
        if values_by_key is None:
            values_by_key = self._scanned_predicates[lookup.predicate] = defaultdict(list)
            for value in self._load_values(self.reader.list_predicate_beliefs(lookup.predicate)):
                for element in value.elements:
                    values_by_key[element.key].append(value)
        matches = {match.fact.n: match for value in lookup.values for match in values_by_key.get(value.key, ())}
        return [matches[number] for number in sorted(matches)]

    def _load_values(self, beliefs: Sequence[Belief]) -> list[BelievedValue]:
        """Return the values of those of `beliefs` that have one, oldest fact first."""
        new_beliefs = [belief for belief in beliefs if belief.key not in self._values_by_slot]
        if len(self._values_by_slot) + len(new_beliefs) > MAX_BELIEFS:
            raise _build_belief_limit_error()
        self._values_by_slot |= dict.fromkeys(belief.key for belief in new_beliefs)
        for batch in batched(new_beliefs, MAX_PAGE_SIZE, strict=False):
            self._cache_values([fact for _, fact in list_leading_facts(self.reader, batch, self._valid_at)])
        values = filter(None, (self._values_by_slot[belief.key] for belief in beliefs))
        return sorted(values, key=lambda value: value.fact.n)

    def _cache_values(self, leaders: Sequence[Fact]) -> None:
        texts = self.reader.load_texts((fact.seq, fact.text) for fact in leaders)
        for fact in leaders:
            value = Value.from_data(texts[fact.seq, fact.text])
            self._character_count += len(value.json)
            if self._character_count > MAX_VALUE_CHARACTERS:
                raise QueryTooBroadError(f"would read more than {MAX_VALUE_CHARACTERS:,} characters of values")
            list_items = map(Value.from_data, value.data) if isinstance(value.data, list) else ()
            self._values_by_slot[fact.slot] = BelievedValue(fact.canonical_subject, fact, [value, *list_items])


def filter_matches(values: Iterable[BelievedValue], lookup: ValueLookup) -> list[BelievedValue]:
    expected_keys = {value.key for value in lookup.values}
    return [value for value in values if any(element.key in expected_keys for element in value.elements)]


def _build_belief_limit_error() -> QueryTooBroadError:
    return QueryTooBroadError(f"would read more than {MAX_BELIEFS:,} beliefs")
