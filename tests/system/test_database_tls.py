"""Every client of an external database verifies its certificate before sending the password."""

import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from tests.support.instance import ROOT, CordonInstance

PASSWORD = "s3cret-word"
CONNECT_EACH_CLIENT = """
import asyncio, contextlib, django
django.setup()
from channels.layers import get_channel_layer
from django.core.cache import cache
from cordonsite.celery import app
from memory.storage import connection
clients = [
    lambda: connection.execute_command("PING"),
    lambda: cache.get("key"),
    lambda: asyncio.run(get_channel_layer().group_send("group", {})),
    lambda: app.connection_for_write().connect(),
]
for connect in clients:
    with contextlib.suppress(Exception):
        connect()
    print(flush=True)
    input()
"""


class RecordingHandler(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.outcomes.append("connected")
        with suppress(ssl.SSLError, OSError), self.server.context.wrap_socket(self.request, server_side=True) as tls:
            if PASSWORD.encode() in tls.recv(4096):
                self.server.outcomes.append("got the password")


@pytest.mark.parametrize(
    ("address", "is_trusted", "is_accepted"),
    [("127.0.0.1", True, True), ("192.0.2.7", True, False), ("127.0.0.1", False, False)],
)
def test_the_password_goes_only_to_a_verified_server(tmp_path, address, is_trusted, is_accepted):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=database", "-keyout", key]
    subprocess.run(["openssl", *request, "-out", certificate, "-addext", f"subjectAltName=IP:{address}"], check=True)
    with socketserver.TCPServer(("127.0.0.1", 0), RecordingHandler) as server:
        server.outcomes, server.context = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.context.load_cert_chain(certificate, key)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = (
            f"falkors://:{PASSWORD}@127.0.0.1:{server.server_address[1]}" + f"?ssl_ca_certs={certificate}" * is_trusted
        )
        environment = CordonInstance(
            tmp_path, CORDON_FALKORDB_URL=url, DJANGO_SETTINGS_MODULE="cordonsite.settings"
        ).environment
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        outcomes = []
        with subprocess.Popen(
            [sys.executable, "-c", CONNECT_EACH_CLIENT], cwd=ROOT, env=environment, **pipes
        ) as clients:
            while clients.stdout.readline():
                outcomes.append(set(server.outcomes))
                server.outcomes.clear()
                print(file=clients.stdin, flush=True)
        server.shutdown()
    assert outcomes == [{"connected", "got the password"} if is_accepted else {"connected"}] * 4
