"""Build the content of a notification."""

import re
from collections.abc import Iterator
from datetime import tzinfo

from django.conf import settings
from pydantic import BaseModel, Field

from approvals.notifications.item_details import ItemDetails, ItemLoader
from approvals.notifications.models import Delivery
from memory.accounts.models import Tenant
from memory.domain.playbooks.content import get_playbook_name
from memory.services.formatting import format_subject, format_timestamp, format_value
from memory.services.schemas import OutputTime, to_ms

MAX_LISTED_ITEMS = 20
MAX_DETAILED_ITEMS = 5
MAX_REQUEST_LINES, MAX_LINE_LENGTH = 20, 300
TITLE_PREFIXES = {"inbox.escalated": "Not acknowledged: ", "inbox.reminder": "Expires soon: "}

_MENTION_START = re.compile(r"(?<!\w)@(?=\w)")


class Message(BaseModel):
    """The webhook's payload. `text` is the field that chat services display, and `body` is for other channels."""

    type: str
    timestamp: OutputTime
    tenant: str
    exercise: bool
    url: str
    title: str
    text: str
    items: list[ItemDetails]
    body: str = Field(exclude=True)

    @property
    def most_specific_url(self) -> str:
        return self.items[0].url if len(self.items) == 1 else self.url


def build_message(delivery: Delivery) -> Message:
    tenant = delivery.target.tenant
    loader = ItemLoader(tenant.build_caller().create_reader(), tenant.slug, delivery.items)
    items = [loader.build_details(item, titles_only=delivery.target.titles_only) for item in loader.items]
    # The grave alerts of one subject share a title, and need only one entry.
    entries = list(
        {format_headline(item) if item.kind.startswith("grave") else item.id: item for item in items}.values()
    )
    headline = (
        format_headline(entries[0]) if entries else "This is a test." if delivery.type == "test" else "See the inbox."
    )
    overflow_suffix = f" (and {len(entries) - 1} more)" if entries[1:] else ""
    title = format_title_line(tenant, delivery.type, headline + overflow_suffix, entries[0] if entries else None)
    inbox_url, time_zone = settings.PUBLIC_URL + tenant.get_absolute_url(), loader.data.reader.policy.time_zone
    paragraphs = [
        [
            *([format_headline(item)] if overflow_suffix else []),
            item.url,
            *(_iterate_detail_lines(item, time_zone) if index < MAX_DETAILED_ITEMS else ()),
        ]
        for index, item in enumerate(entries[:MAX_LISTED_ITEMS])
    ]
    if len(entries) != 1:
        paragraphs.append([f"The whole inbox: {inbox_url}"])
    body = "\n\n".join(map("\n".join, paragraphs))
    return Message(
        type=delivery.type,
        timestamp=to_ms(delivery.created),
        tenant=tenant.slug,
        exercise=bool(tenant.exercise),
        url=inbox_url,
        title=title,
        text=neutralize_chat_markup(f"{title}\n{body}"),
        items=items,
        body=body,
    )


def format_title_line(tenant: Tenant, message_type: str, headline: str, item: ItemDetails | None) -> str:
    is_undecided = message_type == "inbox.escalated" and item is not None and not item.urgent
    prefix = "Not decided: " if is_undecided else TITLE_PREFIXES.get(message_type, "")
    return " ".join(f"[{'Exercise: ' if tenant.exercise else ''}{tenant}] {prefix}{headline}".split())


def format_headline(item: ItemDetails) -> str:
    subject = f"{format_subject(item.subject)}: " if item.subject and not get_playbook_name(item.subject) else ""
    line = f"{'Urgent. ' if item.urgent else ''}{subject}{item.title}{'' if item.open else ' (since closed)'}"
    return " ".join(line.split())


def iterate_context_lines(item: ItemDetails, time_zone: tzinfo) -> Iterator[str]:
    """Yield the note, evidence, rules and expiry of `item`."""
    if item.note:
        yield f"Note: {' '.join(item.note.split())}"
    yield from (f"Evidence: {line}" for line in item.evidence)
    if item.rules:
        yield f"Asked by the rule: {', '.join(item.rules)}"
    if item.expires_at and item.open:
        yield f"Expires at {format_timestamp(item.expires_at, time_zone)}"


def neutralize_chat_markup(text: str) -> str:
    """Replace the characters with which chat services mark up links and mentions."""
    return _MENTION_START.sub("＠", text).replace("<", "‹").replace(">", "›").replace("](", "] (")


def _iterate_detail_lines(item: ItemDetails, time_zone: tzinfo) -> Iterator[str]:
    yield from (f"  {format_value(line, MAX_LINE_LENGTH)}" for line in item.request_lines[:MAX_REQUEST_LINES])
    if item.request_lines[MAX_REQUEST_LINES:]:
        yield f"  and {len(item.request_lines) - MAX_REQUEST_LINES:,} more fields"
    yield from iterate_context_lines(item, time_zone)
