"""Read an approval's revisions, votes, status transitions and outcomes from its events."""

from collections.abc import Collection, Sequence

from msgspec.structs import asdict

from memory.domain.actions.changes import ActionEdited, ActionExecuted, ActionProposed, OutcomeRecorded, RulesEvaluated
from memory.domain.approvals.changes import ApprovalClosed, DecisionReversed, VoteCast
from memory.domain.approvals.records import Approval
from memory.domain.events import Change, Event
from memory.services.approvals import ProposedClaimView
from memory.services.evidence_sections.event_loader import EventLoader, get_text
from memory.services.evidence_sections.schemas import (
    ActionRevision,
    IssuedGrant,
    RecordedOutcome,
    RecordedVote,
    StatusTransition,
)


class ApprovalHistory:
    """The history of `approval` in `events`. `valid_voters` are the people whose latest vote counts."""

    def __init__(
        self, loader: EventLoader, approval: Approval, events: Sequence[Event], valid_voters: Collection[str]
    ) -> None:
        self._loader, self._approval, self._valid_voters = loader, approval, valid_voters
        self.revisions: list[ActionRevision] = []
        self.votes: list[RecordedVote] = []
        self.transitions: list[StatusTransition] = []
        self.outcomes: list[RecordedOutcome] = []
        self.grant: IssuedGrant | None = None
        for event in events:
            for change in event.changes:
                if getattr(change, "approval", None) == approval.id:
                    self._add_change(event, change)

    def _add_change(self, event: Event, change: Change) -> None:
        origin = self._loader.get_origin(event.seq)
        reason = get_text(event, change.reason) if isinstance(change, ApprovalClosed | DecisionReversed) else None
        match change:
            case ActionProposed() | ActionEdited():
                self._add_revision(event, change)
            case VoteCast():
                self._add_vote(event, change)
            case ApprovalClosed(status=status, void_cause=cause, basis_fact=fact):
                self.transitions.append(
                    StatusTransition(**origin, status=status, reason=reason, void_cause=cause, basis_fact=fact)
                )
                if status == "rejected":
                    self._add_vote(event, change)
            case RulesEvaluated(decision="allow" | "deny" as decision, rules=[rule, *_]):
                self.transitions.append(
                    StatusTransition(**origin, status="approved" if decision == "allow" else "rejected", rule=rule)
                )
            case DecisionReversed():
                self.transitions.append(StatusTransition(**origin, status="reversed", reason=reason))
            case ActionExecuted():
                self.transitions.append(StatusTransition(**origin, status="executed"))
                self.grant = IssuedGrant(
                    **origin,
                    subject=change.subject,
                    epoch=change.epoch,
                    approvers=[vote.by for vote in self._approval.votes],
                    expires_at=change.due,
                    facts=list(change.facts),
                )
            case OutcomeRecorded(result=result, note=note):
                self.outcomes.append(RecordedOutcome(**origin, result=result, note=get_text(event, note)))

    def _add_revision(self, event: Event, change: ActionProposed | ActionEdited) -> None:
        claims = [
            ProposedClaimView(**asdict(claim) | {"value": get_text(event, claim.value)})
            for claim in change.claims or ()
        ]
        self.revisions.append(
            ActionRevision(
                **self._loader.get_origin(event.seq),
                action=get_text(event, change.action),
                claims=None if change.claims is None else claims,
                retracts=None if change.claims is None else list(change.retracts or ()),
                reason=get_text(event, change.reason) if isinstance(change, ActionEdited) else None,
            )
        )

    def _add_vote(self, event: Event, change: VoteCast | ApprovalClosed) -> None:
        voter, is_rejection = event.actor.name, isinstance(change, ApprovalClosed)
        for earlier_vote in self.votes:
            earlier_vote.counts &= earlier_vote.actor["name"] != voter
        self.votes.append(
            RecordedVote(
                **self._loader.get_origin(event.seq),
                decision="reject" if is_rejection else "approve",
                reason=get_text(event, change.reason),
                assign_to=change.assign_to,
                read_seq=change.version or self._approval.seq,
                revision=len(self.revisions) - 1 if self.revisions else None,
                counts=is_rejection or voter in self._valid_voters,
            )
        )
