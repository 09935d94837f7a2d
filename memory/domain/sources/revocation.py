"""Revoking and reinstating a source, with all facts derived from it."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from memory.domain.actions.proposals import void_live_actions
from memory.domain.errors import ConflictError, InvalidInputError, NotFoundError
from memory.domain.events import Change
from memory.domain.facts.changes import BeliefChanged
from memory.domain.facts.records import Fact
from memory.domain.facts.status_changes import FactsRevokedOnArrival, SourceReinstated, SourceRevoked
from memory.domain.leases import lifecycle as lease_lifecycle
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.records import Subject
from memory.domain.propagation import propagate_changes
from memory.domain.snapshot import Snapshot
from memory.domain.sources import subject_withdrawal
from memory.domain.sources.records import Revocation, Source
from memory.domain.transaction import CLOCK_TOLERANCE_MS, Transaction
from memory.domain.values import Value, compute_digest, encode_canonical_json


def revoke_source(
    transaction: Transaction, source_name: str, reason: str, since: int | None, expected_fingerprint: str | None = None
) -> SourceRevoked:
    """Revoke what was received from the source at or after `since`, or everything if that is None.

    With `expected_fingerprint`, refuse unless `compute_fingerprint` gives the same for the actual effects.
    """
    snapshot = transaction.snapshot
    source = _require_source(transaction, source_name)
    if since is not None and since > transaction.now + CLOCK_TOLERANCE_MS:
        raise InvalidInputError(
            {"since": "is in the future, so it would cover nothing that is stored; check its offset"}
        )
    if existing_revocation := source.revocation:
        since = None if since is None or existing_revocation.since is None else min(since, existing_revocation.since)
    revoked_source = replace(source, revocation=Revocation(0, 0, "", 0, since))
    source_facts = snapshot.list_facts_by_source(source_name)
    affected_facts = _list_with_dependents(
        snapshot, [fact for fact in source_facts if revoked_source.is_revoked_at(fact.at)]
    )
    fact_ids = tuple(fact.id for fact in affected_facts if not fact.is_revoked)
    unretracted = _list_covered_retractions(snapshot, revoked_source, excluded_state=source)
    leased_subjects = _apply_holder_timeouts(transaction, source)

    change = SourceRevoked(source_name, transaction.store_text(Value.from_data(reason)), since, fact_ids, unretracted)
    transaction.record_change(change)
    for subject in leased_subjects:
        if lease := subject.find_lease(source_name):
            lease_lifecycle.end_lease(transaction, subject.name, lease, "revoked")
    _propagate_revocation(transaction, affected_facts, unretracted)
    if source.kind == "import":
        subject_withdrawal.withdraw_empty_subjects(transaction, revoked_source, snapshot.refresh_records(source_facts))
    void_live_actions(transaction, "revoked", lambda _, proposal: proposal.proposer == source_name)
    _require_matching_fingerprint(transaction, expected_fingerprint, change, "revoke")
    return change


def reinstate_source(
    transaction: Transaction, source_name: str, reason: str, expected_fingerprint: str | None = None
) -> SourceReinstated:
    """Undo the source's revocation. `expected_fingerprint` is as for `revoke_source`."""
    snapshot = transaction.snapshot
    source = _require_source(transaction, source_name)
    if source.revocation is None:
        raise ConflictError("not_revoked", f"{source_name} is not revoked.")
    reinstated_source = replace(source, revocation=None)
    affected_facts = _list_with_dependents(
        snapshot, [fact for fact in snapshot.list_facts_by_source(source_name) if source.is_revoked_at(fact.at)]
    )
    still_revoked_ids = _compute_revoked_ids(snapshot, affected_facts, reinstated_source)
    fact_ids = tuple(fact.id for fact in affected_facts if fact.id not in still_revoked_ids)
    retracted = _list_covered_retractions(snapshot, source, excluded_state=reinstated_source)

    change = SourceReinstated(source_name, transaction.store_text(Value.from_data(reason)), fact_ids, retracted)
    transaction.record_change(change)
    _propagate_revocation(transaction, affected_facts, retracted)
    reinstated_facts = (fact for fact in affected_facts if fact.id not in still_revoked_ids)
    subject_withdrawal.restore_subjects(transaction, source, reinstated_facts)
    _require_matching_fingerprint(transaction, expected_fingerprint, change, "reinstate")
    return change


def mark_revoked_arrivals(transaction: Transaction, arrivals: list[Fact]) -> list[Fact]:
    """Mark those of `arrivals` that an existing revocation covers, and return all of them in their current state."""
    snapshot = transaction.snapshot
    # Fast path: most reports have no citations and no revoked source.
    may_be_revoked = any(
        fact.cites or any(snapshot.require_record(Source, source_name).revocation for source_name in fact.source_names)
        for fact in arrivals
    )
    if not (may_be_revoked and (revoked_ids := _compute_revoked_ids(snapshot, arrivals))):
        return arrivals
    transaction.record_change(FactsRevokedOnArrival(tuple(fact.id for fact in arrivals if fact.id in revoked_ids)))
    return snapshot.refresh_records(arrivals)


def compute_fingerprint(source_change: SourceRevoked | SourceReinstated, changes: Iterable[Change]) -> str:
    """Digest the facts that change status, the retractions that start or stop counting, and the new beliefs."""
    retractions = source_change.unretracted if isinstance(source_change, SourceRevoked) else source_change.retracted
    believed_ids = sorted(change.fact for change in changes if isinstance(change, BeliefChanged) and change.fact)
    return compute_digest(encode_canonical_json([source_change.facts, retractions, believed_ids]).decode())


def _require_matching_fingerprint(
    transaction: Transaction,
    expected_fingerprint: str | None,
    source_change: SourceRevoked | SourceReinstated,
    verb: str,
) -> None:
    if expected_fingerprint is not None and expected_fingerprint != compute_fingerprint(
        source_change, transaction.event.changes
    ):
        transaction.rollback()
        raise ConflictError("changed", f"What this would {verb} has changed since the preview.", changed="reach")


def _require_source(transaction: Transaction, source_name: str) -> Source:
    transaction.require_person()
    if source := transaction.snapshot.get_record(Source, source_name):
        return source
    raise NotFoundError("source")


def _list_with_dependents(snapshot: Snapshot, roots: list[Fact]) -> list[Fact]:
    """Return `roots` and all facts derived from them, in order of arrival."""
    return sorted([*roots, *snapshot.list_dependent_facts([fact.id for fact in roots])], key=lambda fact: fact.n)


def _compute_revoked_ids(snapshot: Snapshot, facts: Sequence[Fact], *source_overrides: Source) -> set[str]:
    """Recompute which of `facts`, given in order of arrival, are revoked. Other cited facts keep their stored state."""
    sources = {
        source.name: source
        for source in (
            *snapshot.get_records(Source, {source_name for fact in facts for source_name in fact.source_names}),
            *source_overrides,
        )
    }
    external_ids = {cited_id for fact in facts for cited_id in fact.cites}.difference(fact.id for fact in facts)
    revoked_ids = {fact.id for fact in snapshot.get_records(Fact, external_ids) if fact.is_revoked}
    for fact in facts:
        if any(
            sources[source_name].is_revoked_at(fact.at) for source_name in fact.source_names
        ) or not revoked_ids.isdisjoint(fact.cites):
            revoked_ids.add(fact.id)
    return revoked_ids - external_ids


def _list_covered_retractions(snapshot: Snapshot, source: Source, excluded_state: Source) -> tuple[str, ...]:
    """Return the ids of facts whose retraction is covered by the revocation of `source` but not of `excluded_state`."""
    retractions = snapshot.list_retractions_by_source(source.name)
    return tuple(
        retraction.fact
        for retraction in retractions
        if source.is_revoked_at(retraction.at) and not excluded_state.is_revoked_at(retraction.at)
    )


def _apply_holder_timeouts(transaction: Transaction, holder: Source) -> list[Subject]:
    """Apply due timeouts to the subjects on which `holder` has a lease, and return those subjects."""
    subjects = (
        transaction.snapshot.get_records(Subject, transaction.snapshot.list_leased_subject_names())
        if holder.kind == "agent"
        else []
    )
    leased_subjects = [
        lease_timeouts.apply_due_timeouts(transaction, subject.name)
        for subject in subjects
        if subject.find_lease(holder.name)
    ]
    transaction.subject = None
    return leased_subjects


def _propagate_revocation(
    transaction: Transaction, affected_facts: Sequence[Fact], retracted_ids: Collection[str]
) -> None:
    traversed_ids = dict.fromkeys(fact.id for fact in affected_facts)
    propagate_changes(
        transaction,
        transaction.snapshot.get_records(Fact, traversed_ids | dict.fromkeys(retracted_ids)),
        traversed_ids=traversed_ids,
    )
