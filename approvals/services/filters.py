"""Filter inbox cards by category, and by the name of a subject or team."""

from collections.abc import Iterable
from typing import Literal

from memory.domain.alerts.records import Alert
from memory.domain.facts.records import Fact
from memory.services.evidence import load_evidence
from memory.services.inbox_entries import InboxEntry, InboxItem
from memory.services.name_matching import contains_text
from memory.storage.reader import Reader

InboxFilter = Literal["all", "urgent", "actions", "tasks", "teams", "reports", "merges"]


def filter_cards(reader: Reader, cards: list[InboxEntry], category: InboxFilter, search_text: str) -> list[InboxEntry]:
    if category == "urgent":
        cards = [card for card in cards if card.is_urgent]
    elif category != "all":
        cards = [card for card in cards if any(_get_category(item) == category for item in card.items)]
    if search_text := search_text.strip().casefold():
        matching_ids = _find_cards_by_name(reader, cards, search_text)
        cards = [card for card in cards if card.id in matching_ids]
    return cards


def _find_cards_by_name(reader: Reader, cards: list[InboxEntry], search_text: str) -> set[str]:
    """Return the ids of the cards whose subject, team, requester, lease holders or reporters contain `search_text`."""

    def has_match(names: Iterable[str | None]) -> bool:
        return any(name and contains_text(name, search_text) for name in names)

    items = [item for card in cards for item in card.items]
    subjects = {item.subject for item in items if item.subject}
    subject_names = {name: reader.aliases.list_equivalent_names(name) for name in subjects}
    leased_subjects = {
        subject.name for subject in reader.list_leased_subjects() if has_match(lease.holder for lease in subject.leases)
    }
    matching_subjects = {
        name for name, names in subject_names.items() if has_match(names) or not leased_subjects.isdisjoint(names)
    }
    matching_ids = {item.card_id for item in items if item.subject in matching_subjects or has_match(_list_names(item))}

    remaining_items = [item for item in items if item.card_id not in matching_ids and item.kind != "silent"]
    evidence = load_evidence(reader, remaining_items)
    reader.prefetch_records((Fact, entry.fact) for entries in evidence.values() for entry in entries if entry.fact)
    for item in remaining_items:
        entries = evidence[item.id]
        facts = reader.get_records(Fact, [entry.fact for entry in entries if entry.fact])
        if has_match(name for fact in facts for name in fact.source_names) or has_match(
            name for entry in entries for name in (entry.team, entry.subject)
        ):
            matching_ids.add(item.card_id)
    return matching_ids


def _list_names(item: InboxItem) -> list[str | None]:
    if isinstance(item, Alert):
        return [item.team]
    return [item.holder, item.alias, item.opened_by, item.requester if item.kind in ("action", "merge") else None]


def _get_category(item: InboxItem) -> InboxFilter:
    match item.kind:
        case "action" | "outcome_unknown" | "basis_revoked" | "action_failed":
            return "actions"
        case "reassign" | "silent" | "outage":
            return "teams"
        case "task_failed":
            return "tasks"
        case "merge":
            return "merges"
    return "reports"
