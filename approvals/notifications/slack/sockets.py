"""Keeps one Socket Mode connection open for each Slack app. Slack sends each payload to one worker's connection."""

import logging
import time
from threading import Event, Thread
from typing import TYPE_CHECKING

from django.core.cache import cache
from django.db import connections

from approvals.notifications.errors import DeliveryError
from approvals.notifications.models import SlackApp
from approvals.notifications.slack import web_api
from approvals.notifications.slack.interactions import InteractionHandler

if TYPE_CHECKING:
    from slack_sdk.socket_mode import SocketModeClient
    from slack_sdk.socket_mode.client import BaseSocketModeClient
    from slack_sdk.socket_mode.request import SocketModeRequest

POLL_SECONDS = 2
PING_SECONDS = 5
MAX_RETRY_SECONDS = 60
STATUS_TTL_SECONDS = 15
CONNECTED = "connected"

logger = logging.getLogger(__name__)


def get_connection_status(app: SlackApp) -> str | None:
    """Return CONNECTED, the reason why a worker cannot connect, or None if no worker has reported."""
    status: str | None = cache.get(_format_status_key(app))
    return status


class SlackSocket(Thread):
    """One app's connection. It has its own thread, so that an app that cannot connect delays no other."""

    def __init__(self, app: SlackApp) -> None:
        super().__init__(name="slack-socket", daemon=True)
        self._app, self._handler, self.stop_event = app, InteractionHandler(app), Event()
        self.status = "Connecting."

    def run(self) -> None:
        from slack_sdk.socket_mode import SocketModeClient

        web_client = web_api.create_web_client(self._app.bot_token)
        client = SocketModeClient(self._app.app_token, web_client=web_client, ping_interval=PING_SECONDS)
        client.proxy = web_client.proxy
        client.socket_mode_request_listeners.append(self._handle_request)
        retry_seconds = 1
        # After the first connection, the SDK reconnects by itself.
        while not (self._try_connect(client) or self.stop_event.wait(retry_seconds)):
            retry_seconds = min(retry_seconds * 2, MAX_RETRY_SECONDS)
        while not self.stop_event.is_set():
            # After a TCP connection ends without a close frame, the SDK would wait for five failed pings.
            if client.current_session and client.current_session.consecutive_check_state_error_count:
                client.disconnect()
                self._try_connect(client)
            self.status = CONNECTED if client.is_connected() else "The connection dropped, and is being opened again."
            self.stop_event.wait(POLL_SECONDS)
        client.close()

    def _try_connect(self, client: SocketModeClient) -> bool:
        try:
            with web_api.convert_slack_errors():
                client.connect_to_new_endpoint()
        except DeliveryError as error:
            self.status = str(error)
            return False
        except Exception:
            logger.exception("The connection to Slack failed")
            return False
        return True

    def _handle_request(self, client: BaseSocketModeClient, request: SocketModeRequest) -> None:
        try:
            if request.type == "slash_commands":
                reply = {"text": web_api.escape_text(self._handler.handle_command(request.payload)), "mrkdwn": False}
                client.send_socket_mode_response({"envelope_id": request.envelope_id, "payload": reply})
                return
            # Slack allows three seconds. The person learns the result from a reply, not from this acknowledgement.
            client.send_socket_mode_response({"envelope_id": request.envelope_id})
            self._handler.handle_interaction(request.payload)
        except Exception:
            logger.exception("A Slack interaction failed")
        finally:
            connections.close_all()


def sync_sockets(sockets: dict[str, SlackSocket]) -> None:
    """Open and close `sockets`, which are keyed by app token, to match the stored apps. Publish each one's status."""
    apps = list(SlackApp.objects.filter(tenant__archived=False))
    apps_by_key = {_format_socket_key(app): app for app in apps}
    for key in sockets.keys() - apps_by_key.keys():
        sockets.pop(key).stop_event.set()
    for key in apps_by_key.keys() - sockets.keys():
        sockets[key] = SlackSocket(apps_by_key[key])
        sockets[key].start()
    for app in apps:
        cache.set(_format_status_key(app), sockets[_format_socket_key(app)].status, STATUS_TTL_SECONDS)


def run_slack_sockets() -> None:
    sockets: dict[str, SlackSocket] = {}
    while True:
        try:
            sync_sockets(sockets)
        except Exception as error:
            logger.warning("The Slack apps cannot be listed: %s", type(error).__name__)
            connections.close_all()
        time.sleep(POLL_SECONDS)


def _format_socket_key(app: SlackApp) -> str:
    return f"{app.app_token} {app.team_id} {app.bot_id}"


def _format_status_key(app: SlackApp) -> str:
    return f"slack-status:{app.pk}"
