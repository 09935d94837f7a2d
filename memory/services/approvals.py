"""Read approvals and build their API views."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import asdict
from pydantic import BaseModel, Field

from memory.domain.actions.records import ActionResult, Proposal
from memory.domain.approvals.decisions import list_valid_votes
from memory.domain.approvals.records import Approval, ApprovalStatus, VoidCause, Vote
from memory.domain.errors import NotFoundError
from memory.domain.names import Name
from memory.domain.policy import ApprovalKind
from memory.domain.records import TextRef
from memory.services.beliefs import BeliefView, get_past_and_current_belief
from memory.services.caller import Caller
from memory.services.evidence import MAX_LISTED, load_evidence
from memory.services.routes import route
from memory.services.schemas import Listing, OutputTime, Page, take_page
from memory.storage.reader import Reader

SCAN_CHUNK_SIZE = 25


class ApprovalQuery(Listing):
    status: ApprovalStatus | None = None
    kind: ApprovalKind | None = None
    subject: Name | None = None


class ProposedClaimView(BaseModel):
    subject: str
    predicate: str
    value: Any
    hedged: bool
    derived_from: list[str]


class ActionFields(BaseModel):
    """Fields of an `action` approval. They are null or empty for other kinds."""

    action: Any = Field(default=None, description="What may be executed: the reviewer's edit, if there is one.")
    proposed_action: Any = None
    proposer: str | None = None
    edited_by: list[str] = []
    claims: list[ProposedClaimView] = []
    retracts: list[str] = []
    executed_by: str | None = None
    executed_at: OutputTime | None = None
    outcome: ActionResult | Literal["executing"] | None = None
    outcome_note: str | None = None
    executor: str | None = Field(default=None, description="The only agent that may execute it, if there is one.")
    is_tool_call: bool = False
    is_subject_implied: bool = Field(default=False, description="A tool call named no subject, so it is the tool.")
    policy_version: int | None = Field(default=None, description="For a tool call, the policy whose rules applied.")
    rule_error: str | None = Field(default=None, description="Why a rule could not be evaluated.")


class RequirementView(BaseModel):
    rule: str
    quorum: int
    approvers: list[str] = Field(description="Empty if any coordinator's vote counts.")
    votes: list[str]


class ReviewView(BaseModel):
    by: str
    decision: Literal["approve", "reject", "edit"]
    assign_to: str | None = None
    reason: str | None = None
    at: OutputTime | None = None
    counts: bool = Field(default=True, description="False for a vote that was replaced, cancelled or outvoted.")


class ApprovalView(ActionFields):
    id: str
    kind: ApprovalKind
    subject: str
    status: ApprovalStatus
    version: int
    facts: list[str] = Field(description=f"An action's basis, or the latest {MAX_LISTED:,} facts to promote.")
    fact_count: int
    predicate: str | None
    holder: str | None
    epoch: int | None
    alias: str | None = Field(description="The subject that a merge would fold into `subject`.")
    suggested: str | None = Field(description="The team to give it back to, after a reversal.")
    opened_at: OutputTime
    opened_by: str | None = Field(description="The person or agent who asked, unless the rules did.")
    opened_because: str | None
    expires_at: OutputTime | None
    quorum: int
    requirements: list[RequirementView] = Field(description="The `ask` rules of a tool call. All must be met.")
    approvers: list[str] = Field(description="The only people who may approve. Empty if any coordinator may.")
    decided_by_rule: str | None = Field(description="The rule that allowed or denied a tool call.")
    votes: list[str]
    vote_choices: dict[str, str | None] = Field(description="For a reassignment, each voter's `assign_to`.")
    reviews: list[ReviewView] = Field(description="Each person's vote, edit or rejection, oldest first.")
    decided_by: str | None
    decided_version: int | None = Field(description="The seq at which they had read it.")
    closed_at: OutputTime | None
    reason: str | None
    void_cause: VoidCause | None
    assigned_to: str | None
    reversible: bool
    reversed_by: str | None
    reversed_because: str | None


@route("GET /approvals/{id}", tag="inbox", long_poll=True)
def get_approval(caller: Caller, approval_id: str) -> ApprovalView:
    """Get an approval. With `wait`, respond as soon as it is no longer pending, or after that many seconds."""
    reader = caller.create_reader()
    if views := build_approval_views(reader, reader.get_records(Approval, [approval_id])):
        return views[0]
    raise NotFoundError("approval")


@route("GET /approvals", tag="inbox")
def list_approvals(caller: Caller, query: ApprovalQuery) -> Page[ApprovalView]:
    reader = caller.create_reader()
    # An approval that has timed out keeps its stored status until the next sweep, so filter those statuses below.
    filters = {
        "status": None if query.status in ("expired", "void") else query.status,
        "kind": query.kind,
        "subject": query.subject,
    }
    chunks = reader.scan_records(Approval, query.cursor, query.limit + 1, newest_first=query.newest_first, **filters)
    matching = (
        approval
        for chunk in chunks
        for approval in chunk
        if query.status in (None, reader.get_approval_status(approval))
    )
    approvals, cursor = take_page(((approval.n, approval) for approval in matching), query.limit)
    return Page(items=build_approval_views(reader, approvals), next=cursor)


def find_tool_call_after(caller: Caller, agent: str, after_seq: int) -> ApprovalView | None:
    """Return the latest tool call that `agent` made after `after_seq`, or None."""
    reader = caller.create_reader()
    for chunk in reader.scan_records(Approval, 0, SCAN_CHUNK_SIZE, newest_first=True):
        recent_approvals = [approval for approval in chunk if approval.seq > after_seq]
        for view in build_approval_views(reader, recent_approvals):
            if view.is_tool_call and view.proposer == agent:
                return view
        if len(recent_approvals) < len(chunk):
            break
    return None


def get_contested_beliefs(
    caller: Caller, approval_id: str, version: int
) -> tuple[BeliefView | None, BeliefView | None]:
    """Return the belief that the promotion `approval_id` would replace, at `version` and now."""
    reader = caller.create_reader()
    [entry] = load_evidence(reader, [reader.require_record(Approval, approval_id)], 1)[approval_id]
    return get_past_and_current_belief(caller, entry.fact or "", reader.head.get_read_seq(version, reader.now))


def build_approval_views(
    reader: Reader, approvals: Sequence[Approval], evidence_limit: int = MAX_LISTED
) -> list[ApprovalView]:
    evidence = load_evidence(reader, approvals, evidence_limit)
    proposals = {
        proposal.approval: proposal
        for proposal in reader.get_records(Proposal, [approval.proposal for approval in approvals if approval.proposal])
    }
    text_refs = [
        (part.seq, part.text)
        for approval in approvals
        for part in (approval, approval.closure, approval.reversal)
        if part
    ]
    text_refs += [ref for proposal in proposals.values() for ref in _list_text_refs(proposal)]
    text_refs += [review.reason for approval in approvals for review in approval.reviews if review.reason]
    texts: dict[Any, Any] = reader.load_texts((seq, index) for seq, index in text_refs if index is not None)
    return [
        _build_view(
            reader,
            approval,
            [entry.fact for entry in evidence[approval.id] if entry.fact],
            proposals.get(approval.id),
            texts,
        )
        for approval in approvals
    ]


def _build_view(
    reader: Reader, approval: Approval, facts: list[str], proposal: Proposal | None, texts: dict[Any, Any]
) -> ApprovalView:
    closure, reversal, status = approval.closure, approval.reversal, reader.get_approval_status(approval)
    votes = list_valid_votes(reader, approval)
    return ApprovalView(
        **dict(_build_action_fields(reader, proposal, texts)) if proposal else {},
        id=approval.id,
        kind=approval.kind,
        subject=approval.subject,
        status=status,
        version=reader.version,
        facts=list(proposal.based_on) if proposal else facts,
        fact_count=len(proposal.based_on) if proposal else approval.evidence_count,
        predicate=approval.predicate,
        holder=approval.holder,
        epoch=approval.epoch,
        alias=approval.alias,
        suggested=approval.suggested,
        opened_at=approval.at,
        opened_by=approval.requester if approval.kind in ("action", "merge") else approval.opened_by,
        opened_because=texts.get((approval.seq, approval.text)),
        expires_at=approval.expiry,
        quorum=approval.quorum,
        requirements=[
            RequirementView(
                **asdict(requirement), votes=[vote.by for vote in votes if requirement.accepts_voter(vote.by)]
            )
            for requirement in approval.requirements
        ],
        approvers=approval.approvers,
        decided_by_rule=approval.rules[0] if approval.is_automatic else None,
        votes=[vote.by for vote in votes],
        vote_choices=get_vote_choices(approval, votes),
        reviews=_build_review_views(approval, votes, texts),
        decided_by=closure.by if closure else None,
        decided_version=closure.version if closure else None,
        closed_at=closure.at if closure else None,
        reason=texts.get((closure.seq, closure.text)) if closure else None,
        void_cause=approval.void_cause,
        assigned_to=approval.assigned_to,
        reversible=status != "expired" and not approval.irreversibility_reason,
        reversed_by=reversal.by if reversal else None,
        reversed_because=texts[reversal.seq, reversal.text] if reversal else None,
    )


def _build_review_views(approval: Approval, valid_votes: Sequence[Vote], texts: dict[Any, Any]) -> list[ReviewView]:
    """Return the stored reviews, and the votes and the rejection that have no `Review`."""
    latest_reviews = {review.by: review for review in approval.reviews}
    counted_reviews = {latest_reviews.get(vote.by) for vote in valid_votes}
    views = [
        ReviewView(
            by=review.by,
            decision=review.decision,
            assign_to=review.assign_to,
            reason=texts.get(review.reason),
            at=review.at,
            counts=review.decision == "edit" or review in counted_reviews,
        )
        for review in approval.reviews
    ]
    closure = approval.closure
    unrecorded_votes = [vote for vote in valid_votes if vote.by not in latest_reviews]
    if closure and closure.by and (approval.status == "rejected" or closure.by not in latest_reviews):
        unrecorded_votes = [vote for vote in unrecorded_votes if vote.by != closure.by]
        views.append(
            ReviewView(
                by=closure.by,
                decision="reject" if approval.status == "rejected" else "approve",
                assign_to=approval.assigned_to,
                reason=texts.get((closure.seq, closure.text)),
                at=closure.at,
            )
        )
    return [
        *(ReviewView(by=vote.by, decision="approve", assign_to=vote.assign_to) for vote in unrecorded_votes),
        *views,
    ]


def get_vote_choices(approval: Approval, votes: Sequence[Vote]) -> dict[str, str | None]:
    return {vote.by: vote.assign_to for vote in votes} if approval.kind == "reassign" else {}


def _list_text_refs(proposal: Proposal) -> list[TextRef]:
    refs = [proposal.action, (proposal.seq, proposal.original_action_index), *proposal.claim_refs]
    if proposal.rule_error is not None:
        refs.append((proposal.seq, proposal.rule_error))
    outcome = proposal.outcome
    return [*refs, *([(outcome.seq, outcome.note)] if outcome and outcome.note is not None else [])]


def _build_action_fields(reader: Reader, proposal: Proposal, texts: dict[Any, Any]) -> ActionFields:
    execution, outcome = proposal.execution, proposal.outcome
    return ActionFields(
        action=texts[proposal.action],
        proposed_action=texts[proposal.seq, proposal.original_action_index],
        proposer=proposal.proposer,
        edited_by=list(proposal.editors),
        claims=[
            ProposedClaimView(**asdict(claim) | {"value": texts[ref]})
            for claim, ref in zip(proposal.claims, proposal.claim_refs, strict=True)
        ],
        retracts=list(proposal.retracts),
        executed_by=execution.by if execution else None,
        executed_at=execution.at if execution else None,
        outcome=_get_outcome_at(proposal, reader.now),
        outcome_note=texts.get((outcome.seq, outcome.note)) if outcome else None,
        executor=proposal.executor,
        is_tool_call=proposal.is_tool_call,
        is_subject_implied=proposal.is_subject_implied,
        policy_version=proposal.policy_seq and reader.head.get_version(proposal.policy_seq),
        rule_error=texts.get((proposal.seq, proposal.rule_error)),
    )


def _get_outcome_at(proposal: Proposal, now: int) -> ActionResult | Literal["executing"] | None:
    if proposal.outcome:
        return proposal.outcome.result
    if proposal.execution is None:
        return None
    return "executing" if now < proposal.execution.due else "unknown"
