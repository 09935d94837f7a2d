"""Executes a batch of commands in order against cached records, and commits their events in one statement."""

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from memory.domain.errors import DomainError, UnavailableError
from memory.domain.events import Actor, Event
from memory.domain.evidence import Evidence
from memory.domain.facts.records import Belief, BeliefHistory, Fact, Receipt, StalenessArchive
from memory.domain.merges.records import Aliases
from memory.domain.policy import Policy
from memory.domain.records import SINGLETON_KEY, Head, PolicyRecord, Record
from memory.domain.recovery.clock_setback import record_clock_setback
from memory.domain.roster.records import OperatorEventIndex
from memory.domain.snapshot import RecordRef, drain_dict
from memory.domain.transaction import Transaction
from memory.storage import connection
from memory.storage.commit import commit_batch
from memory.storage.engine import Graph, ReadResult
from memory.storage.event_log import StoredEvent, confirm_event, generate_salts, serialize_event
from memory.storage.queries import GraphQueries

MAX_CACHED_RECORDS = 50_000
_UNCACHED_RECORD_TYPES = (Fact, Receipt, BeliefHistory, StalenessArchive, Evidence, OperatorEventIndex)


class CommandResult[T](NamedTuple):
    """A rule's return value, with the log's seq and the tenant's time after the rule ran."""

    value: T
    seq: int
    at: int


@dataclass(slots=True)
class Command[T]:
    """A rule to run as `actor`. `get_prefetch_refs` lists the records that it is likely to read, which saves round
    trips and never affects the outcome.

    `cost` estimates its work, at about 1 for each claim. The actor's other commands may overtake one that `is_bulk`.
    """

    actor: Actor
    rule: Callable[[Transaction], T]
    get_prefetch_refs: Callable[[Policy], Iterable[RecordRef]] | None = None
    cost: int = 2
    is_bulk: bool = False
    future: Future[CommandResult[T]] = field(default_factory=Future)


class HeadMovedError(Exception):
    """Another process has committed, so the batch must be read and executed again."""


class _CommitRequiredError(Exception):
    """A query would miss uncommitted changes, so its command must wait for the next batch."""


class PreparedBatch(NamedTuple):
    """A batch that is ready to commit. `changed` maps each ref to its old and new record."""

    outcomes: list[CommandResult[Any] | Exception]
    events: list[Event]
    stored_events: list[StoredEvent]
    changed: dict[RecordRef, tuple[Record | None, Record]]
    head: Head


class WriteCache(GraphQueries):
    """A snapshot that stays valid across batches for as long as no other writer moves the head."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._salts = generate_salts()
        self._loaded_refs: list[RecordRef] = []
        self._has_uncommitted_events = self._is_committing = False

    @property
    def is_full(self) -> bool:
        return len(self.records) > MAX_CACHED_RECORDS

    def prefetch(self, commands: Sequence[Command[Any]]) -> None:
        """Read the head, the clock, and the records that `commands` ask to prefetch."""
        is_cold = self.stored_head is None
        self.prefetch_records([(PolicyRecord, SINGLETON_KEY), (Aliases, SINGLETON_KEY)])
        policy_record = self.get_record(PolicyRecord)
        policy = self.policy if policy_record else Policy()
        prefetch_refs = {
            ref for command in commands if command.get_prefetch_refs for ref in command.get_prefetch_refs(policy)
        }
        missing_refs = [ref for ref in prefetch_refs if ref not in self.records]
        if missing_refs or not is_cold:
            self.load_records(missing_refs)
        # A fact's status depends on its belief, so prefetch that too.
        self.prefetch_records(
            (Belief, fact.slot) for ref in missing_refs if isinstance(fact := self.records[ref], Fact)
        )

    def prepare_batch(self, commands: Sequence[Command[Any]]) -> PreparedBatch:
        """Execute a prefix of `commands`, usually all of them, without committing."""
        batch, original_records = PreparedBatch([], [], [], {}, self.head), dict[RecordRef, Record | None]()
        for command in commands:
            self._has_uncommitted_events = bool(batch.stored_events)
            try:
                outcome, events = self._execute_command(command)
                stored_events = [self._append_event(event) for event in events]
            except _CommitRequiredError:
                self.rollback()
                break
            except HeadMovedError, UnavailableError:
                raise
            except Exception as error:
                self.rollback()
                outcome, events, stored_events = error, [], []
            batch.outcomes.append(outcome)
            batch.events.extend(events)
            batch.stored_events.extend(stored_events)
            for ref, old_record in self.original_records.items():
                original_records.setdefault(ref, old_record)
            self.original_records = {}
        return batch._replace(changed=self._collect_changes(original_records), head=self.head)

    def commit(
        self, batch: PreparedBatch, ticket: int, next_commands: Sequence[Command[Any]] = ()
    ) -> PreparedBatch | None:
        """Commit `batch`, or raise HeadMovedError.

        While waiting for the reply, execute a prefix of `next_commands`, which must have been prefetched, and return it
        as the next batch.
        """
        assert self.stored_head
        next_batch = None

        def prepare_next_batch() -> None:
            nonlocal next_batch
            self._is_committing = True
            next_batch = self.prepare_batch(next_commands)
            self._is_committing = False

        head, while_waiting = batch.head, prepare_next_batch if next_commands else None
        if batch.stored_events:
            is_committed = commit_batch(
                self.graph, self.stored_head, head, batch.stored_events, batch.changed.values(), ticket, while_waiting
            )
        else:
            # The response to a duplicate acknowledges an earlier write, which may not have reached a replica.
            is_committed = not (head.seq and connection.needs_confirmation(self.graph.name)) or confirm_event(
                self.graph, head.seq, head.hash
            )
        if not is_committed:
            raise HeadMovedError
        self.stored_head = batch.head
        self._evict_records(batch, next_batch)
        return next_batch if next_batch and next_batch.outcomes else None

    def load_records(self, refs: Collection[RecordRef]) -> None:
        super().load_records(refs)
        self._loaded_refs += refs

    def validate_query(self, *, may_miss_changes: bool) -> None:
        if self._is_committing or (may_miss_changes and self._has_uncommitted_events):
            raise _CommitRequiredError

    def validate_read(self, result: ReadResult) -> None:
        if self.stored_head and result.head.hash != self.stored_head.hash:
            raise HeadMovedError

    def _execute_command(self, command: Command[Any]) -> tuple[CommandResult[Any] | Exception, list[Event]]:
        transaction = Transaction(self, command.actor, self.clock)
        try:
            record_clock_setback(transaction)
            return CommandResult(command.rule(transaction), self.head.seq, transaction.now), transaction.events
        except UnavailableError:
            raise
        except DomainError as error:
            return error, transaction.events

    def _append_event(self, event: Event) -> StoredEvent:
        stored_event = serialize_event(event, self.head.hash, self._salts)
        self.update_record(replace(self.head, hash=stored_event.hash))
        return stored_event

    def _collect_changes(
        self, original_records: dict[RecordRef, Record | None]
    ) -> dict[RecordRef, tuple[Record | None, Record]]:
        return {
            ref: (old_record, new_record)
            for ref, old_record in original_records.items()
            if ref[0] is not Head and (new_record := self.records[ref])
        }

    def _evict_records(self, committed_batch: PreparedBatch, next_batch: PreparedBatch | None) -> None:
        """Evict records that later batches are unlikely to read. Clear the cache if it is still full."""
        uncommitted_changes = next_batch.changed if next_batch else {}
        for ref in chain(self._loaded_refs, (ref for ref, _ in drain_dict(committed_batch.changed))):
            if (ref[0] in _UNCACHED_RECORD_TYPES or self.records.get(ref) is None) and ref not in uncommitted_changes:
                self.records.pop(ref, None)
        self._loaded_refs = []
        if self.is_full and not next_batch:
            self.records, self.stored_head = {}, None
