"""Compare what an action records on execution, before and after an edit."""

from collections.abc import Iterable
from typing import Any

from approvals.services.action_fields import FieldDiff, compare_actions, compare_lines
from memory.domain.actions.changes import ActionProposed
from memory.domain.actions.records import Proposal
from memory.services.approvals import ApprovalView, get_approval
from memory.services.caller import COORDINATORS, Caller
from memory.services.decisions import DecisionIn
from memory.services.facts import load_fact_views_by_id
from memory.services.formatting import format_claim, format_json
from memory.storage.event_log import deserialize_event, read_events
from memory.storage.reader import Reader

EFFECTS_LABEL = "On execution"

type ClaimTuple = tuple[str, str, Any]
"""A subject, a predicate and a value."""


def compare_effects_with_original(reader: Reader, approval: ApprovalView, proposal: Proposal) -> list[FieldDiff]:
    """Return the effects of `approval` compared with those that were proposed, or nothing if it never had any."""
    lines = original_lines = _list_current_effects(reader, approval)
    if proposal.claims_seq:
        event = deserialize_event(read_events(reader.graph, proposal.seq, proposal.seq)[0])
        proposed = next(change for change in event.changes if isinstance(change, ActionProposed))
        claims = [(claim.subject, claim.predicate, event.texts[claim.value].data) for claim in proposed.claims]
        original_lines = _list_effects(reader, claims, proposed.retracts)
    return [FieldDiff(EFFECTS_LABEL, compare_lines(original_lines, lines))] if lines or original_lines else []


def preview_edit(caller: Caller, approval_id: str, decision: DecisionIn) -> list[FieldDiff]:
    """Return the fields and effects that `decision` would change."""
    caller.require_role(COORDINATORS)
    approval, reader = get_approval(caller, approval_id), caller.create_reader()
    if decision.action is None:
        return []
    claims = [(claim.subject or approval.subject, claim.predicate, claim.value.data) for claim in decision.claims or ()]
    effect_lines = compare_lines(
        _list_current_effects(reader, approval), _list_effects(reader, claims, decision.retracts or ())
    )
    fields = [*compare_actions(approval.action, decision.action.data), FieldDiff(EFFECTS_LABEL, effect_lines)]
    return [field for field in fields if field.is_changed]


def _list_current_effects(reader: Reader, approval: ApprovalView) -> list[str]:
    claims = [(claim.subject, claim.predicate, claim.value) for claim in approval.claims]
    return _list_effects(reader, claims, approval.retracts)


def _list_effects(reader: Reader, claims: list[ClaimTuple], retracted_ids: Iterable[str]) -> list[str]:
    retracted_ids = list(retracted_ids)
    facts = load_fact_views_by_id(reader, retracted_ids)
    retractions = [(facts[id_].subject, facts[id_].predicate, facts[id_].value) for id_ in retracted_ids]
    return [
        f"{verb} {format_claim(reader.policy, predicate, format_json(value, None), subject)}"
        for verb, effects in (("Record", claims), ("Retract", retractions))
        for subject, predicate, value in effects
    ]
