"""Queries of sources, and of what they wrote."""

from memory.domain.facts.records import Fact, Retraction
from memory.domain.sources.records import Source
from memory.storage.snapshot import GraphSnapshot
from memory.storage.tables import hash_name


class SourceQueries(GraphSnapshot):
    def list_agents(self) -> list[Source]:
        return self.query_records(Source, "MATCH (n:Source) WHERE n.kind = 'agent'")

    def count_radio_entries(self) -> int:
        return int(
            self.query_docs("MATCH (n:Deed {kind: 'entry'}) WITH count(n) AS total WITH toString(total) AS doc")[0]
        )

    def list_facts_by_source(self, source: str) -> list[Fact]:
        match_clause = "MATCH (s:Source {key: $key}) WITH s MATCH (s)-[:WROTE|SUPPLIED]->(n)"
        return self.query_many_facts(match_clause, key=hash_name(source))

    def list_retractions_by_source(self, source: str) -> list[Retraction]:
        retractions = self.query_records(Retraction, "MATCH (n:Retraction {source: $key})", key=hash_name(source))
        return sorted(retractions, key=lambda retraction: retraction.seq)
