"""The cache of records that a rule reads and modifies, and the queries that it can run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from memory.domain.actions.records import Proposal
from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.facts.records import Belief, Fact, Retraction
from memory.domain.leases.records import Lease, Subject
from memory.domain.merges.records import Aliases
from memory.domain.policy import ApprovalKind, Policy, parse_policy
from memory.domain.records import SINGLETON_KEY, Head, PolicyRecord, Record, TextRef
from memory.domain.sources.records import Source
from memory.domain.values import Value

type RecordRef = tuple[type[Record], str]


def drain_dict[K, V](items: dict[K, V]) -> Iterator[tuple[K, V]]:
    """Remove and yield `items` one at a time. Freeing a large dict at once would hold the GIL throughout."""
    while items:
        yield items.popitem()


class Snapshot(ABC):
    """Records by type and key, loaded on first use. `get_records` and `prefetch_records` load many in one query.

    A query matches what was stored before the current command. The records that it returns include that command's
    changes.
    """

    def __init__(self) -> None:
        self.records: dict[RecordRef, Any] = {}
        self.original_records: dict[RecordRef, Record | None] = {}

    @abstractmethod
    def load_records(self, refs: Collection[RecordRef]) -> None:
        """Add each of `refs` to `records`, with the value None if the record does not exist."""

    def prefetch_records(self, refs: Iterable[RecordRef]) -> None:
        if missing_refs := {ref: None for ref in refs if ref not in self.records}:
            self.load_records(missing_refs)

    def get_record[R: Record](self, record_type: type[R], key: str = SINGLETON_KEY) -> R | None:
        ref = (record_type, key)
        if ref not in self.records:
            self.load_records([ref])
        record: R | None = self.records[ref]
        return record

    def require_record[R: Record](self, record_type: type[R], key: str = SINGLETON_KEY) -> R:
        record: R | None = self.records.get((record_type, key)) or self.get_record(record_type, key)
        if record is None:
            raise LookupError(f"no {record_type.__name__} record has the key {key!r}")
        return record

    def get_records[R: Record](self, record_type: type[R], keys: Iterable[str]) -> list[R]:
        """Return the records in the order of `keys`, omitting those that do not exist."""
        refs = [(record_type, key) for key in keys]
        try:
            return [record for ref in refs if (record := self.records[ref])]
        except KeyError:
            self.prefetch_records(refs)
        return [record for ref in refs if (record := self.records[ref])]

    def get_records_by_key[R: Record](self, record_type: type[R], keys: Iterable[str]) -> dict[str, R]:
        """Like `get_records`, but map each key to its record."""
        refs: list[RecordRef] = [(record_type, key) for key in keys]
        self.prefetch_records(refs)
        return {ref[1]: record for ref in refs if (record := self.records[ref])}

    def refresh_records[R: Record](self, records: Sequence[R]) -> list[R]:
        """Return the current version of each of `records`."""
        return [self.require_record(type(record), record.key) for record in records]

    def create_record(self, record: Record) -> None:
        """Add `record`. The caller must know that its key is new: to save a round trip, only the cache is checked."""
        ref = (type(record), record.key)
        if self.records.get(ref) is not None:
            raise ValueError(f"cannot create the {ref[0].__name__} record {ref[1]!r}: it already exists")
        self.original_records.setdefault(ref, None)
        self.records[ref] = record

    def update_record(self, record: Record) -> None:
        """Replace the loaded record that has the key of `record`."""
        ref = (type(record), record.key)
        if (old_record := self.records.get(ref)) is None:
            raise LookupError(f"cannot update the {ref[0].__name__} record {ref[1]!r}: it is missing or not loaded")
        self.original_records.setdefault(ref, old_record)
        self.records[ref] = record

    def update_records[R: Record](self, record_type: type[R], keys: Iterable[str], update: Callable[[R], R]) -> None:
        """Replace each existing record that has one of `keys` with the result of `update`, which must keep its key."""
        refs: list[RecordRef] = [(record_type, key) for key in keys]
        self.prefetch_records(refs)
        for ref in refs:
            if record := self.records[ref]:
                self.original_records.setdefault(ref, record)
                self.records[ref] = update(record)

    def upsert_record(self, record: Record) -> None:
        """Update or create `record`. This costs a round trip unless its key has been looked up."""
        (self.update_record if self.get_record(type(record), record.key) else self.create_record)(record)

    def rollback(self) -> None:
        for ref, record in drain_dict(self.original_records):
            self.records[ref] = record

    def clear_records(self) -> None:
        for _ in drain_dict(self.records):
            pass

    @property
    def head(self) -> Head:
        return self.require_record(Head)

    @property
    def aliases(self) -> Aliases:
        return self.require_record(Aliases)

    def find_lead_lease(self, subject_name: str) -> Lease | None:
        subject = self.get_record(Subject, self.aliases.resolve_name(subject_name))
        return subject.lead if subject else None

    @property
    def policy(self) -> Policy:
        return parse_policy(self.require_record(PolicyRecord).toml)

    def load_values(self, refs: Sequence[TextRef]) -> list[Value]:
        texts = self.load_texts(refs)
        return [Value.from_data(texts[ref]) for ref in refs]

    @abstractmethod
    def load_texts(self, refs: Iterable[TextRef]) -> dict[TextRef, Any]:
        """Load users' values and notes. Each ref is an event's seq and an index into that event's texts."""

    @abstractmethod
    def list_agents(self) -> list[Source]: ...

    @abstractmethod
    def list_facts_by_source(self, source: str) -> list[Fact]:
        """Return every fact that `source` wrote or supplied."""

    @abstractmethod
    def list_retractions_by_source(self, source: str) -> list[Retraction]:
        """Return the retractions that `source` made, oldest first."""

    @abstractmethod
    def list_facts_by_subject(self, subjects: Collection[str]) -> list[Fact]:
        """Return every fact whose original subject is one of `subjects`, oldest first."""

    @abstractmethod
    def list_facts_by_other_writers(self, subjects: Collection[str], writer: str) -> list[Fact]:
        """Return the facts that are about or link to one of `subjects`, except those of `writer`, oldest first."""

    @abstractmethod
    def list_dependent_facts(self, roots: Collection[str]) -> list[Fact]:
        """Return every other fact that cites one of the fact ids `roots`, directly or transitively."""

    @abstractmethod
    def list_proposals_by_basis(self, fact_id: str) -> list[Proposal]:
        """Return the proposals and tool calls that are based on `fact_id`, oldest first."""

    @abstractmethod
    def list_cited_facts(self, dispute_keys: Collection[str]) -> list[Fact]:
        """Return the cited facts that have one of `dispute_keys`, oldest first."""

    @abstractmethod
    def list_quarantined_facts(self, dispute_keys: Collection[str]) -> list[Fact]:
        """Return the quarantined facts that have one of `dispute_keys`, oldest first."""

    @abstractmethod
    def list_eligible_facts(self, dispute_keys: Collection[str]) -> list[Fact]:
        """Return the eligible facts that have one of `dispute_keys`, oldest first."""

    @abstractmethod
    def list_facts_by_slot(self, slots: Collection[str]) -> list[Fact]:
        """Return the facts in `slots`, oldest first."""

    @abstractmethod
    def list_imported_facts(self, slots: Collection[str]) -> list[Fact]:
        """Return the facts in `slots` that an import wrote, oldest first."""

    @abstractmethod
    def list_stored_values(self, predicates: Collection[str], *, invert: bool) -> list[tuple[str, str]]:
        """Return each distinct predicate and JSON value among facts that were not refused.

        The query covers `predicates` or, with `invert`, all other predicates.
        """

    @abstractmethod
    def find_slot_leaders(self, slots: Collection[str], until: int) -> dict[str, Fact]:
        """Return, by slot, the highest-ranking eligible fact whose effective time is not after `until`."""

    @abstractmethod
    def list_beliefs_by_subject(self, subjects: Collection[str]) -> list[Belief]:
        """Return the beliefs of `subjects`, except memories, of which a subject can have very many."""

    @abstractmethod
    def list_subject_names(self) -> list[str]:
        """Return the name of every subject, including aliases and withdrawn subjects, in no particular order."""

    @abstractmethod
    def list_subject_names_by_predicate(self, predicates: Collection[str]) -> list[str]:
        """Return the name of every subject that has had a fact with one of `predicates`."""

    @abstractmethod
    def list_leased_subject_names(self) -> list[str]:
        """Return the sorted names of the subjects that have a lease."""

    @abstractmethod
    def list_live_approvals(self, kind: ApprovalKind) -> list[Approval]:
        """Return the approvals of `kind` that can still be decided or executed, or await an outcome, oldest first."""

    @abstractmethod
    def list_open_alerts(self) -> list[Alert]: ...

    @abstractmethod
    def list_open_item_ids(self, subjects: Collection[str], now: int) -> list[str]:
        """Return the ids of the pending approvals and open alerts on `subjects`."""

    @abstractmethod
    def list_outages(self) -> list[tuple[int, int]]:
        """Return the latest (start, end) periods in which agents could not reach the server. The last may end now."""
