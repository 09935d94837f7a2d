"""Forms for Django admin and invitations. Domain errors are displayed as form validation errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib.auth.forms import SetPasswordForm, UserChangeForm, UsernameField
from django.contrib.auth.models import User

from memory.accounts import accounts, invitations, members
from memory.accounts.models import Invitation, Membership, Tenant, Token
from memory.domain.errors import DomainError
from memory.domain.policy import parse_policy
from memory.services import sources, tenants
from memory.services.caller import Caller


@contextmanager
def convert_domain_errors() -> Iterator[None]:
    """Re-raise a DomainError as a form `ValidationError`."""
    try:
        yield
    except DomainError as error:
        raise forms.ValidationError(error.detail) from None


def _build_dry_run_caller(tenant: Tenant) -> Caller:
    return Caller(tenant.slug, tenant.graph, role="admin", dry_run=True)


class PolicyField(forms.CharField):
    widget = forms.Textarea(attrs={"rows": 32, "cols": 100, "spellcheck": "false"})

    def __init__(self, **options: Any) -> None:
        super().__init__(strip=False, max_length=tenants.MAX_POLICY_LENGTH, **options)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")

    def validate(self, value: str) -> None:
        super().validate(value)
        if value.strip() or self.required:
            with convert_domain_errors():
                parse_policy(value)


class NewTenantForm(forms.ModelForm[Tenant]):
    built_in = forms.ChoiceField(
        label="Policy",
        choices=[(name, f"{name} · {description}") for name, description in tenants.BUILT_IN_POLICIES.items()],
        initial=next(iter(tenants.BUILT_IN_POLICIES)),
        widget=forms.RadioSelect,
    )
    policy = PolicyField(label="Or your own", required=False, help_text="TOML. It replaces the choice above.")

    class Meta:
        model = Tenant
        fields = ("slug", "name", "organisation")

    def get_policy_toml(self) -> str:
        custom_toml: str = self.cleaned_data["policy"]
        return custom_toml if custom_toml.strip() else tenants.read_built_in_policy(self.cleaned_data["built_in"])


class TenantForm(forms.ModelForm[Tenant]):
    # The hidden initial value detects an unedited field, which must not overwrite a concurrent policy change.
    policy = PolicyField(show_hidden_initial=True, help_text="A change is logged, and applies to later claims.")

    class Meta:
        model = Tenant
        fields = ("name", "organisation", "archived")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["policy"] = tenants.get_policy(self.instance.build_caller()).toml

    def clean_policy(self) -> str:
        toml: str = self.cleaned_data["policy"]
        if "policy" in self.changed_data:
            with convert_domain_errors():
                tenants.set_policy(_build_dry_run_caller(self.instance), tenants.PolicyIn(toml=toml))
        return toml


class InvitationForm(forms.ModelForm[Membership]):
    person = UsernameField(
        label="Username",
        max_length=150,
        help_text="You get a link to pass on, and they join by opening it. Your own name joins at once.",
    )

    class Meta:
        model = Membership
        fields = ("person", "tenant", "role")

    def clean(self) -> None:
        if not self.errors:
            with convert_domain_errors():
                invitations.validate_invitee(self.cleaned_data["tenant"], self.cleaned_data["person"])


class NewAccountForm(SetPasswordForm[User]):
    """Sets an invitee's password. It has a `username` field only if the invited username is already in use."""

    def __init__(self, invitation: Invitation, data: Any) -> None:
        super().__init__(User(username=invitation.username), data)
        self.tenant = invitation.tenant
        if User.objects.filter(username__iexact=invitation.username).exists():
            self.fields = {"username": UsernameField(max_length=150), **self.fields}

    def clean_username(self) -> str:
        username: str = self.cleaned_data["username"]
        if User.objects.filter(username__iexact=username).exists():
            raise forms.ValidationError(f"The name {username} is taken.")
        with convert_domain_errors():
            invitations.validate_invitee(self.tenant, username)
        self.user.username = username
        return username


class AccountChangeForm(UserChangeForm[User]):
    def clean_username(self) -> str:
        username: str = self.cleaned_data["username"]
        if "username" in self.changed_data:
            with convert_domain_errors():
                for member in self.instance.memberships.all():
                    members.require_available_name(member.tenant, username)
        return username


class NewTokenForm(forms.ModelForm[Token]):
    agent = forms.CharField(help_text="A new name makes a new agent. An existing agent gets another token.")
    role = forms.CharField(required=False, help_text="For a new agent: a role of the tenant's policy.")

    new_agent: sources.AgentIn | None = None

    class Meta:
        model = Token
        fields = ("tenant", "agent")

    def clean(self) -> None:
        if self.errors:
            return
        caller, role = _build_dry_run_caller(self.cleaned_data["tenant"]), self.cleaned_data["role"]
        with convert_domain_errors():
            agent = sources.AgentIn.parse({"name": self.cleaned_data["agent"], "role": role or "?"})
            self.cleaned_data["agent"] = agent.name
            existing_agent = next(
                (existing_agent for existing_agent in sources.list_agents(caller) if existing_agent.name == agent.name),
                None,
            )
            if existing_agent and role not in ("", existing_agent.role):
                self.add_error("role", f"{existing_agent.name} already has the role {existing_agent.role}.")
            elif not existing_agent and not role:
                self.add_error("role", "A new agent needs a role.")
            elif not existing_agent:
                accounts.register_agent(caller, agent)
                self.new_agent = agent
