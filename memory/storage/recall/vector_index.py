"""The vector index: the embedding of each entry of the word index."""

from collections.abc import Sequence
from secrets import randbits
from typing import NamedTuple

import redis
from msgspec.structs import replace

from memory.storage.engine import Graph, build_concat_expression
from memory.storage.recall.derived_graph import DerivedGraph, IndexChangedError, IndexState
from memory.storage.recall.entries import Entry
from memory.storage.recall.word_index import WordIndexState

MAX_SUBJECT_VECTORS = 5000
MAX_TOMBSTONES_SKIPPED = 5000

type Vector = list[int]

_MATCH_LINE = f"WITH {build_concat_expression('node.key', 'node.value', 'score')} AS line"


class VectorIndexState(IndexState, frozen=True):
    """The entries up to `last_number` of the word index `word_index_id` have been embedded with `model`.

    FalkorDB 4.16 keeps a deleted vector as a tombstone, which still takes a place among the nearest.
    """

    word_index_id: int
    model: str
    dimensions: int
    last_number: int = 0
    vector_count: int = 0
    tombstone_count: int = 0

    @property
    def has_excess_tombstones(self) -> bool:
        return self.tombstone_count > max(MAX_TOMBSTONES_SKIPPED, self.vector_count)


class VectorMatch(NamedTuple):
    """`value` is that of the entry `key` when it was embedded."""

    key: str
    value: str
    similarity: float


class VectorIndex(DerivedGraph[VectorIndexState]):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.derived_names.vectors, VectorIndexState)

    def create(self, word_state: WordIndexState, model: str, dimensions: int) -> VectorIndexState:
        statements = (
            "CREATE INDEX FOR (n:Vector) ON (n.key, n.subject)",
            "CREATE VECTOR INDEX FOR (n:Vector) ON (n.vector) "
            f"OPTIONS {{dimension: {dimensions}, similarityFunction: 'cosine'}}",
        )
        state = VectorIndexState(randbits(52), word_state.instance_id, word_state.id, model, dimensions)
        return self._create(statements, state)

    def read_values(self, keys: Sequence[str]) -> dict[str, str]:
        """Map each of `keys` that has a vector to the `value` that was embedded."""
        line = build_concat_expression("key", "n.value")
        _, [lines] = self._read(
            [f"UNWIND $keys AS key MATCH (n:Vector {{key: key}}) WITH {line} AS line"], {"keys": keys}
        )
        return dict(map(str.split, lines))

    def write_vectors(
        self,
        state: VectorIndexState,
        deleted_keys: Sequence[str],
        vectors: Sequence[tuple[Entry, Vector]],
        last_number: int,
    ) -> VectorIndexState:
        """Delete the existing vectors `deleted_keys`, add `vectors`, and move the cursor to `last_number`."""
        if deleted_keys:
            new_state = replace(
                state,
                vector_count=state.vector_count - len(deleted_keys),
                tombstone_count=state.tombstone_count + len(deleted_keys),
            )
            # A separate statement, so that no new node reuses the id of one that the same statement deletes.
            state = self._write(state, new_state, [("MATCH (n:Vector {key: r}) DELETE n", deleted_keys)])
        rows = [[entry.key, entry.subject, entry.value, vector] for entry, vector in vectors]
        return self._write(
            state,
            replace(state, last_number=last_number, vector_count=state.vector_count + len(rows)),
            [("CREATE (:Vector {key: r[0], subject: r[1], value: r[2], vector: vecf32(r[3])})", rows)],
        )

    def find_nearest(
        self, state: VectorIndexState, vector: Vector, count: int, subject: str | None
    ) -> list[VectorMatch]:
        """Return the `count` vectors nearest to `vector`, among those of `subject` if it is given."""
        if subject:
            # The vector index can filter only after it has searched, so compare with each of the subject's vectors.
            query = (
                f"MATCH (node:Vector {{subject: $subject}}) WITH node LIMIT {MAX_SUBJECT_VECTORS} "
                "WITH node, vec.cosineDistance(node.vector, vecf32($vector)) AS score ORDER BY score LIMIT $count"
            )
            return self._find_matches(query, vector=vector, count=count, subject=subject)
        query = "CALL db.idx.vector.queryNodes('Vector', 'vector', $count, vecf32($vector)) YIELD node, score"
        matches = self._find_matches(query, vector=vector, count=count)
        if len(matches) < min(count // 2, state.vector_count) and state.tombstone_count:
            extra_count = min(state.tombstone_count, MAX_TOMBSTONES_SKIPPED)
            matches = self._find_matches(query, vector=vector, count=count + extra_count)
        return matches[:count]

    def _find_matches(self, query: str, **parameters: object) -> list[VectorMatch]:
        try:
            _, [lines] = self._read([f"{query} {_MATCH_LINE}"], parameters)
        except redis.ResponseError as error:
            # The procedure fails while FalkorDB builds the index, as it does after a restart.
            raise IndexChangedError from error
        matches = (VectorMatch(key, value, 1 - float(distance)) for key, value, distance in map(str.split, lines))
        return sorted(matches, key=lambda match: -match.similarity)
