"""An HTTP proxy that injects network faults between a client and the server."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class FaultProxy(ThreadingHTTPServer):
    """A proxy whose behaviour depends on `mode`.

    "up" forwards requests. "down" closes the connection. "portal" responds 200 with HTML, like a captive portal.
    "drop_response" forwards writes but discards their responses.
    """

    mode = "up"
    max_body_bytes = 2**30

    def __init__(self, upstream_url):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.upstream = (
            f"http://127.0.0.1:{self.server_port}",
            httpx.Client(base_url=upstream_url, timeout=70),
        )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, mode = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.mode
        if mode == "down":
            return
        if mode == "portal" or len(body) > self.server.max_body_bytes:
            response = httpx.Response(200 if mode == "portal" else 413, html="<p>Not Cordon.</p>")
        else:
            response = self.server.upstream.request(self.command, self.path, content=body, headers=dict(self.headers))
        if mode == "drop_response" and body:
            return
        self.send_response(response.status_code)
        self.send_header("Content-Type", response.headers["Content-Type"])
        self.end_headers()
        self.wfile.write(response.content)

    do_GET = do_POST

    def log_message(self, *args):
        pass


@contextmanager
def run_fault_proxy(upstream_url):
    with FaultProxy(upstream_url) as server:
        server.block_on_close = False
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
