"""Executing an approved action at most once, and recording its outcome."""

from collections import defaultdict
from typing import Literal

from memory.domain.actions import proposals, rule_checks
from memory.domain.actions.changes import ActionExecuted, ExecutionRefused, OutcomeRecorded
from memory.domain.actions.records import Proposal
from memory.domain.alerts import handling as alert_handling
from memory.domain.alerts import rules as alert_rules
from memory.domain.approvals.records import Approval
from memory.domain.errors import ConflictError, DomainError, ForbiddenError, NotFoundError
from memory.domain.facts.ingestion import Submission, ingest_claims, list_rejected_claims
from memory.domain.facts.records import Fact
from memory.domain.facts.report_payload import Report
from memory.domain.facts.status_changes import FactRetracted
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.records import Subject
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.sources.rules import find_source_restriction, require_unrevoked_source, resolve_acting_agent
from memory.domain.transaction import Transaction
from memory.domain.values import REDACTED_PATTERN, Value, join_key

_ERRORS_BY_STATUS = {
    "pending": ("not_approved", "This has not been approved yet."),
    "rejected": ("rejected", "This was rejected."),
    "void": ("void", "This is void, and cannot be used."),
    "expired": ("expired", "This has expired."),
    "executed": ("used", "This approval has already been used."),
}


def execute_action(
    transaction: Transaction, approval_id: str, attempt_id: str, epoch: int, action: Value
) -> tuple[Approval, Proposal]:
    """Execute the approved action. `attempt_id` is the executor's idempotency key, which makes a retry safe."""
    snapshot = transaction.snapshot
    executor = resolve_acting_agent(transaction, None, "")
    approval, proposal = require_action(snapshot, approval_id)
    execution = proposal.execution
    if (
        execution
        and (execution.by, execution.id, proposal.action_key) == (executor.name, attempt_id, action.key)
        and not find_source_restriction(executor)
    ):
        return approval, proposal

    for claim in proposal.claims:
        lease_timeouts.apply_due_timeouts(transaction, claim.subject)
    approval = lease_timeouts.apply_approval_timeouts(transaction, approval)
    submissions = _build_submissions(snapshot, proposal, executor)
    if error := _find_execution_error(transaction, approval, proposal, executor, epoch, action) or _find_claim_error(
        snapshot, executor, submissions
    ):
        # An agent that retries a redacted action resends the removed text, which must not be logged again.
        if action.key != proposal.action_key:
            approved_action = proposals.load_action(snapshot, proposal)
            action = approved_action if REDACTED_PATTERN.search(approved_action.json) else action
        transaction.record_change(
            ExecutionRefused(approval.id, attempt_id, epoch, transaction.store_text(action), error.code)
        )
        raise error

    fact_ids = tuple(fact_id for submission in submissions for fact_id in submission.fact_ids)
    subject_name = record_execution(transaction, approval, attempt_id, fact_ids)
    lease_timeouts.record_contact(transaction, subject_name, executor.name, transaction.now)
    retractions = []
    if proposal.retracts:
        reason = transaction.store_text(Value.from_data(f"By the approved action {approval.id}."))
        retractions = [FactRetracted(fact_id, reason) for fact_id in proposal.retracts]
    ingest_claims(transaction, executor, submissions, retractions)
    return require_action(snapshot, approval_id)


def record_execution(
    transaction: Transaction, approval: Approval, attempt_id: str, fact_ids: tuple[str, ...] = ()
) -> str:
    """Mark `approval` as used, and return the canonical name of its subject."""
    snapshot = transaction.snapshot
    subject = snapshot.require_record(Subject, snapshot.aliases.resolve_name(approval.subject))
    epoch = 0 if snapshot.require_record(Proposal, approval.proposal or "").is_tool_call else subject.epoch
    due = transaction.now + snapshot.policy.outcome_ms
    transaction.record_change(ActionExecuted(approval.id, attempt_id, subject.name, epoch, due, fact_ids))
    return subject.name


def record_outcome(
    transaction: Transaction, approval_id: str, result: Literal["succeeded", "failed"], note: str | None
) -> None:
    """Record the `result` that the executor or a coordinator reports. It may replace an `unknown` outcome."""
    approval, proposal = require_action(transaction.snapshot, approval_id)
    if proposal.execution is None:
        raise ConflictError("not_executed", "This has not been executed, so it has no outcome.")
    if (
        transaction.actor.kind == "agent"
        and require_unrevoked_source(resolve_acting_agent(transaction, None, "")).name != proposal.execution.by
    ):
        raise ForbiddenError(
            "forbidden", f"Only {proposal.execution.by}, which executed it, or a coordinator may report the outcome."
        )
    if (outcome := proposal.outcome) and outcome.result != "unknown":
        if outcome.result == result:
            return
        raise ConflictError("closed", f"{outcome.by} has already reported that it {outcome.result}.")
    lease_timeouts.apply_approval_timeouts(transaction, approval)
    transaction.record_change(OutcomeRecorded(approval.id, result, transaction.store_optional_text(note)))
    if is_person := transaction.actor.kind == "person":
        alert_handling.resolve_outcome_alert(transaction, approval, f"It {result}{f': {note}' if note else '.'}")
    # A person who records a failure needs no alert about it, unless the memory still holds the action's claims.
    if result == "failed" and not approval.is_automatic and (proposal.execution.facts or not is_person):
        alert_rules.raise_action_alert(transaction, "action_failed", approval)


def require_action(snapshot: Snapshot, approval_id: str) -> tuple[Approval, Proposal]:
    approval = snapshot.get_record(Approval, approval_id)
    if approval is None:
        raise NotFoundError("approval")
    if approval.proposal is None:
        raise ConflictError("not_an_action", f"This is an approval to {approval.kind}, not an action.")
    return approval, snapshot.require_record(Proposal, approval.proposal)


def _build_submissions(snapshot: Snapshot, proposal: Proposal, executor: Source) -> list[Submission]:
    """Return one report for each subject of the proposal's claims, with an epoch only where `executor` leads."""
    claims = defaultdict(list)
    for subject, claim in proposals.load_claims(snapshot, proposal):
        claims[subject].append(claim)
    submissions = []
    for subject, subject_claims in claims.items():
        lead = snapshot.find_lead_lease(subject)
        epoch = lead.epoch if lead and lead.holder == executor.name else None
        report = Report(proposal.approval, subject, tuple(subject_claims), epoch)
        submissions.append(Submission(report, join_key(proposal.approval, subject)))
    return submissions


def _find_execution_error(
    transaction: Transaction, approval: Approval, proposal: Proposal, executor: Source, epoch: int, action: Value
) -> DomainError | None:
    snapshot = transaction.snapshot
    if error := find_source_restriction(executor):
        return error
    if proposal.executor not in (None, executor.name):
        return ForbiddenError("not_the_executor", f"Only {proposal.executor} may execute this.")
    if approval.status != "approved":
        return ConflictError(*_ERRORS_BY_STATUS[approval.status])
    if action.key != proposal.action_key:
        edit_hint = " A reviewer edited it: read the approval again." if proposal.editors else ""
        return ConflictError("action_mismatch", f"This is not the action that was approved.{edit_hint}")
    if proposals.list_invalid_basis_facts(snapshot, snapshot.get_records(Fact, proposal.based_on)):
        return ConflictError("basis", "A fact that it is based on no longer stands.")
    if rule_name := rule_checks.find_denying_rule(transaction, approval, proposal, action):
        return ConflictError("denied", f"The rule “{rule_name}” denies it.")
    if proposal.is_tool_call:
        return None
    lead = snapshot.find_lead_lease(approval.subject)
    if not (lead and lead.is_held_by(executor.name, approval.subject, epoch)):
        holder = lead.holder if lead else None
        return ConflictError(
            "fenced", f"{executor.name} does not lead {approval.subject} at that epoch.", holder=holder
        )
    return None


def _find_claim_error(snapshot: Snapshot, executor: Source, submissions: list[Submission]) -> DomainError | None:
    for report, *_ in submissions:
        for claim, reason in list_rejected_claims(snapshot, executor, report):
            if reason == "review":
                # The action may run. Its claim is quarantined, and gets its own approval.
                continue
            detail = f"Its claim about {claim.predicate} of {report.subject} would not be admitted: {reason}."
            return ConflictError("claim_refused", detail, reason=reason)
    return None
