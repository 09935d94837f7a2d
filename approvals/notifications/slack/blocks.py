"""Renders an inbox item as Slack blocks. Text that an agent wrote is always `plain_text`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.utils.text import get_text_list

from approvals.notifications.item_details import ItemDetails, ItemLoader
from approvals.notifications.message_builder import format_headline, format_title_line, iterate_context_lines
from approvals.notifications.models import Target
from approvals.notifications.slack.web_api import escape_text
from memory.domain.approvals.decisions import VOID_CAUSE_MESSAGES
from memory.domain.policy import Policy
from memory.services.alerts import AlertView
from memory.services.approvals import ApprovalView
from memory.services.inbox_entries import InboxItem

MAX_SECTION_LENGTH = 3000
MAX_REASON_LENGTH = 3000
REASON_BLOCK_ID = "reason"

type Block = dict[str, Any]


class ButtonValue(NamedTuple):
    """What a button acts on: the item at the `version` that its message shows."""

    target_id: int
    item_id: str
    version: int

    def __str__(self) -> str:
        return f"{self.target_id} {self.item_id} {self.version}"

    @classmethod
    def parse(cls, text: str) -> ButtonValue:
        target_id, item_id, version = text.split()
        return cls(int(target_id), item_id, int(version))


class RenderedItem(NamedTuple):
    """`request_text` is the part that a decision relies on."""

    text: str
    blocks: list[Block]
    request_text: str


def render_item(target: Target, loader: ItemLoader, item: InboxItem, message_type: str) -> RenderedItem:
    details, reader = loader.build_details(item, titles_only=target.titles_only), loader.data.reader
    approval = loader.data.approvals.get(item.id)
    headline = format_headline(details.model_copy(update={"open": True}))
    title, request_text = (
        format_title_line(target.tenant, message_type, headline, details),
        "\n".join(details.request_lines),
    )
    blocks = [build_text_section(title)]
    if request_text and _fits_section(request_text):
        blocks.append(build_text_section(request_text))
    if context_text := "\n".join(iterate_context_lines(details, reader.policy.time_zone)):
        blocks.append(build_text_section(context_text))
    if approval:
        status_lines = list(_describe_approval_status(approval, reader.policy))
        status_lines += [f"Reason: {details.reason}"] if details.reason else []
        obstacle = _find_obstacle(details, request_text, context_text) if details.open else None
        buttons = _list_approval_buttons(approval) if details.open and not obstacle else {}
    else:
        alert, obstacle = loader.data.alerts[item.id], None
        status_lines = list(_describe_alert_status(alert))
        buttons = {"acknowledge": "Acknowledge"} if details.open and not alert.acknowledged_by else {}
    if status_text := " ".join(filter(None, [*status_lines, obstacle])):
        blocks.append(build_text_section(status_text))
    if buttons:
        value = str(ButtonValue(target.pk, item.id, reader.version))
        blocks.append({"type": "actions", "elements": [_build_button(*pair, value) for pair in buttons.items()]})
    return RenderedItem(
        escape_text(title), [*blocks, build_link_section(details.url)], request_text if approval else title
    )


def build_text_section(text: str) -> Block:
    """Return a section with as much of `text` as fits."""
    while not _fits_section(text):
        text = text[: min(len(text) * 9 // 10, MAX_SECTION_LENGTH)] + "…"
    return {"type": "section", "text": _build_plain_text(text)}


def build_link_section(url: str) -> Block:
    return {"type": "section", "text": {"type": "mrkdwn", "text": f"<{url}|Open in Cordon>", "verbatim": True}}


def build_rejection_dialog(metadata: str) -> Block:
    reason_input = {"type": "plain_text_input", "action_id": "text", "multiline": True, "max_length": MAX_REASON_LENGTH}
    label = _build_plain_text("Reason, which the agent can read")
    return {
        "type": "modal",
        "callback_id": "reject",
        "private_metadata": metadata,
        "title": _build_plain_text("Reject"),
        "submit": _build_plain_text("Reject"),
        "close": _build_plain_text("Cancel"),
        "blocks": [{"type": "input", "block_id": REASON_BLOCK_ID, "label": label, "element": reason_input}],
    }


def _fits_section(text: str) -> bool:
    # Count UTF-16 code units, which is never fewer than characters.
    return len(escape_text(text).encode("utf-16-le")) // 2 <= MAX_SECTION_LENGTH


def _build_plain_text(text: str) -> Block:
    return {"type": "plain_text", "text": escape_text(text), "emoji": False}


def _build_button(action_id: str, label: str, value: str) -> Block:
    style = {"style": "danger"} if action_id == "reject" else {"style": "primary"}
    return {"type": "button", "action_id": action_id, "text": _build_plain_text(label), "value": value, **style}


def _find_obstacle(details: ItemDetails, request_text: str, context_text: str) -> str | None:
    """Return why the message cannot show all that approving would allow, or None if it can."""
    if details.is_masked:
        return "Some values are masked here, so decide it in Cordon."
    if details.is_note_cut or not (_fits_section(request_text) and _fits_section(context_text)):
        return "It is too long to show here, so decide it in Cordon."
    return None if request_text else "Read it and decide it in Cordon."


def _list_approval_buttons(approval: ApprovalView) -> dict[str, str]:
    labels = {"promote": "Promote", "merge": "Merge", "reassign": "Approve, and leave it free"}
    return {"approve": labels.get(approval.kind, "Approve"), "reject": "Reject…"}


def _describe_approval_status(approval: ApprovalView, policy: Policy) -> Iterator[str]:
    voters = get_text_list(list(approval.votes), "and")
    if approval.edited_by:
        yield f"Edited by {get_text_list(list(approval.edited_by), 'and')}."
    match approval.status:
        case "pending":
            if approval.quorum > 1:
                yield f"Needs {approval.quorum} people{f', and has {voters}' if voters else ''}."
            if approval.approvers:
                yield f"Only {get_text_list(list(approval.approvers), 'or')} may approve."
        case "approved" | "executed":
            yield f"Approved by {voters or approval.decided_by}."
            if approval.status == "executed":
                yield (
                    f"{approval.executed_by} has started it."
                    if approval.outcome == "executing"
                    else f"Outcome: {approval.outcome}."
                )
        case "rejected":
            yield f"Rejected by {approval.decided_by}."
        case "expired":
            yield "It was approved, but expired unused." if approval.decided_by else "It expired before anyone decided."
        case "void" if approval.reversed_by:
            yield f"{approval.reversed_by} withdrew the approval."
        case "void":
            cause = approval.void_cause and policy.apply_vocabulary(VOID_CAUSE_MESSAGES[approval.void_cause])
            yield f"It no longer applies: {cause}." if cause else "It no longer applies."


def _describe_alert_status(alert: AlertView) -> Iterator[str]:
    if alert.resolved_at is not None:
        yield f"Resolved by {alert.resolved_by}."
    elif alert.acknowledged_by:
        yield f"Acknowledged by {alert.acknowledged_by}. It stays open."
