"""Flushes FalkorDB's delta matrices, which keeps writes fast when there are no reads.

FalkorDB holds recent changes in a delta beside each matrix, and every write's cost grows with the deltas until a read
flushes them. A flush costs about as much per fact or event in the graph as a write costs per pending one.
"""

from memory.domain.records import Head
from memory.storage.engine import MATCH_HEAD, Graph
from memory.storage.tables import EDGE_TYPES

FLUSH_THRESHOLD = 500
"""FalkorDB flushes only at DELTA_MAX_PENDING_CHANGES changes or more. That setting should equal this value."""

_FLUSH_QUERIES = [
    f"{MATCH_HEAD} RETURN labels(h)",
    *(f"{MATCH_HEAD} OPTIONAL MATCH (h)-[:{edge_type}]-(a) RETURN a" for edge_type in EDGE_TYPES),
]


class MatrixFlusher:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.graph_size: int | None = None
        self.pending_count = self.accumulated_cost = 0
        self.pending_queries: list[str] = []

    def record_commit(self, head: Head) -> None:
        graph_size = max(head.seq, head.fact_count)
        self.pending_count += max(0, graph_size - (self.graph_size or graph_size))
        self.accumulated_cost += self.pending_count
        self.graph_size = graph_size

    def flush_if_due(self) -> None:
        """Flush once the accumulated overhead of the writes reaches the cost of a flush.

        Each call flushes one matrix, so that commits pass in between.
        """
        if self.pending_count >= FLUSH_THRESHOLD and self.accumulated_cost >= (self.graph_size or 0):
            self.pending_count = self.accumulated_cost = 0
            self.pending_queries = self.pending_queries or _FLUSH_QUERIES.copy()
        if self.pending_queries:
            self.graph.query_rows(self.pending_queries.pop())
