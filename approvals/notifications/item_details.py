"""What a notification says about one inbox item, with secrets masked."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

from django.conf import settings
from django.urls import reverse
from pydantic import BaseModel, Field

from approvals.notifications.masking import SecretMasker
from approvals.services.action_fields import list_action_fields
from approvals.services.headlines import format_title, group_grave_alerts
from approvals.services.item_data import ItemData
from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.facts.records import Fact
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.services.approvals import ApprovalView
from memory.services.facts import FactView, build_fact_views
from memory.services.formatting import REASON_DESCRIPTIONS, format_claim, format_json, format_status, format_value
from memory.services.inbox_entries import InboxItem, ItemGroup
from memory.services.schemas import OutputTime
from memory.storage.reader import Reader

MAX_EVIDENCE_COUNT = 5
MAX_EVIDENCE_VALUE_LENGTH = 200
MAX_NOTE_LENGTH = 1500

_TITLE_FIELDS = ("id", "kind", "subject", "urgent", "open", "title", "url", "expires_at")


class ItemDetails(BaseModel):
    """An item of a webhook's payload.

    `request_lines` state all that approving would allow, unless `is_masked`. They are empty for a target that gets only
    titles.
    """

    id: str
    kind: str
    subject: str | None
    urgent: bool
    open: bool
    title: str
    url: str
    expires_at: OutputTime | None = None
    action: Any = None
    note: str | None = None
    evidence: list[str] = []
    rules: list[str] = []
    request_lines: list[str] = Field(default=[], exclude=True)
    is_masked: bool = Field(default=False, exclude=True)
    is_note_cut: bool = Field(default=False, exclude=True)
    reason: str | None = Field(default=None, exclude=True)


class ItemLoader:
    """Loads the items `item_ids` of the tenant `slug`: grave alerts first, then other alerts, then approvals."""

    def __init__(self, reader: Reader, slug: str, item_ids: Sequence[str]) -> None:
        items: ItemGroup = [*reader.get_records(Alert, item_ids), *reader.get_records(Approval, item_ids)]
        self.items = sorted(items, key=lambda item: not item.kind.startswith("grave"))
        self.data, self._slug, self._grave_groups = ItemData(reader, items), slug, group_grave_alerts(items)
        actions = [view for view in self.data.approvals.values() if view.kind == "action"]
        fact_ids = {id_ for view in actions for id_ in (*view.facts[:MAX_EVIDENCE_COUNT], *view.retracts)}
        self._basis = {view.id: view for view in build_fact_views(reader, reader.get_records(Fact, fact_ids))}

    def build_details(self, item: InboxItem, *, titles_only: bool) -> ItemDetails:
        details = self._build_masked_details(item, masker := SecretMasker())
        if masker.track_copies():
            masker.mask_count = 0
            details = self._build_masked_details(item, masker)
        return ItemDetails(**{name: vars(details)[name] for name in _TITLE_FIELDS}) if titles_only else details

    def _build_masked_details(self, item: InboxItem, masker: SecretMasker) -> ItemDetails:
        group = self._grave_groups.get(item.id, [item])
        title = format_title(_mask_facts(self.data, group, masker), group)
        subject, title = item.subject and masker.mask_copies(item.subject), masker.mask_copies(title)
        approval = self.data.approvals[item.id] if isinstance(item, Approval) else None
        details = ItemDetails(
            id=item.id,
            kind=item.kind,
            subject=subject,
            urgent=isinstance(item, Alert) and item.urgent,
            open=approval.status == "pending" if approval else item.closure is None,
            title=title,
            url=settings.PUBLIC_URL + reverse("item", args=[self._slug, item.id]),
            expires_at=approval.expires_at if approval else None,
        )
        if approval:
            details.action = masker.mask_value(approval.action)
            request_lines = self._iterate_request_lines(approval, details.action, masker)
            details.request_lines = list(map(masker.mask_copies, request_lines))
            details.is_masked = masker.mask_count > 0
            details.rules = [requirement.rule for requirement in approval.requirements]
        facts, fact_count = self._list_evidence(item)
        details.evidence = [self._format_evidence(fact, masker) for fact in facts]
        if fact_count > len(facts) > 0:
            details.evidence.append(f"and {fact_count - len(facts):,} more")
        notes = [approval.opened_because] if approval else [note.note for note in self.data.alerts[item.id].notes]
        if note := next(filter(None, [*notes[-1:], *(f.note for f in facts[-1:] if item.kind != "action")]), None):
            masked_note = masker.mask_text(format_value(note))
            details.note = format_value(masked_note, MAX_NOTE_LENGTH)
            details.is_note_cut = len(masked_note) > MAX_NOTE_LENGTH
        if approval and (reason := approval.reversed_because or approval.reason):
            details.reason = format_value(masker.mask_text(reason), MAX_EVIDENCE_VALUE_LENGTH)
        return details

    def _list_evidence(self, item: InboxItem) -> tuple[list[FactView], int]:
        """Return some of the facts behind `item`, and their total number."""
        if isinstance(item, Alert):
            facts = self.data.list_facts(self.data.alerts[item.id])
            return facts, len(facts)
        approval = self.data.approvals[item.id]
        if approval.kind == "action":
            return [self._basis[id_] for id_ in approval.facts[:MAX_EVIDENCE_COUNT]], approval.fact_count
        return ([], 0) if item.is_about_playbook else (self.data.list_facts(approval), approval.fact_count)

    def _format_evidence(self, fact: FactView, masker: SecretMasker) -> str:
        value = " ".join(format_value(masker.mask_value(fact.value, fact.predicate), MAX_EVIDENCE_VALUE_LENGTH).split())
        status = format_status(fact.status, fact.stale)
        reason = f": {REASON_DESCRIPTIONS[fact.reason]}" if fact.reason and fact.status == "quarantined" else ""
        policy = self.data.reader.policy
        claim = format_claim(policy, fact.predicate, value, fact.subject)
        return f"{masker.mask_copies(claim)}, from {fact.source} ({status}{policy.apply_vocabulary(reason)})"

    def _iterate_request_lines(self, approval: ApprovalView, action: Any, masker: SecretMasker) -> Iterator[str]:
        def describe_claim(subject: str, predicate: str, value: Any) -> str:
            text = format_json(masker.mask_value(value, predicate), None)
            return format_claim(self.data.reader.policy, predicate, text, subject)

        match approval.kind:
            case "action":
                for field in list_action_fields(action):
                    # A line break in a value could pass for the start of another field.
                    yield f"{field.label}: {format_json(field.text, None) if '\n' in field.text else field.text}"
                yield from (f"Then record {describe_claim(c.subject, c.predicate, c.value)}" for c in approval.claims)
                for fact in map(self._basis.__getitem__, approval.retracts):
                    yield f"Then retract {describe_claim(fact.subject, fact.predicate, fact.value)}"
            case "promote" if approval.predicate != PLAYBOOK_PREDICATE:
                fact = self.data.list_facts(approval)[-1]
                yield f"Believe {describe_claim(approval.subject, fact.predicate, fact.value)}"
                if (belief := self.data.beliefs.get(fact.id)) and approval.status == "pending":
                    yield f"In place of {format_json(masker.mask_value(belief.value, fact.predicate), None)}"
            case "merge":
                yield f"Make {approval.alias} another name for {approval.subject}"
            case "reassign":
                yield f"Take {approval.subject} from {approval.holder}"


def _mask_facts(data: ItemData, items: ItemGroup, masker: SecretMasker) -> ItemData:
    """Return a copy of `data` with only the facts of `items`, whose values are safe to quote in a title."""

    def mask_view[V: BaseModel](view: V) -> V:
        fields = vars(view)
        return view.model_copy(update={"value": masker.mask_value(fields["value"], fields["predicate"])})

    fact_ids = {id_ for item in items for id_ in (data.alerts.get(item.id) or data.approvals[item.id]).facts}
    masked_data = copy(data)
    masked_data.facts = {id_: mask_view(data.facts[id_]) for id_ in fact_ids & data.facts.keys()}
    masked_data.beliefs = {id_: mask_view(data.beliefs[id_]) for id_ in fact_ids & data.beliefs.keys()}
    masked_data.grave_beliefs = [mask_view(view) for view in data.grave_beliefs if view.subject == items[0].subject]
    return masked_data
