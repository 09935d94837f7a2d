"""Propagating a change of facts to beliefs, staleness, alerts, approvals and finished work."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from memory.domain.actions import proposals
from memory.domain.alerts import rules as alert_rules
from memory.domain.approvals import requests as approval_requests
from memory.domain.facts import review, staleness
from memory.domain.facts.changes import BeliefChanged
from memory.domain.facts.records import Belief, Fact
from memory.domain.leases import lifecycle as lease_lifecycle
from memory.domain.leases import work_completion
from memory.domain.playbooks import alerts as playbook_alerts
from memory.domain.transaction import Transaction


class BeliefTransition(NamedTuple):
    """A change of a slot's believed value. `is_withdrawn` means that the old leader became ineligible."""

    old_belief: Belief
    new_leader: Fact | None
    is_withdrawn: bool


def propagate_changes(
    transaction: Transaction,
    facts: Sequence[Fact],
    *,
    suppress_alerts: bool = False,
    traversed_ids: Collection[str] = (),
    moved_facts: Sequence[Fact] = (),
) -> None:
    """Update all state that depends on `facts`, which are new or may have changed their eligibility.

    `suppress_alerts` skips belief alerts, for values that a person chose. `traversed_ids` are those of `facts` whose
    dependents are all in `facts` too. `moved_facts` are the facts that have just moved to another subject, in their
    state before the move.
    """
    if not facts:
        return
    snapshot, event = transaction.snapshot, transaction.event
    first_change_index = len(event.changes)
    facts, ids_to_review = review.quarantine_unapproved_facts(transaction, facts, moved_facts)
    transitions = _rerank_slots(transaction, facts, moved_facts)
    believed_facts = [
        new_leader
        for old_belief, new_leader, _ in transitions
        if new_leader and (old_belief.has_multiple_facts or new_leader.admission != "admitted")
    ]
    # If a slot gained its first leader or lost its last, only `facts` have changed status.
    cited_dispute_keys = [
        record.dispute_key
        for old_belief, new_leader, _ in transitions
        if old_belief.has_cited_fact and old_belief.value and new_leader
        for record in (old_belief, new_leader)
    ]
    proposals.void_dependent_actions(
        transaction, staleness.update_staleness(transaction, facts, cited_dispute_keys, traversed_ids)
    )
    playbook_alerts.update_alerts(transaction, event.changes[first_change_index:])

    withdrawn_facts = [fact for fact in facts if fact.was_quarantined and fact.eligibility in ("revoked", "retracted")]
    approval_requests.void_obsolete_promotions(transaction, believed_facts, withdrawn_facts)
    if withdrawn_dispute_keys := [
        transition.old_belief.dispute_key
        for transition in transitions
        if transition.is_withdrawn and transition.old_belief.has_multiple_facts
    ]:
        approval_requests.request_promotions_again(transaction, withdrawn_dispute_keys)
    for fact_id in ids_to_review:
        approval_requests.request_promotion(transaction, snapshot.require_record(Fact, fact_id))
    subject_names, policy = set(), snapshot.policy
    predicates = {transition.old_belief.predicate for transition in transitions}
    predicate_policies = {predicate: policy.get_predicate_policy(predicate) for predicate in predicates}
    for old_belief, new_leader, _ in transitions:
        if predicate_policy := predicate_policies[old_belief.predicate]:
            if predicate_policy.critical and not suppress_alerts:
                alert_rules.raise_belief_change_alerts(transaction, old_belief, new_leader, is_move=bool(moved_facts))
            if predicate_policy.ends_lease:
                subject_names.add(old_belief.subject)
    if subject_names:
        work_completion.update_finished_flags(transaction, subject_names)
    seq = transaction.event.seq
    for fact in facts:
        # A fact that only becomes the leader again does not finish the work a second time.
        if fact.ranked_seq == seq and fact.get_status(snapshot.get_record(Belief, fact.slot)) == "active":
            lease_lifecycle.end_lease_if_finished(transaction, fact)


def _rerank_slots(
    transaction: Transaction, facts: Sequence[Fact], moved_facts: Sequence[Fact]
) -> list[BeliefTransition]:
    """Record the new leader of each affected slot, and return the transitions in which the value changed."""
    snapshot = transaction.snapshot
    slots = [fact.slot for fact in facts]
    beliefs = snapshot.get_records_by_key(Belief, [*slots, *(fact.slot for fact in moved_facts)])
    moved_slots = {fact.slot for fact in moved_facts if fact.slot in beliefs and beliefs[fact.slot].fact == fact.id}
    leaders: dict[str, Fact | None] = dict.fromkeys(sorted(moved_slots))
    vacated_slots = set(moved_slots)
    for slot, fact in zip(slots, facts, strict=True):
        if fact.eligibility == "eligible":
            _update_leader(leaders, slot, fact)
        elif slot in beliefs and beliefs[slot].fact == fact.id:
            vacated_slots.add(slot)
            leaders.setdefault(slot, None)
    if slots_to_query := [slot for slot in vacated_slots if beliefs[slot].has_multiple_facts]:
        until = snapshot.head.get_max_effective_time(transaction.now)
        for slot, fact in snapshot.find_slot_leaders(slots_to_query, until).items():
            _update_leader(leaders, slot, fact)

    transitions = []
    for slot, new_leader in leaders.items():
        old_belief = beliefs[slot]
        if slot in vacated_slots or (new_leader and (old_belief.rank is None or new_leader.rank > old_belief.rank)):
            transaction.record_change(
                BeliefChanged(
                    new_leader.id if new_leader else None,
                    old_belief.fact,
                    old_belief.subject if slot in moved_slots else None,
                )
            )
            if old_belief.value != (new_leader.value if new_leader else None):
                transitions.append(
                    BeliefTransition(old_belief, new_leader, slot in vacated_slots and slot not in moved_slots)
                )
    return transitions


def _update_leader(leaders: dict[str, Fact | None], slot: str, fact: Fact) -> None:
    leader = leaders.get(slot)
    if leader is None or fact.rank > leader.rank:
        leaders[slot] = fact
