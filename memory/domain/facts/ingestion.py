"""Claim ingestion: the single entry point for reports, imported rows and executed actions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from memory.domain.alerts import rules as alert_rules
from memory.domain.approvals import requests as approval_requests
from memory.domain.facts.admission import WriterPermissions, check_claim, get_admission, get_writer_permissions
from memory.domain.facts.changes import EvaluatedClaim, ReceiptStored, ReportReceived
from memory.domain.facts.ranking import get_rank_time
from memory.domain.facts.records import Belief, Fact, RejectionReason, build_slot_key, get_effective_time
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.facts.status_changes import FactRetracted
from memory.domain.leases import lifecycle as lease_lifecycle
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.propagation import propagate_changes
from memory.domain.snapshot import Snapshot
from memory.domain.sources import revocation
from memory.domain.sources.records import Source
from memory.domain.transaction import CLOCK_TOLERANCE_MS, Transaction
from memory.domain.values import compute_digest, join_key

MIN_PLAUSIBLE_TIME_MS = 946_684_800_000  # The year 2000: a device with a reset clock reports 1970.


class Submission(NamedTuple):
    """A report to ingest. `id_seed` determines its fact ids, and `reuse_index` counts earlier reports with its id."""

    report: Report
    id_seed: str
    reuse_index: int = 0

    @property
    def fact_ids(self) -> list[str]:
        return ["f" + compute_digest(join_key(self.id_seed, str(index))) for index in range(len(self.report.claims))]


def build_submission(writer: str, report: Report, reuse_index: int = 0) -> Submission:
    return Submission(report, join_key(writer, report.id, str(reuse_index)), reuse_index)


def ingest_report(transaction: Transaction, writer: Source, report: Report, reuse_index: int = 0) -> None:
    """Ingest one report as a separate event, and store its receipt."""
    snapshot = transaction.snapshot
    lease_timeouts.apply_due_timeouts(transaction, report.subject)
    facts = ingest_claims(transaction, writer, [build_submission(writer.name, report, reuse_index)])
    transaction.record_change(
        ReceiptStored(tuple(fact.get_status(snapshot.get_record(Belief, fact.slot)) for fact in facts))
    )


def ingest_claims(
    transaction: Transaction,
    writer: Source,
    submissions: Sequence[Submission],
    retractions: Sequence[FactRetracted] = (),
) -> list[Fact]:
    """Evaluate and store the claims, then update contact, beliefs, approvals and alerts. Return the new facts.

    `retractions` are applied after admission, so a claim may cite a fact that the same event retracts.
    """
    snapshot = transaction.snapshot
    recorded_reports = [_record_report(transaction, writer, submission) for submission in submissions]
    for retraction in retractions:
        transaction.record_change(retraction)
    facts = snapshot.refresh_records([fact for report_facts, _ in recorded_reports for fact in report_facts])
    retracted_facts = snapshot.get_records(Fact, [retraction.fact for retraction in retractions])
    # A coordinator's own values need no alert. Imports do, since nobody has read every row.
    propagate_changes(transaction, [*retracted_facts, *facts], suppress_alerts=writer.kind not in ("agent", "import"))
    for fact in facts:
        if fact.eligibility == "quarantined":
            approval_requests.request_promotion(transaction, fact)
    for report_facts, is_former_lead in recorded_reports:
        alert_rules.raise_report_alerts(transaction, report_facts, is_former_lead=is_former_lead)
    return facts


def list_rejected_claims(snapshot: Snapshot, writer: Source, report: Report) -> Iterator[tuple[Claim, RejectionReason]]:
    """Yield each claim of `report` that would not be admitted, with the reason."""
    permissions = get_writer_permissions(snapshot, writer, report)
    for claim in report.claims:
        _, _, reason = check_claim(snapshot, report.subject, claim, permissions)
        if reason:
            yield claim, reason


def _record_report(transaction: Transaction, writer: Source, submission: Submission) -> tuple[list[Fact], bool]:
    """Return the report's facts, and whether its epoch is stale or its note is from a displaced lead."""
    snapshot, report, fact_ids = transaction.snapshot, submission.report, submission.fact_ids
    permissions, canonical_subject = (
        get_writer_permissions(snapshot, writer, report),
        snapshot.aliases.resolve_name(report.subject),
    )
    claims = tuple(
        _evaluate_claim(transaction, fact_id, report, claim, permissions)
        for fact_id, claim in zip(fact_ids, report.claims, strict=True)
    )
    observed_at = report.observed_at
    transaction.record_change(
        ReportReceived(
            id=report.id,
            writer=writer.name,
            subject=report.subject,
            claims=claims,
            reuse_index=submission.reuse_index,
            source=report.source,
            epoch=report.epoch,
            observed_at=observed_at,
            clock_suspect=observed_at is not None
            and not MIN_PLAUSIBLE_TIME_MS <= observed_at <= transaction.now + CLOCK_TOLERANCE_MS,
            note=transaction.store_text(report.note) if report.note else None,
            typed_by=transaction.actor.name if transaction.actor.kind == "person" and report.on_behalf_of else None,
            canonical_subject=None if canonical_subject == report.subject else canonical_subject,
        )
    )
    facts = revocation.mark_revoked_arrivals(transaction, snapshot.get_records(Fact, fact_ids))
    lease_timeouts.record_contact(
        transaction, canonical_subject, writer.name, get_effective_time(observed_at, transaction.now)
    )
    is_displaced = (
        bool(report.note)
        and not permissions.is_lead
        and lease_lifecycle.was_displaced(snapshot, canonical_subject, writer.name)
    )
    return facts, permissions.has_stale_epoch or is_displaced


def _evaluate_claim(
    transaction: Transaction, fact_id: str, report: Report, claim: Claim, permissions: WriterPermissions
) -> EvaluatedClaim:
    snapshot = transaction.snapshot
    predicate_policy, normalized_value, reason = check_claim(snapshot, report.subject, claim, permissions)
    value = normalized_value or claim.value
    many = predicate_policy is not None and predicate_policy.many
    belief = (
        None
        if many
        else snapshot.get_record(
            Belief, build_slot_key(snapshot.aliases.resolve_name(report.subject), claim.predicate, None)
        )
    )
    evaluated_claim = EvaluatedClaim(
        fact=fact_id,
        predicate=claim.predicate,
        value=transaction.store_text(value),
        original_value=None if value.json == claim.value.json else transaction.store_text(claim.value),
        admission=get_admission(reason),
        reason=reason,
        many=many,
        is_link=predicate_policy is not None and predicate_policy.type == "subject" and normalized_value is not None,
        hedged=claim.hedged,
        derived_from=claim.derived_from,
        rank_time=None if reason else get_rank_time(transaction, report, belief),
    )
    if reason is None:
        return evaluated_claim
    return replace(
        evaluated_claim,
        unknown_basis=tuple(cited_id for cited_id in claim.derived_from if not snapshot.get_record(Fact, cited_id)),
        contradicts=belief.fact if belief and belief.value != value.key else None,
    )
