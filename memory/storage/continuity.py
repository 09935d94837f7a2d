"""Detects, before a write, that the database has restarted or failed over without events that it had acknowledged."""

import time
from collections.abc import Callable
from threading import Lock

from cachetools import LRUCache

lazy from memory.domain.errors import UnavailableError
lazy from memory.domain.events import SYSTEM_ACTOR
lazy from memory.domain.records import Head
lazy from memory.domain.recovery import log_maintenance
lazy from memory.storage import job_schedule, server_topology
lazy from memory.storage.batch import Command, WriteCache
lazy from memory.storage.event_log import get_event_hash

MAX_REMEMBERED_GRAPHS = 20_000

_lock = Lock()
_acknowledged_heads = LRUCache[str, Head](MAX_REMEMBERED_GRAPHS)
_archive_lookups: list[Callable[[str], int]] = []


def register_archive_lookup(get_archived_seq: Callable[[str], int]) -> None:
    _archive_lookups.append(get_archived_seq)


class ContinuityCheck:
    """A server cannot lose data without dropping its connections, so the check runs only after a new connection."""

    def __init__(self, graph: str) -> None:
        self.graph = graph
        self._checked_connection_number: int | None = None

    def remember_head(self, head: Head) -> None:
        with _lock:
            _acknowledged_heads[self.graph] = head

    def require_intact(self, write_cache: WriteCache) -> None:
        """Raise UnavailableError if the graph is behind its archive. Log a restore if it lost unarchived data."""
        connection_number = server_topology.get_connection_number()
        if connection_number == self._checked_connection_number:
            return
        archived_seq = max((lookup(self.graph) for lookup in _archive_lookups), default=0)
        # This raises HeadMovedError if another process has written, and perhaps archived, since `write_cache` was read.
        write_cache.read()
        head = write_cache.head
        if head.seq < archived_seq:
            job_schedule.mark_tenant_active(self.graph)
            raise UnavailableError(
                "The database has lost events, and is being restored. It is safe to send this again."
            )
        with _lock:
            acknowledged_head = _acknowledged_heads.get(self.graph)
        if (
            acknowledged_head
            and head.epoch_floor <= acknowledged_head.epoch_floor
            and get_event_hash(write_cache.graph, acknowledged_head.seq) != acknowledged_head.hash
        ):
            wall_clock = time.time_ns() // 1_000_000
            restore_command = Command(
                SYSTEM_ACTOR,
                lambda transaction: log_maintenance.resume_after_loss(
                    transaction, wall_clock, acknowledged_head.epoch_floor
                ),
            )
            write_cache.commit(batch := write_cache.prepare_batch([restore_command]), 0)
            self.remember_head(batch.head)
        self._checked_connection_number = connection_number
