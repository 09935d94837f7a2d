"""Notification targets and deliveries. Addresses and secrets must be erasable, so they are not in the event log."""

from secrets import token_hex

from django.db import models
from django.utils import timezone

from memory.accounts.models import Membership, Tenant


class Target(models.Model):
    """An address to notify, with its filters and cursors. `kind` is "email", "webhook", "slack" or "apprise".

    If `escalate_after` is set, it receives only items left unattended for that many seconds, and `escalated` lists the
    alerts already queued. Otherwise the cursor is version `seq` of `graph`. Approvals whose escalation or reminder was
    due by the tenant's time `deadline_cursor` have been queued.
    """

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="targets")
    kind = models.CharField(max_length=10)
    address = models.CharField(max_length=2000)
    secret = models.CharField(max_length=100, blank=True)
    escalate_after = models.PositiveIntegerField(default=0)
    graph = models.CharField(max_length=80)
    seq = models.BigIntegerField()
    escalated = models.JSONField(default=list)
    queued = models.DateTimeField(null=True)
    deadline_cursor = models.BigIntegerField(default=0)
    name = models.CharField(max_length=100, blank=True, default="")
    item_kinds = models.JSONField(default=list)
    rules = models.JSONField(default=list)
    urgency = models.CharField(max_length=10, default="any")
    titles_only = models.BooleanField(default=False)
    is_stopped = models.BooleanField(default=False)
    paused_until = models.DateTimeField(null=True)

    class Meta:
        ordering = ("pk",)

    def __str__(self) -> str:
        return f"{self.kind} target {self.pk}"


def new_message_id() -> str:
    return f"msg_{token_hex(12)}"


class Delivery(models.Model):
    """One message to a target. `items` holds only ids; the text is built at send time."""

    id = models.CharField(primary_key=True, max_length=40, default=new_message_id)
    target = models.ForeignKey(Target, models.CASCADE, related_name="deliveries")
    type = models.CharField(max_length=20)
    items = models.JSONField(default=list)
    created = models.DateTimeField(default=timezone.now)
    due = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    sending = models.BooleanField(default=False)
    attempts = models.PositiveIntegerField(default=0)
    error = models.CharField(max_length=300, blank=True)
    delivered = models.DateTimeField(null=True)
    is_urgent = models.BooleanField(default=False)

    class Meta:
        ordering = ("-created",)
        indexes = (models.Index(fields=["target", "delivered"]),)

    def __str__(self) -> str:
        return self.id


class SlackApp(models.Model):
    """A tenant's Slack app. Several tenants may use the same one, which `team_id` and `bot_id` identify."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, related_name="slack_app")
    bot_token = models.CharField(max_length=300)
    app_token = models.CharField(max_length=300)
    team_id = models.CharField(max_length=40)
    team_name = models.CharField(max_length=200)
    bot_id = models.CharField(max_length=40)

    def __str__(self) -> str:
        return self.team_name


class SlackLink(models.Model):
    """The Slack user whose clicks count as those of `member`. Until it is linked, it has only a one-time code."""

    member = models.OneToOneField(Membership, models.CASCADE, related_name="slack_link")
    slack_user_id = models.CharField(max_length=40, blank=True, db_index=True)
    slack_username = models.CharField(max_length=200, blank=True)
    code_hash = models.CharField(max_length=64, blank=True, db_index=True)
    code_expires = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.slack_username


class SlackMessage(models.Model):
    """A posted message about one item that can still change.

    `state` identifies the stored item that it shows, and `content` the part of it that a decision relies on. Both are
    keyed digests. `content` last changed at `content_changed`.
    """

    target = models.ForeignKey(Target, models.CASCADE, related_name="slack_messages")
    item_id = models.CharField(max_length=40)
    channel_id = models.CharField(max_length=40)
    ts = models.CharField(max_length=40)
    state = models.CharField(max_length=64)
    content = models.CharField(max_length=64)
    content_changed = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.ts
