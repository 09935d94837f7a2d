"""Build the card that the inbox's detail pane shows."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from approvals.services.action_effects import compare_effects_with_original
from approvals.services.action_fields import FieldDiff
from approvals.services.basis_changes import BasisChange, list_basis_changes
from approvals.services.headlines import format_title
from approvals.services.item_data import RECENT_EVIDENCE_COUNT, ItemData
from approvals.services.playbook_review import PlaybookState, VersionComparison, compare_draft, load_playbook_state
from memory.domain.actions.records import Outcome, Proposal
from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.facts.records import Fact
from memory.domain.leases.records import Subject
from memory.domain.playbooks.content import get_playbook_name
from memory.services.alerts import AlertView, NoteView
from memory.services.approvals import ApprovalView
from memory.services.beliefs import BeliefView, build_belief_views
from memory.services.evidence import MAX_LISTED
from memory.services.facts import FactView, build_fact_views
from memory.services.inbox_entries import InboxItem, ItemGroup
from memory.services.leases import LeaseView, list_live_leases
from memory.services.sources import SourceView
from memory.storage.reader import Reader

MAX_APPROVALS = 5
MAX_NOTES = 50
MAX_TASK_BELIEFS = 12


class ReportEvidence(NamedTuple):
    """One report's claims that are relevant to a card, each paired with the belief in its slot, if any."""

    first_fact: FactView
    claims: list[tuple[FactView, BeliefView | None]]


@dataclass(frozen=True)
class ApprovalPrompt:
    """An approval with what is needed to decide it.

    `facts` are the latest facts to promote, or an action's basis. For a merge, `merge_comparison` has one row per
    predicate with the beliefs of both subjects. `basis_changes` are as of the time `basis_changed_at`.
    `recorded_facts` are those of an executed action's claims that are still believed.
    """

    approval: ApprovalView
    facts: list[FactView]
    merge_comparison: list[tuple[str, list[list[BeliefView]]]]
    proposer_paused: bool
    basis_changed_at: int | None
    basis_changes: list[BasisChange]
    effects: list[FieldDiff]
    outcome: Outcome | None
    recorded_facts: list[FactView]

    @property
    def barred_voters(self) -> list[str | None]:
        """The people who may not vote, because they requested or edited an item that needs a quorum."""
        return [self.approval.opened_by, *self.approval.edited_by] if self.approval.quorum > 1 else []

    @property
    def default_assignee(self) -> str | None:
        """The preselected team: the first voter's choice, or the suggested team if nobody has voted."""
        return next(iter(self.approval.vote_choices.values()), self.approval.suggested)

    @property
    def has_split_votes(self) -> bool:
        return len(set(self.approval.vote_choices.values())) > 1


@dataclass(frozen=True)
class AlertPrompt:
    """Alerts that one outcome resolves, and the `actions` that they are about."""

    alerts: list[AlertView]
    actions: list[ApprovalPrompt]

    @property
    def id(self) -> str:
        return min(self.alerts, key=lambda alert: alert.raised_at).id

    @property
    def is_urgent(self) -> bool:
        return any(alert.urgent for alert in self.alerts)

    @property
    def needs_acknowledgement(self) -> bool:
        return any(alert.urgent and not alert.acknowledged_by for alert in self.alerts)

    @property
    def is_snoozed(self) -> bool:
        return all(alert.snoozed_until for alert in self.alerts)


@dataclass(frozen=True)
class Card:
    """The open items that share a card id, or one closed item.

    `dismissible_ids` are the fully displayed items, which may be dismissed in bulk. `grave_beliefs` are
    the subject's, if `reports` omit any. `notes` are the alerts' notes that `reports` omit. `evidence_count` is that of
    the item with the most evidence, and is 0 unless some is omitted. `task_beliefs` describe a failed task.
    A card about a `playbook` has one item: an alert, or the approval of `playbook_draft`.
    """

    id: str
    subject: str | None
    title: str
    urgent: bool
    is_closed: bool
    raised_at: int
    dismissible_ids: list[str]
    leases: list[LeaseView]
    teams: list[tuple[SourceView, str]]
    reports: list[ReportEvidence]
    grave_beliefs: list[BeliefView]
    notes: list[NoteView]
    evidence_count: int
    approval_prompts: list[ApprovalPrompt]
    hidden_approval_count: int
    alert_prompts: list[AlertPrompt]
    is_failed_task: bool
    task_beliefs: list[BeliefView]
    playbook: PlaybookState | None
    playbook_draft: VersionComparison | None

    @property
    def is_tool_call(self) -> bool:
        """Whether the card is about a tool call, to which the subject's leases are irrelevant."""
        prompts = [*self.approval_prompts, *(action for prompt in self.alert_prompts for action in prompt.actions)]
        return any(prompt.approval.is_tool_call for prompt in prompts)


def build_open_card(reader: Reader, items: ItemGroup, selected_id: str | None, *, is_expanded: bool) -> Card:
    """Build the card of the open `items`. It shows the item `selected_id` even if it is not among the newest."""
    approvals = [item for item in items if isinstance(item, Approval)]
    max_approvals = MAX_NOTES if is_expanded else MAX_APPROVALS
    visible_items: ItemGroup = [
        *(item for index, item in enumerate(approvals) if index < max_approvals or item.id == selected_id),
        *(item for item in items if isinstance(item, Alert)),
    ]
    evidence_limit = MAX_LISTED if is_expanded or any(item.kind == "outage" for item in items) else MAX_NOTES
    data = ItemData(reader, visible_items, evidence_limit)
    fact_limit = MAX_LISTED if is_expanded else RECENT_EVIDENCE_COUNT
    return _build_card(data, visible_items, fact_limit, len(items) - len(visible_items), is_closed=False)


def build_closed_card(reader: Reader, item: InboxItem, evidence_reader: Reader | None, *, is_expanded: bool) -> Card:
    data = ItemData(reader, [item], MAX_LISTED, evidence_reader)
    return _build_card(data, [item], MAX_LISTED if is_expanded else RECENT_EVIDENCE_COUNT, 0, is_closed=True)


def _build_card(data: ItemData, items: ItemGroup, fact_limit: int, hidden_count: int, *, is_closed: bool) -> Card:
    reader, subject = data.reader, items[0].subject
    approvals, alerts = data.list_approvals(items), data.list_alerts(items)
    views: list[ApprovalView | AlertView] = [*(view for view in approvals if view.kind == "promote"), *alerts]
    facts = {fact.id: fact for view in views for fact in data.list_facts(view)[-fact_limit:]}
    displayed_notes = {(fact.writer, fact.received_at, fact.note) for fact in facts.values()}
    displayed_predicates = {fact.predicate for fact in facts.values()}
    notes = {(note.writer, note.at, note.note): note for alert in alerts for note in reversed(alert.notes)}
    silences = dict.fromkeys((silence.team, silence.subject) for alert in alerts for silence in alert.teams)
    evidence_counts = {view.id: view.count if isinstance(view, AlertView) else view.fact_count for view in views}
    loaded_limit = (
        MAX_LISTED if is_closed or any(alert.kind == "outage" for alert in alerts) else max(fact_limit, MAX_NOTES)
    )
    unloaded_ids = {id_ for id_, count in evidence_counts.items() if count > loaded_limit}
    has_omissions = unloaded_ids or any(len(data.list_facts(view)) > fact_limit for view in views)
    urgent = any(alert.urgent for alert in alerts)
    newest_first = sorted(facts.values(), key=lambda fact: -fact.seq)
    reports = [list(claims) for _, claims in groupby(newest_first, key=lambda fact: fact.seq)]
    is_failed_task = items[0].kind == "task_failed"
    task_beliefs = data.evidence_reader.list_beliefs_by_subject([subject]) if subject and is_failed_task else []
    playbook_name = get_playbook_name(subject) if items[0].is_about_playbook else None
    return Card(
        id=items[0].card_id,
        subject=None if playbook_name else subject,
        title=format_title(data, items),
        urgent=urgent and not is_closed,
        is_closed=is_closed,
        raised_at=min(item.at for item in items),
        dismissible_ids=[]
        if urgent
        else [item.id for item in items if isinstance(item, Approval) or item.id not in unloaded_ids],
        leases=list_live_leases(reader, reader.require_record(Subject, reader.aliases.resolve_name(subject)))
        if subject and not is_closed
        else [],
        teams=[(data.teams[team], silent_subject) for team, silent_subject in silences],
        reports=[
            ReportEvidence(claims[0], [(fact, data.beliefs.get(fact.id)) for fact in claims]) for claims in reports
        ],
        grave_beliefs=data.grave_beliefs
        if {belief.predicate for belief in data.grave_beliefs} - displayed_predicates
        else [],
        notes=[note for key, note in notes.items() if key not in displayed_notes],
        evidence_count=max(evidence_counts.values()) if has_omissions else 0,
        approval_prompts=[_build_approval_prompt(data, approval) for approval in approvals],
        hidden_approval_count=hidden_count,
        alert_prompts=_build_alert_prompts(data, alerts),
        is_failed_task=is_failed_task,
        task_beliefs=build_belief_views(data.evidence_reader, task_beliefs[:MAX_TASK_BELIEFS]),
        playbook=load_playbook_state(data.evidence_reader, playbook_name) if playbook_name else None,
        playbook_draft=compare_draft(data.evidence_reader, approvals[0].facts) if playbook_name and approvals else None,
    )


def _build_approval_prompt(data: ItemData, approval: ApprovalView) -> ApprovalPrompt:
    reader, facts = data.evidence_reader, data.list_facts(approval)
    if approval.kind == "action":
        facts = build_fact_views(reader, reader.get_records(Fact, approval.facts))
    merge_comparison: dict[str, list[list[BeliefView]]] = defaultdict(lambda: [[], []])
    if approval.alias:
        for belief in build_belief_views(reader, reader.list_beliefs_by_subject([approval.alias, approval.subject])):
            merge_comparison[belief.predicate][belief.subject == approval.subject].append(belief)
    changed_at, basis_changes = (
        list_basis_changes(data.reader, data.reader.require_record(Approval, approval.id))
        if approval.void_cause == "basis"
        else (None, [])
    )
    proposer_paused = bool(approval.proposer and data.teams[approval.proposer].paused)
    proposal_key = data.reader.require_record(Approval, approval.id).proposal if approval.proposer else None
    proposal = data.reader.require_record(Proposal, proposal_key) if proposal_key else None
    recorded_facts = data.reader.get_records(Fact, proposal.execution.facts if proposal and proposal.execution else ())
    return ApprovalPrompt(
        approval=approval,
        facts=facts,
        merge_comparison=list(merge_comparison.items()),
        proposer_paused=proposer_paused,
        basis_changed_at=changed_at,
        basis_changes=basis_changes,
        effects=compare_effects_with_original(data.reader, approval, proposal) if proposal else [],
        outcome=proposal.outcome if proposal else None,
        recorded_facts=[view for view in build_fact_views(data.reader, recorded_facts) if view.status == "active"],
    )


def _build_alert_prompts(data: ItemData, alerts: list[AlertView]) -> list[AlertPrompt]:
    """Return one prompt for all alerts about reports, and one for each alert about a team or an action."""
    groups: dict[str, list[AlertView]] = defaultdict(list)
    for alert in alerts:
        groups[alert.id if alert.teams or alert.approvals else "reports"].append(alert)
    return [
        AlertPrompt(group, [_build_approval_prompt(data, data.approvals[id_]) for id_ in group[0].approvals])
        for group in groups.values()
    ]
