"""Finds the facts that depend on given facts, in time proportional to the result and not to the number of paths."""

from collections.abc import Collection
from itertools import batched

from memory.domain.actions.records import Proposal
from memory.domain.facts.records import Fact
from memory.storage.engine import build_concat_expression
from memory.storage.snapshot import ROWS_PER_PAGE, GraphSnapshot

FIRST_BFS_DEPTH = 8
BFS_CALLS_PER_ATTEMPT = 8
MAX_BFS_FRONTIER = 64
START_FACTS_PER_QUERY = 1000

_MATCH_START_FACTS = "UNWIND $ids AS id MATCH (a:Fact {key: id}) WITH a"
_ONE_LEVEL_QUERY = f"{_MATCH_START_FACTS} MATCH (a)-[:SUPPORTS]->(n) WITH DISTINCT n"
_BFS_QUERY = f"{_MATCH_START_FACTS} CALL algo.BFS(a, -1, 'SUPPORTS') YIELD nodes UNWIND nodes AS n WITH DISTINCT n"


class DependencyQueries(GraphSnapshot):
    def list_dependent_facts(self, roots: Collection[str]) -> list[Fact]:
        """Traverse with one query per level, which suits wide graphs.

        `algo.BFS` suits deep, narrow ones, but it takes one start node per call and its cost grows with the whole
        graph, so it is tried only each time the depth doubles.
        """

        def query_dependant_ids(query: str, ids: list[str]) -> list[str]:
            pages = batched(ids, START_FACTS_PER_QUERY, strict=False)
            return list({fact.id: None for page in pages for fact in self.query_many_facts(query, ids=page)})

        visited, frontier = set(roots), list(roots)
        depth, next_bfs_depth = 0, FIRST_BFS_DEPTH
        while frontier:
            if depth >= next_bfs_depth and len(frontier) <= MAX_BFS_FRONTIER:
                next_bfs_depth = depth * 2
                for _ in range(BFS_CALLS_PER_ATTEMPT):
                    if frontier:
                        expanded_ids = set(query_dependant_ids(_BFS_QUERY, [frontier.pop()]))
                        visited |= expanded_ids
                        frontier = [id_ for id_ in frontier if id_ not in expanded_ids]
            frontier = [id_ for id_ in query_dependant_ids(_ONE_LEVEL_QUERY, frontier) if id_ not in visited]
            visited.update(frontier)
            depth += 1
        return self.get_records(Fact, visited.difference(roots))

    def list_proposals_by_basis(self, fact_id: str) -> list[Proposal]:
        keys = self.query_docs(f"{_MATCH_START_FACTS} MATCH (a)-[:JUSTIFIES]->(n) WITH n.key AS doc", ids=[fact_id])
        query = "UNWIND $values AS key MATCH (n:Proposal {key: key}) WITH n.doc AS doc"
        proposals = self.cache_records(Proposal, self.query_docs_in_pages(query, keys, ROWS_PER_PAGE))
        return sorted(proposals, key=lambda proposal: proposal.seq)

    def list_direct_dependants(self, fact_ids: Collection[str], max_rows: int) -> list[tuple[str, str]]:
        """Return (cited id, citing id) pairs, at most `max_rows` for each of `fact_ids`."""
        subquery = "CALL { WITH a MATCH (a)-[:SUPPORTS]->(b) RETURN b LIMIT $max_rows }"
        query = f"{_MATCH_START_FACTS} {subquery} WITH {build_concat_expression('a.key', 'b.key')} AS doc"
        return [
            (cited, citing)
            for cited, citing in map(str.split, self.query_docs(query, ids=list(fact_ids), max_rows=max_rows))
        ]
