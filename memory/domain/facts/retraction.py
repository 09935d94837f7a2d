"""Retracting a fact."""

from memory.domain.errors import ConflictError, ForbiddenError, NotFoundError
from memory.domain.facts.records import Belief, Fact, FactStatus
from memory.domain.facts.status_changes import FactRetracted
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.propagation import propagate_changes
from memory.domain.reserved_names import is_memory_predicate
from memory.domain.sources.rules import require_active_source, resolve_acting_agent, resolve_acting_person
from memory.domain.transaction import Transaction
from memory.domain.values import Value


def retract_fact(transaction: Transaction, fact_id: str, reason: str) -> FactStatus:
    """Retract a fact as its writer or a coordinator, and return its status. Repeating the call changes nothing."""
    snapshot = transaction.snapshot
    author = require_active_source(
        resolve_acting_agent(transaction, None, "")
        if transaction.actor.kind == "agent"
        else resolve_acting_person(transaction)
    )
    fact = snapshot.get_record(Fact, fact_id)
    if fact is None:
        raise NotFoundError("fact")
    if author.kind == "agent" and author.name != fact.writer:
        raise ForbiddenError("forbidden", f"Only {fact.writer}, who wrote it, or a coordinator may retract this.")
    if fact.admission == "refused":
        raise ConflictError("refused", "This was refused on arrival, so there is nothing to take back.")
    if (
        author.kind == "agent"
        and snapshot.policy.needs_review(fact.predicate)
        and (fact.promotion or fact.get_status(snapshot.get_record(Belief, fact.slot)) == "active")
    ):
        raise ForbiddenError("forbidden", "This value is under review, so only a coordinator may retract it.")
    if author.name not in fact.retracted_by:
        lease_timeouts.apply_due_timeouts(transaction, fact.subject)
        facts = {fact.id: fact}
        # Recall shows a repeated memory once, so its copies are forgotten together.
        if is_memory_predicate(fact.predicate) and fact.eligibility == "eligible":
            copies = snapshot.list_eligible_facts([fact.dispute_key])
            facts |= {copy.id: copy for copy in copies if author.kind != "agent" or copy.writer == author.name}
        reason_index = transaction.store_text(Value.from_data(reason))
        for retracted_id in facts:
            transaction.record_change(FactRetracted(retracted_id, reason_index))
        propagate_changes(transaction, snapshot.get_records(Fact, facts))
    return snapshot.require_record(Fact, fact.id).get_status(snapshot.get_record(Belief, fact.slot))
