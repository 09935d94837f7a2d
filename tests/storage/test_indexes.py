"""Indexes are added to a graph that was created with an older schema."""

from memory.storage.commit import create_missing_indexes
from memory.storage.engine import Graph


def test_a_missing_index_is_created_and_the_others_are_unchanged(open_tenant):
    graph = Graph(open_tenant.tenant.graph)

    def list_indexes():
        return sorted(graph.query_rows("CALL db.indexes() YIELD label, types"))

    expected = list_indexes()
    graph.write("DROP INDEX FOR (n:RollCall) ON (n.key)")
    assert len(list_indexes()) == len(expected) - 1
    create_missing_indexes(graph)
    assert list_indexes() == expected
