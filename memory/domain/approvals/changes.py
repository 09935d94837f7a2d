"""Changes to approvals."""

from typing import Literal

from msgspec import field
from msgspec.structs import replace

from memory.domain.approvals.records import (
    Approval,
    ApprovalStatus,
    Closure,
    DecisionIndexEntry,
    Dispute,
    Review,
    VoidCause,
    Vote,
    build_merge_key,
)
from memory.domain.events import Change, Event, TextIndex, allocate_item_number
from memory.domain.evidence import Evidence
from memory.domain.facts.records import Fact
from memory.domain.leases.records import Subject
from memory.domain.policy import ApprovalKind
from memory.domain.snapshot import Snapshot


class ApprovalOpened(Change, frozen=True, tag="approval.opened"):
    """A new approval. Which optional fields are set depends on `kind`.

    A reassignment has `holder` and `epoch`, a promotion has a `fact` with the disputed value, a merge has `alias`, and
    an action has `proposal`.
    """

    id: str
    kind: ApprovalKind
    subject: str
    quorum: int = 1
    expires_at: int | None = None
    opened_by: str | None = None
    reason: TextIndex | None = None
    holder: str | None = None
    epoch: int | None = None
    fact: str | None = None
    suggested: str | None = None
    alias: str | None = None
    proposal: str | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        approval = Approval(
            id=self.id,
            n=allocate_item_number(snapshot),
            kind=self.kind,
            subject=self.subject,
            seq=event.seq,
            at=event.at,
            quorum=self.quorum,
            expires_at=self.expires_at,
            opened_by=self.opened_by,
            text=self.reason,
            holder=self.holder,
            epoch=self.epoch,
            requester=event.actor.name,
            suggested=self.suggested,
            alias=self.alias,
            dispute=self.alias and build_merge_key(self.alias, self.subject),
            proposal=self.proposal,
        )
        if self.fact:
            fact = snapshot.require_record(Fact, self.fact)
            approval = replace(approval, predicate=fact.predicate, slot=fact.slot, dispute=fact.dispute_key)
        snapshot.create_record(approval)
        _set_pending_approval(snapshot, approval, approval.id)


class FactAttached(Change, frozen=True, tag="approval.joined"):
    """A quarantined fact is added to the evidence of a pending promotion."""

    approval: str
    fact: str

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        approval = snapshot.require_record(Approval, self.approval)
        snapshot.create_record(Evidence(approval.id, approval.evidence_count, event.seq, event.at, fact=self.fact))
        snapshot.update_record(replace(approval, evidence_count=approval.evidence_count + 1))


class VoteCast(Change, frozen=True, tag="approval.voted"):
    """An approving vote. `valid_voters` are the earlier voters whose votes still count."""

    approval: str
    version: int
    valid_voters: tuple[str, ...] = field(name="standing", default=())
    assign_to: str | None = None
    reason: TextIndex | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        approval = snapshot.require_record(Approval, self.approval)
        valid_votes = (vote for vote in approval.votes if vote.by in self.valid_voters)
        snapshot.update_record(
            replace(approval, votes=(*valid_votes, Vote(event.actor.name, self.version, self.assign_to)))
        )


class ReviewRecorded(Change, frozen=True, tag="approval.reviewed"):
    """Accompanies a vote or an edit under a quorum, so that the other reviewers can read it."""

    approval: str
    decision: Literal["approve", "edit"]
    assign_to: str | None = None
    reason: TextIndex | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        approval = snapshot.require_record(Approval, self.approval)
        reason = None if self.reason is None else (event.seq, self.reason)
        review = Review(event.actor.name, self.decision, event.at, self.assign_to, reason)
        snapshot.update_record(replace(approval, reviews=(*approval.reviews, review)))


class ApprovalClosed(Change, frozen=True, tag="approval.closed"):
    """An approval is decided, voided or expired.

    `expires_at` is set if an approved action had no expiry. `basis_fact` is the fact whose change voided an action.
    """

    approval: str
    status: ApprovalStatus
    void_cause: VoidCause | None = None
    version: int | None = None
    assign_to: str | None = None
    reason: TextIndex | None = None
    expires_at: int | None = None
    basis_fact: str | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        approval = snapshot.require_record(Approval, self.approval)
        void_seq = event.seq if self.basis_fact else None
        approval = replace(approval, expires_at=self.expires_at or approval.expires_at, void_seq=void_seq)
        decider = event.actor.name if self.status in ("approved", "rejected") else None
        closure = approval.closure or Closure(event.seq, event.at, decider, self.reason, self.version)
        if decider:
            snapshot.create_record(DecisionIndexEntry(allocate_item_number(snapshot), approval.id))
        snapshot.update_record(
            replace(
                approval, status=self.status, void_cause=self.void_cause, assigned_to=self.assign_to, closure=closure
            )
        )
        _set_pending_approval(snapshot, approval, None)


class DecisionReversed(Change, frozen=True, tag="approval.reversed"):
    approval: str
    reason: TextIndex

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        reversal = Closure(event.seq, event.at, event.actor.name, self.reason)
        snapshot.update_record(replace(snapshot.require_record(Approval, self.approval), reversal=reversal))


class ReversalIndexed(Change, frozen=True, tag="approval.reversal_indexed"):
    """Accompanies a reversal, and adds it to the list of decisions."""

    approval: str

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.create_record(DecisionIndexEntry(allocate_item_number(snapshot), self.approval, is_reversal=True))


class DecisionRefused(Change, frozen=True, tag="approval.decision_refused"):
    """A refused decision on either an `approval` or, if it was decided directly, a quarantined `fact`."""

    decision: str
    version: int
    code: str
    reason: TextIndex | None = None
    approval: str | None = None
    fact: str | None = None


def _set_pending_approval(snapshot: Snapshot, approval: Approval, pending_id: str | None) -> None:
    """Store `pending_id` on the dispute or subject, where rules look up its one pending approval."""
    if approval.dispute:
        dispute = snapshot.get_record(Dispute, approval.dispute) or Dispute(approval.dispute)
        snapshot.upsert_record(replace(dispute, approval=pending_id))
    elif approval.kind == "reassign":
        snapshot.update_record(
            replace(snapshot.require_record(Subject, approval.subject), pending_reassignment=pending_id)
        )
