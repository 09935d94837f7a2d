"""Invitation links. Each link grants its bearer membership of exactly one tenant."""

from datetime import timedelta
from secrets import token_urlsafe

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from memory.accounts import members
from memory.accounts.audit_outbox import record_change
from memory.accounts.models import Invitation, Membership, Tenant
from memory.accounts.tokens import hash_secret
from memory.domain.errors import ConflictError, InvalidInputError

LIFETIME = timedelta(days=3)


def validate_invitee(tenant: Tenant, username: str) -> None:
    try:
        User(username=username).clean_fields(exclude=["password"])
    except ValidationError as error:
        raise InvalidInputError({"username": " ".join(error.messages)}) from None
    member = tenant.memberships.filter(user__username__iexact=username).first()
    if member and not member.is_unclaimed:
        raise ConflictError("exists", f"{member.user} is already a member of {tenant}.")
    members.require_available_name(tenant, username)


def create_invitation(tenant: Tenant, username: str, role: str, inviter: User) -> str:
    """Create an invitation and return its link, which is not stored. Replace any earlier one for `username` in
    `tenant`.
    """
    validate_invitee(tenant, username := User.normalize_username(username))
    secret = token_urlsafe(32)
    with transaction.atomic():
        for member in tenant.memberships.filter(user__username__iexact=username):
            # The invitation replaces an account that has never been used.
            members.remove_member(member, inviter.username)
            User.objects.filter(pk=member.user_id, memberships=None, is_staff=False).delete()
        tenant.invitations.filter(username__iexact=username).delete()
        expires = timezone.now() + LIFETIME
        tenant.invitations.create(
            username=username, role=role, hash=hash_secret(secret), inviter=inviter, expires=expires
        )
        record_change(tenant, inviter.username, "invited", username, role)
    return settings.PUBLIC_URL + reverse("invitation", args=[secret])


def find_invitation(secret: str) -> Invitation | None:
    valid_invitations = Invitation.objects.filter(
        expires__gt=timezone.now(), tenant__archived=False, inviter__is_active=True
    )
    return valid_invitations.filter(hash=hash_secret(secret)).select_related("tenant").first()


def accept_invitation(invitation: Invitation, user: User) -> Membership:
    """Consume `invitation` and add `user` as a member. A new `user` is saved here, so a link creates at most one
    account.
    """
    tenant = invitation.tenant
    members.require_available_name(tenant, user.username)
    with transaction.atomic():
        if user.pk and tenant.memberships.filter(user=user).exists():
            raise ConflictError("exists", f"{user} is already a member of {tenant}. The link is for somebody else.")
        deleted_count, _ = Invitation.objects.filter(pk=invitation.pk).delete()
        if not deleted_count:
            raise ConflictError("used", "This invitation has just been used or withdrawn.")
        if user.pk is None:
            user.save()
        record_change(tenant, user.username, "joined", invitation.username, invitation.role)
        return tenant.memberships.create(user=user, role=invitation.role)
