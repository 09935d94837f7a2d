"""Tenants, members, tokens and signing keys in Django admin."""

from difflib import unified_diff
from typing import Any

from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialApp, SocialToken
from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from memory.accounts import accounts, invitations, members
from memory.accounts.admin_base import AddFormAdmin, OptimisticLockAdmin, render_secrets_once
from memory.accounts.audit_outbox import record_change
from memory.accounts.forms import AccountChangeForm, InvitationForm, NewTenantForm, NewTokenForm, TenantForm
from memory.accounts.models import Invitation, Membership, Organisation, SigningKey, Tenant, Token
from memory.domain.tenants.changes import AccessAction
from memory.services import tenants

admin.site.site_header = admin.site.site_title = "Cordon administration"
admin.site.unregister([User, Group, EmailAddress, Authenticator, SocialApp, SocialToken])

LINK_INSTRUCTIONS = "Pass each link to its owner. It works once, for three days."


@admin.register(Organisation)
class OrganisationAdmin(OptimisticLockAdmin[Organisation]):
    def has_delete_permission(self, request: HttpRequest, obj: Organisation | None = None) -> bool:
        return False


class MemberInline(admin.TabularInline[Membership, Tenant]):
    model = Membership
    readonly_fields = ("user",)
    extra = 0

    def has_add_permission(self, request: HttpRequest, obj: Tenant | None = None) -> bool:
        return False


@admin.register(Tenant)
class TenantAdmin(AddFormAdmin[Tenant]):
    form, add_form = TenantForm, NewTenantForm
    immutable_fields = ("slug", "graph", "exercise")
    list_display = ("slug", "name", "organisation", "exercise", "archived", "created")
    list_filter = ("archived",)

    def get_inlines(self, request: HttpRequest, obj: Tenant | None = None) -> list[Any]:
        return [MemberInline] if obj else []

    def has_delete_permission(self, request: HttpRequest, obj: Tenant | None = None) -> bool:
        return False

    def get_state(self, obj: Tenant) -> dict[str, str]:
        roles = {f"member {name}": role for name, role in obj.memberships.values_list("user__username", "role")}
        return (
            super().get_state(obj) | roles | {"policy": f"as set by event {tenants.get_policy(obj.build_caller()).seq}"}
        )

    def get_stale_context(self, request: HttpRequest, obj: Tenant) -> dict[str, str]:
        loaded_policy, edited_policy = (request.POST.get(name, "") for name in ("initial-policy", "policy"))
        current_policy = tenants.get_policy(obj.build_caller()).toml
        diff = unified_diff(
            loaded_policy.strip().splitlines(), current_policy.strip().splitlines(), "opened", "now", lineterm=""
        )
        return {
            "policy_diff": "\n".join(diff),
            "policy": edited_policy if edited_policy.split() != loaded_policy.split() else "",
        }

    def save_formset(self, request: HttpRequest, form: Any, formset: Any, change: bool) -> None:
        for member in formset.save(commit=False):
            members.change_role(member, member.role, request.user.get_username())
        for member in formset.deleted_objects:
            members.remove_member(member, request.user.get_username())

    def save_model(self, request: HttpRequest, obj: Tenant, form: Any, change: bool) -> None:
        assert isinstance(request.user, User)
        if not change:
            accounts.create_tenant(obj, form.get_policy_toml(), request.user.username)
            members.grant_role(request.user, obj, "admin", request.user.username)
            return
        if "policy" in form.changed_data:
            caller = obj.build_caller(request.user.username, "admin")
            tenants.set_policy(caller, tenants.PolicyIn(toml=form.cleaned_data["policy"]))
        if "archived" in form.changed_data:
            record_change(obj, request.user.username, "archived" if obj.archived else "unarchived")
        # Schedule lesson extraction again. It is idempotent unless the tenant was reopened or changed organisation.
        obj.distilled = False
        obj.save(update_fields=["name", "organisation", "archived", "distilled"])
        if "organisation" in form.changed_data:
            record_change(obj, request.user.username, "organisation_changed", obj.organisation.slug)

    def response_post_save_add(self, request: HttpRequest, obj: Tenant) -> HttpResponseRedirect:
        return HttpResponseRedirect(reverse("connect", args=[obj.slug]))


@admin.register(Membership)
class MembershipAdmin(AddFormAdmin[Membership]):
    add_form = InvitationForm
    immutable_fields = ("user", "tenant")
    list_display = ("user", "tenant", "role")
    list_filter = ("tenant", "role")

    def save_model(self, request: HttpRequest, obj: Membership, form: Any, change: bool) -> None:
        assert isinstance(request.user, User)
        if change:
            members.change_role(obj, obj.role, request.user.username)
        elif (username := form.cleaned_data["person"]) == request.user.username:
            obj.pk, obj.user = members.grant_role(request.user, obj.tenant, obj.role, username).pk, request.user
        else:
            link = invitations.create_invitation(obj.tenant, username, obj.role, request.user)
            request.META["cordon.links"] = {username: link}

    def log_addition(self, request: HttpRequest, obj: Membership, message: Any) -> Any:
        return super().log_addition(request, obj, message) if obj.pk else None

    def response_add(self, request: HttpRequest, obj: Membership, post_url_continue: str | None = None) -> HttpResponse:
        if obj.pk:
            return super().response_add(request, obj, post_url_continue)
        return render_secrets_once(request, "Invitation", LINK_INSTRUCTIONS, request.META["cordon.links"])

    def delete_model(self, request: HttpRequest, obj: Membership) -> None:
        members.remove_member(obj, request.user.get_username())


@admin.register(Invitation)
class InvitationAdmin(OptimisticLockAdmin[Invitation]):
    list_display = ("username", "tenant", "role", "inviter", "expires")
    list_filter = ("tenant",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Invitation | None = None) -> bool:
        return False

    def delete_model(self, request: HttpRequest, obj: Invitation) -> None:
        members.withdraw_invitation(obj, request.user.get_username())


@admin.register(Token)
class TokenAdmin(AddFormAdmin[Token]):
    add_form = NewTokenForm
    immutable_fields = ("tenant", "agent", "member", "ends_with")
    list_display = ("__str__", "tenant", "disabled", "created")
    list_filter = ("tenant", "disabled")
    list_select_related = ("tenant", "member__user")
    actions = ("disable",)

    @admin.action(description="Disable selected tokens", permissions=["change"])
    def disable(self, request: HttpRequest, queryset: QuerySet[Token]) -> None:
        disabled_count = accounts.set_tokens_disabled(queryset, request.user.get_username(), disabled=True)
        self.message_user(request, f"Disabled: {disabled_count}.")

    def save_model(self, request: HttpRequest, obj: Token, form: Any, change: bool) -> None:
        actor = request.user.get_username()
        if change:
            accounts.set_tokens_disabled(Token.objects.filter(pk=obj.pk), actor, disabled=obj.disabled)
            return
        if form.new_agent:
            accounts.register_agent(obj.tenant.build_caller(actor, "admin"), form.new_agent)
        request.META["cordon.secret"] = accounts.issue_token(obj, actor)

    def delete_model(self, request: HttpRequest, obj: Token) -> None:
        record_change(obj.tenant, request.user.get_username(), "token_deleted", obj.holder, obj.ends_with)
        obj.delete()

    def response_add(self, request: HttpRequest, obj: Token, post_url_continue: str | None = None) -> HttpResponse:
        instructions = "Copy it now. Only its hash is stored, so it cannot be shown again."
        return render_secrets_once(request, "New token", instructions, {obj.agent: request.META["cordon.secret"]})


@admin.register(User)
class AccountAdmin(OptimisticLockAdmin[User], UserAdmin[User]):
    form = AccountChangeForm
    readonly_fields = ("last_login", "date_joined")
    actions = ("make_password_links", "remove_authenticators")

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        obj.save()
        if change and "username" in form.changed_data:
            _record_change_in_user_tenants(request, obj, "account_renamed", form.initial["username"])
        if change and "is_active" in form.changed_data:
            _record_change_in_user_tenants(request, obj, "account_enabled" if obj.is_active else "account_disabled")
        if change and {"is_staff", "is_superuser", "groups", "user_permissions"}.intersection(form.changed_data):
            _record_change_in_user_tenants(request, obj, "privileges_changed")

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> HttpResponse:
        user = self.get_object(request, id)
        response = super().user_change_password(request, id, form_url)
        if user and not User.objects.filter(pk=user.pk, password=user.password).exists():
            _record_change_in_user_tenants(request, user, "password_set")
        return response

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        for member in obj.memberships.all():
            members.remove_member(member, request.user.get_username())
        obj.delete()

    @admin.action(description="Turn off two-factor authentication, for a lost authenticator", permissions=["change"])
    def remove_authenticators(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        for user in queryset:
            if Authenticator.objects.filter(user=user).delete()[0]:
                _record_change_in_user_tenants(request, user, "authenticator_removed")
        self.message_user(request, "Their password alone now signs them in.")

    @admin.action(description="Make a link to set a new password", permissions=["change"])
    def make_password_links(self, request: HttpRequest, queryset: QuerySet[User]) -> HttpResponse:
        links = {user.username: accounts.build_password_link(user) for user in queryset}
        for user in queryset:
            _record_change_in_user_tenants(request, user, "password_link_issued")
        return render_secrets_once(request, "Password links", LINK_INSTRUCTIONS, links)


@admin.register(SigningKey)
class SigningKeyAdmin(OptimisticLockAdmin[SigningKey]):
    list_display = ("id", "published_until", "has_leaked")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: SigningKey | None = None) -> bool:
        return False


def _record_change_in_user_tenants(request: HttpRequest, user: User, action: AccessAction, detail: str = "") -> None:
    for member in user.memberships.all():
        record_change(member.tenant, request.user.get_username(), action, user.username, detail)
