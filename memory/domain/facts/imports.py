"""Importing the rows of a file.

Rows have a coordinator's permissions, but their writer is the import, so that it can be revoked separately.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from memory.domain.errors import ConflictError
from memory.domain.events import Actor
from memory.domain.facts import reports
from memory.domain.facts.ingestion import ingest_report
from memory.domain.facts.ranking import UNDATED_RANK_TIME
from memory.domain.facts.records import Belief, Fact, Receipt, build_slot_key
from memory.domain.facts.report_payload import Claim, Report, build_row_id
from memory.domain.leases.records import Subject
from memory.domain.policy import Policy
from memory.domain.snapshot import RecordRef, Snapshot
from memory.domain.sources.records import Source
from memory.domain.tenants.changes import ImportStarted
from memory.domain.transaction import Transaction
from memory.domain.values import Value, join_key


def start_import(transaction: Transaction, source_name: str, file: str) -> None:
    transaction.require_person()
    source = transaction.snapshot.get_record(Source, source_name)
    if source and source.revocation:
        raise ConflictError(
            "revoked", f"These rows were imported as {source_name}, which is revoked. Reinstate it to get them back."
        )
    if source is None or source.kind == "feed":
        transaction.record_change(ImportStarted(source_name, transaction.store_text(Value.from_data(file))))
    elif source.kind != "import":
        raise ConflictError("exists", f"{source_name} is already the name of an agent or a person.")


def list_prefetch_refs(policy: Policy, source: str, row: Report) -> Iterator[RecordRef]:
    """Yield the records that `add_row` is likely to read."""
    yield from reports.list_prefetch_refs(policy, Actor("agent", source), row)
    yield Receipt, join_key(source, _get_row_id(row))


def add_row(transaction: Transaction, source: str, row: Report, version: int) -> bool:
    """Ingest a row that `remove_unchanged_claims` returned at the seq `version`, and return whether it was added."""
    transaction.require_person()
    # `row.id` is a digest of the values, which would let a redacted one be brute-forced. Only 0.1.0 stored it.
    row_id = first_id = (
        row.id if transaction.snapshot.get_record(Receipt, join_key(source, row.id)) else _get_row_id(row)
    )
    while receipt := transaction.snapshot.get_record(Receipt, join_key(source, row_id)):
        # A later receipt is from a concurrent run of this import. A redacted text must not be stored again.
        if receipt.seq > version or receipt.redacted:
            return False
        row_id = f"{first_id}-{receipt.seq}"
    ingest_report(transaction, transaction.snapshot.require_record(Source, source), replace(row, id=row_id))
    return True


def remove_unchanged_claims(snapshot: Snapshot, source: str, rows: Sequence[Report]) -> Iterator[Report]:
    """Yield `rows` without the claims that an unrevoked import has already made, and omit rows that add nothing."""
    slots = {_get_slot(snapshot, row, claim) for row in rows for claim in row.claims}
    snapshot.prefetch_records([*((Belief, slot) for slot in slots), *((Subject, row.subject) for row in rows)])
    facts_by_slot = defaultdict(list)
    for fact in snapshot.list_imported_facts(slots):
        if not fact.is_revoked:
            facts_by_slot[fact.slot].append(fact)
    for row in rows:
        claims = tuple(
            claim
            for claim in row.claims
            if not _is_unchanged(snapshot, source, row, claim, facts_by_slot[_get_slot(snapshot, row, claim)])
        )
        if claims or not (subject := snapshot.get_record(Subject, row.subject)) or subject.is_withdrawn:
            yield replace(row, claims=claims)


def list_outranked_claims(snapshot: Snapshot, row: Report) -> Iterator[Claim]:
    """Yield the claims that will not be believed because `row` has no date."""
    for claim in row.claims if row.undated_rank == "below_dated" else ():
        belief = snapshot.get_record(Belief, _get_slot(snapshot, row, claim))
        if belief and belief.rank and belief.rank[0] > UNDATED_RANK_TIME and belief.value != claim.value.key:
            yield claim


def _get_row_id(row: Report) -> str:
    return build_row_id(row.subject, row.observed_at if row.claims else None)


def _get_slot(snapshot: Snapshot, row: Report, claim: Claim) -> str:
    predicate_policy = snapshot.policy.get_predicate_policy(claim.predicate)
    return build_slot_key(
        snapshot.aliases.resolve_name(row.subject),
        claim.predicate,
        claim.value.key if predicate_policy and predicate_policy.many else None,
    )


def _is_unchanged(snapshot: Snapshot, source: str, row: Report, claim: Claim, imported_facts: list[Fact]) -> bool:
    """Compare `claim` with the latest of `imported_facts` (the slot's, oldest first) that has the row's date."""
    previous = next((fact for fact in reversed(imported_facts) if fact.observed_at == row.observed_at), None)
    if previous is None or previous.value != claim.value.key:
        return False
    if row.undated_rank == "above_belief" and previous.writer != source:
        return previous.get_status(snapshot.get_record(Belief, previous.slot)) == "active"
    return True
