"""Load for failover tests: agents send reports and contend for one lease through two web servers."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import httpx

from tests.support.api_client import ApiClient, build_report
from tests.support.instance import wait_until

AGENT_COUNT = 8


class FailoverLoad:
    def __init__(self):
        self.acknowledged, self.epochs, self.ids, self.stopping = [], [], count(), threading.Event()

    def post_with_retry(self, agent, path, body):
        """POST `body`, retrying on 503 and transport errors. Return the JSON body, or None after a 409 or a stop."""
        while not self.stopping.is_set():
            with suppress(httpx.TransportError):
                if (response := agent.post(path, json=body)).status_code != 503:
                    assert response.status_code in (200, 409), response.text
                    return response.json() if response.is_success else None
            time.sleep(0.05)

    def run_agent(self, agent):
        while not self.stopping.is_set():
            if self.post_with_retry(agent, "/reports", build_report(number := next(self.ids))):
                self.acknowledged.append(number)
            if lease := self.post_with_retry(agent, "/leases", {"subject": "contested"}):
                self.epochs.append(lease["epoch"])
                self.post_with_retry(agent, "/leases/release", {"subject": "contested", "epoch": lease["epoch"]})

    def wait_for_progress(self):
        report_count, lease_count = len(self.acknowledged), len(self.epochs)
        wait_until(lambda: len(self.acknowledged) > report_count + 100 and len(self.epochs) > lease_count + 5)


@contextmanager
def run_verified_load(cordon):
    """Run a FailoverLoad. On exit, assert that acknowledged reports are stored once, epochs are unique and the log
    verifies.
    """
    load, admin_client = FailoverLoad(), cordon.create_tenant("ops", "open")
    with cordon.run_second_server() as url, ThreadPoolExecutor(AGENT_COUNT) as executor:
        agents = [
            ApiClient(url if number % 2 else cordon.url, cordon.add_agent(admin_client, f"a{number}").token)
            for number in range(AGENT_COUNT)
        ]
        workers = [executor.submit(load.run_agent, agent) for agent in agents]
        try:
            yield load
            load.wait_for_progress()
        finally:
            load.stopping.set()
            assert [worker.exception() for worker in workers] == [None] * AGENT_COUNT
    stored_counts = Counter(fact["value"] for fact in admin_client.list_items("/facts"))
    assert set(load.acknowledged) - stored_counts.keys() == set()
    assert max(stored_counts.values()) == 1
    assert max(Counter(load.epochs).values()) == 1
    result = cordon.run_command("verify", "--tenant", "ops")
    assert not result.returncode, result.stderr
