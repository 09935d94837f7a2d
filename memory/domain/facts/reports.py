"""Receiving a report. It is stored completely and only once, whether or not its claims are admitted."""

from collections.abc import Iterator

from memory.domain.approvals.records import Dispute
from memory.domain.errors import InvalidInputError
from memory.domain.events import Actor
from memory.domain.facts.ingestion import ingest_report
from memory.domain.facts.records import Belief, Fact, Receipt, build_slot_key
from memory.domain.facts.report_payload import Report
from memory.domain.leases.records import Subject
from memory.domain.policy import Policy
from memory.domain.reserved_names import has_only_memories
from memory.domain.snapshot import RecordRef
from memory.domain.sources.records import Source
from memory.domain.sources.rules import resolve_acting_agent, resolve_acting_person
from memory.domain.transaction import Transaction
from memory.domain.values import join_key


def receive_report(transaction: Transaction, report: Report) -> tuple[Receipt, bool]:
    """Return the report's receipt, and whether it is a duplicate."""
    snapshot = transaction.snapshot
    writer = _resolve_writer(transaction, report)
    key, reuse_index = join_key(writer.name, report.id), 0
    if first_receipt := snapshot.get_record(Receipt, key):
        content_digest = report.compute_content_digest()
        key, reuse_index = join_key(key, content_digest), first_receipt.reuse_count + 1
        if (
            original := first_receipt
            if report.deduplicate_by_id or first_receipt.redacted or first_receipt.content_digest == content_digest
            else snapshot.get_record(Receipt, key)
        ):
            return original, True

    ingest_report(transaction, writer, report, reuse_index)
    return snapshot.require_record(Receipt, key), False


def list_prefetch_refs(policy: Policy, actor: Actor, report: Report) -> Iterator[RecordRef]:
    """Yield the records that `receive_report` is likely to read, so that a batch can load them in one query."""
    writer = report.on_behalf_of or actor.name
    yield from ((Receipt, join_key(writer, report.id)), (Source, writer), (Subject, report.subject))
    if report.source:
        yield Source, report.source
    for claim in report.claims:
        if predicate_policy := policy.get_predicate_policy(claim.predicate):
            value = predicate_policy.normalize_value(claim.value) or claim.value
            yield Belief, build_slot_key(report.subject, claim.predicate, value.key if predicate_policy.many else None)
            yield Dispute, join_key(report.subject, claim.predicate, value.key)
        yield from ((Fact, cited_id) for cited_id in claim.derived_from)


def _resolve_writer(transaction: Transaction, report: Report) -> Source:
    if transaction.actor.kind == "agent" or report.on_behalf_of:
        return resolve_acting_agent(transaction, report.on_behalf_of, "on_behalf_of")
    is_memory = has_only_memories([claim.predicate for claim in report.claims])
    if not is_memory and (report.note is None or not report.note.data.strip()):
        raise InvalidInputError({"note": "a coordinator's own report needs a note that says why"})
    return resolve_acting_person(transaction)
