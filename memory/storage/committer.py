"""One commit thread per tenant. Commands queued during a commit form the next batch.

Bulk commands have their own queue and their own batches. While both queues have commands, their batches alternate.

Under load, each batch is executed while the database writes the previous one. Its futures are resolved only after its
own commit, which the guard rejects unless the previous commit succeeded.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from math import inf
from typing import Any

from redis import RedisError

from memory.domain.errors import TooManyRequestsError, UnavailableError
from memory.storage import job_schedule, metrics, outage_tracker, write_lock
from memory.storage.batch import Command, CommandResult, HeadMovedError, PreparedBatch, WriteCache
from memory.storage.command_queue import CommandQueue
from memory.storage.continuity import ContinuityCheck
from memory.storage.engine import Graph
from memory.storage.matrix_flush import MatrixFlusher

MAX_BATCH_COST = 400
"""A command may wait for two batches before its own, so this bounds its latency."""
MAX_QUEUE_SIZE = 20_000
IDLE_SECONDS = 30
LOCK_POLL_SECONDS = 0.002
MARK_ACTIVE_INTERVAL_SECONDS = 5

_lock = threading.Lock()
_committers: dict[str, Committer] = {}


def submit_commands(graph: str, commands: Sequence[Command[Any]], on_commit: Callable[[int], None]) -> None:
    """Enqueue `commands` in order. Each future is resolved once its outcome is durable."""
    with _lock:
        committer = _committers.get(graph)
        if committer is None:
            committer = _committers[graph] = Committer(Graph(graph), on_commit)
            committer.start()
        if committer.count_queued() + len(commands) > MAX_QUEUE_SIZE:
            raise TooManyRequestsError(
                "queue_full", f"More than {MAX_QUEUE_SIZE:,} writes are waiting. Send this again shortly."
            )
        for command in commands:
            # Mark the future as running, so that a caller that disconnects cannot cancel it.
            command.future.set_running_or_notify_cancel()
            committer.queues[command.is_bulk].append(command)
        committer.queue_not_empty.notify()


class Committer(threading.Thread):
    """Commits one graph's queued commands in batches, and exits after IDLE_SECONDS without any."""

    def __init__(self, graph: Graph, on_commit: Callable[[int], None]) -> None:
        super().__init__(name=f"commit {graph.name}", daemon=True)
        self.graph = graph
        self.on_commit = on_commit
        self.queues = {is_bulk: CommandQueue() for is_bulk in (False, True)}
        self.was_bulk = True
        self.queue_not_empty = threading.Condition(_lock)
        self.write_cache = WriteCache(graph)
        self.next_batch: PreparedBatch | None = None
        self.matrix_flusher = MatrixFlusher(graph)
        self.continuity = ContinuityCheck(graph.name)
        self.marked_active_at = -inf

    def run(self) -> None:
        while batch := self._dequeue_commands():
            try:
                while batch:
                    self._mark_active()
                    self.was_bulk = batch[0].is_bulk
                    self._resolve_futures(batch, self._commit_prefix(batch))
                    self._put_back_unprepared(batch, self.next_batch)
                    self.matrix_flusher.flush_if_due()
                # The batch may have taken longer than the active window.
                self._mark_active()
            except Exception as error:
                self._reset_cache()
                if isinstance(error, UnavailableError):
                    # Fail the queued commands too, or a caller's later reports could commit before those that it must
                    # retry.
                    with _lock:
                        batch += (command for queue in self.queues.values() for command in queue.take(inf))
                self._resolve_futures(batch, [error] * len(batch))
                # A write that timed out may still be applied.
                with suppress(UnavailableError, RedisError):
                    self._mark_active()

    def count_queued(self) -> int:
        return sum(map(len, self.queues.values()))

    def _reset_cache(self) -> None:
        self.write_cache, self.next_batch = WriteCache(self.graph), None

    def _mark_active(self) -> None:
        if time.monotonic() - self.marked_active_at > MARK_ACTIVE_INTERVAL_SECONDS:
            job_schedule.mark_tenant_active(self.graph.name)
            self.marked_active_at = time.monotonic()

    def _dequeue_commands(self) -> list[Command[Any]]:
        with _lock:
            if not self.queue_not_empty.wait_for(self.count_queued, IDLE_SECONDS):
                del _committers[self.graph.name]
            return self._take_next_commands()

    def _take_next_commands(self) -> list[Command[Any]]:
        return (self.queues[not self.was_bulk] or self.queues[self.was_bulk]).take(MAX_BATCH_COST)

    def _put_back_unprepared(self, batch: list[Command[Any]], prepared: PreparedBatch | None) -> None:
        """Move the commands of `batch` that `prepared` does not cover to the queue, where new ones can pass them."""
        prepared_count = len(prepared.outcomes) if prepared else 0
        with _lock:
            for is_bulk, queue in self.queues.items():
                queue.put_back([command for command in batch[prepared_count:] if command.is_bulk == is_bulk])
        del batch[prepared_count:]

    def _commit_prefix(self, batch: list[Command[Any]]) -> list[CommandResult[Any] | Exception]:
        """Commit a prefix of `batch` and return its outcomes. Queued commands may be appended to `batch`."""
        ticket, conflict_count, longest_attempt_ms = time.time_ns() // 1000, 0, 0
        while True:
            started_at = time.monotonic()
            try:
                if (prepared := self.next_batch) is None:
                    self.write_cache.prefetch(batch)
                    if 0 < self.write_cache.lock_ticket < ticket:
                        self._wait_for_lock(ticket)
                        continue
                    self.continuity.require_intact(self.write_cache)
                    prepared = self.write_cache.prepare_batch(batch)
                next_commands = (
                    self._prefetch_next_commands(batch, prepared)
                    if prepared.stored_events and not conflict_count
                    else []
                )
                self.next_batch = self.write_cache.commit(prepared, ticket, next_commands)
            except HeadMovedError:
                conflict_count += 1
                longest_attempt_ms = max(longest_attempt_ms, round((time.monotonic() - started_at) * 1000))
                # One conflict is normal: another process has written since this one's last batch.
                if conflict_count > 1:
                    write_lock.request_lock(self.graph, ticket, self.write_cache.clock, longest_attempt_ms)
                self._reset_cache()
                continue
            if prepared.stored_events:
                self.continuity.remember_head(prepared.head)
                self.matrix_flusher.record_commit(prepared.head)
                self.on_commit(prepared.head.seq)
                metrics.record_claims(prepared.events)
                if (setbacks := prepared.head.setbacks) and setbacks[-1].seq >= prepared.stored_events[0].seq:
                    with suppress(UnavailableError, RedisError):
                        outage_tracker.record_setback(setbacks[-1].at, setbacks[-1].previous_at)
            elif conflict_count > 1:
                write_lock.release_lock(self.graph, ticket)
            return prepared.outcomes

    def _prefetch_next_commands(self, batch: list[Command[Any]], prepared: PreparedBatch) -> list[Command[Any]]:
        """Prefetch for the commands that follow `prepared`, and return them.

        Stop at the first without `get_prefetch_refs`. Only reports set it, and other commands may be slow.
        """
        self._put_back_unprepared(batch, prepared)
        with _lock:
            # The futures of `prepared` would wait while bulk commands are executed.
            queued_commands = [] if self.queues[True] and not self.was_bulk else self._take_next_commands()
        batch += queued_commands
        next_commands = list(takewhile(lambda command: command.get_prefetch_refs, queued_commands))
        if not next_commands or self.write_cache.is_full:
            return []
        self.write_cache.prefetch(next_commands)
        return [] if self.write_cache.lock_ticket else next_commands

    def _wait_for_lock(self, ticket: int) -> None:
        while 0 < self.graph.read().lock_ticket < ticket:
            time.sleep(LOCK_POLL_SECONDS)

    def _resolve_futures(self, batch: list[Command[Any]], outcomes: Sequence[CommandResult[Any] | Exception]) -> None:
        """Resolve the futures of the first commands of `batch` with `outcomes`, and remove those commands."""
        if outcomes:
            metrics.record_batch(outcomes)
        for command, outcome in zip(batch, outcomes, strict=False):
            if isinstance(outcome, Exception):
                command.future.set_exception(outcome)
            else:
                command.future.set_result(outcome)
        del batch[: len(outcomes)]
