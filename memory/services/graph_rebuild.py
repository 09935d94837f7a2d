"""Verify a tenant's graph against its log, and rebuild or restore it from a log."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from memory.domain.errors import ConflictError
from memory.domain.recovery import log_maintenance
from memory.services.caller import Caller
from memory.services.change_feed import publish_change
from memory.storage import engine
from memory.storage.engine import Graph
from memory.storage.event_log import StoredEvent, get_event_hash
from memory.storage.graph_comparison import (
    VerificationResult,
    compare_with_log,
    compare_with_shadow,
    compute_shadow_digest,
)
from memory.storage.hash_chain import EVENT_BATCH_SIZE, ChainVerifier, iter_stored_events
from memory.storage.shadow_graph import ShadowGraph, create_shadow_graph, lock_graph

MAX_CATCH_UP_ROUNDS = 10

type EventStream = Iterable[StoredEvent]


def verify_graph(caller: Caller) -> VerificationResult:
    """Compare the graph with a replay of its log, without blocking writes. Raise at the first corrupt event."""
    return compare_with_log(Graph(caller.graph))


def rebuild_graph(caller: Caller, log_prefix: EventStream = ()) -> VerificationResult:
    """Replace the graph with a replay of its log. `log_prefix` supplies the first events if its own are corrupt."""
    graph = Graph(caller.graph)

    def read_log() -> Iterator[StoredEvent]:
        seq = 0
        for stored_event in log_prefix:
            seq = stored_event.seq
            yield stored_event
        yield from iter_stored_events(graph, seq + 1, caller.create_reader().seq)

    with _replay_log(graph, read_log()) as (shadow, chain):
        result = compare_with_shadow(shadow, chain)
        with swap_in_shadow_graph(caller, shadow, chain):
            return result


@contextmanager
def swap_in_shadow_graph(
    caller: Caller, shadow: ShadowGraph, chain: ChainVerifier, edit: Callable[[EventStream], EventStream] = iter
) -> Iterator[None]:
    """Replace the live graph with `shadow` when the block exits.

    Replay concurrent writes first, then hold the write lock for the final replay, the block and the swap.
    """

    def replay_new_events() -> int:
        replayed_seq, last_seq = chain.seq, caller.create_reader().seq
        shadow.replay(edit(chain.verify_events(iter_stored_events(shadow.original, replayed_seq + 1, last_seq))))
        chain.verify_end(last_seq)
        return last_seq - replayed_seq

    for _ in range(MAX_CATCH_UP_ROUNDS):
        if replay_new_events() <= EVENT_BATCH_SIZE:
            break
    with lock_graph(shadow.original) as lock_expiry:
        replay_new_events()
        if caller.create_reader().head.hash != chain.hash:
            raise ConflictError("broken_log", f"The graph's head hash does not match event {chain.seq}.")
        shadow.require_original_not_replaced()
        yield
        shadow.replace_original(lock_expiry)
    publish_change(caller.tenant, chain.seq)


def restore_graph(caller: Caller, log: EventStream, *, complete: bool = False) -> VerificationResult:
    """Build the caller's graph from `log`. Unless `complete`, record that events may be missing from its end.

    Raise ConflictError if an existing graph has events that `log` lacks.
    """
    graph = Graph(caller.graph)
    with _replay_log(graph, log) as (shadow, chain):
        chain.verify_end(1)
        restored = compute_shadow_digest(shadow)
        if not complete:
            record_restore(Caller(caller.tenant, shadow.graph.name))
        with lock_graph(graph) as lock_expiry:
            if lock_expiry and not has_same_log_prefix(shadow.graph.name, graph.name, caller.create_reader().seq):
                raise ConflictError("ahead", "Cannot restore: the graph holds events that this log lacks.")
            shadow.replace_original(lock_expiry)
    publish_change(caller.tenant, chain.seq)
    return restored


def record_restore(caller: Caller) -> None:
    caller.commit(log_maintenance.resume_after_loss, time.time_ns() // 1_000_000)


def has_same_log_prefix(graph: str, earlier_graph: str, seq: int) -> bool:
    """Return whether the logs of the two graphs are identical up to `seq`."""
    return get_event_hash(Graph(graph), seq) == get_event_hash(Graph(earlier_graph), seq)


@contextmanager
def _replay_log(graph: Graph, log: EventStream) -> Iterator[tuple[ShadowGraph, ChainVerifier]]:
    """Yield a shadow graph replayed from `log`, and its hash chain.

    A log copied during a redaction may still contain the redacted text. The shadow graph never does.
    """
    with create_shadow_graph(graph) as shadow:
        shadow.replay((chain := ChainVerifier()).verify_events(log))
        if not chain.find_outdated_texts():
            yield shadow, chain
            return
        with create_shadow_graph(graph) as redacted_shadow:
            redacted_log = chain.apply_redactions(iter_stored_events(shadow.graph, 1, chain.seq))
            redacted_shadow.replay((redacted_chain := ChainVerifier()).verify_events(redacted_log))
            yield redacted_shadow, redacted_chain
    engine.rewrite_aof()
