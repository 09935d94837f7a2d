"""Benchmark the CPU use of an idle server, and the time that a server with many facts takes to start."""

import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.measurement import Target, print_table
from bench.seed_data import FACTS_PER_SUBJECT, SeededTenant
from bench.server import RATE_LIMITS, start_server, wait_until_archived, wait_until_indexed
from memory.storage.job_schedule import ACTIVE_WINDOW_MS
from tests.support.instance import CordonInstance

IDLE_TENANT_COUNT, IDLE_WINDOW_SECONDS, MAX_IDLE_PERCENT = 3, 60, 2
FACT_COUNT, QUIET_SECONDS, MAX_START_SECONDS = 300_000, 20, 10


def run_benchmark() -> Iterator[Target]:
    yield _measure_idle_cpu()
    yield from _measure_starts()


def _measure_idle_cpu() -> Target:
    with start_server() as instance:
        for index in range(IDLE_TENANT_COUNT):
            instance.add_agent(instance.create_tenant(f"t{index}", "rescue"), "team").acquire_lease("site")
        time.sleep(ACTIVE_WINDOW_MS / 1000 + 2)
        pids = {"supervisor": instance.process.pid} | instance.get_child_pids()
        seconds_before = {name: _get_cpu_seconds(pid) for name, pid in pids.items()}
        time.sleep(IDLE_WINDOW_SECONDS)
        percentages = {
            name: (_get_cpu_seconds(pid) - seconds_before[name]) / IDLE_WINDOW_SECONDS * 100
            for name, pid in pids.items()
        }
    print_table(["Idle process", "% of a core"], percentages.items())
    return Target("CPU use of an idle server", "% of a core", sum(percentages.values()), "most", MAX_IDLE_PERCENT)


def _get_cpu_seconds(pid: int) -> float:
    """Return the user and system time of all threads of `pid`. This needs Linux."""
    user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def _measure_starts() -> Iterator[Target]:
    with TemporaryDirectory() as directory:
        instance = CordonInstance(Path(directory), "--no-demo", **RATE_LIMITS)
        with instance:
            tenant = SeededTenant(instance, "large", FACT_COUNT // FACTS_PER_SUBJECT)
            tenant.populate(FACT_COUNT, open_item_count=0)
            wait_until_archived(instance, tenant.admin_client, tenant.slug)
            wait_until_indexed(tenant.admin_client)
            time.sleep(QUIET_SECONDS)
            _kill_instance(instance)
        for previous_stop in ("kill -9", "a clean stop"):
            started_at = time.perf_counter()
            with instance:
                seconds = time.perf_counter() - started_at
            yield Target(
                f"Start with {FACT_COUNT:,} facts, after {previous_stop}", "s", seconds, "most", MAX_START_SECONDS
            )


def _kill_instance(instance: CordonInstance) -> None:
    child_pids = instance.get_child_pids().values()
    # A suspended supervisor cannot restart its children, and they get no SIGTERM from its exit.
    instance.process.send_signal(signal.SIGSTOP)
    for pid in child_pids:
        os.kill(pid, signal.SIGKILL)
    instance.process.kill()
