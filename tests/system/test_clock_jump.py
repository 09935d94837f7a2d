"""Run all processes on a system clock that jumps an hour ahead and is then set back."""

import time
from datetime import UTC, datetime

import httpx
import pytest

from tests.support.instance import CordonInstance, wait_until
from tests.support.offset_clock import OffsetClock
from tests.support.webhook_receiver import run_webhook_receiver

pytestmark = pytest.mark.long

POLICY = """
[roles.team]
[leases]
red_seconds = 4
[predicates.count]
type = "integer"
"""


def count_archived_bytes(directory):
    return sum(path.stat().st_size for path in (directory / "data" / "archive").glob("other*/*"))


def test_timers_jobs_and_reports_work_after_a_clock_jump(tmp_path):
    clock = OffsetClock(tmp_path)
    environment = clock.environment | {"CORDON_ALLOW_PRIVATE_WEBHOOKS": "1"}
    with run_webhook_receiver() as webhook, CordonInstance(tmp_path, "--no-demo", **environment) as cordon:
        admin_client, other_admin_client = cordon.create_tenant("flood", POLICY), cordon.create_tenant("other", "open")
        lead = cordon.add_agent(admin_client, "lead")
        admin_client.post_json("/targets", address=webhook.url)
        wait_until(lambda: count_archived_bytes(tmp_path))

        clock.set_offset(3600)
        lead.send_claim("C-5", "count", 0)
        # Long enough for the scheduler and every job to run at the wrong time.
        time.sleep(4)
        lead.acquire_lease("C-5")
        clock.set_offset(0)

        wait_until(lambda: httpx.get(f"{cordon.url}/api/v1/health").json()["status"] == "clock_skew")
        wait_until(lambda: webhook.requests)
        assert [alert["kind"] for alert in admin_client.list_items("/alerts")] == ["silent"]
        assert lead.send_claim("C-5", "count", 2, observed_at=datetime.now(UTC).isoformat())["status"] == "active"

        archived_bytes = count_archived_bytes(tmp_path)
        cordon.add_agent(other_admin_client, "agent")
        wait_until(lambda: count_archived_bytes(tmp_path) > archived_bytes)
        cordon.run_checked("verify", "--tenant", "flood")
