"""A snapshot that holds all records in a dict, so that the production rules run without a database."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from memory.domain.actions.records import Proposal
from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.events import Event
from memory.domain.facts.records import Belief, Fact, Retraction
from memory.domain.leases.records import Subject
from memory.domain.policy import ApprovalKind
from memory.domain.records import SINGLETON_KEY, Head, Record, TextRef
from memory.domain.reserved_names import is_memory_predicate
from memory.domain.snapshot import RecordRef, Snapshot
from memory.domain.sources.records import Source
from memory.domain.values import KEY_SEPARATOR, join_key


class InMemorySnapshot(Snapshot):
    """Each query scans all records. `events` is the committed log."""

    def __init__(self) -> None:
        super().__init__()
        self.records[Head, SINGLETON_KEY] = Head()
        self.events: list[Event] = []

    def commit(self, events: Iterable[Event]) -> list[Record]:
        """End the current command, which recorded `events`, and return the records that it created."""
        self.events += events
        original_records, self.original_records = self.original_records, {}
        return [record for ref, original in original_records.items() if not original and (record := self.records[ref])]

    def find_records[R: Record](self, record_type: type[R], matches: Callable[[R], object] = bool) -> list[R]:
        """Return the current version of each record whose committed version `matches`."""
        committed_records: dict[RecordRef, Any] = self.records | self.original_records
        return [
            self.records[ref]
            for ref, record in committed_records.items()
            if ref[0] is record_type and record and matches(record)
        ]

    def load_records(self, refs: Collection[RecordRef]) -> None:
        for ref in refs:
            self.records.setdefault(ref, None)

    def load_texts(self, refs: Iterable[TextRef]) -> dict[TextRef, Any]:
        return {(seq, index): self.events[seq - 1].texts[index].data for seq, index in refs}

    def list_agents(self) -> list[Source]:
        return self.find_records(Source, lambda source: source.kind == "agent")

    def list_facts_by_source(self, source: str) -> list[Fact]:
        return self._find_facts(lambda fact: source in fact.source_names)

    def list_retractions_by_source(self, source: str) -> list[Retraction]:
        return self.find_records(Retraction, lambda retraction: retraction.by == source)

    def list_facts_by_subject(self, subjects: Collection[str]) -> list[Fact]:
        return self._find_facts(lambda fact: fact.subject in subjects)

    def list_facts_by_other_writers(self, subjects: Collection[str], writer: str) -> list[Fact]:
        return self._find_facts(lambda f: f.writer != writer and (f.subject in subjects or f.target in subjects))

    def list_dependent_facts(self, roots: Collection[str]) -> list[Fact]:
        reached_ids = set(roots)
        # A fact can cite only earlier facts, so one pass in order of arrival is enough.
        for fact in self._find_facts(lambda fact: fact.cites):
            if not reached_ids.isdisjoint(fact.cites):
                reached_ids.add(fact.id)
        return self.get_records(Fact, reached_ids.difference(roots))

    def list_proposals_by_basis(self, fact_id: str) -> list[Proposal]:
        proposals = self.find_records(Proposal, lambda proposal: fact_id in proposal.based_on)
        return sorted(proposals, key=lambda proposal: proposal.seq)

    def list_cited_facts(self, dispute_keys: Collection[str]) -> list[Fact]:
        keys = self._expand_keys(dispute_keys)
        return self._find_facts(lambda fact: fact.is_cited and fact.original.dispute_key in keys)

    def list_quarantined_facts(self, dispute_keys: Collection[str]) -> list[Fact]:
        keys = self._expand_keys(dispute_keys)
        return self._find_facts(lambda fact: fact.eligibility == "quarantined" and fact.original.dispute_key in keys)

    def list_eligible_facts(self, dispute_keys: Collection[str]) -> list[Fact]:
        keys = self._expand_keys(dispute_keys)
        return self._find_facts(lambda fact: fact.eligibility == "eligible" and fact.original.dispute_key in keys)

    def list_facts_by_slot(self, slots: Collection[str]) -> list[Fact]:
        keys = self._expand_keys(slots)
        return self._find_facts(lambda fact: fact.original.slot in keys)

    def list_imported_facts(self, slots: Collection[str]) -> list[Fact]:
        keys = self._expand_keys(slots)
        return self._find_facts(
            lambda fact: fact.original.slot in keys and self.require_record(Source, fact.writer).kind == "import"
        )

    def list_stored_values(self, predicates: Collection[str], *, invert: bool) -> list[tuple[str, str]]:
        facts = self._find_facts(lambda fact: (fact.predicate in predicates) != invert and fact.admission != "refused")
        return sorted({(fact.predicate, self.events[fact.seq - 1].texts[fact.text].json) for fact in facts})

    def find_slot_leaders(self, slots: Collection[str], until: int) -> dict[str, Fact]:
        facts = sorted(self.find_records(Fact, lambda fact: fact.effective_at <= until), key=lambda fact: fact.rank)
        return {fact.slot: fact for fact in facts if fact.slot in slots and fact.eligibility == "eligible"}

    def list_beliefs_by_subject(self, subjects: Collection[str]) -> list[Belief]:
        return self.find_records(Belief, lambda b: b.subject in subjects and not is_memory_predicate(b.predicate))

    def list_subject_names(self) -> list[str]:
        return [subject.name for subject in self.find_records(Subject)]

    def list_subject_names_by_predicate(self, predicates: Collection[str]) -> list[str]:
        return sorted({belief.subject for belief in self.find_records(Belief, lambda b: b.predicate in predicates)})

    def list_leased_subject_names(self) -> list[str]:
        return sorted(subject.name for subject in self.find_records(Subject, lambda subject: subject.leases))

    def list_live_approvals(self, kind: ApprovalKind) -> list[Approval]:
        return self.find_records(
            Approval, lambda approval: approval.kind == kind and (approval.is_live or approval.due)
        )

    def list_open_alerts(self) -> list[Alert]:
        return self.find_records(Alert, lambda alert: not alert.closure)

    def list_open_item_ids(self, subjects: Collection[str], now: int) -> list[str]:
        approvals = self.find_records(Approval, lambda approval: approval.subject in subjects)
        return [
            *(approval.id for approval in approvals if approval.get_status_at(now) == "pending"),
            *(alert.id for alert in self.list_open_alerts() if alert.subject in subjects),
        ]

    def list_outages(self) -> list[tuple[int, int]]:
        return []

    def _find_facts(self, matches: Callable[[Fact], object]) -> list[Fact]:
        return sorted(self.find_records(Fact, matches), key=lambda fact: fact.n)

    def _expand_keys(self, keys: Iterable[str]) -> set[str]:
        """Return the slot or dispute `keys` under every name that is merged into their subjects."""
        return {
            join_key(name, suffix)
            for subject, suffix in (key.split(KEY_SEPARATOR, 1) for key in keys)
            for name in self.aliases.list_merged_names(subject)
        }
