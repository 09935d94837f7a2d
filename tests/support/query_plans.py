"""Run GRAPH.EXPLAIN once for each distinct query during the tests, to detect unintended label and full scans."""

import inspect
import re
from contextlib import contextmanager

import pytest

from memory.storage import connection, engine

# Maps the name of the function that issues a query to a pattern of the labels that it may scan.
ALLOWED_SCANS = {
    # Validates a new policy against every stored value that it affects.
    "FactQueries.list_stored_values": "Fact",
}
_QUERY_WRAPPERS = {"query_rows", "query_docs", "query_records", "read", "write"}
_SCAN_PATTERN = re.compile(r"(?:Label|All Node) Scan \| \(\w*:?(\w*)\)")


@contextmanager
def record_unintended_scans():
    """Yield a list that collects a description of each unintended scan."""
    original_run, explained, violations = engine.Graph._run_query, set(), []

    def run_and_explain(graph, command, query, parameters, *arguments):
        caller_name = _get_caller_name(inspect.currentframe().f_back)
        if caller_name and (caller_name, query) not in explained and _has_indexes(graph):
            explained.add((caller_name, query))
            violations.extend(
                f"{caller_name} scans {label or 'all'}: {query}"
                for label in list_scanned_labels(graph, query, parameters, caller_name)
            )
        return original_run(graph, command, query, parameters, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine.Graph, "_run_query", run_and_explain)
        yield violations


def list_scanned_labels(graph, query, parameters=None, caller_name=None):
    """Return the labels that the plan of `query` scans, unless allowed for `caller_name`. A full scan gives ""."""
    plan = "\n".join(connection.execute_command("GRAPH.EXPLAIN", graph.name, engine.format_query(query, parameters)))
    return [
        label
        for label in _SCAN_PATTERN.findall(plan)
        if not (caller_name in ALLOWED_SCANS and re.fullmatch(ALLOWED_SCANS[caller_name], label))
    ]


def _has_indexes(graph):
    return (
        graph.exists() and connection.execute_command("GRAPH.RO_QUERY", graph.name, "CALL db.indexes() YIELD label")[1]
    )


def _get_caller_name(frame):
    """Return the name of the function that issued the query, or None if it is outside the `memory` package."""
    while frame.f_code.co_name in _QUERY_WRAPPERS:
        frame = frame.f_back
    return frame.f_code.co_qualname if frame.f_globals["__name__"].startswith("memory.") else None
