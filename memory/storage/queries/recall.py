"""Queries of a tenant's graph for recall."""

from collections.abc import Collection

from memory.domain.facts.records import Belief, Fact
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.storage.engine import build_concat_expression
from memory.storage.recall.entries import BELIEF_PREFIX, NOTE_PREFIX
from memory.storage.snapshot import GraphSnapshot
from memory.storage.tables import hash_name

MAX_RIVALS_PER_SLOT = 50
MAX_PAST_MATCHES = 50

_SEARCHED_LABELS = (("Fact", "seq", "slot", BELIEF_PREFIX), ("Receipt", "n", "key", NOTE_PREFIX))


class RecallQueries(GraphSnapshot):
    def list_changed_entries(self, seqs: range, max_rows: int) -> list[tuple[int, int, str]] | None:
        """Return (seq, belief number, entry key), in order, for each belief whose value last changed at one of `seqs`
        and each note that arrived at one. A note has the number 0. Changes after the snapshot's seq are omitted.

        Return None if `seqs` has more than one seq, and `max_rows` or more such beliefs.
        """
        belief_row = build_concat_expression("n.changed", "n.n", repr(BELIEF_PREFIX), "n.key")
        note_row = build_concat_expression("n.n", "0", repr(NOTE_PREFIX), "n.key")
        limit = f"WITH n LIMIT {max_rows}" if len(seqs) > 1 else ""
        results = self.read(
            [
                f"MATCH (n:Belief) WHERE n.changed >= $start AND n.changed < $stop {limit} WITH {belief_row} AS doc",
                f"MATCH (n:Receipt) WHERE n.n >= $start AND n.n < $stop WITH {note_row} AS doc",
            ],
            {"start": seqs.start, "stop": seqs.stop},
        )
        if limit and len(results[0]) == max_rows:
            return None
        rows = (row.split() for rows in results for row in rows)
        return sorted(
            (int(seq), int(number), prefix + key) for seq, number, prefix, key in rows if int(seq) <= self.seq
        )

    def search_past_entries(self, searches: Collection[str]) -> list[str]:
        """Return the entry keys of facts and notes, superseded or not, that match one of the full-text `searches`."""
        parameters = {f"search{index}": words for index, words in enumerate(searches)}
        queries = [
            f"CALL db.idx.fulltext.queryNodes('{label}', ${name}) YIELD node WITH node WHERE node.{seq_name} <= $seq "
            f"WITH DISTINCT node.{key_name} AS key LIMIT {MAX_PAST_MATCHES} "
            f"WITH {build_concat_expression(repr(prefix), 'key', separator='')} AS doc"
            for label, seq_name, key_name, prefix in _SEARCHED_LABELS
            for name in parameters
        ]
        keys = {key for rows in self.read(queries, {**parameters, "seq": self.seq}) for key in rows}
        if self.aliases.targets:
            # A fact is indexed by the slot that it was written to, which a merge may have moved.
            match_clause = (
                "UNWIND $slots AS slot CALL { WITH slot MATCH (n:Fact {slot: slot}) "
                "WHERE n.seq <= $seq RETURN n LIMIT 1 }"
            )
            slots = [key[1:] for key in keys if key[0] == BELIEF_PREFIX]
            facts = self.query_records(Fact, match_clause, slots=slots, seq=self.seq)
            keys.update(BELIEF_PREFIX + hash_name(fact.slot) for fact in facts)
        return sorted(keys)

    def filter_disputed_slots(self, leaders: Collection[Fact], *, is_historical: bool) -> set[str]:
        """Return the slots of `leaders` that have a quarantined fact with another value, other than a draft."""
        values = {
            fact.slot: fact.value
            for fact in leaders
            if not (fact.many or fact.predicate == PLAYBOOK_PREDICATE)
            and self.require_record(Belief, fact.slot).has_multiple_facts
        }
        if not values:
            return set()
        # `standing` is current state, so a past read also checks the facts that have changed since.
        match_clause = (
            "MATCH (n:Fact {slot: slot}) WITH n "
            "WHERE n.seq <= $seq AND (n.standing = 'quarantined' OR n.changed > $seq)"
            if is_historical or self.overlaps_commit
            else "MATCH (n:Fact {slot: slot, standing: 'quarantined'})"
        )
        rivals = self.query_records(
            Fact,
            f"UNWIND $slots AS slot CALL {{ WITH slot {match_clause} RETURN n LIMIT {MAX_RIVALS_PER_SLOT} }}",
            slots=self.expand_index_keys(values),
            seq=self.seq,
        )
        return {
            fact.slot
            for fact in rivals
            if fact.eligibility == "quarantined" and fact.value != values.get(fact.slot, fact.value)
        }
