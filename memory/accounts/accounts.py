"""Creation of tenants, accounts, agents and tokens, shared by the admin pages, the API and the commands."""

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.db import transaction
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode
from pydantic import BaseModel, Field

from memory.accounts import tokens
from memory.accounts.audit_outbox import record_change
from memory.accounts.models import Invitation, Membership, Tenant, Token, generate_graph_name
from memory.domain.errors import ConflictError, NotFoundError
from memory.services import sources, tenants
from memory.services.caller import ADMINS, Caller
from memory.services.routes import route
from memory.services.schemas import Written


class AgentAnswer(Written):
    name: str
    token: str


class TokenFingerprints(BaseModel):
    fingerprints: list[str] = Field(description="The first 16 hex digits of each token's SHA-256, oldest first.")


def create_tenant(tenant: Tenant, policy: str, actor: str) -> None:
    """Create the graph before saving `tenant`, so that every saved tenant has a graph."""
    tenant.graph = generate_graph_name(tenant.slug)
    tenant.full_clean()
    tenants.create_tenant_graph(tenant.build_caller(actor, "admin"), tenants.PolicyIn.parse({"toml": policy}))
    tenant.save()


def register_agent(caller: Caller, agent: sources.AgentIn) -> Written:
    """Register `agent`. Facts are attributed by name, so its name must differ from every member's and invitee's."""
    caller.require_role(ADMINS)
    members = Membership.objects.filter(tenant__slug=caller.tenant, user__username=agent.name)
    if members.exists() or Invitation.objects.filter(tenant__slug=caller.tenant, username=agent.name).exists():
        raise ConflictError("exists", f"{agent.name} is already the name of a person in this tenant.")
    return sources.register_agent(caller, agent)


@route("POST /agents", tag="setup")
def create_agent(caller: Caller, agent: sources.AgentIn) -> AgentAnswer:
    """Create an agent, as an admin. Its `token` is returned only in this response."""
    write_result = register_agent(caller, agent)
    secret = tokens.issue_secret(Token(tenant=Tenant.objects.get(slug=caller.tenant), agent=agent.name))
    return AgentAnswer(seq=write_result.seq, at=write_result.at, name=agent.name, token=secret)


def add_token(caller: Caller, agent_name: str) -> str:
    _require_admin_and_agent(caller, agent_name)
    return issue_token(Token(tenant=Tenant.objects.get(slug=caller.tenant), agent=agent_name), caller.name)


def replace_token(caller: Caller, agent_name: str) -> str:
    disable_tokens(caller, agent_name)
    return add_token(caller, agent_name)


def disable_tokens(caller: Caller, agent_name: str) -> None:
    _require_admin_and_agent(caller, agent_name)
    set_tokens_disabled(Token.objects.filter(tenant__slug=caller.tenant, agent=agent_name), caller.name, disabled=True)


@transaction.atomic
def issue_token(token: Token, actor: str) -> str:
    secret = tokens.issue_secret(token)
    record_change(token.tenant, actor, "token_issued", token.holder, token.ends_with)
    return secret


@transaction.atomic
def set_tokens_disabled(queryset: QuerySet[Token], actor: str, *, disabled: bool) -> int:
    """Set `disabled` on the tokens in `queryset`, and return the number changed."""
    tokens_to_update = queryset.exclude(disabled=disabled)
    for token in tokens_to_update:
        record_change(
            token.tenant, actor, "token_disabled" if disabled else "token_enabled", token.holder, token.ends_with
        )
    return tokens_to_update.update(disabled=disabled)


@route("GET /me/tokens", tag="setup", operation_id="list_own_tokens")
def list_token_fingerprints(caller: Caller) -> TokenFingerprints:
    """List fingerprints of all the caller's tokens, so that a client can find what it queued under an earlier token."""
    holder_filter = (
        Q(agent=caller.name, member=None) if caller.role == "agent" else Q(member__user__username=caller.name)
    )
    hashes = (
        Token.objects.filter(holder_filter, tenant__slug=caller.tenant).order_by("pk").values_list("hash", flat=True)
    )
    return TokenFingerprints(fingerprints=[token_hash[:16] for token_hash in hashes])


def get_agents_with_tokens(caller: Caller) -> set[str]:
    return set(Token.objects.filter(tenant__slug=caller.tenant, disabled=False).values_list("agent", flat=True))


def _require_admin_and_agent(caller: Caller, agent_name: str) -> None:
    caller.require_role(ADMINS)
    if sources.get_source(caller, agent_name).kind != "agent":
        raise NotFoundError("agent")


def find_or_build_user(username: str) -> User:
    """Return the user named `username`, or a new, unsaved user with an unusable password."""
    user = User.objects.filter(username__iexact=username).first()
    if user is None:
        user = User(username=username)
        user.set_unusable_password()
        user.full_clean()
    return user


def build_password_link(user: User) -> str:
    """Return a single-use password reset link that is valid for three days.

    It gives access to the whole account, so only the server administrator may obtain one.
    """
    uid = urlsafe_base64_encode(str(user.pk).encode())
    return settings.PUBLIC_URL + reverse("set-password", args=[uid, default_token_generator.make_token(user)])
