"""Computes the digest of a graph's contents at one seq, without blocking writes."""

from threading import Lock
from weakref import WeakValueDictionary

from memory.domain.errors import TooManyRequestsError
from memory.storage.engine import Graph
from memory.storage.graph_comparison import compare_with_log
from memory.storage.graph_pages import try_compute_digest

MAX_DIRECT_ATTEMPTS = 3
MAX_REPLAYED_NODES = 20_000
"""Any reader can ask for a digest, and a replay takes as much database memory as the graph."""

_lock = Lock()
_replay_locks = WeakValueDictionary[str, Lock]()


def compute_digest(graph: Graph) -> tuple[int, str]:
    """Return a seq that was the head's during the call, and the digest of the graph's contents at that seq.

    If writes keep arriving between the pages of a small graph, use a replay of the log that the graph equals.
    """
    for _ in range(MAX_DIRECT_ATTEMPTS):
        if seq_and_digest := try_compute_digest(graph):
            return seq_and_digest
    if graph.query_rows("CALL db.meta.stats() YIELD nodeCount RETURN nodeCount")[0][0] > MAX_REPLAYED_NODES:
        raise TooManyRequestsError(
            "moving", "The graph changed while its digest was being computed. Use `verify` instead."
        )
    with _lock:
        replay_lock = _replay_locks.setdefault(graph.name, Lock())
    with replay_lock:
        seq, digest, difference = compare_with_log(graph)
    if difference:
        raise TooManyRequestsError(
            "moving", "The graph changed while its digest was being computed, and differs from its log. Run `verify`."
        )
    return seq, digest
