"""The client's outbox when the client and the server are killed."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.instance import ROOT, is_healthy, wait_until

QUEUE_SCRIPT = """
import sys, time, cordon_client
cordon = cordon_client.Cordon()
for n in range(1000):
    cordon.report(f"s{n % 10}", {"n": n}, note="A long note, so that it takes many batches. " * 100)
print(cordon.queued(), flush=True)
time.sleep(600)
"""
FLUSH_SCRIPT = "import cordon_client; cordon_client.Cordon().flush()"


@pytest.mark.long
def test_a_thousand_reports_survive_a_killed_client_and_a_killed_server(cordon, tmp_path):
    admin_client = cordon.create_tenant("outbox", "open")
    settings = {"CORDON_TOKEN": cordon.add_agent(admin_client, "a").token, "XDG_STATE_HOME": str(tmp_path)}

    def start_client(script, url):
        environment = os.environ | settings | {"CORDON_URL": url}
        command = [sys.executable, "-c", script]
        return subprocess.Popen(command, cwd=ROOT / "client", env=environment, stdout=subprocess.PIPE, text=True)

    with start_client(QUEUE_SCRIPT, f"{cordon.url}/nowhere") as offline_process:
        assert offline_process.stdout.readline() == "1000\n"
        offline_process.kill()

    with start_client(FLUSH_SCRIPT, cordon.url) as flush_process:
        wait_until(lambda: admin_client.get_json("/sources/a")["facts"] >= 400)
        child_pids = cordon.get_child_pids()
        for name in ("web", "database"):
            os.kill(child_pids[name], signal.SIGKILL)
        assert flush_process.poll() is None
        wait_until(lambda: is_healthy(cordon.url))
        assert flush_process.wait(120) == 0
    assert [fact["value"] for fact in admin_client.list_items("/facts")] == list(range(1000))
