"""Records round-trip through FalkorDB unchanged."""

from memory.domain.facts.records import Fact
from memory.storage.engine import Graph
from memory.storage.tables import get_table


def test_a_fact_in_any_script_is_read_without_truncation(server_url):
    graph = Graph("scripts")
    docs = [f"{{{word}{'x' * padding}}}" for word in ("", "é…", "ঢাকা", "🚒") for padding in range(750)]
    graph.write("UNWIND $docs AS doc CREATE (:Fact {doc: doc, marks: '[]'})", {"docs": docs})
    try:
        rows = [
            row
            for _ in range(40)
            for row in graph.query_rows(f"MATCH (n:Fact) RETURN n.doc, {get_table(Fact).read_expression}")
        ]
    finally:
        graph.delete()
    assert len(rows) == 40 * len(docs)
    assert [doc for doc, serialized in rows if serialized != '{"marks":[],' + doc[1:]] == []
