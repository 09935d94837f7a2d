"""Posts and updates Slack messages."""

from typing import TYPE_CHECKING, Any

from django.db import connections
from django.utils import timezone

from approvals.notifications.errors import DeliveryError
from approvals.notifications.item_details import ItemDetails, ItemLoader
from approvals.notifications.message_builder import Message, format_headline
from approvals.notifications.models import Delivery, SlackApp, SlackMessage, Target
from approvals.notifications.slack import blocks, web_api
from approvals.notifications.slack.message_updates import compute_digest, compute_item_state, is_final
from memory.services import health
from memory.services.formatting import format_value

if TYPE_CHECKING:
    from slack_sdk import WebClient

MAX_SUMMARY_LINE_LENGTH = 150

# Without these, Slack turns names and URLs in the notification's text into mentions and previews.
_LITERAL_TEXT: dict[str, Any] = {"mrkdwn": False, "parse": "none", "link_names": False}
_UNCHANGEABLE_MESSAGE_CODES = ("message_not_found", "cant_update_message", "edit_window_closed", "channel_not_found")


def post_message(delivery: Delivery, message: Message) -> None:
    target = delivery.target
    if len(message.items) != 1:
        lines = "\n".join([message.title, *map(_format_summary_line, message.items)])
        summary_blocks = [blocks.build_text_section(lines), blocks.build_link_section(message.url)]
        _post_blocks(target, web_api.escape_text(message.title), summary_blocks)
        return
    loader = _load_item(target, delivery.items[0])
    [item] = loader.items
    rendered, state = (
        blocks.render_item(target, loader, item, delivery.type),
        compute_item_state(loader.data.reader, item),
    )
    channel_id, ts = _post_blocks(target, rendered.text, rendered.blocks)
    if not is_final(item):
        content = compute_digest(rendered.request_text)
        target.slack_messages.create(item_id=item.id, channel_id=channel_id, ts=ts, state=state, content=content)
        # The item may have changed during the request.
        health.wake_worker(target.tenant.graph)


def update_messages(target: Target, item_id: str) -> None:
    """Make every message about `item_id` show its current state, and forget those that will not change again."""
    loader, messages = _load_item(target, item_id), target.slack_messages.filter(item_id=item_id)
    if not loader.items:
        # A restore has lost the item, or an exercise was restarted. Its buttons do nothing.
        messages.delete()
        return
    [item] = loader.items
    rendered, state = (
        blocks.render_item(target, loader, item, "inbox.new"),
        compute_item_state(loader.data.reader, item),
    )
    content = compute_digest(rendered.request_text)
    for message in messages:
        row = SlackMessage.objects.filter(pk=message.pk)
        if content != message.content:
            row.update(content_changed=timezone.now())
        if _replace_blocks(target, message, rendered) and not is_final(item):
            row.update(
                state=state,
                content=content,
                **({"content_changed": timezone.now()} if content != message.content else {}),
            )
        else:
            row.delete()
    health.wake_worker(target.tenant.graph)


def _format_summary_line(item: ItemDetails) -> str:
    return format_value(" · ".join([format_headline(item), *item.request_lines]), MAX_SUMMARY_LINE_LENGTH)


def _load_item(target: Target, item_id: str) -> ItemLoader:
    return ItemLoader(target.tenant.build_caller().create_reader(), target.tenant.slug, [item_id])


def _create_client(target: Target) -> WebClient:
    app = SlackApp.objects.filter(tenant=target.tenant).first()
    if app is None:
        raise DeliveryError("Slack is not connected.")
    # There are more sending threads than pooled connections.
    connections.close_all()
    return web_api.create_web_client(app.bot_token)


def _post_blocks(target: Target, text: str, message_blocks: list[blocks.Block]) -> tuple[str, str]:
    """Return the channel's id and the message's `ts`."""
    client, channel = _create_client(target), target.address.removeprefix("slack:")
    with web_api.convert_slack_errors():
        response = client.chat_postMessage(
            channel=channel, text=text, blocks=message_blocks, unfurl_links=False, unfurl_media=False, **_LITERAL_TEXT
        )
    return response["channel"], response["ts"]


def _replace_blocks(target: Target, message: SlackMessage, rendered: blocks.RenderedItem) -> bool:
    """Return False if the message can no longer be changed, as when somebody has deleted it."""
    client = _create_client(target)
    try:
        with web_api.convert_slack_errors():
            client.chat_update(
                channel=message.channel_id, ts=message.ts, text=rendered.text, blocks=rendered.blocks, **_LITERAL_TEXT
            )
    except web_api.SlackError as error:
        if error.code not in _UNCHANGEABLE_MESSAGE_CODES:
            raise
        return False
    return True
