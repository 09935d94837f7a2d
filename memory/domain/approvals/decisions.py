"""Deciding approvals. A decision is refused if relevant state changed after the version that the person read."""

from typing import Literal, NoReturn

from msgspec import Struct
from msgspec.structs import asdict, replace

from memory.domain.actions import rule_checks
from memory.domain.actions.edits import ProposalEdit, record_edit, resolve_edit
from memory.domain.actions.proposals import load_action
from memory.domain.actions.records import Proposal
from memory.domain.approvals import requests as approval_requests
from memory.domain.approvals.changes import ApprovalClosed, DecisionRefused, ReviewRecorded, VoteCast
from memory.domain.approvals.records import DEFAULT_APPROVED_ACTION_MS, Approval, VoidCause, Vote
from memory.domain.errors import ConflictError, DomainError, ForbiddenError, InvalidInputError, NotFoundError
from memory.domain.events import TextIndex
from memory.domain.facts.records import Belief, Fact
from memory.domain.facts.status_changes import FactsPromoted, FactsRejected
from memory.domain.leases import lifecycle as lease_lifecycle
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.records import LeaseHistory, Subject, build_lease_history_key
from memory.domain.merges import rules as merge_rules
from memory.domain.policy import Policy
from memory.domain.propagation import propagate_changes
from memory.domain.snapshot import Snapshot
from memory.domain.sources.rules import require_active_source, require_agent
from memory.domain.transaction import Transaction

VOID_CAUSE_MESSAGES: dict[VoidCause, str] = {
    "contact": "the team has made contact",
    "lease_ended": "the team is no longer in charge",
    "believed": "the value is now believed anyway",
    "no_evidence": "none of its reports is held back any more",
    "basis": "a fact that it was based on changed",
    "revoked": "the agent that proposed it has been revoked",
    "withdrawn": "a coordinator withdrew the approval",
    "merged": "its subject was merged with another, or parted from one",
    "asked": "a coordinator asked for it instead",
    "restored": "the log was restored, and may have lost the record of its use",
    "redacted": "a text in it was redacted, so it is no longer what was proposed",
    "cancelled": "the agent that asked for it withdrew it",
    "denied": "when it was to be used, a rule denied it or needed other approvers",
    "merged_elsewhere": "one of the two has been merged into another subject",
}


class Decision(Struct, frozen=True):
    """A person's decision. `version` identifies the last event in the log when they read the approval."""

    verdict: Literal["approve", "reject"]
    version: int
    reason: str | None = None
    assign_to: str | None = None
    edit: ProposalEdit = ProposalEdit()


def decide_approval(transaction: Transaction, approval_id: str, decision: Decision) -> Approval:
    person, decision = transaction.require_person(), _resolve_version(transaction, decision)
    approval = transaction.snapshot.get_record(Approval, approval_id)
    if approval is None:
        raise NotFoundError("approval")
    if decision.assign_to:
        if approval.kind != "reassign" or decision.verdict != "approve":
            raise InvalidInputError({"assign_to": "applies only to approving a reassignment"})
        require_active_source(require_agent(transaction, decision.assign_to, "assign_to"))
    edited_fields = [name for name, value in asdict(decision.edit).items() if value is not None]
    if edited_fields and (approval.kind != "action" or decision.verdict != "approve"):
        raise InvalidInputError({edited_fields[0]: "applies only to approving an action"})
    approval = lease_timeouts.apply_approval_timeouts(transaction, approval)
    if error := _find_decision_conflict(transaction.snapshot, approval, decision):
        _refuse_decision(transaction, decision, error, approval=approval.id)
    if decision.verdict == "approve" and (approvers := approval.approvers) and person not in approvers:
        refusal = ForbiddenError("not_an_approver", f"Only these people may approve this: {', '.join(approvers)}.")
        _refuse_decision(transaction, decision, refusal, approval=approval.id)
    if edit := resolve_edit(transaction.snapshot, approval, decision.edit):
        record_edit(transaction, approval, edit, decision.reason if approval.quorum > 1 else None)
        approval = transaction.snapshot.require_record(Approval, approval.id)
        if approval.quorum > 1:
            return approval
    elif decision.verdict == "approve" and _is_self_approval(transaction.snapshot, approval, person):
        _refuse_self_approval(transaction, decision, approval)
    elif decision.verdict == "approve" and (rule_name := _find_denying_rule(transaction, approval)):
        error = ConflictError("denied", f"The rule “{rule_name}” now denies this call.")
        _refuse_decision(transaction, decision, error, approval=approval.id)
    return _apply_decision(transaction, approval, decision)


def _find_denying_rule(transaction: Transaction, approval: Approval) -> str | None:
    proposal = transaction.snapshot.require_record(Proposal, approval.proposal) if approval.proposal else None
    if not (proposal and proposal.is_tool_call):
        return None
    return rule_checks.find_denying_rule(transaction, approval, proposal, load_action(transaction.snapshot, proposal))


def decide_fact(transaction: Transaction, fact_id: str, decision: Decision) -> Approval:
    """Decide a quarantined fact directly, whether or not it has a pending approval."""
    person, decision = transaction.require_person(), _resolve_version(transaction, decision)
    fact = transaction.snapshot.get_record(Fact, fact_id)
    if fact is None:
        raise NotFoundError("fact")
    lease_timeouts.apply_due_timeouts(transaction, fact.subject)
    if fact.eligibility != "quarantined":
        error: ConflictError | None = ConflictError("closed", "This is no longer held back.")
    else:
        error = _find_version_conflict(transaction.snapshot, fact.seq, decision.version) or _find_state_change(
            transaction.snapshot, [fact.canonical_subject], fact.slot, [fact], decision.version
        )
    if error:
        _refuse_decision(transaction, decision, error, fact=fact.id)
    approval = approval_requests.get_or_open_promotion(transaction, fact)
    if decision.verdict == "approve" and _is_self_approval(transaction.snapshot, approval, person):
        _refuse_self_approval(transaction, decision, approval)
    return _apply_decision(transaction, approval, decision)


def find_material_change(snapshot: Snapshot, approval: Approval, version: int) -> ConflictError | None:
    """Return a conflict if the action, belief, evidence or lead of `approval` has changed since the seq `version`."""
    proposal = snapshot.require_record(Proposal, approval.proposal) if approval.proposal else None
    if proposal and proposal.action[0] > version:
        return ConflictError("changed", "The action has been edited since you read it.", changed="action")
    if proposal and proposal.is_tool_call:
        return None
    subjects = [approval.subject, *([approval.alias] if approval.alias else [])]
    return _find_state_change(
        snapshot, subjects, approval.slot, _list_evidence_until(snapshot, approval, max_seq=version), version
    )


def list_valid_votes(snapshot: Snapshot, approval: Approval) -> list[Vote]:
    """Return the votes that still count. A change after `approval` has closed invalidates none."""
    return [
        vote
        for vote in approval.votes
        if approval.status != "pending" or not find_material_change(snapshot, approval, vote.version)
    ]


def _find_state_change(
    snapshot: Snapshot, subjects: list[str], slot: str | None, evidence: list[Fact], version: int
) -> ConflictError | None:
    belief = snapshot.get_record(Belief, slot) if slot else None
    if belief and belief.value_since > version:
        return ConflictError("changed", "The belief that this would replace has changed.", changed="belief")
    if any(fact.as_of(version).eligibility != fact.eligibility for fact in evidence):
        return ConflictError("changed", "Some of the evidence has changed since you read this.", changed="evidence")
    for subject in snapshot.get_records(Subject, map(snapshot.aliases.resolve_name, subjects)):
        latest_lease = (
            snapshot.get_record(LeaseHistory, build_lease_history_key(subject.name, subject.epoch))
            if subject.epoch
            else None
        )
        if latest_lease and latest_lease.seq > version:
            return ConflictError(
                "changed", f"{latest_lease.holder} has since taken charge of {subject.name}.", changed="holder"
            )
    return None


def _resolve_version(transaction: Transaction, decision: Decision) -> Decision:
    return replace(decision, version=transaction.snapshot.head.get_read_seq(decision.version, transaction.now))


def _find_version_conflict(snapshot: Snapshot, created_seq: int, version: int) -> ConflictError | None:
    if version == 0 and snapshot.head.restorations:
        return ConflictError(
            "changed", "The log has been restored since you read this. Read it again.", changed="version"
        )
    if version < created_seq:
        return ConflictError("changed", "This was not yet open at the version that you read.", changed="version")
    if version > snapshot.head.seq:
        return ConflictError("changed", "That version is ahead of the log.", changed="version")
    return None


def _find_decision_conflict(snapshot: Snapshot, approval: Approval, decision: Decision) -> ConflictError | None:
    if approval.closure:
        decided_by = approval.closure.by
        return ConflictError(
            "closed",
            _describe_closure(snapshot.policy, approval),
            approval_status=approval.status,
            decided_by=decided_by,
        )
    error = _find_version_conflict(snapshot, approval.seq, decision.version) or find_material_change(
        snapshot, approval, decision.version
    )
    if error or decision.verdict == "reject":
        return error
    return merge_rules.find_merge_conflict(snapshot, approval.alias, approval.subject) if approval.alias else None


def _is_self_approval(snapshot: Snapshot, approval: Approval, person: str) -> bool:
    editors = snapshot.require_record(Proposal, approval.proposal).editors if approval.proposal else ()
    return approval.quorum > 1 and person in (approval.opened_by, *editors)


def _refuse_self_approval(transaction: Transaction, decision: Decision, approval: Approval) -> NoReturn:
    error = ConflictError("own_request", "You asked for this or edited it, so other people must approve it.")
    _refuse_decision(transaction, decision, error, approval=approval.id)


def _refuse_decision(transaction: Transaction, decision: Decision, error: DomainError, **target_ids: str) -> NoReturn:
    reason = transaction.store_optional_text(decision.reason)
    transaction.record_change(DecisionRefused(decision.verdict, decision.version, error.code, reason, **target_ids))
    raise error


def _apply_decision(transaction: Transaction, approval: Approval, decision: Decision) -> Approval:
    (_record_rejection if decision.verdict == "reject" else _record_approval)(transaction, approval, decision)
    return transaction.snapshot.require_record(Approval, approval.id)


def _describe_closure(policy: Policy, approval: Approval) -> str:
    if approval.void_cause:
        return f"This no longer applies: {policy.apply_vocabulary(VOID_CAUSE_MESSAGES[approval.void_cause])}."
    if approval.is_automatic:
        return f"The rule “{approval.rules[0]}” has decided this."
    if approval.closure and approval.closure.by:
        return f"{approval.closure.by} has already {'rejected' if approval.status == 'rejected' else 'approved'} this."
    return "This expired before anyone decided."


def _record_approval(transaction: Transaction, approval: Approval, decision: Decision) -> None:
    """Record a vote, and apply the approval if it has a quorum.

    Votes for a different `assign_to` stay on the approval until one choice has a quorum.
    """
    other_votes = [
        vote for vote in list_valid_votes(transaction.snapshot, approval) if vote.by != transaction.actor.name
    ]
    matching_votes = [vote for vote in other_votes if vote.assign_to == decision.assign_to]
    reason = transaction.store_optional_text(decision.reason)
    has_quorum = approval.has_quorum([transaction.actor.name, *(vote.by for vote in matching_votes)])
    if has_quorum:
        needs_expiry = approval.kind == "action" and approval.expires_at is None
        expires_at = transaction.now + DEFAULT_APPROVED_ACTION_MS if needs_expiry else None
        transaction.record_change(
            ApprovalClosed(approval.id, "approved", None, decision.version, decision.assign_to, reason, expires_at)
        )
        if approval.kind == "reassign":
            _reassign_lead(transaction, approval, decision.assign_to)
        elif approval.alias:
            merge_rules.merge_subjects(transaction, approval.alias, approval.subject)
        elif approval.kind == "promote":
            _promote_facts(transaction, approval, decision, matching_votes, reason)
    voters = tuple(vote.by for vote in (matching_votes if has_quorum else other_votes))
    transaction.record_change(VoteCast(approval.id, decision.version, voters, decision.assign_to, reason))
    if approval.quorum > 1:
        transaction.record_change(ReviewRecorded(approval.id, "approve", decision.assign_to, reason))


def _reassign_lead(transaction: Transaction, approval: Approval, successor: str | None) -> None:
    if lead := transaction.snapshot.require_record(Subject, approval.subject).lead:
        lease_lifecycle.end_lease(transaction, approval.subject, lead, "reassigned", approval.id)
    if successor:
        lease_lifecycle.grant_lease(transaction, approval.subject, successor, "lead")


def _promote_facts(
    transaction: Transaction, approval: Approval, decision: Decision, other_votes: list[Vote], reason: TextIndex | None
) -> None:
    snapshot = transaction.snapshot
    version = min([decision.version, *(vote.version for vote in other_votes)])
    fact_ids = _list_quarantined_ids(snapshot, approval, version)
    belief = snapshot.get_record(Belief, approval.slot or "")
    min_rank_time = belief.rank[0] if belief and belief.rank else None
    transaction.record_change(FactsPromoted(fact_ids, min_rank_time, reason, tuple(vote.by for vote in other_votes)))
    propagate_changes(transaction, snapshot.get_records(Fact, fact_ids), suppress_alerts=True)
    if snapshot.policy.needs_review(approval.predicate or ""):
        _request_undecided_promotions(transaction, approval)


def _record_rejection(transaction: Transaction, approval: Approval, decision: Decision) -> None:
    snapshot = transaction.snapshot
    reason = transaction.store_optional_text(decision.reason)
    transaction.record_change(ApprovalClosed(approval.id, "rejected", None, decision.version, None, reason))
    approval_requests.restart_wait(transaction, approval)
    if fact_ids := _list_quarantined_ids(snapshot, approval, decision.version):
        transaction.record_change(FactsRejected(fact_ids, reason))
    _request_undecided_promotions(transaction, approval)


def _request_undecided_promotions(transaction: Transaction, approval: Approval) -> None:
    """Request a new approval for the facts that were attached to `approval` after the version that was decided."""
    snapshot = transaction.snapshot
    for fact in snapshot.get_records(Fact, _list_quarantined_ids(snapshot, approval, transaction.event.seq)):
        approval_requests.request_promotion(transaction, fact)


def _list_quarantined_ids(snapshot: Snapshot, approval: Approval, max_seq: int) -> tuple[str, ...]:
    return tuple(
        fact.id for fact in _list_evidence_until(snapshot, approval, max_seq) if fact.eligibility == "quarantined"
    )


def _list_evidence_until(snapshot: Snapshot, approval: Approval, max_seq: int) -> list[Fact]:
    return [fact for fact in approval_requests.list_evidence_facts(snapshot, approval) if fact.seq <= max_seq]
