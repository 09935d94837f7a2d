"""Proposing an action, and voiding proposals that are no longer valid."""

from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from memory.domain.actions.changes import ActionProposed
from memory.domain.actions.records import Proposal, ProposedClaim
from memory.domain.alerts import rules as alert_rules
from memory.domain.approvals import requests as approval_requests
from memory.domain.approvals.records import Approval, VoidCause
from memory.domain.errors import ConflictError, InvalidInputError
from memory.domain.facts.records import OVERFLOW_CITATION, RULE_CITATION, Belief, Fact
from memory.domain.facts.report_payload import Claim
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.snapshot import Snapshot
from memory.domain.sources.rules import require_active_source, require_agent, resolve_acting_agent
from memory.domain.transaction import Transaction
from memory.domain.values import REDACTED_PATTERN, Value, join_key


class ProposalRequest(Struct, frozen=True):
    """An action as its proposer submitted it. `claims` holds (subject, claim) pairs."""

    id: str
    subject: str
    action: Value
    based_on: tuple[str, ...]
    claims: tuple[tuple[str, Claim], ...] = ()
    retracts: tuple[str, ...] = ()
    note: str | None = None
    on_behalf_of: str | None = None
    executor: str | None = None
    is_tool_call: bool = False
    is_subject_implied: bool = False

    @property
    def values(self) -> list[Value]:
        return [self.action, *(claim.value for _, claim in self.claims)]

    def build_change(self, proposer: str, approval_id: str, rule_basis: tuple[str, ...] = ()) -> ActionProposed:
        claims = tuple(
            ProposedClaim(subject, claim.predicate, index, claim.hedged, claim.derived_from)
            for index, (subject, claim) in enumerate(self.claims, 1)
        )
        return ActionProposed(
            id=self.id,
            proposer=proposer,
            subject=self.subject,
            approval=approval_id,
            action=0,
            based_on=self.based_on,
            claims=claims,
            retracts=self.retracts,
            executor=self.executor,
            is_tool_call=self.is_tool_call,
            is_subject_implied=self.is_subject_implied,
            rule_basis=rule_basis,
        )


def _is_redacted(snapshot: Snapshot, proposal: Proposal) -> bool:
    """Return whether a text of `proposal` is redacted, in which case it cannot be compared with a resend."""
    texts = snapshot.load_values([(proposal.seq, proposal.original_action_index), *proposal.claim_refs])
    return any(REDACTED_PATTERN.search(text.json) for text in texts)


def propose_action(transaction: Transaction, request: ProposalRequest) -> tuple[Approval, bool]:
    """Return the proposal's approval, and whether `request` is a duplicate."""
    snapshot = transaction.snapshot
    proposer = require_active_source(resolve_acting_agent(transaction, request.on_behalf_of, "on_behalf_of")).name
    if existing := find_duplicate(snapshot, proposer, request):
        return snapshot.require_record(Approval, existing.approval), True
    if request.executor:
        require_agent(transaction, request.executor, "executor")
    validate_basis(snapshot, request)
    return record_proposal(transaction, proposer, request), False


def find_duplicate(snapshot: Snapshot, proposer: str, request: ProposalRequest) -> Proposal | None:
    """Return the stored proposal that has the id of `request`. Raise `id_reused` if its content differs."""
    existing = snapshot.get_record(Proposal, join_key(proposer, request.id))
    if existing is None:
        return None
    change = request.build_change(proposer, existing.approval)
    is_same = existing.content_digest == change.compute_content_digest([value.key for value in request.values])
    if not (is_same or (existing.is_tool_call == request.is_tool_call and _is_redacted(snapshot, existing))):
        raise ConflictError("id_reused", "You have used this id for another proposal.", approval=existing.approval)
    return existing


def record_proposal(
    transaction: Transaction,
    proposer: str,
    request: ProposalRequest,
    rule_basis: tuple[str, ...] = (),
    terms: approval_requests.ApprovalTerms | None = None,
) -> Approval:
    lease_timeouts.apply_due_timeouts(transaction, request.subject)
    for value in request.values:
        transaction.store_text(value)
    approval_id = transaction.generate_id("q")
    change = request.build_change(proposer, approval_id, rule_basis)
    if not request.is_tool_call and needs_citation_limit(transaction.snapshot, request.based_on + rule_basis):
        change = replace(change, limits_citations=True)
    transaction.record_change(change)
    return approval_requests.open_approval(
        transaction,
        "action",
        request.subject,
        request.note,
        terms=terms,
        id=approval_id,
        opened_by=transaction.actor.name if transaction.actor.kind == "person" else None,
        proposal=join_key(proposer, request.id),
    )


def needs_citation_limit(snapshot: Snapshot, basis_ids: Iterable[str]) -> bool:
    return any(fact.has_max_citations for fact in snapshot.get_records(Fact, basis_ids))


def void_live_actions(
    transaction: Transaction, cause: VoidCause, is_affected: Callable[[Approval, Proposal], bool]
) -> None:
    """Void each action that can still be decided or executed, if `is_affected` returns True for it."""
    snapshot = transaction.snapshot
    approvals = [approval for approval in snapshot.list_live_approvals("action") if approval.is_live]
    proposals = snapshot.get_records(Proposal, [approval.proposal or "" for approval in approvals])
    for approval, proposal in zip(approvals, proposals, strict=True):
        if is_affected(approval, proposal):
            approval_requests.void_unless_expired(transaction, approval, cause)


def void_dependent_actions(transaction: Transaction, facts: Iterable[Fact]) -> None:
    """Void live actions based on an invalid one of `facts`. Alert on executed ones whose basis was just revoked."""
    snapshot = transaction.snapshot
    basis_facts = snapshot.get_records(Fact, dict.fromkeys(fact.id for fact in facts if fact.dependent_approval_ids))
    for fact in list_invalid_basis_facts(snapshot, basis_facts):
        approval_ids = fact.dependent_approval_ids
        is_newly_revoked = fact.revoked_seq == transaction.event.seq
        if OVERFLOW_CITATION in approval_ids or (RULE_CITATION in approval_ids and is_newly_revoked):
            approval_ids = [proposal.approval for proposal in snapshot.list_proposals_by_basis(fact.id)]
        for approval in snapshot.get_records(Approval, [id_ for id_ in approval_ids if id_ != RULE_CITATION]):
            if approval.is_live:
                approval_requests.void_unless_expired(transaction, approval, "basis", fact.id)
            elif approval.status == "executed" and is_newly_revoked:
                alert_rules.raise_action_alert(transaction, "basis_revoked", approval, fact.id)


def list_invalid_basis_facts(snapshot: Snapshot, facts: list[Fact]) -> list[Fact]:
    """Return those of `facts` that are stale or not active."""
    snapshot.prefetch_records((Belief, fact.slot) for fact in facts)
    return [
        fact for fact in facts if fact.is_stale or fact.get_status(snapshot.get_record(Belief, fact.slot)) != "active"
    ]


def load_action(snapshot: Snapshot, proposal: Proposal) -> Value:
    return snapshot.load_values([proposal.action])[0]


def load_claims(snapshot: Snapshot, proposal: Proposal) -> list[tuple[str, Claim]]:
    """Return each claim with its subject."""
    values = snapshot.load_values(proposal.claim_refs)
    return [
        (claim.subject, Claim(claim.predicate, value, claim.hedged, claim.derived_from))
        for claim, value in zip(proposal.claims, values, strict=True)
    ]


def validate_retractions(retracts: Iterable[str], based_on: Iterable[str]) -> None:
    if unrelated_ids := set(retracts) - set(based_on):
        raise InvalidInputError(
            {"retracts": f"{min(unrelated_ids)} is not in `based_on`; an action may retract only what it is based on"}
        )


def validate_basis(snapshot: Snapshot, request: ProposalRequest) -> None:
    basis = snapshot.get_records(Fact, request.based_on)
    if unknown_ids := set(request.based_on) - {fact.id for fact in basis}:
        raise InvalidInputError({"based_on": f"{min(unknown_ids)} is not a fact of this tenant"})
    validate_retractions(request.retracts, request.based_on)
    if invalid_ids := [fact.id for fact in list_invalid_basis_facts(snapshot, basis)]:
        raise ConflictError("basis", "A proposal must rest on facts that are active and not stale.", facts=invalid_ids)
