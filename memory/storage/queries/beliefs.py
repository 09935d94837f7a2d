"""Queries of beliefs."""

from collections.abc import Collection, Iterator

from memory.domain.facts.records import Belief
from memory.domain.policy import is_wildcard_pattern
from memory.storage.engine import Parameters, build_concat_expression
from memory.storage.queries.listing import IS_MEMORY, MAX_ROWS_PER_QUERY, ListingQueries
from memory.storage.tables import hash_name

MAX_SUBJECTS_PER_QUERY = 500

_HAS_PREDICATE = (
    "n.changed > $after AND (n.predicate IN $names OR any(stem IN $stems WHERE n.predicate STARTS WITH stem))"
)
_MATCH_BELIEFS_BY_PREDICATE = f"MATCH (n:Belief) WHERE {_HAS_PREDICATE}"
_MATCH_BELIEFS_BY_SUBJECT = f"UNWIND $names AS name MATCH (n:Belief {{subject: name}}) WHERE NOT {IS_MEMORY}"


class BeliefQueries(ListingQueries):
    def list_beliefs_by_subject(self, subjects: Collection[str]) -> list[Belief]:
        return [belief for _, beliefs in self.iterate_beliefs_by_subject(subjects) for belief in beliefs]

    def iterate_beliefs_by_subject(self, subjects: Collection[str]) -> Iterator[tuple[int, list[Belief]]]:
        """Split `subjects` into groups that fit a query. Yield each group's size and its beliefs, except memories."""
        names, start, group_size = list(map(hash_name, subjects)), 0, MAX_SUBJECTS_PER_QUERY
        while group := names[start : start + group_size]:
            beliefs = self.try_query_records(Belief, _MATCH_BELIEFS_BY_SUBJECT, names=group)
            if beliefs is None and len(group) > 1:
                group_size = max(1, len(group) // 4)
                continue
            if beliefs is None:
                beliefs = self.query_in_windows(Belief, f"n.subject = $name AND NOT {IS_MEMORY}", name=group[0])
            yield len(group), beliefs
            start += len(group)
            if len(beliefs) < MAX_ROWS_PER_QUERY // 4:
                group_size = min(2 * group_size, MAX_SUBJECTS_PER_QUERY)

    def list_subject_names_by_predicate(self, predicates: Collection[str]) -> list[str]:
        match_clause = "UNWIND $names AS name MATCH (n:Belief {topic: name})"
        beliefs = self.query_records(Belief, match_clause, names=list(map(hash_name, predicates)))
        return list({belief.subject for belief in beliefs})

    def list_beliefs_by_predicate(self, predicates: Collection[str], changed_after: int = 0) -> list[Belief]:
        """Return every subject's beliefs for `predicates`, including vacant ones. A family matches all its members."""
        parameters = _build_predicate_parameters(predicates, changed_after)
        # Beliefs that changed lately are few, and have an index.
        if (
            changed_after
            and (beliefs := self.try_query_records(Belief, _MATCH_BELIEFS_BY_PREDICATE, **parameters)) is not None
        ):
            return beliefs
        return self.query_in_windows(Belief, _HAS_PREDICATE, **parameters)

    def list_latest_changed_beliefs(
        self, predicates: Collection[str], after_seq: int, limit: int
    ) -> tuple[list[Belief], int]:
        """Return the `limit` most recently changed beliefs for `predicates`, and the number that changed after
        `after_seq`. Omit those of withdrawn subjects.
        """
        match_clause = _MATCH_BELIEFS_BY_PREDICATE
        if self.head.withdrawal_seq > after_seq:
            match_clause += " WITH n MATCH (s:Subject {key: n.subject}) WITH n, s WHERE coalesce(s.free, 1) = 1"
        latest_query = f"{match_clause} WITH n ORDER BY n.changed DESC LIMIT {limit} WITH n.doc AS doc"
        parameters = _build_predicate_parameters(predicates, after_seq)
        docs, count = self.read([latest_query, f"{match_clause} WITH toString(count(n)) AS doc"], parameters)
        if self.overlaps_commit:
            beliefs = [b for b in self.query_records(Belief, match_clause, **parameters) if b.value_since > after_seq]
            return sorted(beliefs, key=lambda belief: -belief.value_since)[:limit], len(beliefs)
        return self.cache_records(Belief, docs), int(count[0])

    def list_belief_numbers(self, keys: Collection[str]) -> list[tuple[int, str]]:
        """Return sorted (number, node key) pairs for those of `keys` that have a belief."""
        query = f"UNWIND $keys AS key MATCH (n:Belief {{key: key}}) WITH {build_concat_expression('n.n', 'key')} AS doc"
        return (
            sorted((int(n), key) for n, key in map(str.split, self.query_docs(query, keys=list(keys)))) if keys else []
        )


def _build_predicate_parameters(predicates: Collection[str], after_seq: int) -> Parameters:
    return {
        "names": list(predicates),
        "stems": [name[:-1] for name in predicates if is_wildcard_pattern(name)],
        "after": after_seq,
    }
