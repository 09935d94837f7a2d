"""The tenant settings page: members, redaction and the policy."""

from typing import Literal

from django.http import HttpResponse

from memory.accounts import invitations, members
from memory.accounts.models import Membership
from memory.archive import redaction
from memory.domain.errors import ConflictError, NotFoundError
from memory.domain.names import Name
from memory.services import tenants
from memory.services.caller import ADMINS
from memory.services.redaction import RedactionIn
from memory.services.schemas import InputSchema
from memory.views.request_context import TenantRequest, add_saved_event, build_success_response, require_tenant_member


class MemberIn(InputSchema):
    person: Name
    role: Literal["viewer", "coordinator", "admin", "none"]


@require_tenant_member
def show_settings(tenant_request: TenantRequest) -> HttpResponse:
    return tenant_request.render(
        "memory/settings.html",
        members=tenant_request.tenant.memberships.select_related("user"),
        invitations=tenant_request.tenant.invitations.all(),
        roles=Membership.Roles,
        policy_view=tenants.get_policy(tenant_request.caller),
    )


@require_tenant_member
def set_member(tenant_request: TenantRequest) -> HttpResponse:
    """Change or remove a member, or invite a non-member. The response never reveals whether an account exists."""
    tenant_request.caller.require_role(ADMINS)
    member_input, tenant, actor = tenant_request.parse(MemberIn), tenant_request.tenant, tenant_request.caller.name
    member = tenant.memberships.filter(user__username__iexact=member_input.person).first()
    if member == tenant_request.member:
        raise ConflictError("own_role", "Another admin must change your own role, so that the tenant always has one.")
    if member_input.role == "none":
        if member:
            members.remove_member(member, actor)
        elif invitation := tenant.invitations.filter(username__iexact=member_input.person).first():
            members.withdraw_invitation(invitation, actor)
        else:
            raise NotFoundError("member or invitation")
        return build_success_response(f"{member_input.person} no longer has access.")
    if member and not member.is_unclaimed:
        members.change_role(member, member_input.role, actor)
        return build_success_response(f"{member.user} is now {member_input.role}.")
    link = invitations.create_invitation(tenant, member_input.person, member_input.role, tenant_request.member.user)
    return add_saved_event(tenant_request.render("memory/invitation.html", username=member_input.person, link=link))


@require_tenant_member
def redact_text(tenant_request: TenantRequest) -> HttpResponse:
    tenant_request.caller.require_role(ADMINS)
    redaction_input = tenant_request.parse(RedactionIn, whole_words="inside_words" not in tenant_request.params)
    if tenant_request.params.get("previewed") != f"{redaction_input.whole_words} {redaction_input.text}":
        # The fields have been edited since the preview.
        redaction_input = redaction_input.model_copy(update={"dry_run": True})
    conflict_error = None
    try:
        result = redaction.redact_all_copies(tenant_request.caller, redaction_input)
    except ConflictError as conflict:
        if conflict.code != "changed":
            raise
        conflict_error, redaction_input = conflict, redaction_input.model_copy(update={"dry_run": True})
        result = redaction.redact_all_copies(tenant_request.caller, redaction_input)
    response = tenant_request.render(
        "memory/redaction.html", result=result, redaction=redaction_input, error=conflict_error
    )
    return response if redaction_input.dry_run else add_saved_event(response)


@require_tenant_member
def set_policy(tenant_request: TenantRequest) -> HttpResponse:
    tenant_request.caller.require_role(ADMINS)
    policy_input = tenant_request.parse(tenants.PolicyIn)
    tenants.set_policy(
        tenant_request.caller,
        tenants.PolicyIn(toml=policy_input.toml.replace("\r\n", "\n"), version=policy_input.version),
    )
    return build_success_response("Saved. It applies to later reports.")
