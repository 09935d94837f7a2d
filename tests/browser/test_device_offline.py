"""The field device page over HTTPS, reopened in a restarted browser while the server is unreachable. Requires Caddy."""

import os
import socket
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.browser_fixtures import CHROMIUM_PATH
from tests.support.instance import ROOT, CordonInstance, find_free_port, wait_until

pytestmark = pytest.mark.long

# Browsers treat localhost as secure even without TLS, so the test needs another name.
HOST = "cordon.test"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_tls_proxy(directory, port, upstream_port):
    options = f"local_certs\nhttp_port {find_free_port()}\nhttps_port {port}\ndefault_bind 127.0.0.1"
    environment = {"SITE": HOST, "UPSTREAMS": f"127.0.0.1:{upstream_port}", "CERTIFICATES": options}
    environment |= {"PATH": os.environ["PATH"], "HOME": str(directory)}
    command = ["caddy", "run", "--config", ROOT / "deploy/Caddyfile", "--adapter", "caddyfile"]
    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(lambda: list(directory.rglob(f"{HOST}.crt")) and is_listening(port))
            yield
        finally:
            process.kill()


@contextmanager
def open_device_page(chromium, profile_directory, url):
    """Start a browser on `profile_directory`, and yield a page at `url`."""
    flags = [f"--host-resolver-rules=MAP {HOST} 127.0.0.1", "--ignore-certificate-errors", "--no-proxy-server"]
    with chromium.browser_type.launch_persistent_context(
        profile_directory, executable_path=CHROMIUM_PATH, args=flags
    ) as context:
        page = context.new_page()
        page.goto(url)
        yield page


def test_a_queued_report_and_a_draft_survive_an_offline_restart_and_are_delivered(chromium, tmp_path):
    port, profile_directory = find_free_port(), tmp_path / "profile"
    origin = f"https://{HOST}:{port}"
    with CordonInstance(tmp_path, "--no-demo", CORDON_PUBLIC_URL=origin) as cordon:
        admin_client = cordon.create_tenant("ops", "rescue")
        team = cordon.add_agent(admin_client, "NED01")
        team.acquire_lease("C-5")
        with (
            run_tls_proxy(tmp_path, port, cordon.port),
            open_device_page(chromium, profile_directory, f"{origin}/device/#{team.token}") as page,
        ):
            expect(page.locator("#where")).to_contain_text("C-5")
            wait_until(lambda: page.evaluate("navigator.serviceWorker.controller?.state === 'activated'"))

        with open_device_page(chromium, profile_directory, f"{origin}/device/") as page:
            page.get_by_label("Live victims").fill("2")
            page.get_by_role("button", name="Send").click()
            page.get_by_label("Hazards").fill("gas")
            page.get_by_label("We are not sure").check()

        with open_device_page(chromium, profile_directory, f"{origin}/device/") as page:
            expect(page.locator("#link")).to_have_text("No connection")
            expect(page.locator("#counts")).to_have_text("1 queued")
            expect(page.get_by_label("Hazards")).to_have_value("gas")
            expect(page.get_by_label("We are not sure")).to_be_checked()
            assert admin_client.list_items("/facts") == []
            with run_tls_proxy(tmp_path, port, cordon.port):
                expect(page.locator("#sent .claim")).to_have_text("live victims 2 Believed.")
                page.get_by_role("button", name="Send").click()
                expect(page.locator("#sent li").first).to_contain_text("Held for a person, as you were not sure")
        facts = admin_client.list_items("/facts")
        assert [(fact["value"], fact["status"]) for fact in facts] == [(2, "active"), ("gas", "quarantined")]
