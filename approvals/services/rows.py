"""Build the compact rows of the inbox's list and of the shift brief."""

from collections.abc import Sequence
from dataclasses import dataclass

from approvals.services.action_fields import summarize_action, summarize_arguments
from approvals.services.headlines import format_item_subject, format_title
from approvals.services.item_data import ItemData
from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.playbooks.content import parse_playbook_value
from memory.domain.policy import Policy
from memory.services.formatting import format_value
from memory.services.inbox_entries import SILENT_GROUP_ID, InboxEntry, ItemGroup
from memory.storage.reader import Reader

MAX_SUMMARY_LENGTH = 160
MAX_ACTION_LENGTH = 90


@dataclass(frozen=True)
class InboxRow:
    """`item_id` is the item whose address opens the row, or `SILENT_GROUP_ID`.

    `at` is the time of the latest urgent evidence, or else when the card opened.
    `dismissible_ids` is empty unless `title` and `summary` state all that the card holds.
    """

    id: str
    item_id: str
    subject: str | None
    title: str
    summary: str
    urgent: bool
    snoozed: bool
    at: int
    acknowledged_by: str | None
    dismissible_ids: list[str]


def build_rows(reader: Reader, entries: Sequence[InboxEntry]) -> list[InboxRow]:
    cards = [entry.items for entry in entries if entry.id != SILENT_GROUP_ID]
    data = ItemData(reader, [item for items in cards for item in _select_row_items(items)])
    return [
        _build_group_row(reader.policy, entry) if entry.id == SILENT_GROUP_ID else _build_row(data, entry)
        for entry in entries
    ]


def get_address_item_id(items: ItemGroup) -> str:
    """Return the id of the item that is likely to stay open longest: the oldest alert, else the newest approval."""
    return next((item for item in reversed(items) if isinstance(item, Alert)), items[0]).id


def _select_row_items(items: ItemGroup) -> ItemGroup:
    approvals = [item for item in items if isinstance(item, Approval)]
    return [*approvals[:1], *(item for item in items if isinstance(item, Alert))]


def _build_row(data: ItemData, entry: InboxEntry) -> InboxRow:
    items = entry.items
    row_items = _select_row_items(items)
    alerts, approvals = data.list_alerts(row_items), data.list_approvals(row_items)
    facts = [
        fact for evidence in (*map(data.list_facts, approvals), *map(data.list_facts, alerts)) for fact in evidence
    ]
    notes = {note.note: note.writer for alert in alerts for note in alert.notes}
    notes |= {fact.note: fact.writer for fact in facts if fact.note}
    if any(alert.kind.startswith("grave") for alert in alerts):
        # A note on a value that has since been replaced would read as a comment on the title.
        replaced_notes = {f.note for f in facts if f.status == "superseded" and data.has_belief_changed_since(f)}
        notes = {note: writer for note, writer in notes.items() if note not in replaced_notes}
    notes |= {view.opened_because: view.opened_by or "" for view in approvals if view.opened_because}
    actions = [view.action for view in approvals if view.kind == "action"]
    actions += [data.approvals[approval_id].action for alert in alerts for approval_id in alert.approvals]

    if items[0].is_about_playbook:
        summary = (parse_playbook_value(facts[-1].value).description or "") if approvals else ""
    elif approvals and approvals[0].is_tool_call:
        summary = format_value(summarize_arguments(approvals[0].action), MAX_ACTION_LENGTH)
    elif actions:
        summary = format_value(summarize_action(actions[-1]), MAX_ACTION_LENGTH)
    elif alerts and len(grave_beliefs := data.list_grave_beliefs(alerts)) > 1:
        summary = f"{len(grave_beliefs):,} critical now"
    elif notes:
        note, writer = list(notes.items())[-1]
        summary = f"{writer}: “{format_value(note)}”"
    elif facts:
        summary = f"From {', '.join(dict.fromkeys(fact.writer for fact in facts))}"
    else:
        summary = "Reassign it?" * any(view.kind == "reassign" for view in approvals)
    hidden_count = len(items) - len(row_items)
    is_complete = (
        not hidden_count
        and not items[0].is_about_playbook
        and len(summary) <= MAX_SUMMARY_LENGTH
        and len(notes) <= 1
        and len({(fact.predicate, format_value(fact.value)) for fact in facts}) <= 1
        and all(len(item.value_digests) <= 1 for item in items if isinstance(item, Alert))
    )
    hidden_suffix = f" · {hidden_count} more question{'s' * (hidden_count > 1)}" if hidden_count else ""
    urgent_alerts = [alert for alert in alerts if alert.urgent]
    return InboxRow(
        id=entry.id,
        item_id=get_address_item_id(items),
        subject=format_item_subject(items[0]),
        title=format_title(data, row_items),
        summary=(format_value(summary, MAX_SUMMARY_LENGTH) if summary else "") + hidden_suffix,
        urgent=bool(urgent_alerts),
        snoozed=not entry.priority.is_awake,
        at=max(
            [
                items[-1].at,
                *(fact.received_at for alert in urgent_alerts for fact in data.list_facts(alert)),
                *(silence.at for alert in urgent_alerts for silence in alert.teams),
            ]
        ),
        acknowledged_by=urgent_alerts[0].acknowledged_by
        if urgent_alerts and all(alert.acknowledged_by for alert in urgent_alerts)
        else None,
        dismissible_ids=[item.id for item in items] if is_complete and not urgent_alerts else [],
    )


def _build_group_row(policy: Policy, entry: InboxEntry) -> InboxRow:
    alerts = [item for item in entry.items if isinstance(item, Alert)]
    unacknowledged_count = sum(not alert.acknowledged_by for alert in alerts)
    return InboxRow(
        id=entry.id,
        item_id=entry.id,
        subject=None,
        title=policy.apply_vocabulary("Teams went silent at {:,} places").format(len(entry.card_ids)),
        summary=f"{unacknowledged_count:,} of the alerts still to acknowledge"
        if unacknowledged_count
        else "All acknowledged",
        urgent=True,
        snoozed=not entry.priority.is_awake,
        at=max(alert.at for alert in alerts),
        acknowledged_by=None,
        dismissible_ids=[],
    )
