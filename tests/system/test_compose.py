"""Run the services of deploy/compose.yaml, as resolved by Compose, as local processes instead of containers.

Requires `docker compose` or `docker-compose` (but no Docker engine), the PostgreSQL server and Caddy.
"""

import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from secrets import token_hex

import httpx
import pytest
from playwright.sync_api import expect

from cordonsite.supervisor import binaries
from tests.support import production_falkordb
from tests.support.api_client import ApiClient
from tests.support.browser_fixtures import CHROMIUM_PATH
from tests.support.deployment_fixtures import UNPRIVILEGED_USER
from tests.support.instance import ROOT, CordonInstance, find_free_port, is_healthy, wait_until

pytestmark = pytest.mark.long

HOST = "cordon.test"
SECRETS = {name: token_hex(32) for name in ("SECRET_KEY", "FALKORDB_PASSWORD", "REDIS_PASSWORD", "POSTGRES_PASSWORD")}


def read_compose_config(**variables):
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    command = [*compose, "--env-file", os.devnull, "-f", ROOT / "deploy/compose.yaml", "config", "--format", "json"]
    return subprocess.run(
        command, env={"PATH": os.environ["PATH"]} | variables, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret):
    result = read_compose_config(SITE=HOST, **SECRETS | {secret: ""})
    assert result.returncode > 0
    assert secret in result.stderr


class Deployment:
    """The Compose services as local processes, with two web servers and two workers."""

    def __init__(self, directory, start_process):
        self.directory, self.start_process, self.site = directory, start_process, f"{HOST}:{find_free_port()}"
        config = read_compose_config(SITE=self.site, CERTIFICATES="local_certs", **SECRETS)
        assert not config.returncode, config.stderr
        self.services = json.loads(config.stdout)["services"]
        self.ports = {name: find_free_port() for name in ("falkordb", "redis", "postgres")}
        self._start_databases()
        self.prepare_output = wait_until(
            lambda: (result := self.run_command("prepare")).returncode == 0 and result.stdout
        )
        self.web_ports = [find_free_port(), find_free_port()]
        self.web_processes = [
            self.start_service("web", "--host", "127.0.0.1", "--port", port) for port in self.web_ports
        ]
        self.background_processes = [self.start_service(role) for role in ("worker", "worker", "beat")]
        self._start_proxy()
        wait_until(lambda: all(is_healthy(f"http://127.0.0.1:{port}") for port in self.web_ports))

    def build_environment(self, service):
        def replace_address(match):
            return f"@127.0.0.1:{self.ports[match[1]]}"

        variables = {
            name: re.sub(r"@(\w+):\d+", replace_address, value)
            for name, value in self.services[service]["environment"].items()
        }
        return variables | {
            "PATH": os.environ["PATH"],
            "HOME": str(self.directory),
            "CORDON_DATA_DIR": str(self.directory / "archive"),
        }

    def run_command(self, *arguments):
        command = [sys.executable, ROOT / "manage.py", *arguments]
        return subprocess.run(
            command, env=self.build_environment("prepare"), capture_output=True, text=True, check=False
        )

    def start_service(self, role, *arguments):
        return self.start_process(
            sys.executable,
            ROOT / "manage.py",
            *self.services[role]["command"],
            *arguments,
            env=self.build_environment(role),
        )

    def _start_databases(self):
        server, graph_environment = binaries.get_server_path(), self.build_environment("falkordb")
        bind_options = {name: ["--bind", "127.0.0.1", "--port", port] for name, port in self.ports.items()}
        module = ["--loadmodule", production_falkordb.install_module(), *graph_environment["FALKORDB_ARGS"].split()]
        self.falkordb = self.start_process(
            server, *graph_environment["REDIS_ARGS"].split(), *bind_options["falkordb"], *module
        )
        self.start_process(server, *self.services["redis"]["command"][1:], *bind_options["redis"])
        bin_directory, data_directory = max(Path("/usr/lib/postgresql").glob("*/bin")), self.directory / "postgres"
        (password_file := self.directory / "password").write_text(SECRETS["POSTGRES_PASSWORD"])
        initdb_command = [
            bin_directory / "initdb",
            data_directory,
            "--username=cordon",
            f"--pwfile={password_file}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
        ]
        subprocess.run(initdb_command, check=True, cwd=self.directory, **UNPRIVILEGED_USER)
        single_user_command = [bin_directory / "postgres", "--single", "-D", data_directory, "postgres"]
        subprocess.run(
            single_user_command, input=b"CREATE DATABASE cordon\n", check=True, cwd=self.directory, **UNPRIVILEGED_USER
        )
        location_options = ["-D", data_directory, "-h", "127.0.0.1", "-p", self.ports["postgres"], "-k", self.directory]
        self.start_process(
            bin_directory / "postgres",
            *self.services["postgres"]["command"][1:],
            *location_options,
            **UNPRIVILEGED_USER,
        )

    def _start_proxy(self):
        environment = self.build_environment("proxy") | {
            "UPSTREAMS": " ".join(f"127.0.0.1:{port}" for port in self.web_ports)
        }
        environment["CERTIFICATES"] += f"\nhttp_port {find_free_port()}\ndefault_bind 127.0.0.1"
        self.start_process(
            "caddy", "run", "--config", ROOT / "deploy/Caddyfile", "--adapter", "caddyfile", env=environment
        )
        self.ca_certificate = wait_until(lambda: next(self.directory.rglob("authorities/local/root.crt"), None))

    def get_over_tls(self, path):
        ssl_context, address = (
            ssl.create_default_context(cafile=self.ca_certificate),
            self.site.replace(HOST, "127.0.0.1"),
        )
        with httpx.Client(verify=ssl_context, headers={"Host": self.site}) as client:
            return client.get(f"https://{address}{path}", extensions={"sni_hostname": HOST})


def test_the_compose_deployment_works_end_to_end(shared_directory, start_process, chromium):
    deployment = Deployment(shared_directory, start_process)
    deployment.run_command("check", "--deploy", "--fail-level", "WARNING").check_returncode()
    login = deployment.get_over_tls("/accounts/login/")
    assert "max-age=" in login.headers["Strict-Transport-Security"]
    assert "Secure" in login.headers["Set-Cookie"]
    deployment.run_command("create_tenant", "ops", "--policy", "rescue").check_returncode()
    token = deployment.run_command(
        "create_operator", "admin", "--tenant", "ops", "--role", "admin", "--token"
    ).stdout.split()[-1]
    first_client, second_client = (ApiClient(f"http://127.0.0.1:{port}", token) for port in deployment.web_ports)
    team = ApiClient(
        f"http://127.0.0.1:{deployment.web_ports[0]}",
        first_client.post_json("/agents", name="north", role="team")["token"],
    )
    team.acquire_lease("C-5")

    check_console_and_offline_device(deployment, chromium, team)
    assert [belief["value"] for belief in second_client.list_items("/beliefs", predicate="live_victims")] == [2]

    acknowledged = stop_web_server_under_load(deployment.web_processes[0], team)
    assert sorted(fact["value"] for fact in second_client.list_items("/facts", predicate="missing")) == sorted(
        acknowledged
    )
    assert [deployment.get_over_tls("/api/v1/health").status_code for _ in range(4)] == [200] * 4

    seq = second_client.get_json("/me")["seq"]
    wait_until(lambda: list(shared_directory.rglob(f"*-{seq:012}-????????.jsonl")))
    deployment.run_command("verify", "--tenant", "ops").check_returncode()
    deployment.run_command("backup", shared_directory / "backup").check_returncode()
    restored = CordonInstance(shared_directory, "--no-demo", CORDON_DATA_DIR=str(shared_directory / "backup"))
    restored.run_checked("migrate")
    restored.run_checked("loaddata", str(shared_directory / "backup/accounts.json"))
    restored.environment["CORDON_SECRET_KEY"] = SECRETS["SECRET_KEY"]
    with restored, ApiClient(restored.url, token) as admin_client:
        assert admin_client.list_items("/facts") == second_client.list_items("/facts")
    deployment.falkordb.kill()
    assert [second_client.get(path).status_code for path in ("/alive", "/health")] == [200, 503]
    wait_until(lambda: any(process.log.read_text() for process in deployment.background_processes))
    lines = [
        line
        for process in (*deployment.web_processes, *deployment.background_processes)
        for line in process.log.read_text().splitlines()
    ]
    assert [line for line in lines if not (line.startswith("{") and json.loads(line)["level"])] == []
    assert not [line for line in lines for secret in (token, team.token, *SECRETS.values()) if secret in line]


def test_the_proxy_serves_an_address_behind_nat_and_keeps_streams_reconnecting(shared_directory, start_process):
    """SITE differs from the address that accepts the connection, and the client sends no SNI."""
    port, site = find_free_port(), "192.0.2.7"
    options = f"local_certs\nhttp_port {find_free_port()}\nhttps_port {port}\ndefault_bind 127.0.0.1"
    environment = {"SITE": site, "UPSTREAMS": f"127.0.0.1:{find_free_port()}", "CERTIFICATES": options}
    environment |= {"PATH": os.environ["PATH"], "HOME": str(shared_directory)}
    start_process("caddy", "run", "--config", ROOT / "deploy/Caddyfile", "--adapter", "caddyfile", env=environment)
    wait_until(lambda: list(shared_directory.rglob(f"{site}.crt")))
    ssl_context = ssl.create_default_context(cafile=next(shared_directory.rglob("authorities/local/root.crt")))
    with httpx.Client(verify=ssl_context, headers={"Host": site, "Accept": "text/event-stream"}, timeout=30) as client:
        response = client.get(f"https://127.0.0.1:{port}/api/v1/events", extensions={"sni_hostname": site})
    assert response.status_code == 200
    assert response.headers["Content-Type"] == "text/event-stream"


def check_console_and_offline_device(deployment, chromium, team):
    """Use the console and an offline device. The host is not localhost, so the service worker requires TLS."""
    flags = [f"--host-resolver-rules=MAP {HOST} 127.0.0.1", "--ignore-certificate-errors", "--no-proxy-server"]
    with chromium.browser_type.launch(executable_path=CHROMIUM_PATH, args=flags) as browser:
        page = browser.new_page(base_url=f"https://{deployment.site}")
        page.goto("/t/ops/board/")
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(re.findall(r"Password: (\S+)", deployment.prepare_output)[0])
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("row", name="C-5")).to_be_visible()
        device_context = browser.new_context()
        device = device_context.new_page()
        device.goto(f"https://{deployment.site}/device/#{team.token}")
        expect(device.locator("body")).to_contain_text("C-5")
        wait_until(lambda: device.evaluate("navigator.serviceWorker.ready.then((r) => r.active.state == 'activated')"))
        device_context.set_offline(True)
        device.reload()
        device.get_by_label("Live victims").fill("2")
        device.get_by_role("button", name="Send").click()
        expect(device.locator("#sent li").first).to_contain_text("queued")
        device_context.set_offline(False)
        expect(page.get_by_role("row", name="C-5").locator(".grave")).to_have_text("2")
        expect(page.locator("#connection")).to_be_hidden()


def stop_web_server_under_load(web_process, team):
    """Send SIGTERM to `web_process` during writes, and return the acknowledged values. No report is retried."""
    acknowledged, values = [], count()

    def write_claims():
        with suppress(httpx.TransportError):
            while True:
                team.send_claim("C-5", "missing", value := next(values))
                acknowledged.append(value)

    with ThreadPoolExecutor(16) as executor:
        writers = [executor.submit(write_claims) for _ in range(16)]
        wait_until(lambda: len(acknowledged) > 300)
        web_process.send_signal(signal.SIGTERM)
        web_process.wait(30)
    assert [writer.exception() for writer in writers] == [None] * 16
    return acknowledged
