"""Dumps a graph's contents as pages of text lines, for comparison and hashing.

A node's line has its label and all its properties. An edge's line is in the page of its low-degree endpoint, because a
source can have millions of edges.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from hashlib import sha256
from typing import NamedTuple

from memory.domain.records import Head
from memory.storage.engine import Graph, Parameters, build_concat_expression
from memory.storage.tables import EDGE_TYPES, TABLES, to_json

# A read holds the graph's lock, and a write that waits for that lock blocks the whole server. A page of this size takes
# about 25 ms.
MAX_PAGE_NODES = 2000
MAX_PAGE_LENGTH = 1_250_000
FIRST_PAGE_NODES = 500

_PROPERTIES = {
    table.label: [f"coalesce(n.{name}, '')" for name in table.property_names] for table in TABLES.values()
} | {"Event": ["n.seq", "n.at", "n.hash", "n.body", "string.join(n.texts)", "string.join(n.salts)"]}
LINE_KINDS = {"Head", *_PROPERTIES, *EDGE_TYPES}
_KINDS_IN_USE = "string.join([label IN keys(labels) WHERE labels[label] > 0] + keys(relTypes), ' ')"
# The totals detect extra nodes and edges, even of a type that Cordon never creates.
_TOTALS_QUERY = (
    "CALL db.meta.stats() YIELD nodeCount, relCount, labels, relTypes "
    f"WITH {build_concat_expression('nodeCount', 'relCount', _KINDS_IN_USE)} AS doc"
)


class GraphPage(NamedTuple):
    """A page of a graph's lines, read atomically with `head` and the whole graph's counts and line `kinds`."""

    head: Head
    instance_id: int
    lines: list[str]
    node_count: int
    edge_count: int
    kinds: Set[str]

    @property
    def summary_lines(self) -> list[str]:
        return [f"Head {to_json(self.head)}", f"(nodes) {self.node_count}", f"(edges) {self.edge_count}"]


class UnorderedDigest:
    """A digest that is independent of line order, which differs between equal graphs."""

    def __init__(self) -> None:
        self._sum = 0

    def add(self, lines: Iterable[str]) -> None:
        self._sum += sum(int.from_bytes(sha256(line.encode()).digest()) for line in lines)

    def __str__(self) -> str:
        return sha256(str(self._sum).encode()).hexdigest()


def try_compute_digest(graph: Graph) -> tuple[int, str] | None:
    """Return the head's seq and the digest of the graph's contents, or None if it changes between two pages."""
    digest, first_page = UnorderedDigest(), None
    for page in iter_pages(graph):
        first_page = first_page or page
        if (page.head, page.instance_id) != (first_page.head, first_page.instance_id):
            return None
        digest.add(page.lines)
    assert first_page
    digest.add(first_page.summary_lines)
    return first_page.head.seq, str(digest)


def iter_pages(graph: Graph) -> Iterator[GraphPage]:
    """Yield pages that cover the nodes that existed at the first read, reading each while the caller uses the previous.

    Nodes are never deleted, so their ids have no gaps.
    """
    match_clauses = {label: f"MATCH (n:{label}) WHERE id(n) >= $low AND id(n) < $high" for label in _PROPERTIES}
    end_id = page_size = min(FIRST_PAGE_NODES, MAX_PAGE_NODES)
    page = _read_page(graph, match_clauses, {"low": 0, "high": end_id}, LINE_KINDS)
    node_count = page.node_count
    with ThreadPoolExecutor(1) as executor:
        while end_id < node_count:
            page_size = _get_next_page_size(page, page_size)
            id_range = {"low": end_id, "high": end_id + page_size}
            next_page = executor.submit(copy_context().run, _read_page, graph, match_clauses, id_range, page.kinds)
            yield page
            page, end_id = next_page.result(), end_id + page_size
    yield page


def read_matching_page(graph: Graph, page: GraphPage) -> GraphPage:
    """Read the lines of the nodes in `graph` that have the same keys as those in `page`."""
    keys: dict[str, list[str]] = defaultdict(list)
    for label, key, _ in (line.split(" ", 2) for line in page.lines):
        if label in _PROPERTIES:
            keys[label].append(key)
    # Events are created in order, so a page's events form a range, which is much faster to look up.
    seqs = list(map(int, keys.pop("Event", ()))) or [0]
    match_clauses = {label: f"UNWIND ${label} AS key MATCH (n:{label} {{key: key}})" for label in sorted(keys)}
    match_clauses["Event"] = "MATCH (n:Event) WHERE n.seq >= $first AND n.seq <= $last"
    return _read_page(graph, match_clauses, {**keys, "first": min(seqs), "last": max(seqs)}, page.kinds)


def _get_next_page_size(page: GraphPage, page_size: int) -> int:
    """Return the number of nodes that fill MAX_PAGE_LENGTH characters, if they are like the `page_size` of `page`."""
    return min(page_size * MAX_PAGE_LENGTH // (sum(map(len, page.lines)) + 1) + 1, MAX_PAGE_NODES)


def _iter_owned_edges(label: str) -> Iterator[tuple[str, str]]:
    """Yield the type and Cypher pattern of each edge that is dumped with nodes labelled `label`."""
    for table in TABLES.values():
        if table.anchors and table.label == label:
            incoming_type, outgoing_type = (anchor.name for anchor in table.anchors)
            yield from ((incoming_type, f"<-[:{incoming_type}]-"), (outgoing_type, f"-[:{outgoing_type}]->"))
        for edge in table.edges:
            if TABLES[edge.start if edge.owned_by_start else edge.end].label == label:
                yield edge.name, f"-[:{edge.name}]->" if edge.owned_by_start else f"<-[:{edge.name}]-"


def _read_page(graph: Graph, match_clauses: dict[str, str], parameters: Parameters, kinds: Set[str]) -> GraphPage:
    """`kinds` are the labels and edge types that the graph is expected to have. Each one makes the query slower."""
    queries = []
    for label in filter(kinds.__contains__, match_clauses):
        match_clause = match_clauses[label]
        queries.append(f"{match_clause} WITH {build_concat_expression(repr(label), *_PROPERTIES[label])} AS line")
        queries += [
            f"{match_clause} WITH n MATCH (n){pattern}(m) WITH "
            f"{build_concat_expression(repr(edge), 'n.key', 'm.key')} AS line"
            for edge, pattern in _iter_owned_edges(label)
            if edge in kinds
        ]
    aggregated_queries = [rf"{query} WITH string.join(collect(line), '\n') AS doc" for query in queries]
    result = graph.read([*aggregated_queries, _TOTALS_QUERY], parameters)
    *query_results, [totals] = result.docs_by_query
    node_count, edge_count, *names = totals.split()
    if not (actual_kinds := LINE_KINDS.intersection(names)) <= kinds:
        return _read_page(graph, match_clauses, parameters, actual_kinds)
    lines = [line for [doc] in query_results if doc for line in doc.split("\n")]
    return GraphPage(result.head, result.instance_id, lines, int(node_count), int(edge_count), actual_kinds)
