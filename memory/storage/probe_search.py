"""Binary search over consecutively numbered nodes, with several probes per query."""

from memory.storage.engine import Graph

PROBES_PER_QUERY = 32


def bisect_with_query(graph: Graph, query: str, max_value: int, low: int, high: int) -> int:
    """Return the highest number between `low` and `high` (exclusive) whose value is at most `max_value`, or `low`.

    `query` must return (number, value) for each number in `$probes`. Values must not decrease as numbers increase.
    """
    while high - low > 1:
        probes = list(range(low + 1, high, (high - low) // PROBES_PER_QUERY + 1))
        # A probe without a row counts as too high, so that a node of an unfinished commit cannot stall the search.
        rows = graph.query_rows(query, {"probes": probes})
        low = max((number for number, value in rows if value <= max_value), default=low)
        high = min((number for number in probes if number > low), default=high)
    return low
