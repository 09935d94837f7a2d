"""Builds a graph from a log. Each batch is applied, and its statement built, while the previous one is stored."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from msgspec.structs import replace

from memory.domain.alerts.changes import AlertRaised
from memory.domain.alerts.records import AlertGroup, build_alert_group_key
from memory.domain.approvals.records import Dispute
from memory.domain.events import Change, Event
from memory.domain.facts.changes import ReportReceived
from memory.domain.facts.records import Belief, Fact, build_slot_key
from memory.domain.leases.records import Subject
from memory.domain.records import SINGLETON_KEY, Head, Record
from memory.domain.snapshot import RecordRef
from memory.domain.values import join_key
from memory.storage.batch import MAX_CACHED_RECORDS, HeadMovedError
from memory.storage.commit import commit_batch
from memory.storage.engine import Graph
from memory.storage.event_log import StoredEvent, deserialize_event
from memory.storage.matrix_flush import MatrixFlusher
from memory.storage.queries import GraphQueries

type RecordChanges = list[tuple[Record | None, Record]]


class _GatedGraph(Graph):
    """A handle whose writes wait until `gate` has a result, and fail if it is cancelled."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.gate = Future[None]()

    def write(self, *args: Any, **kwargs: Any) -> list[list[Any]]:
        self.gate.result()
        return super().write(*args, **kwargs)


class LogReplayer(GraphQueries):
    """The only writer of `graph`, whose log must be empty at first.

    The cache has every record of each type that it has never evicted, so a miss on such a type needs no query.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.stored_head = self.records[Head, SINGLETON_KEY] = Head()
        self._evicted_types: set[type[Record]] = set()
        self._matrix_flusher = MatrixFlusher(graph)
        self._commit_future: Future[None] | None = None

    def replay(self, batches: Iterator[Sequence[StoredEvent]]) -> None:
        """Apply each of `batches`, and commit its events unchanged. Raise HeadMovedError if the graph was deleted."""
        batch = next(batches, None)
        with ThreadPoolExecutor(2) as executor:
            while batch:
                gated_graph, previous_head, changes = _GatedGraph(self.graph.name), self.head, self._apply_events(batch)
                commit_future = executor.submit(self._commit, gated_graph, previous_head, self.head, batch, changes)
                try:
                    self._evict_records()
                    self._wait_for_commit()
                    # A write blocks the server, so read the next batch between two writes.
                    batch = next(batches, None)
                    gated_graph.gate.set_result(None)
                finally:
                    gated_graph.gate.cancel()
                self._commit_future = commit_future
            self._wait_for_commit()

    def load_records(self, refs: Collection[RecordRef]) -> None:
        self.records.update(dict.fromkeys(ref for ref in refs if ref[0] not in self._evicted_types))
        if stored_refs := [ref for ref in refs if ref[0] in self._evicted_types]:
            super().load_records(stored_refs)

    def validate_query(self, *, may_miss_changes: bool) -> None:
        self._wait_for_commit()

    def _apply_events(self, stored_events: Sequence[StoredEvent]) -> RecordChanges:
        """Return the old and new version of each record that `stored_events` change."""
        events = list(map(deserialize_event, stored_events))
        self.prefetch_records(ref for e in events for change in e.changes for ref in _iter_prefetch_refs(change, e))
        for event, stored_event in zip(events, stored_events, strict=True):
            event.advance_head(self)
            for change in event.changes:
                change.apply(self, event)
            self.update_record(replace(self.head, hash=stored_event.hash))
        original_records, self.original_records = self.original_records, {}
        return [(old_record, self.records[ref]) for ref, old_record in original_records.items() if ref[0] is not Head]

    def _commit(
        self, graph: Graph, previous_head: Head, head: Head, batch: Sequence[StoredEvent], changes: RecordChanges
    ) -> None:
        if not commit_batch(graph, previous_head, head, batch, changes):
            raise HeadMovedError
        self._matrix_flusher.record_commit(head)
        self._matrix_flusher.flush_if_due()

    def _wait_for_commit(self) -> None:
        if self._commit_future:
            self._commit_future.result()

    def _evict_records(self) -> None:
        """Evict the most numerous record type until the cache is within its limit."""
        while len(self.records) > MAX_CACHED_RECORDS:
            [(record_type, _)] = Counter(ref[0] for ref in self.records if ref[0] is not Head).most_common(1)
            self._evicted_types.add(record_type)
            self.records = {ref: record for ref, record in self.records.items() if ref[0] is not record_type}


def _iter_prefetch_refs(change: Change, event: Event) -> Iterator[RecordRef]:
    match change:
        case ReportReceived():
            yield Subject, change.subject
            for claim in change.claims:
                canonical_name, value = change.canonical_subject or change.subject, event.texts[claim.value].key
                yield Belief, build_slot_key(canonical_name, claim.predicate, value if claim.many else None)
                yield from ((Fact, fact_id) for fact_id in claim.derived_from)
                if claim.admission == "quarantined":
                    yield Dispute, join_key(canonical_name, claim.predicate, value)
        case AlertRaised():
            yield AlertGroup, build_alert_group_key(change.kind, change.subject, change.team)
