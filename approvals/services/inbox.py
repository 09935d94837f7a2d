"""Load the inbox page: one page of rows, and the selected item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from approvals.services.cards import Card, build_closed_card, build_open_card
from approvals.services.filters import InboxFilter, filter_cards
from approvals.services.rows import InboxRow, build_rows, get_address_item_id
from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.errors import NotFoundError
from memory.domain.sources.records import Source
from memory.services.caller import Caller
from memory.services.inbox_entries import SILENT_GROUP_ID, InboxEntry, group_silent_entries, load_open_items
from memory.services.schemas import InputSchema, SearchText, UnsignedInt
from memory.services.temporal_queries import Known
from memory.storage.reader import Reader

ROWS_PER_PAGE = 40


class InboxQuery(InputSchema):
    """`select` has space-separated entry ids, of which the first that is open and not snoozed is selected."""

    skip: UnsignedInt = 0
    show: InboxFilter = "all"
    q: SearchText = ""
    select: SearchText = ""
    expand: bool = False


class SilentTeam(NamedTuple):
    alert: Alert
    last_heard: int | None


class SilentGroup(NamedTuple):
    """`teams` are the first `ROWS_PER_PAGE` of `team_count`."""

    teams: list[SilentTeam]
    team_count: int
    unacknowledged_count: int


@dataclass
class Selection:
    """What the detail pane shows. A closed item is followed by the open `card` that it belonged to, if there is one.

    If a person closed the item, the evidence of `closed_card` is as of `reviewed_version`.
    """

    entry_id: str | None = None
    item_id: str | None = None
    card: Card | None = None
    silent_group: SilentGroup | None = None
    closed_card: Card | None = None
    reviewed_version: int | None = None
    reviewed_at: int | None = None


@dataclass(frozen=True)
class InboxPage:
    """`next_ids` is the `select` parameter to use after a decision. The `…_urgent_count`s count rows not in `rows`."""

    version: int
    rows: list[InboxRow]
    skip: int
    total_count: int
    filtered_urgent_count: int
    paged_urgent_count: int
    selection: Selection
    next_ids: list[str]
    closed_entry_ids: list[str]


def load_inbox_page(
    caller: Caller, query: InboxQuery, item_id: str | None = None, known_entry_ids: Sequence[str] = ()
) -> InboxPage:
    """Load the page with `item_id` selected, which may be `SILENT_GROUP_ID`.

    `closed_entry_ids` in the result are those of `known_entry_ids` that have no open item.
    """
    reader = caller.create_reader()
    open_items = load_open_items(reader)
    cards, entries, filtered_urgent_count = open_items.cards, open_items.entries, 0
    if query.show != "all" or query.q:
        entries = filter_cards(reader, list(cards.values()), query.show, query.q)
        matching_ids = {entry.id for entry in entries}
        filtered_urgent_count = sum(e.is_urgent and not matching_ids.issuperset(e.card_ids) for e in open_items.entries)
        if query.show != "teams" and not query.q:
            entries = group_silent_entries(entries)
    # If the last page has emptied, show the one before it.
    skip = query.skip if query.skip < len(entries) else max(len(entries) - 1, 0) // ROWS_PER_PAGE * ROWS_PER_PAGE
    page_entries = entries[skip : skip + ROWS_PER_PAGE]

    if item_id is None and (entry := _choose_entry(entries, query.select.split(), skip)):
        item_id = entry.id if entry.id == SILENT_GROUP_ID else get_address_item_id(entry.items)
    if item_id == SILENT_GROUP_ID:
        selection = Selection(SILENT_GROUP_ID, SILENT_GROUP_ID, silent_group=_build_silent_group(reader, cards))
    else:
        selection = _select_item(caller, reader, cards, item_id, query) if item_id else Selection()
    index = next(
        (index for index, entry in enumerate(entries) if selection.entry_id in (entry.id, *entry.card_ids)), None
    )
    if index is not None:
        selection.entry_id = entries[index].id
    entry_ids = [entry.id for entry in entries]
    neighbour_ids = [] if index is None else [*entry_ids[index : index + 2], *entry_ids[max(index - 1, 0) : index]]
    return InboxPage(
        version=reader.version,
        rows=build_rows(reader, page_entries),
        skip=skip,
        total_count=len(entries),
        filtered_urgent_count=filtered_urgent_count,
        paged_urgent_count=sum(entry.is_urgent for entry in (*entries[:skip], *entries[skip + ROWS_PER_PAGE :])),
        selection=selection,
        next_ids=neighbour_ids,
        closed_entry_ids=[id_ for id_ in known_entry_ids if id_ not in cards and id_ != SILENT_GROUP_ID],
    )


def _choose_entry(entries: list[InboxEntry], preferred_ids: list[str], default_index: int) -> InboxEntry | None:
    awake_entries = {entry.id: entry for entry in entries if entry.priority.is_awake}
    default_entry = entries[default_index] if entries else None
    return next((awake_entries[id_] for id_ in preferred_ids if id_ in awake_entries), default_entry)


def _select_item(
    caller: Caller, reader: Reader, cards: Mapping[str, InboxEntry], item_id: str, query: InboxQuery
) -> Selection:
    item = reader.get_record(Approval, item_id) or reader.get_record(Alert, item_id)
    if item is None:
        raise NotFoundError("approval or alert")
    selection, open_items = Selection(item_id=item_id), cards[item.card_id].items if item.card_id in cards else []
    if open_items:
        selection.entry_id = item.card_id
        selection.card = build_open_card(reader, open_items, item_id, is_expanded=query.expand)
    if not any(open_item.id == item_id for open_item in open_items):
        version = selection.reviewed_version = item.closure.version if item.closure else None
        evidence_reader = None if version is None else Known(at_seq=version).create_reader(caller)
        selection.reviewed_at = evidence_reader.now if evidence_reader else None
        selection.closed_card = build_closed_card(reader, item, evidence_reader, is_expanded=query.expand)
    return selection


def _build_silent_group(reader: Reader, cards: Mapping[str, InboxEntry]) -> SilentGroup:
    alerts = [
        item for card in cards.values() for item in card.items if item.kind == "silent" and isinstance(item, Alert)
    ]
    listed_alerts = sorted(alerts, key=lambda alert: alert.n)[:ROWS_PER_PAGE]
    sources = reader.get_records(Source, [alert.team or "" for alert in listed_alerts])
    return SilentGroup(
        [SilentTeam(alert, source.last_contact_at) for alert, source in zip(listed_alerts, sources, strict=True)],
        len(alerts),
        sum(not alert.acknowledged_by for alert in alerts),
    )
