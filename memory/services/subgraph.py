"""Select a subgraph that is small enough to draw."""

from dataclasses import dataclass
from functools import partial
from itertools import islice

from memory.domain.facts.records import Fact
from memory.domain.names import Name
from memory.services.caller import Caller
from memory.services.dossier import list_incoming_links
from memory.services.facts import FactQuery, FactView, build_fact_views, iterate_matching_facts
from memory.services.source_history import load_sources
from memory.services.sources import SourceView, build_source_views
from memory.services.temporal_queries import Known
from memory.storage.reader import Reader

MAX_SEEDS = 30
MAX_FACTS = 48


class SubgraphQuery(Known):
    """Selects the seed facts. With no field set, the seeds are the latest facts."""

    fact: Name | None = None
    subject: Name | None = None
    source: Name | None = None


@dataclass(frozen=True)
class Subgraph:
    """The facts and sources to draw.

    `truncated_fact_ids` are facts with neighbours outside the subgraph. `omitted_count` counts all facts outside it.
    """

    facts: list[FactView]
    sources: list[SourceView]
    subject_by_fact: dict[str, str]
    link_target_by_fact: dict[str, str]
    truncated_fact_ids: set[str]
    omitted_count: int


def load_subgraph(caller: Caller, query: SubgraphQuery) -> Subgraph:
    """Expand breadth-first from the seed facts along citations in both directions, up to MAX_FACTS."""
    reader = query.create_reader(caller)
    frontier = _list_seed_facts(reader, query)
    included = {fact.id: fact for fact in frontier}
    truncated_fact_ids = set()
    while frontier:
        edges = [(fact.id, cited) for fact in frontier for cited in fact.cites]
        edges += reader.list_direct_dependants([fact.id for fact in frontier], MAX_FACTS)
        neighbor_ids = list(dict.fromkeys(neighbor_id for _, neighbor_id in edges if neighbor_id not in included))
        frontier = reader.get_records(Fact, neighbor_ids[: MAX_FACTS - len(included)])
        included |= {fact.id: fact for fact in frontier}
        truncated_fact_ids |= {
            fact_id
            for fact_id, neighbor_id in edges
            if neighbor_id not in included and (not reader.is_historical or reader.get_record(Fact, neighbor_id))
        }
    facts = sorted(included.values(), key=lambda fact: fact.n)
    sources = load_sources(reader, {name for fact in facts for name in fact.source_names})
    return Subgraph(
        facts=build_fact_views(reader, facts),
        sources=build_source_views(reader, sorted(sources, key=lambda source: source.n)),
        subject_by_fact={fact.id: fact.canonical_subject for fact in facts},
        link_target_by_fact={fact.id: reader.aliases.resolve_name(fact.target) for fact in facts if fact.target},
        truncated_fact_ids=truncated_fact_ids,
        omitted_count=latest_facts[0].n - len(facts) if (latest_facts := _list_latest_facts(reader, 1)) else 0,
    )


def _list_latest_facts(reader: Reader, limit: int, **filters: str | None) -> list[Fact]:
    query = FactQuery.parse({"limit": limit, "newest_first": True, **filters})
    return list(islice(iterate_matching_facts(reader, query), limit))


def _list_seed_facts(reader: Reader, query: SubgraphQuery) -> list[Fact]:
    list_latest = partial(_list_latest_facts, reader, MAX_SEEDS)
    if query.fact:
        facts = reader.get_records(Fact, [query.fact])
        return [*facts, *reader.get_records(Fact, [fact.contradicts for fact in facts if fact.contradicts])]
    if query.subject:
        facts = [*list_latest(subject=query.subject), *list_incoming_links(reader, query.subject)]
    else:
        facts = [*list_latest(source=query.source), *(list_latest(writer=query.source) if query.source else [])]
    return sorted(set(facts), key=lambda fact: -fact.n)[:MAX_SEEDS]
