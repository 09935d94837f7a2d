"""A reviewer's edit of a proposed action, and of the claims and retractions that its execution applies."""

from msgspec import Struct
from msgspec.structs import replace

from memory.domain.actions import proposals, rule_checks
from memory.domain.actions.changes import ActionEdited
from memory.domain.actions.records import Proposal, ProposedClaim
from memory.domain.approvals.changes import ReviewRecorded
from memory.domain.approvals.records import Approval
from memory.domain.errors import InvalidInputError
from memory.domain.facts.records import Fact
from memory.domain.facts.report_payload import Claim
from memory.domain.snapshot import Snapshot
from memory.domain.transaction import Transaction
from memory.domain.values import Value


class ProposalEdit(Struct, frozen=True):
    """The edited fields; None marks an omitted one. A claim's subject is None to use the proposal's subject."""

    action: Value | None = None
    claims: tuple[tuple[str | None, Claim], ...] | None = None
    retracts: tuple[str, ...] | None = None


class ResolvedEdit(Struct, frozen=True):
    """The proposal after an edit. `action` is None if the action is unchanged."""

    action: Value | None
    claims: list[tuple[str, Claim]]
    retracts: tuple[str, ...]


def resolve_edit(snapshot: Snapshot, approval: Approval, edit: ProposalEdit) -> ResolvedEdit | None:
    """Return the proposal as modified by `edit`, or None if nothing changes.

    The claims and retractions describe the proposed action, so a changed action keeps only those that `edit` gives.
    """
    if edit == ProposalEdit():
        return None
    proposal = snapshot.require_record(Proposal, approval.proposal or "")
    action = edit.action if edit.action and edit.action.key != proposal.action_key else None
    if action is None and edit.claims is None and edit.retracts is None:
        return None
    current_claims = proposals.load_claims(snapshot, proposal)
    claims, retracts = ([], ()) if action else (current_claims, proposal.retracts)
    if edit.claims is not None:
        claims = [
            _inherit_citations(subject or approval.subject, claim, current_claims) for subject, claim in edit.claims
        ]
    if edit.retracts is not None:
        retracts = edit.retracts
    if action is None and set(map(_get_claim_key, claims)) == set(map(_get_claim_key, current_claims)):
        if set(retracts) == set(proposal.retracts):
            return None
    else:
        _validate_claims(snapshot, claims, current_claims)
    proposals.validate_retractions(retracts, proposal.based_on)
    return ResolvedEdit(action, claims, retracts)


def record_edit(transaction: Transaction, approval: Approval, edit: ResolvedEdit, reason: str | None) -> None:
    proposal = transaction.snapshot.require_record(Proposal, approval.proposal or "")
    if proposal.is_tool_call:
        if edit.claims or edit.retracts:
            raise InvalidInputError({"claims": "a tool call has no claims or retractions"})
        if edit.action:
            rule_checks.validate_edited_call(transaction, approval, proposal, edit.action)
    action = edit.action or proposals.load_action(transaction.snapshot, proposal)
    claims = tuple(
        ProposedClaim(subject, claim.predicate, transaction.store_text(claim.value), claim.hedged, claim.derived_from)
        for subject, claim in edit.claims
    )
    action_index, reason_index = transaction.store_text(action), transaction.store_optional_text(reason)
    transaction.record_change(ActionEdited(approval.id, action_index, reason_index, claims, edit.retracts))
    if approval.quorum > 1:
        transaction.record_change(ReviewRecorded(approval.id, "edit", reason=reason_index))


def _inherit_citations(subject: str, claim: Claim, current_claims: list[tuple[str, Claim]]) -> tuple[str, Claim]:
    """Copy `derived_from` from the proposed claim to a confirmed or corrected one, so that revocation reaches it."""
    candidates = [
        old_claim
        for old_subject, old_claim in current_claims
        if (old_subject, old_claim.predicate) == (subject, claim.predicate)
    ]
    if claim.derived_from or not candidates:
        return subject, claim
    originals = [old_claim for old_claim in candidates if old_claim.value.key == claim.value.key] or candidates
    cited_ids = dict.fromkeys(fact_id for old_claim in originals for fact_id in old_claim.derived_from)
    return subject, replace(claim, derived_from=tuple(cited_ids))


def _get_claim_key(subject_claim: tuple[str, Claim]) -> tuple[object, ...]:
    subject, claim = subject_claim
    return subject, claim.predicate, claim.value.key, claim.hedged, claim.derived_from


def _validate_claims(
    snapshot: Snapshot, claims: list[tuple[str, Claim]], current_claims: list[tuple[str, Claim]]
) -> None:
    """Refuse a new claim that no executor could record, while the reviewer can still correct it."""
    current_keys = set(map(_get_claim_key, current_claims))
    for index, (subject, claim) in enumerate(claims):
        if _get_claim_key((subject, claim)) in current_keys:
            continue
        predicate_policy = snapshot.policy.get_predicate_policy(claim.predicate)
        if predicate_policy is None:
            raise InvalidInputError({f"claims.{index}.predicate": f"the policy has no predicate {claim.predicate}"})
        if predicate_policy.normalize_value(claim.value) is None:
            raise InvalidInputError(
                {f"claims.{index}.value": f"{claim.value.json[:80]} is not a value of {claim.predicate}"}
            )
        if len(snapshot.get_records(Fact, claim.derived_from)) < len(claim.derived_from):
            raise InvalidInputError(
                {f"claims.{index}.derived_from": "contains an id that is not a fact of this tenant"}
            )
