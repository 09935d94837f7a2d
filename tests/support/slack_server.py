"""A fake of Slack's Web API and Socket Mode endpoint on loopback, with Slack's documented size limits."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from copy import deepcopy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from secrets import token_hex
from urllib.parse import parse_qsl

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.instance import wait_until

TOKENS = {"bot_token": "xoxb-test-bot", "app_token": "xapp-test-app"}
CHANNEL_ID = "C0123456789"
MAX_SECTION_LENGTH, MAX_LABEL_LENGTH, MAX_VALUE_LENGTH, MAX_BLOCK_COUNT = 3000, 75, 2000, 50
TIMEOUT_SECONDS = 20


class SlackServer(ThreadingHTTPServer):
    """One workspace with the channel #ops. `messages` has the current content of each posted message."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _WebApiHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/"
        self.websocket_server = serve(self._serve_connection, "127.0.0.1", 0, close_timeout=0.1)
        self.messages, self.ephemeral_messages, self.dialogs, self.connections = [], [], [], []
        self.acknowledgements, self.limit_violations = {}, []
        self.retry_after_seconds = None
        self._bot_id, self._sequence = f"B{token_hex(5).upper()}", count(1)

    def call_method(self, method, token, arguments):
        """Return the response to the Web API call `method`. It is a failure if it has the key `error`."""
        if token != TOKENS["app_token" if method == "apps.connections.open" else "bot_token"]:
            return {"error": "invalid_auth"}
        if method.startswith("chat.") and arguments["channel"] not in ("#ops", CHANNEL_ID):
            return {"error": "channel_not_found"}
        if not _is_within_limits(arguments.get("view", arguments).get("blocks", [])):
            self.limit_violations.append(arguments)
            return {"error": "invalid_blocks"}
        match method:
            case "auth.test":
                return {"team": "Test workspace", "team_id": "T0123456789", "bot_id": self._bot_id}
            case "apps.connections.open":
                return {"url": f"ws://127.0.0.1:{self.websocket_server.socket.getsockname()[1]}/link?ticket=1"}
            case "chat.postMessage":
                self.messages.append(arguments | {"ts": (ts := self._generate_timestamp())})
                return {"channel": CHANNEL_ID, "ts": ts}
            case "chat.update":
                message = next((message for message in self.messages if message["ts"] == arguments["ts"]), None)
                if message is None:
                    return {"error": "message_not_found"}
                message.update(deepcopy(arguments))
            case "chat.postEphemeral":
                self.ephemeral_messages.append(arguments)
            case "views.open":
                self.dialogs.append(arguments["view"] | {"id": f"V{next(self._sequence)}"})
            case _:
                return {"error": "unknown_method"}
        return {}

    def send_envelope(self, envelope_type, payload):
        """Send `payload` on the newest connection, and return the client's acknowledgement."""
        envelope = {"envelope_id": token_hex(8), "type": envelope_type, "payload": payload}
        wait_until(lambda: self.connections, TIMEOUT_SECONDS)[-1].send(json.dumps(envelope))
        return wait_until(lambda: self.acknowledgements.get(envelope["envelope_id"]), TIMEOUT_SECONDS)

    def send_command(self, user_id, text):
        payload = {"command": "/cordon", "text": text, "user_id": user_id, "user_name": user_id.lower()}
        return self.send_envelope("slash_commands", payload)["payload"]["text"]

    def build_click(self, user_id, message, action_id):
        action = get_buttons(message)[action_id] | {"action_ts": self._generate_timestamp()}
        return {
            "type": "block_actions",
            "user": {"id": user_id},
            "channel": {"id": CHANNEL_ID},
            "trigger_id": token_hex(8),
            "actions": [action],
        }

    def send_interaction(self, payload):
        """Send `payload`, and return the text of the ephemeral reply to its user."""
        reply_count = len(self.ephemeral_messages)
        self.send_envelope("interactive", payload)
        [reply] = wait_until(lambda: self.ephemeral_messages[reply_count:], TIMEOUT_SECONDS)
        assert reply["user"] == payload["user"]["id"]
        return reply["text"]

    def click_button(self, user_id, message, action_id="approve"):
        return self.send_interaction(self.build_click(user_id, message, action_id))

    def submit_rejection(self, user_id, message, reason):
        """Click the reject button of `message`, submit its dialog with `reason`, and return the reply."""
        dialog_count = len(self.dialogs)
        self.send_envelope("interactive", self.build_click(user_id, message, "reject"))
        [dialog] = wait_until(lambda: self.dialogs[dialog_count:], TIMEOUT_SECONDS)
        [block] = dialog["blocks"]
        state = {"values": {block["block_id"]: {block["element"]["action_id"]: {"value": reason}}}}
        view = dialog | {"state": state}
        return self.send_interaction({"type": "view_submission", "user": {"id": user_id}, "view": view})

    def drop_connections(self):
        """End every TCP connection without a websocket close frame."""
        while self.connections:
            self.connections.pop().socket.shutdown(socket.SHUT_RDWR)

    def request_reconnection(self):
        """Send the warning that precedes Slack's periodic refresh of a connection."""
        self.connections.pop().send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))

    def _generate_timestamp(self):
        return f"1800000000.{next(self._sequence):06}"

    def _serve_connection(self, connection):
        with suppress(ConnectionClosed):
            connection.send(json.dumps({"type": "hello"}))
            self.connections.append(connection)
            for acknowledgement in map(json.loads, connection):
                self.acknowledgements[acknowledgement["envelope_id"]] = acknowledgement
        with suppress(ValueError):
            self.connections.remove(connection)


class _WebApiHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        is_json = body and "json" in self.headers.get("Content-Type", "")
        arguments = json.loads(body) if is_json else dict(parse_qsl(body))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.server.retry_after_seconds:
            result = {"error": "ratelimited"}
            self.send_response(429)
            self.send_header("Retry-After", str(self.server.retry_after_seconds))
        else:
            result = self.server.call_method(self.path.removeprefix("/api/"), token, arguments)
            self.send_response(200)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.end_headers()
        self.wfile.write(json.dumps({"ok": "error" not in result} | result).encode())

    def log_message(self, *args):
        pass


def _is_within_limits(blocks):
    return (
        len(blocks) <= MAX_BLOCK_COUNT
        and all(0 < len(block["text"]["text"]) <= MAX_SECTION_LENGTH for block in blocks if block["type"] == "section")
        and all(
            len(button["text"]["text"]) <= MAX_LABEL_LENGTH and len(button["value"]) <= MAX_VALUE_LENGTH
            for block in blocks
            for button in block.get("elements", [])
        )
    )


def get_buttons(message):
    return {button["action_id"]: button for block in message["blocks"] for button in block.get("elements", [])}


def get_message_text(message):
    return "\n".join(block["text"]["text"] for block in message["blocks"] if block["type"] == "section")


@contextmanager
def run_slack_server():
    """Yield a `SlackServer`. Fail if any request exceeded Slack's limits."""
    with SlackServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        threading.Thread(target=server.websocket_server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.websocket_server.shutdown()
            server.shutdown()
    assert not server.limit_violations
