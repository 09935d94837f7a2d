"""Links a member to a Slack user. The member gets a code in Cordon, and types it in Slack.

In the other direction, anyone could send a coordinator a link that gave away the coordinator's vote.
"""

from datetime import timedelta
from hashlib import sha256
from secrets import token_hex

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals.notifications.models import SlackApp, SlackLink
from memory.accounts.audit_outbox import record_change
from memory.accounts.models import Membership, Tenant

CODE_LIFETIME = timedelta(minutes=10)


def issue_link_code(member: Membership) -> str:
    code = token_hex(8)
    fields = {"code_hash": _hash_code(code), "code_expires": timezone.now() + CODE_LIFETIME}
    SlackLink.objects.update_or_create(member=member, defaults=fields)
    return code


def redeem_link_code(apps: QuerySet[SlackApp], code: str, slack_user_id: str, slack_username: str) -> Membership | None:
    """Link the Slack user to the member who has `code` in a tenant of `apps`. Return None if the code is not valid."""
    with transaction.atomic():
        link = (
            SlackLink.objects.select_for_update(of=["self"])
            .filter(code_hash=_hash_code(code), code_expires__gt=timezone.now(), member__tenant__slack_app__in=apps)
            .first()
        )
        if link is None:
            return None
        member, username = link.member, link.member.user.get_username()
        # One Slack user must not hold two votes of a quorum.
        for other_link in query_links(member.tenant).filter(slack_user_id=slack_user_id).exclude(pk=link.pk):
            remove_link(other_link, username)
        link.slack_user_id, link.slack_username = slack_user_id, slack_username[:200]
        link.code_hash, link.code_expires = "", None
        link.save()
        record_change(member.tenant, username, "slack_linked", username, slack_user_id)
    return member


def remove_link(link: SlackLink, actor: str) -> None:
    with transaction.atomic():
        record_change(link.member.tenant, actor, "slack_unlinked", link.member.user.get_username(), link.slack_user_id)
        link.delete()


def query_links(tenant: Tenant) -> QuerySet[SlackLink]:
    return SlackLink.objects.filter(member__tenant=tenant).exclude(slack_user_id="").select_related("member__user")


def find_linked_member(tenant: Tenant, slack_user_id: str) -> Membership | None:
    """Return the active member whom `slack_user_id` is linked to, or None."""
    members = Membership.objects.filter_active().filter(tenant=tenant, slack_link__slack_user_id=slack_user_id)
    return members.first() if slack_user_id else None


def _hash_code(code: str) -> str:
    return sha256(code.strip().lower().encode()).hexdigest()
