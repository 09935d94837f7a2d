"""Connect a tenant to a Slack app, as an admin."""

from importlib.resources import files
from typing import Annotated

from django.db import transaction
from pydantic import BaseModel, Field, StringConstraints

from approvals.notifications import targets
from approvals.notifications.errors import DeliveryError
from approvals.notifications.models import SlackApp
from approvals.notifications.slack import account_links, sockets, web_api
from memory.accounts.audit_outbox import record_change
from memory.accounts.models import Tenant
from memory.domain.errors import InvalidInputError, NotFoundError
from memory.services.caller import ADMINS, Caller
from memory.services.routes import route
from memory.services.schemas import InputSchema

Token = Annotated[str, StringConstraints(strip_whitespace=True, max_length=300)]


class SlackAppIn(InputSchema):
    bot_token: Token = Field(description="The bot's OAuth token, which starts with xoxb-.")
    app_token: Token = Field(description="An app-level token with `connections:write`, which starts with xapp-.")


class SlackAppView(BaseModel):
    workspace: str
    connected: bool = Field(description="Whether a worker has a connection on which to receive clicks.")
    error: str | None


def read_manifest() -> str:
    return (files(__package__) / "manifest.json").read_text(encoding="utf-8")


@route("PUT /slack", tag="notifications")
def connect_slack(caller: Caller, payload: SlackAppIn) -> SlackAppView:
    """Check and store a Slack app's tokens, as an admin. They are never shown again."""
    caller.require_role(ADMINS)
    identity = _check_token("bot_token", payload.bot_token, "xoxb-", "auth.test")
    _check_token("app_token", payload.app_token, "xapp-", "apps.connections.open")
    fields = {"team_id": identity["team_id"], "team_name": identity["team"][:200], "bot_id": identity["bot_id"]}
    with transaction.atomic():
        tenant = Tenant.objects.select_for_update().get(slug=caller.tenant)
        # A user id means nothing in another workspace.
        if SlackApp.objects.filter(tenant=tenant).exclude(team_id=fields["team_id"]).exists():
            disconnect_slack(caller)
        app, _ = SlackApp.objects.update_or_create(tenant=tenant, defaults=dict(payload) | fields)
        record_change(tenant, caller.name, "slack_connected", app.team_name)
    return build_app_view(app)


@route("GET /slack", tag="notifications")
def get_slack_app(caller: Caller) -> SlackAppView:
    """Get the state of the connection to Slack, as an admin."""
    return build_app_view(_require_app(caller))


@route("DELETE /slack", tag="notifications")
def disconnect_slack(caller: Caller) -> SlackAppView:
    """Delete the tokens, the Slack targets and the members' links, as an admin."""
    app = _require_app(caller)
    view = SlackAppView(workspace=app.team_name, connected=False, error=None)
    with transaction.atomic():
        for target in app.tenant.targets.filter(kind="slack"):
            targets.remove_target(caller, target.pk)
        for link in account_links.query_links(app.tenant):
            account_links.remove_link(link, caller.name)
        record_change(app.tenant, caller.name, "slack_disconnected", app.team_name)
        app.delete()
    return view


def build_app_view(app: SlackApp) -> SlackAppView:
    status = sockets.get_connection_status(app) or "The worker has not connected yet."
    is_connected = status == sockets.CONNECTED
    return SlackAppView(workspace=app.team_name, connected=is_connected, error=None if is_connected else status)


def _require_app(caller: Caller) -> SlackApp:
    caller.require_role(ADMINS)
    if app := SlackApp.objects.filter(tenant__slug=caller.tenant).first():
        return app
    raise NotFoundError("Slack app")


def _check_token(field_name: str, token: str, prefix: str, method: str) -> dict[str, str]:
    """Call `method` with `token`, and return the response. Raise `InvalidInputError` if Slack refuses it."""
    if not (token.startswith(prefix) and token.isascii() and token.replace("-", "").isalnum()):
        raise InvalidInputError({field_name: f"must be a Slack token that starts with {prefix}"})
    try:
        with web_api.convert_slack_errors():
            return dict(web_api.create_web_client(token).api_call(method).data)  # type: ignore[arg-type]
    except DeliveryError as error:
        raise InvalidInputError({field_name: str(error)}) from None
