"""HTTP, proxy and SMTP delivery, against servers on loopback."""

import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from email.utils import format_datetime
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from django.utils import timezone

from approvals.notifications import http_requests, outbox, tasks
from approvals.notifications.models import Target
from cordonsite.environment import build_mailers
from tests.support.api_client import parse_error
from tests.support.instance import find_free_port, wait_until
from tests.support.notifications import deliver_notifications, get_target, send_test_message
from tests.support.webhook_receiver import run_webhook_receiver


class ConnectProxyHandler(StreamRequestHandler):
    """Records each request line, and tunnels to the server's `upstream_address`."""

    def handle(self):
        self.server.request_lines.append(self.rfile.readline().decode().strip())
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(self.server.upstream_address) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {self.connection: upstream, upstream: self.connection}
            while data := (source := select.select(list(peers), [], [])[0][0]).recv(65_536):
                peers[source].sendall(data)


class Mailbox(list):
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("unknown@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.append((bool(session.ssl), session.authenticated, envelope.rcpt_tos))
        return "250 OK"


@pytest.fixture
def https_webhook(settings, tls_context):
    settings.ALLOW_PRIVATE_WEBHOOKS = True
    with run_webhook_receiver(tls_context) as server:
        yield server


@pytest.fixture
def proxy(https_webhook):
    with ThreadingTCPServer(("127.0.0.1", 0), ConnectProxyHandler) as server:
        server.daemon_threads, server.request_lines, server.upstream_address = True, [], https_webhook.server_address
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.fixture
def smtp_server(tls_context):
    def authenticate(server, session, envelope, mechanism, credentials):
        return AuthResult(success=tuple(credentials) == (b"cordon", b"p@ss"), handled=False)

    options = {"tls_context": tls_context, "require_starttls": True, "auth_required": True}
    server = Controller(Mailbox(), "127.0.0.1", find_free_port(), authenticator=authenticate, **options)
    server.start()
    yield server
    server.stop()


def test_duplicate_targets_and_impossible_ports_are_refused(tenant, webhook):
    client = tenant.admin_client
    client.post_json("/targets", address=webhook.url)
    for address in (webhook.url, f" {webhook.url.replace('http', 'HTTP')}#fragment"):
        assert parse_error(client.post("/targets", json={"address": address})) == (409, "duplicate")
    client.post_json("/targets", address=webhook.url, escalate_after_seconds=60)
    for scheme in ("http", "ntfy"):
        for port in (0, 65_536, -1, "x"):
            response = client.post("/targets", json={"address": f"{scheme}://127.0.0.1:{port}/topic"})
            assert response.status_code == 422, (scheme, port)
    assert len(client.list_items("/targets")) == 2


def test_retry_after_pauses_every_delivery_to_the_target(rescue_tenant, webhook):
    target = rescue_tenant.admin_client.post_json("/targets", address=webhook.url)
    webhook.status, webhook.response_headers = 429, {"Retry-After": "1800"}
    assert send_test_message(rescue_tenant, target) == "It answered 429."
    webhook.status = 200
    rescue_tenant.add_agent("t").send_claim("C-5", "live_victims", 2)
    deliver_notifications(rescue_tenant, skip_delays=True)
    assert len(webhook.requests) == 1
    Target.objects.filter(pk=target["id"]).update(paused_until=timezone.now())
    deliver_notifications(rescue_tenant, skip_delays=True)
    assert len(webhook.list_verified_messages(target)) == 2


def test_parse_retry_after_accepts_seconds_and_dates(monkeypatch):
    now = timezone.now().replace(microsecond=0)
    monkeypatch.setattr(timezone, "now", lambda: now)
    values = ["7", format_datetime(now + timedelta(seconds=90), usegmt=True), "soon", ""]
    assert [http_requests.parse_retry_after({"retry-after": value}) for value in values] == [7, 90, 0, 0]


def test_status_410_stops_a_target_until_an_admin_retries_it(rescue_tenant, webhook):
    target, webhook.status = rescue_tenant.admin_client.post_json("/targets", address=webhook.url), 410
    assert "410" in send_test_message(rescue_tenant, target)
    rescue_tenant.add_agent("t").send_claim("C-5", "live_victims", 2)
    deliver_notifications(rescue_tenant, skip_delays=True)
    assert len(webhook.requests) == 1
    assert get_target(rescue_tenant, target)["stopped"]
    webhook.status = 200
    assert send_test_message(rescue_tenant, target) is None
    assert {message["type"] for message in webhook.list_verified_messages(target)} == {"test", "inbox.new"}


def test_an_urgent_delivery_is_sent_while_a_routine_one_is_in_flight(rescue_tenant, webhook):
    rescue_tenant.admin_client.post_json("/targets", address=webhook.url)
    team, webhook.blocked_text = rescue_tenant.add_agent("t"), "routine-site"
    team.send_claim("routine-site", "missing", 1, hedged=True)
    outbox.enqueue_notifications(rescue_tenant.tenant)
    [routine_delivery] = tasks.claim_due_deliveries()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(tasks.send_delivery, routine_delivery.pk, routine_delivery.due)
        wait_until(lambda: webhook.requests, 20)
        team.send_claim("C-5", "live_victims", 2)
        deliver_notifications(rescue_tenant)
        assert b"2 people may be alive" in webhook.requests[1][2]
        assert not future.done()
        webhook.unblock_event.set()


def test_an_https_webhook_needs_a_trusted_certificate(tenant, https_webhook, trust_certificate):
    target = tenant.admin_client.post_json("/targets", address=https_webhook.url)
    assert "certificate" in send_test_message(tenant, target)
    trust_certificate()
    assert send_test_message(tenant, target) is None
    assert [message["type"] for message in https_webhook.list_verified_messages(target)] == ["test"]


def test_https_proxy_is_used_unless_no_proxy_lists_the_host(
    tenant, https_webhook, proxy, trust_certificate, monkeypatch
):
    trust_certificate()
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.server_address[1]}")
    target = tenant.admin_client.post_json("/targets", address=https_webhook.url)
    for excluded_hosts in ("", "127.0.0.1"):
        monkeypatch.setenv("NO_PROXY", excluded_hosts)
        assert send_test_message(tenant, target) is None
        assert proxy.request_lines == [f"CONNECT 127.0.0.1:{https_webhook.server_port} HTTP/1.1"]
    assert len(https_webhook.list_verified_messages(target)) == 2


def test_smtp_uses_starttls_and_a_password_and_describes_errors(tenant, smtp_server, trust_certificate, settings):
    def send_email(url, address="duty@example.org"):
        settings.MAILERS = build_mailers(url)
        target = tenant.admin_client.post_json("/targets", address=address)
        error = send_test_message(tenant, target)
        tenant.admin_client.delete(f"/targets/{target['id']}")
        return error

    url = f"smtp+tls://cordon:p%40ss@127.0.0.1:{smtp_server.port}"
    assert "certificate is not trusted" in send_email(url)
    trust_certificate()
    assert send_email(url) is None
    assert "refused the user name or password" in send_email(url.replace("p%40ss", "incorrect"))
    assert send_email(url, "unknown@example.org") == "The mail server refused this address (550 No such user)."
    assert "did not accept TLS" in send_email(url.replace("smtp+tls", "smtps"))
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        assert "cannot be reached" in send_email(f"smtp://127.0.0.1:{closed_socket.getsockname()[1]}")
    assert smtp_server.handler == [(True, True, ["duty@example.org"])]
