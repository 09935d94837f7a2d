"""Staleness: a fact is stale while any fact that it cites is not believed, or is itself stale."""

from collections.abc import Collection, Sequence
from operator import attrgetter

from memory.domain.facts.records import Belief, Fact
from memory.domain.facts.staleness_archive import is_archiving_due
from memory.domain.facts.status_changes import StalenessChanged
from memory.domain.snapshot import Snapshot
from memory.domain.transaction import Transaction


def update_staleness(
    transaction: Transaction,
    changed_facts: Sequence[Fact],
    dispute_keys: Collection[str],
    traversed_ids: Collection[str],
) -> list[Fact]:
    """Recompute staleness for dependents of `changed_facts`, and of the facts with one of `dispute_keys`.

    `dispute_keys` identifies values that started or stopped being believed. Return every cited fact whose status or
    staleness may have changed.
    """
    snapshot = transaction.snapshot
    premises = [
        *(fact for fact in changed_facts if fact.is_cited),
        *(snapshot.list_cited_facts(dispute_keys) if dispute_keys else ()),
    ]
    untraversed_ids = {fact.id for fact in premises if fact.id not in traversed_ids}
    candidates = {fact.id: fact for fact in changed_facts if fact.cites}
    if untraversed_ids:
        # A premise may itself cite another.
        candidates |= {
            fact.id: fact for fact in (*premises, *snapshot.list_dependent_facts(untraversed_ids)) if fact.cites
        }
    if candidates:
        staleness_by_id = _compute_staleness(snapshot, candidates.values())
        stale_ids = tuple(
            fact_id for fact_id, is_stale in staleness_by_id.items() if is_stale and not candidates[fact_id].is_stale
        )
        fresh_ids = tuple(
            fact_id for fact_id, is_stale in staleness_by_id.items() if not is_stale and candidates[fact_id].is_stale
        )
        if stale_ids or fresh_ids:
            is_due = any(is_archiving_due(candidates[fact_id].status_changes) for fact_id in stale_ids + fresh_ids)
            transaction.record_change(StalenessChanged(stale_ids, fresh_ids, archives_history=is_due))
    return [*premises, *(fact for fact in candidates.values() if fact.is_cited and fact.id not in traversed_ids)]


def _compute_staleness(snapshot: Snapshot, candidates: Collection[Fact]) -> dict[str, bool]:
    cited_ids = dict.fromkeys(fact_id for fact in candidates for fact_id in fact.cites)
    cited_facts = snapshot.get_records_by_key(Fact, cited_ids)
    eligible_facts = [(fact.slot, fact) for fact in cited_facts.values() if fact.eligibility == "eligible"]
    beliefs = snapshot.get_records_by_key(Belief, (slot for slot, _ in eligible_facts))
    active_ids = {fact.id for slot, fact in eligible_facts if fact.has_value_of(beliefs.get(slot))}
    staleness_by_id: dict[str, bool] = {}
    # A fact can cite only earlier facts, so the order of arrival is a topological order.
    for fact in sorted(candidates, key=attrgetter("n")):
        staleness_by_id[fact.id] = False
        for cited_id in fact.cites:
            cited_fact = cited_facts[cited_id]
            is_invalid = cited_id not in active_ids or staleness_by_id.get(cited_id)
            if is_invalid is None:
                is_invalid = cited_fact.is_stale
            if is_invalid and not fact.is_update_of(cited_fact):
                staleness_by_id[fact.id] = True
                break
    return staleness_by_id
