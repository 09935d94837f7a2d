"""Keeps each graph and its archive in sync: ships new events to the archive, and restores a lost graph from it."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from django.db import OperationalError, connections
from django.db.models import Q
from redis.lock import Lock

from memory import locks
from memory.accounts.models import Organisation, Shipped, Tenant
from memory.archive.segment_store import SegmentStore, get_block_start
from memory.domain.errors import ConflictError, TooManyRequestsError, UnavailableError
from memory.services import graph_rebuild, health
from memory.services.caller import Caller
from memory.storage import connection, engine, graph_digest, stale_graphs
from memory.storage.engine import Graph
from memory.storage.event_log import confirm_event, get_event_hash
from memory.storage.graph_comparison import VerificationResult
from memory.storage.hash_chain import BrokenLogError, ChainVerifier, list_redacted_texts
from memory.storage.recall.derived_graph import delete_outdated_graphs
from memory.storage.shadow_graph import detect_replacement, lock_graph

LOCK_TTL_SECONDS = 10
LISTING_INTERVAL_SECONDS = 30
RECOVERY_INTERVAL_SECONDS = 60

logger = logging.getLogger(__name__)


def list_system_callers(graphs: Collection[str] | None = None) -> list[Caller]:
    """Return a system caller for each of `graphs` that is in use, or for every graph if `graphs` is None."""
    graph_filter = ~Q(graph="") if graphs is None else Q(graph__in=graphs)
    tenants, organisations = Tenant.objects.filter(graph_filter), Organisation.objects.filter(graph_filter)
    return [
        *(tenant.build_caller() for tenant in tenants),
        *(organisation.build_caller() for organisation in organisations),
    ]


def ship_log(caller: Caller, lock_timeout: float = 0) -> None:
    """Archive the new events, then rewrite each block that has missing or duplicate events in the storage."""
    graph, store = Graph(caller.graph), SegmentStore(caller.graph)
    shipped = Shipped.objects.get_or_create(graph=graph.name)[0]
    if caller.create_reader().head.hash == shipped.hash and not store.list_irregular_blocks(shipped.seq):
        return
    with _lock_archive(graph.name, lock_timeout) as lock:
        shipped.refresh_from_db()
        if shipped.seq and get_event_hash(graph, shipped.seq) != shipped.hash:
            raise ConflictError("forked", f"Event {shipped.seq} differs between the graph and the archive. Run verify.")
        head = caller.create_reader().head
        # Events that a failover could still lose must not reach the archive.
        if not confirm_event(graph, end_seq := head.seq, head.hash):
            raise ConflictError("forked", f"The graph's head does not match its event {end_seq}. Run verify.")
        try:
            while shipped.seq < end_seq:
                locks.renew_lock(lock)
                _ship_segment(graph, shipped, end_seq)
                shipped.refresh_from_db()
            for first_seq in store.list_irregular_blocks(shipped.seq):
                logger.warning(
                    "The archive of %s is incomplete or overlaps from event %d: copying it.", graph.name, first_seq
                )
                locks.renew_lock(lock)
                _propagate_redactions(graph, first_seq, store.rewrite_block(first_seq, shipped.seq))
        except BaseException:
            # A write that timed out may have completed after a redaction.
            request_listing(graph.name)
            raise


def request_listing(graph: str) -> None:
    """Make the worker list the archive of `graph` and check it for gaps and overlaps."""
    locks.reset_throttle(f"archive-listing:{graph}")
    health.wake_worker(graph)


def list_unowned_archives() -> list[str]:
    """Return the archived graphs that the accounts database does not know, as after restoring it from a backup."""
    known_graphs = {caller.graph for caller in list_system_callers()}.union(
        Shipped.objects.values_list("graph", flat=True)
    )
    return [
        graph
        for graph in SegmentStore("").list_directories()
        if graph not in known_graphs and SegmentStore(graph).list_segments()
    ]


def get_archived_seq(graph: str) -> int:
    """Return the last archived seq. Close the Django connection, which a committer thread must not keep."""
    try:
        return _get_shipped_seq(graph)
    except OperationalError as error:
        raise UnavailableError from error
    finally:
        connections["default"].close()


def recover_graph(caller: Caller, *, complete: bool = False) -> VerificationResult | None:
    """Restore a graph that is missing or behind its archive."""
    graph = Graph(caller.graph)
    if graph.exists() and not graph.has_head():
        stale_graphs.rename_stale_graph(caller.graph)
    store, seq = SegmentStore(caller.graph), caller.create_reader().seq if graph.exists() else 0
    archived_seq = max([_get_shipped_seq(caller.graph), *(segment.last_seq for segment in store.list_segments())])
    if seq >= archived_seq:
        return None
    return graph_rebuild.restore_graph(caller, store.iter_events(archived_seq), complete=complete)


def sync_archive(caller: Caller) -> None:
    """Ship new events, or restore the graph if it is missing or behind its archive. The worker calls this."""
    if Graph(caller.graph).exists():
        with suppress(connection.GraphMissingError):
            archived_seq, seq = _get_shipped_seq(caller.graph), caller.create_reader().seq
            is_listing_due = seq == archived_seq and locks.pass_throttle(
                f"archive-listing:{caller.graph}", LISTING_INTERVAL_SECONDS
            )
            if seq > archived_seq or is_listing_due:
                ship_log(caller)
            if seq >= archived_seq:
                return
    # The graph of an exercise that has just been restarted was deleted on purpose.
    if list_system_callers([caller.graph]):
        if not _pass_recovery_throttle(caller.graph):
            raise TooManyRequestsError(
                "recovering", "A restore of the graph is in progress, or failed in the last minute."
            )
        recover_graph(caller)


def verify_graph_and_archive(caller: Caller) -> VerificationResult:
    """Verify the hash chain, the graph against a replay of the log, and the archive against both."""
    graph, store, verifier = Graph(caller.graph), SegmentStore(caller.graph), ChainVerifier()
    with detect_replacement(graph):
        comparison = graph_rebuild.verify_graph(caller)
        with _lock_archive(caller.graph, LOCK_TTL_SECONDS + 5):
            archived_seq = _get_shipped_seq(caller.graph)
            for _ in verifier.verify_events(store.iter_events(archived_seq)):
                pass
            # Otherwise a redaction is still being propagated, and the worker will complete it.
            if verifier.seq == archived_seq and not store.list_irregular_blocks(archived_seq):
                verifier.verify_end()
        if verifier.seq and get_event_hash(graph, verifier.seq) != verifier.hash:
            raise BrokenLogError(verifier.seq, "is not the same in the graph as in the archive")
    return comparison


def rebuild_from_archive(caller: Caller) -> VerificationResult:
    return graph_rebuild.rebuild_graph(caller, SegmentStore(caller.graph).iter_events(_get_shipped_seq(caller.graph)))


def drop_and_restore(caller: Caller) -> tuple[str, VerificationResult | None]:
    """Delete the graph and restore it from the archive. Return its digest before the deletion, and the restore's
    result.
    """
    graph = Graph(caller.graph)
    # Restart the throttle's interval, so that the worker does not restore the graph too.
    locks.reset_throttle(f"recovery:{caller.graph}")
    _pass_recovery_throttle(caller.graph)
    with lock_graph(graph):
        _, digest_before = graph_digest.compute_digest(graph)
        ship_log(caller, lock_timeout=10)
        graph.delete()
    return digest_before, recover_graph(caller, complete=True)


def delete_archive(graph: str) -> None:
    SegmentStore(graph).clear()
    Shipped.objects.filter(graph=graph).delete()


def _ship_segment(graph: Graph, shipped: Shipped, end_seq: int) -> None:
    last_seq = SegmentStore(graph.name).copy_events(shipped.seq + 1, end_seq)
    _propagate_redactions(graph, shipped.seq + 1, last_seq)
    # If this process stalled, another has advanced `Shipped.seq`. The segment written here then appears as an overlap.
    Shipped.objects.filter(graph=graph.name, seq=shipped.seq).update(seq=last_seq, hash=get_event_hash(graph, last_seq))


def _propagate_redactions(graph: Graph, first_seq: int, last_seq: int) -> None:
    """Remove texts that events `first_seq` to `last_seq` redacted from the append-only file and from the archive."""
    if text_refs := list_redacted_texts(graph, first_seq, last_seq):
        delete_outdated_graphs(graph)
        if not engine.rewrite_aof():
            logger.warning("The database did not rewrite its files, so a redacted text stays in them until it does.")
        for block_start in {get_block_start(seq) for seq, _ in text_refs}:
            SegmentStore(graph.name).rewrite_block(block_start, last_seq)


@contextmanager
def _lock_archive(graph: str, lock_timeout: float) -> Iterator[Lock]:
    with locks.hold_lock(f"shipping:{graph}", LOCK_TTL_SECONDS, lock_timeout) as lock:
        if not lock:
            raise TooManyRequestsError("shipping", "The archive is being written. Try again.")
        yield lock


def _pass_recovery_throttle(graph: str) -> bool:
    return locks.pass_throttle(f"recovery:{graph}", RECOVERY_INTERVAL_SECONDS)


def _get_shipped_seq(graph: str) -> int:
    return Shipped.objects.filter(graph=graph).values_list("seq", flat=True).first() or 0
