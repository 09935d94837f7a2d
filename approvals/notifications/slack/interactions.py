"""Handles clicks, dialogs and commands. A payload proves only that Slack sent it, not that its user may decide."""

from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

from django.conf import settings
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from approvals.notifications.models import SlackApp, Target
from approvals.notifications.slack import account_links, blocks, message_updates, web_api
from approvals.notifications.slack.blocks import ButtonValue
from memory import locks
from memory.domain.errors import ConflictError, DomainError, ForbiddenError
from memory.services import alerts, decisions
from memory.services.caller import COORDINATORS, Caller

DEDUPLICATION_SECONDS = 3600
MIN_READING_TIME = timedelta(seconds=3)
COMMAND_HELP = "To link your account, open Notifications in Cordon, press “Link my Slack account”, and follow it."


class InteractionHandler:
    """Handles the payloads of one Slack app, for every tenant that uses it."""

    def __init__(self, app: SlackApp) -> None:
        self._team_id, self._bot_id = app.team_id, app.bot_id

    def handle_command(self, payload: dict[str, Any]) -> str:
        """Return the reply to a slash command, which only its user sees."""
        match str(payload.get("text", "")).split():
            case ["link", code]:
                apps, username = self._query_apps(), payload.get("user_name", "")
                if member := account_links.redeem_link_code(apps, code, payload["user_id"], username):
                    return f"Linked. Your clicks now count as those of {member.user} in {member.tenant}."
                return f"That code is wrong, used or expired. {COMMAND_HELP}"
        return COMMAND_HELP

    def handle_interaction(self, payload: dict[str, Any]) -> None:
        match payload:
            case {"type": "block_actions", "actions": [action], "channel": {"id": channel_id}}:
                button, verb, reason = ButtonValue.parse(action["value"]), action["action_id"], None
                click_id = action["action_ts"]
            case {"type": "view_submission", "view": view}:
                channel_id, _, value = view["private_metadata"].partition(" ")
                button, verb, click_id = ButtonValue.parse(value), "submit_rejection", view["id"]
                reason = view["state"]["values"][blocks.REASON_BLOCK_ID]["text"]["value"]
            case _:
                return
        user_id = payload["user"]["id"]
        target = Target.objects.filter(pk=button.target_id, tenant__slack_app__in=self._query_apps()).first()
        app = target.tenant.slack_app if target else self._query_apps().first()
        # Slack sends a payload again if it misses the acknowledgement.
        if not (app and locks.pass_throttle(f"slack-click:{self._bot_id}:{user_id}:{click_id}", DEDUPLICATION_SECONDS)):
            return
        client = web_api.create_web_client(app.bot_token)
        try:
            caller = _authorize_click(target, user_id, channel_id)
            if verb == "reject":
                with web_api.convert_slack_errors():
                    dialog = blocks.build_rejection_dialog(f"{channel_id} {button}")
                    client.views_open(trigger_id=payload["trigger_id"], view=dialog)
                return
            assert target
            reply = _apply_click(caller, target, button, verb, reason)
        except DomainError as error:
            reply = f"Not recorded. {error.detail}" + (f" Your reason was: {reason}" if reason else "")
        with web_api.convert_slack_errors():
            section = blocks.build_text_section(reply)
            client.chat_postEphemeral(channel=channel_id, user=user_id, text=section["text"]["text"], blocks=[section])

    def _query_apps(self) -> QuerySet[SlackApp]:
        return SlackApp.objects.filter(team_id=self._team_id, bot_id=self._bot_id, tenant__archived=False)


def _authorize_click(target: Target | None, slack_user_id: str, channel_id: str) -> Caller:
    """Return the coordinator whom `slack_user_id` is linked to at this moment. Raise `ForbiddenError` otherwise."""
    if target is None:
        raise ForbiddenError("forbidden", "This channel no longer gets notifications. Use the message's link.")
    member = account_links.find_linked_member(target.tenant, slack_user_id)
    if member is None:
        url = settings.PUBLIC_URL + reverse("notifications", args=[target.tenant.slug])
        detail = f"Your Slack account is not linked to a member. Sign in at {url} and press “Link my Slack account”."
        raise ForbiddenError("forbidden", detail)
    caller = replace(member.build_caller(), channel=f"slack:{channel_id}")
    caller.require_role(COORDINATORS)
    return caller


def _apply_click(caller: Caller, target: Target, button: ButtonValue, verb: str, reason: str | None) -> str:
    """Record the decision or acknowledgement, and return the reply. Refresh the message even if it is refused."""
    verdict: Literal["approve", "reject"] = "approve" if verb == "approve" else "reject"
    try:
        if verb == "acknowledge":
            alerts.acknowledge_alert(caller, button.item_id, alerts.AcknowledgeIn(version=button.version))
            return "Acknowledged. It stays open."
        # The buttons of an edited message carry its new version, but the person may have read the old one.
        recent_changes = target.slack_messages.filter(content_changed__gt=timezone.now() - MIN_READING_TIME)
        if verdict == "approve" and recent_changes.filter(item_id=button.item_id).exists():
            raise ConflictError("changed", "This message has just changed. Read it again.")
        payload = decisions.DecisionIn(decision=verdict, version=button.version, reason=reason)
        return decisions.describe_decision(decisions.decide_approval(caller, button.item_id, payload))
    except ConflictError:
        message_updates.enqueue_update(target, button.item_id)
        raise
