"""A temporary graph, built by replaying a log, that can then replace the original graph."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import batched, chain
from secrets import token_hex

from memory.domain.errors import ConflictError, TooManyRequestsError, UnavailableError
from memory.storage import connection, job_schedule, write_lock
from memory.storage.batch import HeadMovedError
from memory.storage.commit import create_graph
from memory.storage.engine import Graph, format_hash_tag
from memory.storage.event_log import StoredEvent
from memory.storage.hash_chain import EVENT_BATCH_SIZE
from memory.storage.log_replay import LogReplayer

EXCLUSIVE_LOCK_MS = 15_000
IN_USE_TTL_SECONDS = 3600

# The check and the rename are atomic, so a process that was paused until its lock expired cannot discard newer writes.
_SWAP_SCRIPT = """
if redis.call('TIME')[1] * 1000 + 2000 > tonumber(ARGV[1]) then return 0 end
redis.call('RENAME', KEYS[1], KEYS[2])
return 1
"""
# No slug contains a colon, so no tenant's graph has this prefix.
_GRAPH_NAME_PREFIX = "replica:"
_IN_USE_KEY_PREFIX = "replica-in-use:"
_GRAPH_REPLACED_MESSAGE = (
    "A concurrent redaction, rebuild or restore replaced the graph. Nothing has changed: try again."
)


class ShadowGraph:
    def __init__(self, original: Graph) -> None:
        self.original, self.graph = (
            original,
            Graph(f"{_GRAPH_NAME_PREFIX}{format_hash_tag(original.name)}:{token_hex(4)}"),
        )
        self._original_instance_id = _get_instance_id(original)
        self._mark_in_use()
        create_graph(self.graph)
        self._replayer = LogReplayer(self.graph)

    def replay(self, stored_events: Iterable[StoredEvent]) -> None:
        try:
            self._replayer.replay(self._iter_batches(stored_events))
        except HeadMovedError:
            raise TooManyRequestsError("overtaken", _GRAPH_REPLACED_MESSAGE) from None

    def require_original_not_replaced(self) -> None:
        """Raise if `original` was replaced after this shadow was created, because the shadow could restore a redacted
        text.
        """
        if _get_instance_id(self.original) != self._original_instance_id:
            raise TooManyRequestsError("overtaken", _GRAPH_REPLACED_MESSAGE)

    def replace_original(self, lock_expires_at: int | None) -> None:
        """Rename this graph to `original`. If `lock_expires_at` is None, the original must not exist."""
        if not self.graph.has_head():
            raise TooManyRequestsError("overtaken", _GRAPH_REPLACED_MESSAGE)
        job_schedule.mark_tenant_active(self.original.name)
        if lock_expires_at is None:
            is_swapped = connection.execute_command("RENAMENX", self.graph.name, self.original.name)
        else:
            is_swapped = connection.execute_command(
                "EVAL", _SWAP_SCRIPT, 2, self.graph.name, self.original.name, lock_expires_at, key=self.original.name
            )
        if not is_swapped:
            reason = "it already exists" if lock_expires_at is None else f"the write lock expired at {lock_expires_at}"
            raise TooManyRequestsError(
                "overtaken", f"Cannot swap graph {self.original.name}: {reason}. Nothing has changed: try again."
            )

    def _iter_batches(self, stored_events: Iterable[StoredEvent]) -> Iterator[tuple[StoredEvent, ...]]:
        for batch in batched(stored_events, EVENT_BATCH_SIZE, strict=False):
            self._mark_in_use()
            yield batch

    def _mark_in_use(self) -> None:
        connection.execute_command("SET", _IN_USE_KEY_PREFIX + self.graph.name, 1, "EX", IN_USE_TTL_SECONDS)


@contextmanager
def create_shadow_graph(original: Graph) -> Iterator[ShadowGraph]:
    """Yield an empty shadow of `original`, and delete it on exit unless it has replaced the original."""
    shadow = ShadowGraph(original)
    try:
        yield shadow
    except ConflictError, connection.GraphMissingError, LookupError:
        # Apparent corruption may mean that the original was replaced during the read, or that a redaction deleted this
        # shadow.
        shadow.require_original_not_replaced()
        if not shadow.graph.has_head():
            raise TooManyRequestsError("overtaken", _GRAPH_REPLACED_MESSAGE) from None
        raise
    finally:
        with suppress(UnavailableError):
            shadow.graph.delete()


@contextmanager
def detect_replacement(graph: Graph) -> Iterator[None]:
    """Raise TooManyRequestsError if `graph` is replaced during the block, whose reads would then mix two logs."""
    instance_id = _get_instance_id(graph)
    try:
        yield
    finally:
        if _get_instance_id(graph) != instance_id:
            raise TooManyRequestsError("overtaken", _GRAPH_REPLACED_MESSAGE)


def _get_instance_id(graph: Graph) -> int | None:
    return graph.read().instance_id if graph.has_head() else None


@contextmanager
def lock_graph(graph: Graph) -> Iterator[int | None]:
    """Block all commits to `graph`, and yield the lock's expiry time, or None if the graph does not exist.

    The lock expires by itself if this process crashes.
    """
    lock_expires_at = (
        write_lock.acquire_exclusive_lock(graph, EXCLUSIVE_LOCK_MS) if (exists := graph.exists()) else None
    )
    if exists and lock_expires_at is None:
        raise TooManyRequestsError(
            "held", "Another rebuild, restore or redaction of this tenant is finishing. Try again."
        )
    try:
        yield lock_expires_at
    finally:
        with suppress(UnavailableError):
            if lock_expires_at and graph.exists():
                write_lock.release_exclusive_lock(graph, lock_expires_at)


def delete_abandoned_shadows(force_for: Graph | None = None) -> None:
    """Delete the shadow graphs that killed processes left behind, and all shadows of `force_for`, even those in use."""
    for name in chain.from_iterable(connection.execute_on_primaries("GRAPH.LIST")):
        is_forced = force_for is not None and name.startswith(f"{_GRAPH_NAME_PREFIX}{format_hash_tag(force_for.name)}:")
        if is_forced or (
            name.startswith(_GRAPH_NAME_PREFIX) and not connection.execute_command("EXISTS", _IN_USE_KEY_PREFIX + name)
        ):
            Graph(name).delete()
