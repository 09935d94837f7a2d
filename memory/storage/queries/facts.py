"""Queries of facts and reports."""

from collections.abc import Collection, Iterable

import msgspec

from memory.domain.facts.records import Fact, Receipt, StatusChange
from memory.domain.facts.staleness_archive import load_complete_histories
from memory.storage.engine import build_concat_expression
from memory.storage.snapshot import SEARCHES_PER_PAGE, GraphSnapshot, sort_by_number
from memory.storage.tables import get_table, hash_name

_PREDICATE_AND_VALUE = build_concat_expression("n.predicate", "e.texts[n.text]", separator=r"\n")
_decode_status_changes = msgspec.json.Decoder(tuple[StatusChange, ...]).decode


class FactQueries(GraphSnapshot):
    def list_facts_by_subject(self, subjects: Collection[str]) -> list[Fact]:
        match_clause = "UNWIND $names AS name MATCH (n:Fact {subject: name})"
        return sort_by_number(self.query_records(Fact, match_clause, names=list(map(hash_name, subjects))))

    def list_facts_by_other_writers(self, subjects: Collection[str], writer: str) -> list[Fact]:
        names, facts = list(map(hash_name, subjects)), dict[str, Fact]()
        for column in ("subject", "target"):
            match_clause = f"UNWIND $values AS name MATCH (n:Fact {{{column}: name}}) WITH n WHERE n.writer <> $writer"
            facts |= {fact.id: fact for fact in self._search_facts(match_clause, names, writer=hash_name(writer))}
        return sort_by_number(list(facts.values()))

    def list_status_change_seqs(self, subject: str) -> list[int]:
        """Return the seqs at which a fact written about the name `subject` changed status. Being cited is no change."""
        query = "MATCH (n:Fact {subject: $name}) WHERE n.changed IS NOT NULL WITH DISTINCT n.marks AS doc"
        docs = self.query_docs(query, name=hash_name(subject))
        histories = load_complete_histories(self, list(map(_decode_status_changes, docs)))
        return list({change.seq for history in histories for change in history if change.kind != "cited"})

    def list_cited_facts(self, dispute_keys: Collection[str]) -> list[Fact]:
        return self._list_facts_by_dispute(dispute_keys, "cited: 1")

    def list_eligible_facts(self, dispute_keys: Collection[str]) -> list[Fact]:
        return self._list_facts_by_dispute(dispute_keys, "standing: 'eligible'")

    def list_quarantined_facts(self, dispute_keys: Collection[str]) -> list[Fact]:
        if self.overlaps_commit:
            match_clause = "UNWIND $values AS dispute MATCH (n:Fact {dispute: dispute})"
            facts = self._search_facts(match_clause, self.expand_index_keys(dispute_keys))
            return [fact for fact in facts if fact.eligibility == "quarantined"]
        return self._list_facts_by_dispute(dispute_keys, "standing: 'quarantined'")

    def list_facts_by_slot(self, slots: Collection[str]) -> list[Fact]:
        return self._search_facts("UNWIND $values AS slot MATCH (n:Fact {slot: slot})", self.expand_index_keys(slots))

    def list_imported_facts(self, slots: Collection[str]) -> list[Fact]:
        if not (writers := self.query_docs("MATCH (n:Source {kind: 'import'}) WITH n.key AS doc")):
            return []
        # The CASE keeps the planner from searching the index on `writer`, which matches every row of an import.
        match_clause = (
            "UNWIND $slots AS slot MATCH (n:Fact {slot: slot}) WHERE CASE WHEN n.writer IN $writers THEN true END"
        )
        return sort_by_number(
            self.query_records(Fact, match_clause, slots=self.expand_index_keys(slots), writers=writers)
        )

    def list_stored_values(self, predicates: Collection[str], *, invert: bool) -> list[tuple[str, str]]:
        query = (
            "MATCH (n:Fact) WHERE (n.predicate IN $predicates) <> $invert AND n.refused IS NULL "
            f"WITH n MATCH (e:Event {{seq: n.seq}}) WITH DISTINCT {_PREDICATE_AND_VALUE} AS doc"
        )
        rows = self.query_docs(query, predicates=list(predicates), invert=invert)
        return [(predicate, value_json) for predicate, value_json in (row.split("\n") for row in rows)]

    def filter_supported_disputes(self, disputes: Iterable[str], until: int) -> set[str]:
        """Return those of `disputes` that have an eligible, non-stale fact that is effective by `until`."""
        query = (
            "UNWIND $disputes AS dispute MATCH (n:Fact {dispute: dispute}) WITH n WHERE n.seq <= $seq "
            "AND (n.changed > $seq OR (n.standing = 'eligible' AND n.stale IS NULL)) WITH n.key AS doc"
        )
        facts = self.get_records(Fact, self.query_docs(query, disputes=self.expand_index_keys(disputes), seq=self.seq))
        return {
            f.dispute_key for f in facts if f.eligibility == "eligible" and not f.is_stale and f.effective_at <= until
        }

    def list_in_transit_reports(self, subject: str | None) -> list[Receipt]:
        """Return the reports that were observed by the reader's time but received after its seq."""
        query = (
            "MATCH (n:Receipt) WHERE n.observed <= $now AND n.received >= $now "
            f"{'AND n.subject IN $names' if subject else ''} WITH n.doc AS doc"
        )
        late_receipts = map(
            get_table(Receipt).decode, self.query_docs(query, now=self.now, names=self.list_name_hashes(subject or ""))
        )
        return sorted((receipt for receipt in late_receipts if receipt.seq > self.seq), key=lambda receipt: receipt.seq)

    def _list_facts_by_dispute(self, dispute_keys: Collection[str], condition: str) -> list[Fact]:
        match_clause = f"UNWIND $values AS dispute MATCH (n:Fact {{dispute: dispute, {condition}}})"
        return self._search_facts(match_clause, self.expand_index_keys(dispute_keys))

    def _search_facts(self, match_clause: str, values: Iterable[str], **parameters: object) -> list[Fact]:
        """Run `match_clause` for pages of `values`, and return the facts that it binds to `n`, oldest first."""
        ids = self.query_docs_in_pages(f"{match_clause} WITH n.key AS doc", values, SEARCHES_PER_PAGE, **parameters)
        return sort_by_number(self.get_records(Fact, dict.fromkeys(ids)))
