"""A webhook receiver on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook


class WebhookReceiver(ThreadingHTTPServer):
    status = 200

    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}/hook"
        self.requests, self.response_headers = [], {}
        # While a request's body contains `blocked_text`, its response waits for `unblock_event`.
        self.blocked_text, self.unblock_event = None, threading.Event()

    def list_verified_messages(self, target):
        """Return the payloads that got status 200, after verifying their signatures with the secret of `target`."""
        return [
            Webhook(target["secret"]).verify(body, headers) for status, headers, body in self.requests if status == 200
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        self.server.requests.append((status, dict(self.headers), body))
        if self.server.blocked_text and self.server.blocked_text.encode() in body:
            self.server.unblock_event.wait()
        self.send_response(status)
        for name, value in self.server.response_headers.items():
            self.send_header(name, value)
        self.send_header("Location", f"{self.server.url}/moved")
        self.end_headers()

    def log_message(self, *args):
        pass


@contextmanager
def run_webhook_receiver(tls_context=None):
    with WebhookReceiver(tls_context) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.unblock_event.set()
            server.shutdown()
