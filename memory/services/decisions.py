"""Make, reverse and list coordinators' decisions, including bulk dismissal."""

from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

from memory.domain.actions.edits import ProposalEdit
from memory.domain.alerts.records import Alert
from memory.domain.approvals import bulk_dismissal, decisions, reversal
from memory.domain.approvals.records import Approval, ApprovalStatus, DecisionIndexEntry
from memory.domain.errors import DomainError
from memory.domain.merges import rules as merge_rules
from memory.domain.names import Name
from memory.services.actions import ProposedClaimIn
from memory.services.alerts import AlertView, build_alert_views
from memory.services.approvals import ApprovalView, build_approval_views, get_vote_choices
from memory.services.caller import COORDINATORS, WRITERS, Caller
from memory.services.change_feed import publish_change
from memory.services.leases import ApprovalOpened
from memory.services.reports import MAX_CITATIONS, MAX_CLAIMS
from memory.services.routes import route
from memory.services.schemas import (
    MAX_PAGE_SIZE,
    FreeText,
    Id,
    InputObject,
    InputSchema,
    NonBlankText,
    Page,
    Paging,
    UnsignedInt,
    Written,
    take_page,
)
from memory.storage.batch import Command

EVIDENCE_LIMIT = 3


class VerdictIn(InputSchema):
    decision: Literal["approve", "reject"]
    version: UnsignedInt = Field(description="When the person read it: an approval's `version`, or that of `GET /me`.")
    reason: FreeText | None = None


class DecisionIn(VerdictIn):
    assign_to: Name | None = None
    action: InputObject | None = Field(default=None, description="An edit, which replaces the proposed action.")
    claims: list[ProposedClaimIn] | None = Field(
        default=None, max_length=MAX_CLAIMS, description="They replace the proposal's. An edit without them has none."
    )
    retracts: list[Id] | None = Field(default=None, max_length=MAX_CITATIONS, description="As `claims`.")


class ReversalIn(InputSchema):
    reason: NonBlankText


class MergeIn(InputSchema):
    subject: Name = Field(description="It becomes another name for `into`.")
    into: Name
    reason: FreeText | None = None


class ItemAsRead(InputSchema):
    id: Id
    version: UnsignedInt


class DismissalIn(InputSchema):
    items: list[ItemAsRead] = Field(max_length=MAX_PAGE_SIZE)
    reason: NonBlankText


class DecisionAnswer(Written):
    status: ApprovalStatus = Field(description="Still `pending` while a quorum needs more people.")
    vote_choices: dict[str, str | None] = Field(
        default={}, description="For a reassignment, each voter's `assign_to`. A quorum must agree on one."
    )


class ReversalAnswer(Written):
    approval: str | None = Field(description="The question that now waits in its place.")
    call: list[str] = Field(description="The teams that should be told.")


class DismissalAnswer(BaseModel):
    dismissed: list[str]
    refused: dict[str, dict[str, Any]] = Field(description="The problem with each of the others.")


class RulingView(BaseModel):
    """A decided item. Exactly one of `approval` and `alert` is set."""

    approval: ApprovalView | None = None
    alert: AlertView | None = None


@route("POST /approvals/{id}/decision", tag="inbox", operation_id="decide")
def decide_approval(caller: Caller, approval_id: str, payload: DecisionIn) -> DecisionAnswer:
    """Decide an approval, as a coordinator. 409 `changed` or `closed` means that it has changed or closed since you
    read it.
    """
    caller.require_role(COORDINATORS)
    edit = ProposalEdit(
        payload.action,
        None if payload.claims is None else tuple((claim.subject, claim.to_claim()) for claim in payload.claims),
        None if payload.retracts is None else tuple(dict.fromkeys(payload.retracts)),
    )
    decision = decisions.Decision(payload.decision, payload.version, payload.reason, payload.assign_to, edit)
    result = caller.commit(decisions.decide_approval, approval_id, decision)
    # An agent may be waiting for this decision.
    publish_change(caller.tenant, result.seq, is_urgent=True)
    approval = result.value
    return DecisionAnswer.from_result(
        result, status=approval.status, vote_choices=get_vote_choices(approval, approval.votes)
    )


def describe_decision(result: DecisionAnswer) -> str:
    if result.status != "pending":
        return f"{result.status.capitalize()}."
    if len(set(result.vote_choices.values())) > 1:
        return "Not reassigned yet, because the votes differ."
    return "Noted. It needs other people's approval too."


@route("POST /facts/{id}/decision", tag="inbox")
def decide_fact(caller: Caller, fact_id: str, payload: VerdictIn) -> DecisionAnswer:
    """Promote or reject a quarantined fact, as a coordinator, whether or not it has a pending approval."""
    caller.require_role(COORDINATORS)
    result = caller.commit(
        decisions.decide_fact, fact_id, decisions.Decision(payload.decision, payload.version, payload.reason)
    )
    return DecisionAnswer.from_result(result, status=result.value.status)


@route("POST /approvals/{id}/reverse", tag="inbox", operation_id="reverse")
def reverse_decision(caller: Caller, approval_id: str, payload: ReversalIn) -> ReversalAnswer:
    """Reverse a decision, as a coordinator. 409 `irreversible` gives the reason if it cannot be reversed."""
    caller.require_role(COORDINATORS)
    result = caller.commit(reversal.reverse_decision, approval_id, payload.reason)
    return ReversalAnswer.from_result(result, approval=result.value.approval, call=list(result.value.teams_to_notify))


@route("POST /merges", tag="work")
def request_merge(caller: Caller, payload: MergeIn) -> ApprovalOpened:
    """Request a merge of two subjects that are the same entity. A person decides it."""
    caller.require_role(WRITERS)
    result = caller.commit(merge_rules.request_merge, payload.subject, payload.into, payload.reason)
    return ApprovalOpened.from_result(result, approval=result.value.id)


@route("POST /inbox/dismiss", tag="inbox", operation_id="dismiss")
def dismiss_items(caller: Caller, payload: DismissalIn) -> DismissalAnswer:
    """Reject approvals and resolve alerts in bulk, as a coordinator. Urgent items cannot be dismissed."""
    caller.require_role(COORDINATORS)
    commands = {
        item.id: Command(
            caller.actor,
            partial(bulk_dismissal.dismiss_item, item_id=item.id, version=item.version, reason=payload.reason),
        )
        for item in payload.items
    }
    caller.submit_commands(list(commands.values()))
    response = DismissalAnswer(dismissed=[], refused={})
    for item_id, command in commands.items():
        if isinstance(error := command.future.exception(), DomainError) and error.status < 500:
            response.refused[item_id] = error.to_problem_details()
        else:
            command.future.result()
            response.dismissed.append(item_id)
    return response


@route("GET /decisions", tag="inbox")
def list_decisions(caller: Caller, query: Paging) -> Page[RulingView]:
    """List human decisions, newest first."""
    reader = caller.create_reader()
    chunks = reader.scan_records(DecisionIndexEntry, query.cursor, query.limit + 1, newest_first=True)
    numbered_ids = ((entry.n, entry.item) for chunk in chunks for entry in chunk if not entry.is_reversal)
    ids, cursor = take_page(numbered_ids, query.limit)
    views = {
        view.id: RulingView(approval=view)
        for view in build_approval_views(reader, reader.get_records(Approval, ids), EVIDENCE_LIMIT)
    }
    views |= {
        view.id: RulingView(alert=view)
        for view in build_alert_views(reader, reader.get_records(Alert, ids), EVIDENCE_LIMIT)
    }
    return Page(items=[views[item_id] for item_id in ids], next=cursor)


def list_actions_in_progress(caller: Caller) -> list[ApprovalView]:
    """List actions that await execution or an outcome, among the latest MAX_PAGE_SIZE live ones."""
    reader = caller.create_reader()
    live_approvals = next(reader.scan_records(Approval, 0, MAX_PAGE_SIZE, newest_first=True, kind="action", live=1), [])
    return [view for view in build_approval_views(reader, live_approvals) if view.status in ("approved", "executed")]
