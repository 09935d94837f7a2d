"""Reads transitions from the leader histories of beliefs. An offset is a belief's number."""

from collections.abc import Iterator, Sequence
from itertools import batched, pairwise

from memory.domain.facts.records import Belief, BeliefHistory
from memory.storage.reader import Reader
from memory.storage.tables import get_table, hash_name
from memory.storage.transitions.transition import Position, Transition, TransitionBatch

_MATCH_SUBJECTS = "UNWIND $names AS name MATCH (n:Belief {{subject: name{}}}) WHERE n.changed + 0 >= $first"
_MATCH_CHANGED = "MATCH (n:Belief) WHERE n.changed >= $first"
_HISTORY_QUERIES = [
    "UNWIND $slots AS slot MATCH (n:PastBelief {slot: slot}) WHERE n.until > $low AND n.until <= $high "
    "WITH n.doc AS doc",
    "UNWIND $slots AS slot CALL { WITH slot MATCH (n:PastBelief {slot: slot}) "
    "WHERE n.until > $high AND n.since <= $high RETURN n LIMIT 1 } WITH n.doc AS doc",
]


def list_changed_subject_beliefs(reader: Reader, first_seq: int, subject: str, predicate: str | None) -> list[Belief]:
    """Return the stored beliefs, under every name of `subject`, whose value has changed at or after `first_seq`."""
    docs = reader.query_docs(
        f"{_MATCH_SUBJECTS.format(', topic: $topic' if predicate else '')} WITH n.doc AS doc",
        names=reader.list_name_hashes(subject),
        topic=hash_name(predicate or ""),
        first=first_seq,
    )
    return list(map(get_table(Belief).decode, docs))


def list_changed_beliefs(
    reader: Reader, first_seq: int, predicate: str | None, max_count: int | None
) -> list[Belief] | None:
    """Return the stored beliefs whose value has changed at or after `first_seq`, or None if over `max_count`."""
    match_clause = f"{_MATCH_CHANGED} {'AND n.topic = $topic' if predicate else ''}"
    parameters = {"topic": hash_name(predicate or ""), "first": first_seq}
    if max_count is not None:
        count_query = f"{match_clause} WITH n LIMIT $max_rows WITH toString(count(n)) AS doc"
        if int(reader.query_docs(count_query, max_rows=max_count + 1, **parameters)[0]) > max_count:
            return None
    return list(map(get_table(Belief).decode, reader.query_docs(f"{match_clause} WITH n.doc AS doc", **parameters)))


def iterate_history_transitions(
    reader: Reader, beliefs: Sequence[Belief], after: Position, batch_size: int
) -> Iterator[TransitionBatch]:
    """Yield the transitions of `beliefs` after `after`, up to the last change of each one's value."""
    low, window_size = after.next_seq - 1, batch_size
    while low < reader.seq and (beliefs := [belief for belief in beliefs if belief.value_since > low]):
        has_past_records = any(_get_first_inline_seq(belief) > low for belief in beliefs)
        high = min(low + window_size, reader.seq) if has_past_records else reader.seq
        transitions = sorted(item for item in _iterate_window(reader, beliefs, low, high) if item.position > after)
        for batch in batched(transitions, batch_size, strict=False):
            yield TransitionBatch(list(batch), batch[-1].position)
        low = high
        if len(transitions) < batch_size:
            window_size *= 4


def _get_first_inline_seq(belief: Belief) -> int:
    """Return the seq from which `belief` itself has the history. `BeliefHistory` records have what is earlier."""
    return belief.previous_leaders[0][0] if belief.previous_leaders else belief.since


def _iterate_window(reader: Reader, beliefs: Sequence[Belief], low: int, high: int) -> Iterator[Transition]:
    """Yield the transitions whose seq is above `low` and at most `high`, in no particular order."""
    leaders = {belief.key: dict([*belief.previous_leaders, (belief.since, belief.fact)]) for belief in beliefs}
    if slots := [hash_name(belief.key) for belief in beliefs if _get_first_inline_seq(belief) > low]:
        for docs in reader.read(_HISTORY_QUERIES, {"slots": slots, "low": low, "high": high}):
            for history in map(get_table(BeliefHistory).decode, docs):
                leaders[history.slot].update(history.leaders)
    for belief in beliefs:
        for (_, old_fact), (seq, new_fact) in pairwise(sorted(leaders[belief.key].items())):
            if low < seq <= min(high, belief.value_since):
                yield Transition(Position(seq, belief.n), belief.subject, old_fact, new_fact)
