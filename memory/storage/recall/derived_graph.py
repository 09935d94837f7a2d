"""A graph that holds only derived data. It is outside the digest and the archive, and can be deleted at any time."""

import time
from collections.abc import Sequence

import msgspec

from memory.domain.errors import UnavailableError
from memory.storage import connection
from memory.storage.engine import MATCH_HEAD, Graph, Parameters, rewrite_aof_on_error
from memory.storage.tables import to_json

INDEX_POLL_SECONDS = 0.005


class IndexState(msgspec.Struct, frozen=True):
    """The head of a derived graph. `id` is random, and `instance_id` is that of the tenant's graph."""

    id: int
    instance_id: int


class IndexChangedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("The recall index has just been replaced. It is safe to send this again.")


class DerivedGraph[S: IndexState]:
    def __init__(self, name: str, state_type: type[S]) -> None:
        self.graph, self._state_type = Graph(name), state_type

    def read_state(self) -> S | None:
        """Return the state, or None if the graph has not been created."""
        try:
            return self._read([], {})[0]
        except IndexChangedError:
            return None

    def _read(self, queries: Sequence[str], parameters: Parameters) -> tuple[S, list[list[str]]]:
        """Return the state, and the lines that each of `queries` binds to `line`, from one atomic read."""
        statement = " UNION ALL ".join(
            rf"{query} RETURN {index} AS part, string.join(collect(line), '\n') AS lines"
            for index, query in enumerate([f"{MATCH_HEAD} WITH h.doc AS line", *queries])
        )
        try:
            texts: dict[int, str] = dict(self.graph.query_rows(statement, parameters))
        except connection.GraphMissingError:
            texts = {}
        if not texts.get(0):
            raise IndexChangedError
        lines = [texts[index].split("\n") if texts.get(index) else [] for index in range(1, len(queries) + 1)]
        return msgspec.json.decode(texts[0], type=self._state_type), lines

    def _create(self, index_statements: Sequence[str], state: S) -> S:
        """Replace the graph with an empty one. The caller must hold the lock of this index."""
        self.graph.delete()
        with rewrite_aof_on_error():
            for statement in ("CREATE INDEX FOR (n:Head) ON (n.key)", *index_statements):
                self.graph.write(statement, confirm=False)
        # FalkorDB builds indexes in the background, and a search finds nothing until it has finished.
        while any(status != "OPERATIONAL" for [status] in self.graph.query_rows("CALL db.indexes() YIELD status")):
            time.sleep(INDEX_POLL_SECONDS)
        self.graph.write("CREATE (:Head {key: 'only', doc: $doc})", {"doc": to_json(state)}, confirm=False)
        return state

    def _write(self, old_state: S, new_state: S, sections: Sequence[tuple[str, Sequence[object]]]) -> S:
        """Run each clause of `sections` for its rows, bound to `r`, provided that the state is still `old_state`.

        The guard includes the random id, so a stalled process cannot write redacted text into a newer graph.
        """
        used_sections = [(clause, rows) for clause, rows in sections if rows]
        calls = (f"CALL {{ WITH h UNWIND $s{index} AS r {clause} }}" for index, (clause, _) in enumerate(used_sections))
        statement = f"{MATCH_HEAD} WITH h WHERE h.doc = $old SET h.doc = $new WITH h {' '.join(calls)} RETURN 1"
        parameters = {f"s{index}": rows for index, (_, rows) in enumerate(used_sections)}
        states = {"old": to_json(old_state), "new": to_json(new_state)}
        if not self.graph.write(statement, parameters | states, confirm=False):
            raise IndexChangedError
        return new_state


def delete_outdated_graphs(graph: Graph) -> None:
    """Delete the graphs that were derived from an earlier instance of `graph`, such as one before a redaction."""
    instance_id = graph.read().instance_id
    for name in graph.derived_names:
        derived_graph = DerivedGraph(name, IndexState)
        if (state := derived_graph.read_state()) and state.instance_id != instance_id:
            derived_graph.graph.delete()
