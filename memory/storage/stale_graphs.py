"""Graphs that were behind their archive and could not be restored. They are kept under another name."""

import re
from collections.abc import Iterator
from itertools import chain

from memory.storage import connection
from memory.storage.engine import Graph, format_hash_tag
from memory.storage.event_log import StoredEvent
from memory.storage.hash_chain import iter_stored_events
from memory.storage.tables import MAX_SEQ

_PREFIX = "behind:"


def rename_stale_graph(name: str) -> None:
    """Rename the graph `name`, if it exists. If it accepted writes, it would reissue lease epochs."""
    if Graph(name).exists():
        connection.execute_command("RENAME", name, _PREFIX + format_hash_tag(name))
    for derived_name in Graph(name).derived_names:
        Graph(derived_name).delete()


def list_stale_graphs(name_pattern: str) -> list[Graph]:
    """Return the stale graphs whose original names match the regular expression `name_pattern`."""
    names = chain.from_iterable(connection.execute_on_primaries("GRAPH.LIST"))
    return [Graph(name) for name in names if re.fullmatch(rf"{_PREFIX}\{{{name_pattern}\}}", name)]


def iter_stale_events(graph: Graph) -> Iterator[StoredEvent]:
    """Iterate over the events of `graph` without reading its head, which may be missing."""
    [[last_seq]] = graph.query_rows("MATCH (e:Event) WHERE e.seq < $end RETURN max(e.seq)", {"end": MAX_SEQ})
    return iter_stored_events(graph, 1, last_seq or 0)
