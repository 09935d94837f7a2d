"""Adding, changing and removing tenant memberships."""

from django.contrib.auth.models import User
from django.db import transaction

from memory.accounts.audit_outbox import record_change
from memory.accounts.models import Invitation, Membership, Tenant
from memory.domain.errors import ConflictError
from memory.domain.sources.records import Source


def require_available_name(tenant: Tenant, username: str) -> None:
    """Raise a conflict if an agent or import is named `username`, because facts are attributed by name."""
    source = tenant.build_caller().create_reader().get_record(Source, username)
    if source and source.kind in ("agent", "import"):
        raise ConflictError("name_taken", f"{username} is already the name of an {source.kind} in {tenant}.")


def grant_role(user: User, tenant: Tenant, role: str, actor: str) -> Membership:
    """Add `user` without an invitation, or change their role. Only the server administrator may add a member."""
    if member := tenant.memberships.filter(user=user.pk).first():
        return change_role(member, role, actor)
    require_available_name(tenant, user.username)
    with transaction.atomic():
        user.save()
        record_change(tenant, actor, "member_added", user.username, role)
        return tenant.memberships.create(user=user, role=role)


@transaction.atomic
def change_role(member: Membership, role: str, actor: str) -> Membership:
    if Membership.objects.filter(pk=member.pk).exclude(role=role).update(role=role):
        record_change(member.tenant, actor, "role_changed", member.user.username, role)
        if role != Membership.Roles.ADMIN:
            withdraw_invitations_by_member(member, actor)
    member.role = role
    return member


@transaction.atomic
def remove_member(member: Membership, actor: str) -> None:
    """Delete `member`, which cascades to their API tokens, and withdraw their invitations."""
    record_change(member.tenant, actor, "member_removed", member.user.username)
    withdraw_invitations_by_member(member, actor)
    member.delete()


@transaction.atomic
def withdraw_invitation(invitation: Invitation, actor: str) -> None:
    record_change(invitation.tenant, actor, "invitation_withdrawn", invitation.username)
    invitation.delete()


def withdraw_invitations_by_member(member: Membership, actor: str) -> None:
    """Withdraw the invitations that `member` created. A former admin knows those links and could use one to rejoin."""
    for invitation in member.tenant.invitations.filter(inviter=member.user):
        withdraw_invitation(invitation, actor)
