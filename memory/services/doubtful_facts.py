"""List quarantined, disputed or stale facts, each with the evidence that a coordinator needs to decide on it."""

from typing import Literal, NamedTuple

from memory.domain.facts.records import Fact
from memory.services import counted_lists, facts
from memory.services.beliefs import BeliefView, get_beliefs_by_fact_id
from memory.services.caller import Caller
from memory.services.item_counts import CountedPage
from memory.services.schemas import Paging


class DoubtfulFactsQuery(Paging):
    show: Literal["quarantine", "disputes", "stale"] = "quarantine"


class DoubtfulFact(NamedTuple):
    fact: facts.FactView
    current_belief: BeliefView | None
    invalid_bases: list[facts.FactView]


def list_doubtful_facts(caller: Caller, query: DoubtfulFactsQuery) -> CountedPage[DoubtfulFact]:
    """Return a page of facts, newest first."""
    paging = {"cursor": query.cursor, "limit": query.limit, "newest_first": True}
    if query.show == "disputes":
        disputes, cursor, total_count = counted_lists.list_disputes(caller, facts.DisputeQuery.parse(paging))
        fact_views = [dispute.fact for dispute in disputes]
    else:
        filters = {"status": "active", "stale": True} if query.show == "stale" else {"status": "quarantined"}
        fact_views, cursor, total_count = counted_lists.list_facts(caller, facts.FactQuery.parse(paging | filters))
    reader = caller.create_reader()
    beliefs = get_beliefs_by_fact_id(reader, reader.get_records(Fact, [fact.id for fact in fact_views]))
    bases = facts.load_fact_views_by_id(reader, (id_ for fact in fact_views if fact.stale for id_ in fact.derived_from))
    invalid_bases = {id_: basis for id_, basis in bases.items() if not basis.is_valid_basis}
    rows = [
        DoubtfulFact(fact, beliefs.get(fact.id), list(filter(None, map(invalid_bases.get, fact.derived_from))))
        for fact in fact_views
    ]
    return CountedPage(rows, cursor, total_count)
