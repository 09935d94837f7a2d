"""Explain which facts that an action or a playbook relies on have changed, and why."""

from typing import NamedTuple

from memory.domain.actions.proposals import list_invalid_basis_facts
from memory.domain.actions.records import Proposal
from memory.domain.approvals.records import Approval
from memory.domain.facts.records import Belief, Fact, Retraction
from memory.domain.facts.status_changes import SourceRevoked
from memory.domain.values import join_key
from memory.services.beliefs import BeliefView, get_beliefs_by_fact_id
from memory.services.facts import FactView, load_fact_views_by_id
from memory.services.formatting import format_value
from memory.storage.event_log import deserialize_event, read_events
from memory.storage.reader import Reader

MAX_REASON_LENGTH = 300


class BasisChange(NamedTuple):
    """`fact` stopped being believed, for `cause`, and left `belief`. It made `stale_facts` of the basis stale."""

    fact: FactView
    belief: BeliefView | None
    cause: str
    stale_facts: list[FactView]


def list_basis_changes(current_reader: Reader, approval: Approval) -> tuple[int, list[BasisChange]]:
    """Return the time at which the basis of `approval` failed, and the changes as of that time.

    If the approval does not record that event, return the current time and state.
    """
    closure = approval.closure
    seq = approval.void_seq or (closure.seq if closure and not closure.by else None)
    reader = current_reader if seq is None else Reader(current_reader.graph.name, seq)
    basis = reader.get_records(Fact, reader.require_record(Proposal, approval.proposal or "").based_on)
    return reader.now, describe_basis_changes(reader, basis)


def describe_basis_changes(reader: Reader, basis: list[Fact]) -> list[BasisChange]:
    """Return one change for each fact that makes one or more of `basis` invalid."""
    root_by_id = {fact.id: _find_changed_premise(reader, fact) for fact in list_invalid_basis_facts(reader, basis)}
    roots = list({root.id: root for root in root_by_id.values()}.values())
    beliefs = get_beliefs_by_fact_id(reader, roots)
    views = load_fact_views_by_id(
        reader, [*root_by_id, *(root.id for root in roots), *(belief.fact for belief in beliefs.values())]
    )
    changes = []
    for root in roots:
        belief = beliefs.get(root.id)
        cause = _describe_cause(reader, root, views[belief.fact] if belief else None)
        stale_facts = [views[id_] for id_, premise in root_by_id.items() if premise.id == root.id != id_]
        changes.append(BasisChange(views[root.id], belief, cause, stale_facts))
    return changes


def _find_changed_premise(reader: Reader, fact: Fact) -> Fact:
    """Return `fact` unless it is only stale. Then return the fact, cited directly or not, that made it so."""
    while fact.is_stale and fact.get_status(reader.get_record(Belief, fact.slot)) == "active":
        premises = [cited for cited in reader.get_records(Fact, fact.cites) if not fact.is_update_of(cited)]
        if not (invalid_premises := list_invalid_basis_facts(reader, premises)):
            break
        fact = invalid_premises[0]
    return fact


def _describe_cause(reader: Reader, fact: Fact, leader: FactView | None) -> str:
    if fact.revoked_seq:
        [stored_event] = read_events(reader.graph, fact.revoked_seq, fact.revoked_seq)
        event = deserialize_event(stored_event, max_changes=1)
        if isinstance(change := event.changes[0], SourceRevoked):
            reason = format_value(event.texts[change.reason].data, MAX_REASON_LENGTH)
            return f"{event.actor.name} revoked the source {change.source}: “{reason}”"
        return "Its source was revoked."
    if authors := fact.retracted_by:
        retraction = reader.get_record(Retraction, join_key(fact.id, authors[0]))
        reason_ref = (retraction.seq, retraction.reason) if retraction else None
        reason = (
            f": “{format_value(reader.load_texts([reason_ref])[reason_ref], MAX_REASON_LENGTH)}”" if reason_ref else "."
        )
        return f"{authors[0]} retracted it{reason}"
    if fact.eligibility != "eligible":
        return "Its promotion was reversed."
    if leader and leader.promoted_by:
        return f"{leader.promoted_by} promoted a report from {leader.writer}."
    return f"{leader.writer} reported the new value." if leader else "It is no longer believed."
