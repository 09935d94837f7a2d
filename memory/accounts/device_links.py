"""The link that connects a team's field device."""

from django.conf import settings
from django.urls import reverse

from memory.accounts.accounts import issue_token
from memory.accounts.models import Tenant, Token
from memory.domain.errors import NotFoundError
from memory.services import sources
from memory.services.caller import COORDINATORS, Caller


def issue_device_link(caller: Caller, agent_name: str) -> str:
    """Issue a device token to an existing agent, and return the device page's URL with it as the fragment.

    An unrestricted token would let a coordinator propose and execute actions under the agent's name.
    """
    caller.require_role(COORDINATORS)
    if sources.get_source(caller, agent_name).kind != "agent":
        raise NotFoundError("agent")
    token = issue_token(
        Token(tenant=Tenant.objects.get(slug=caller.tenant), agent=agent_name, is_device=True), caller.name
    )
    return f"{settings.PUBLIC_URL}{reverse('device')}#{token}"
