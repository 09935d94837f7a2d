"""Install from a wheel and from a git URL, and run outside the checkout as an unprivileged user."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import CommandError
from playwright.sync_api import expect

from cordonsite.supervisor import binaries
from tests.support.api_client import ApiClient
from tests.support.deployment_fixtures import UNPRIVILEGED_USER
from tests.support.instance import ROOT, find_free_port, wait_until
from tests.support.production_falkordb import UV

pytestmark = pytest.mark.long

# This interpreter must be executable by the unprivileged user.
PYTHON = os.environ.get("INSTALL_PYTHON", os.path.realpath(sys.executable))
# What the first start needs to reach the package index.
INDEX_VARIABLES = {
    name: value
    for name, value in os.environ.items()
    if re.fullmatch(r"(?i)SSL_CERT_\w+|\w+_PROXY|UV_\w*INDEX\w*", name)
}
REPORT_SCRIPT = """
import sys
from cordon_client import Cordon
with Cordon(*sys.argv[1:]) as memory:
    memory.report("first", {"greeting": "hello"}).wait()
"""


def install_package(directory, subdirectory, source_kind):
    """Install into a new virtual environment and return its bin directory. A git install has only committed files."""
    requirement = f"git+file://{ROOT}" + (f"#subdirectory={subdirectory}" if subdirectory else "")
    if source_kind == "wheel":
        subprocess.run(
            [UV, "build", "--quiet", "--wheel", "--out-dir", directory / "dist", ROOT / subdirectory], check=True
        )
        [requirement] = (directory / "dist").glob("*.whl")
    subprocess.run([UV, "venv", "--quiet", "--no-project", "--python", PYTHON, directory / "env"], check=True)
    install_options = ["--python", directory / "env/bin/python", "--link-mode", "copy", "--compile-bytecode"]
    subprocess.run([UV, "pip", "install", "--quiet", *install_options, requirement], cwd=directory, check=True)
    return directory / "env/bin"


@pytest.mark.parametrize("source_kind", ["wheel", "git"])
def test_the_installed_server_runs_the_demo_and_the_standalone_client_connects(
    source_kind, shared_directory, start_process, page
):
    cordon, client_bin = (
        install_package(shared_directory / "server", "", source_kind) / "cordon",
        install_package(shared_directory / "client", "client", source_kind),
    )
    # A package named `memory` in the working directory must not shadow Cordon's.
    (shared_directory / "memory").mkdir()
    (shared_directory / "memory/__init__.py").write_text("raise SystemExit('not Cordon')")
    process_options = {
        "env": {"HOME": str(shared_directory), "PATH": "/usr/bin:/bin", "UV_OFFLINE": "1", "UV_NO_CACHE": "1"},
        "cwd": shared_directory,
        **UNPRIVILEGED_USER,
    }
    # Only the first start is online, to download the database.
    online_options = process_options | {"env": process_options["env"] | INDEX_VARIABLES | {"UV_OFFLINE": "0"}}
    output = subprocess.check_output([cordon, "create_tenant", "ops", "--policy", "open"], text=True, **online_options)
    assert "cordon create_operator" in output

    url = f"http://127.0.0.1:{(port := find_free_port())}"
    server_process = start_process(cordon, "up", "--port", port, **process_options)
    wait_until(lambda: "is running at" in server_process.log.read_text() or server_process.poll() is not None, 120)
    assert f"its data is in {shared_directory}/.local/share/cordon" in server_process.log.read_text()

    page.goto(url)
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(re.findall(r"Password: (\S+)", server_process.log.read_text())[0])
    page.get_by_role("button", name="Sign in").click()
    page.goto(f"{url}/t/earthquake-exercise/map/")
    expect(page.locator(".leaflet-container canvas, .leaflet-container svg").first).to_be_visible()
    expect(page.locator("#worker")).to_have_count(0)
    assert page.request.get(f"{url}/static/admin/css/base.css").ok

    def run_command(*arguments):
        return subprocess.check_output([cordon, *arguments], text=True, **process_options)

    assert "under five policies" in run_command("exercise", "earthquake")
    assert "Score the configured model" in run_command("score_model", "--help")
    admin_client = ApiClient(
        url, run_command("create_operator", "chief", "--tenant", "ops", "--role", "admin", "--token").split()[-1]
    )
    token = admin_client.post_json("/agents", name="agent", role="team")["token"]
    subprocess.run([client_bin / "python", "-P", "-c", REPORT_SCRIPT, url, token], check=True, **process_options)
    assert [belief["value"] for belief in admin_client.list_items("/beliefs")] == ["hello"]
    assert not list((shared_directory / "client/env").rglob("django"))


def test_a_failed_download_of_the_database_names_the_alternatives(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    with pytest.raises(CommandError, match="CORDON_FALKORDB_URL"):
        binaries.ensure_binaries.__wrapped__()
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == []


def test_run_replaces_an_environment_built_for_another_python(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path], check=True)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/pyvenv.cfg").write_text("version_info = 3.13.0\n")
    (tmp_path / ".venv/bin/python").symlink_to("/bin/false")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("CORDON_", "DJANGO_"))}
    environment["PATH"] = f"{Path(UV).parent}:{environment['PATH']}"
    output = subprocess.check_output([tmp_path / "run", "check"], env=environment, text=True)
    assert "no issues" in output
