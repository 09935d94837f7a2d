"""Predicates under review: an unapproved fact must not become the leader when other facts change or move.

Admission quarantines every new claim. This module covers facts that were admitted before `review` was set, facts that
a merge moves, and the earlier versions of a withdrawn playbook.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import attrgetter

from memory.domain.facts.records import Belief, Fact
from memory.domain.facts.status_changes import FactsQuarantined
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.domain.snapshot import Snapshot
from memory.domain.transaction import Transaction


def quarantine_unapproved_facts(
    transaction: Transaction, facts: Sequence[Fact], moved_facts: Sequence[Fact]
) -> tuple[Sequence[Fact], Sequence[str]]:
    """Quarantine the facts that may not lead the reviewed slots of `facts` and `moved_facts`, before those are ranked.

    Return the current state of `facts` together with the quarantined facts, and the ids of those to ask a person about.
    """
    snapshot = transaction.snapshot
    needs_review = snapshot.policy.needs_review
    reviewed_facts = [fact for fact in facts if needs_review(fact.predicate)]
    if not reviewed_facts:
        return facts, ()
    slots = dict.fromkeys(fact.slot for fact in (*reviewed_facts, *moved_facts) if needs_review(fact.predicate))
    beliefs = snapshot.get_records(Belief, slots)
    leaders = {fact.id: fact for fact in snapshot.get_records(Fact, [belief.fact for belief in beliefs if belief.fact])}
    facts_by_slot = _group_candidates(snapshot, reviewed_facts, beliefs)
    moved_ids = {fact.id for fact in moved_facts}

    quarantined_ids, ids_to_review = list[str](), list[str]()
    for belief in beliefs:
        slot_facts, leader = facts_by_slot[belief.key], leaders.get(belief.fact or "")
        if leader and leader.predicate == PLAYBOOK_PREDICATE and leader.eligibility in ("revoked", "retracted"):
            # Revoked versions are included, so that a reinstatement can bring back only the last one.
            quarantined_ids += (fact.id for fact in slot_facts if fact.promotion and fact.id != leader.id)
            continue
        leader = leader if leader and _can_lead(leader, belief) else None
        candidates = [fact for fact in slot_facts if _can_lead(fact, belief) and fact.id != belief.fact]
        if blocked_facts := [fact for fact in candidates if not _is_approved(fact, leader, leaders, moved_ids)]:
            quarantined_ids += (fact.id for fact in blocked_facts)
            top_fact = max(blocked_facts, key=attrgetter("rank"))
            top_rank = max(fact.rank for fact in (*candidates, leader) if fact)
            if top_fact.rank == top_rank or top_fact.id in leaders:
                ids_to_review.append(top_fact.id)
    if not quarantined_ids:
        return facts, ()
    transaction.record_change(FactsQuarantined(tuple(quarantined_ids)))
    return snapshot.get_records(Fact, dict.fromkeys([*(fact.id for fact in facts), *quarantined_ids])), ids_to_review


def _group_candidates(snapshot: Snapshot, facts: list[Fact], beliefs: list[Belief]) -> dict[str, list[Fact]]:
    """Group by slot `facts`, and all other facts of each of `beliefs` that is losing its leader."""
    vacated_slots = [
        belief.key
        for belief in beliefs
        if belief.fact
        and belief.has_multiple_facts
        and not _can_lead(snapshot.require_record(Fact, belief.fact), belief)
    ]
    other_facts = snapshot.list_facts_by_slot(vacated_slots) if vacated_slots else []
    facts_by_slot = defaultdict(list)
    for fact in {fact.id: fact for fact in (*other_facts, *facts)}.values():
        facts_by_slot[fact.slot].append(fact)
    return facts_by_slot


def _can_lead(fact: Fact, belief: Belief) -> bool:
    return fact.eligibility == "eligible" and fact.slot == belief.key


def _is_approved(fact: Fact, leader: Fact | None, leader_ids: Collection[str], moved_ids: Collection[str]) -> bool:
    """Return whether `fact` may compete in the slot of `leader`. `leader_ids` includes those of the slots just left."""
    if fact.id not in moved_ids:
        return fact.promotion is not None
    if leader:
        return fact.promotion is not None and fact.value == leader.value
    return fact.promotion is not None or fact.id in leader_ids
