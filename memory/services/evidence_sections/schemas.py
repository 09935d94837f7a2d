"""The schema of an evidence document."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from memory.domain.actions.records import ActionResult
from memory.domain.approvals.records import ApprovalStatus, VoidCause
from memory.domain.facts.records import StatusChangeKind
from memory.domain.leases.records import LeaseEnding, Welfare
from memory.domain.policy import ApprovalKind
from memory.services.approvals import ProposedClaimView
from memory.services.beliefs import BeliefView
from memory.services.facts import FactView
from memory.services.schemas import OutputTime


class EventOrigin(BaseModel):
    seq: int
    at: OutputTime
    actor: dict[str, Any] = Field(description="As the event's body stores it: `kind`, `name` and any other fields.")


class EventReference(EventOrigin):
    kind: str
    hash: str


class ActionRevision(EventOrigin):
    action: Any
    claims: list[ProposedClaimView] | None = Field(description="Null if an edit did not replace them.")
    retracts: list[str] | None
    reason: str | None


class ApprovalRequest(EventOrigin):
    id: str
    kind: ApprovalKind
    subject: str
    status: ApprovalStatus = Field(description="At the document's `seq`.")
    note: str | None
    quorum: int
    expires_at: OutputTime | None
    proposer: str | None
    executor: str | None
    is_tool_call: bool
    predicate: str | None
    value: Any = Field(description="The value that a promotion asks to believe.")
    holder: str | None
    epoch: int | None
    alias: str | None


class AppliedRule(BaseModel):
    section: str = Field(description="Its key in the policy, such as `actions` or `approvals`.")
    name: str | None
    effect: Literal["decided", "required", "failed"]
    definition: dict[str, Any]


class AppliedPolicy(BaseModel):
    seq: int = Field(description="The event that set the policy that was in force when the approval was opened.")
    rules: list[AppliedRule]
    error: str | None = Field(description="Why a rule could not be evaluated.")


class RecordedVote(EventOrigin):
    decision: Literal["approve", "reject"]
    reason: str | None
    assign_to: str | None
    read_seq: int = Field(description="The `seq` of the entry in `evidence` that the voter had read.")
    revision: int | None = Field(description="For an action, the index in `revisions` that the vote is on.")
    counts: bool = Field(description="False for a vote that was replaced, cancelled or outvoted.")


class LeadState(BaseModel):
    holder: str
    since: OutputTime
    welfare: Welfare
    last_contact: OutputTime = Field(description="As of the last change of `welfare`.")
    ending: LeaseEnding | None


class EvidenceSnapshot(BaseModel):
    seq: int
    facts: list[FactView] = Field(description="An action's basis, or the facts to promote.")
    cited_facts: list[FactView] = Field(description="What the facts to promote are derived from.")
    beliefs: list[BeliefView] = Field(description="What a promotion would replace, or those of both merged subjects.")
    lead: LeadState | None = Field(description="The lease that a reassignment would end.")


class StatusTransition(EventOrigin):
    status: ApprovalStatus | Literal["reversed"]
    reason: str | None = None
    rule: str | None = Field(default=None, description="The rule that allowed or denied a tool call.")
    void_cause: VoidCause | None = None
    basis_fact: str | None = Field(default=None, description="The fact whose change voided an action.")


class IssuedGrant(EventOrigin):
    """What the grant stated. The token itself is never included."""

    subject: str
    epoch: int
    approvers: list[str]
    expires_at: OutputTime
    facts: list[str] = Field(description="The ids of the facts that the action's claims became.")


class RecordedOutcome(EventOrigin):
    result: ActionResult
    note: str | None


class EvidenceChange(EventOrigin):
    change: StatusChangeKind
    facts: list[str]
    reason: str | None


class DocumentSignature(BaseModel):
    alg: str
    kid: str
    value: str = Field(description="In base64url. It covers every other field of the document.")


class EvidenceDocument(BaseModel):
    format: str
    tenant: str
    is_exercise: bool
    seq: int = Field(description="The last event in the log when the document was issued.")
    issued_at: OutputTime
    is_complete: bool = Field(description="False if a limit on facts or searched events may have omitted something.")
    approval: ApprovalRequest
    revisions: list[ActionRevision] = Field(description="The proposed action, and then each edit.")
    policy: AppliedPolicy
    votes: list[RecordedVote]
    evidence: list[EvidenceSnapshot] = Field(description="At the opening, at each vote's `read_seq`, and at `seq`.")
    transitions: list[StatusTransition]
    grant: IssuedGrant | None
    outcomes: list[RecordedOutcome]
    evidence_changes: list[EvidenceChange] = Field(description="Status changes of its facts since it was opened.")
    events: list[EventReference]
    signature: DocumentSignature
