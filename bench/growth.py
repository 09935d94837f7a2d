"""Benchmark call latency, interleaved across tenants of several sizes, and memory use while populating them."""

import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack

from bench.browser import sign_in
from bench.call_timer import CallTimer
from bench.measurement import Target, print_table
from bench.seed_data import FACTS_PER_SUBJECT, SeededTenant
from bench.server import connect_database, get_resident_mb, start_server, wait_until_archived
from tests.support.instance import ROOT, CordonInstance

ROUNDS, UNREAD_WRITE_COUNT, OPEN_ITEM_COUNT, MAX_GROWTH_FACTOR = 25, 300, 30, 1.5


def run_benchmark(sizes: list[int]) -> Iterator[Target]:
    with start_server() as instance:
        tenants = [SeededTenant(instance, f"t{fact_count}", fact_count // FACTS_PER_SUBJECT) for fact_count in sizes]
        for tenant, fact_count in zip(tenants[:-1], sizes, strict=False):
            tenant.populate(fact_count, OPEN_ITEM_COUNT)
        yield from _measure_memory_while_populating(instance, tenants[-1], sizes[-1])
        yield from compare_latencies(instance, tenants, sizes)
        smaller_peak_mb, larger_peak_mb = (
            _measure_rebuild_peak_mb(instance, tenant) for tenant in (tenants[len(sizes) // 2], tenants[-1])
        )
        reference_name = f"of {sizes[len(sizes) // 2]:,}"
        yield Target(
            f"Memory of rebuilding {sizes[-1]:,} facts",
            "MB",
            larger_peak_mb,
            "most",
            smaller_peak_mb,
            MAX_GROWTH_FACTOR,
            reference_name,
        )


def compare_latencies(instance: CordonInstance, tenants: list[SeededTenant], sizes: list[int]) -> Iterator[Target]:
    browser = sign_in(instance)
    with ExitStack() as stack:
        timers = [CallTimer(instance, tenant, browser, stack) for tenant in tenants]
        for timer in timers * UNREAD_WRITE_COUNT:
            timer.time_post("report, with nobody reading", timer.agent, "/reports", **timer.build_report())
        for timer in timers:
            # The brief lists every change since its reader's last takeover, so record a takeover first.
            form_data = {"version": timer.agent.get_json("/me")["seq"]}
            browser.post(f"/t/{timer.tenant.slug}/brief/take/", data=form_data).raise_for_status()
        for step in (
            CallTimer.time_writes,
            CallTimer.time_reads,
            CallTimer.time_mcp_and_client,
            CallTimer.time_pages,
        ) * ROUNDS + (CallTimer.time_command,) * 3:
            for timer in timers:
                step(timer)
    medians = {
        name: [statistics.median(timer.durations_ms[name]) for timer in timers] for name in timers[0].durations_ms
    }
    growth = {name: times[-1] / times[0] for name, times in medians.items()}
    headings = ["Median ms", *(f"{fact_count:,} facts" for fact_count in sizes), "Growth"]
    print_table(headings, ([name, *times, f"{growth[name]:.2f}"] for name, times in medians.items()))
    yield Target("Growth of the middle call", "×", statistics.median(growth.values()), "most", MAX_GROWTH_FACTOR)
    worst_call = max(growth, key=growth.__getitem__)
    yield Target(f"Growth of the worst ({worst_call})", "×", growth[worst_call], "most", MAX_GROWTH_FACTOR)


def _measure_rebuild_peak_mb(instance: CordonInstance, tenant: SeededTenant) -> float:
    command, peak = [sys.executable, str(ROOT / "manage.py"), "rebuild", "--tenant", tenant.slug], 0.0
    with subprocess.Popen(command, env=instance.environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, get_resident_mb(process.pid))
            time.sleep(0.2)
    if process.returncode:
        raise RuntimeError(f"rebuild --tenant {tenant.slug} exited with status {process.returncode}")
    return peak


def _measure_memory_while_populating(
    instance: CordonInstance, tenant: SeededTenant, fact_count: int
) -> Iterator[Target]:
    """Compare peak memory in the last quarter of the run with the second quarter. The first includes cache warm-up."""
    processes, populated = {name: instance.get_child_pids()[name] for name in ("web", "worker")}, threading.Event()
    samples: dict[str, list[float]] = {name: [] for name in processes}

    def sample_memory() -> None:
        while not populated.wait(0.2):
            for name, pid in processes.items():
                samples[name].append(get_resident_mb(pid))

    bytes_before = connect_database(instance).info("memory")["used_memory"]
    threading.Thread(target=sample_memory, daemon=True).start()
    tenant.populate(fact_count, OPEN_ITEM_COUNT)
    populated.set()
    wait_until_archived(instance, tenant.admin_client, tenant.slug)
    yield Target(
        "Database for a report",
        "bytes",
        (connect_database(instance).info("memory")["used_memory"] - bytes_before) / fact_count,
        "most",
        3000,
    )
    for name, samples_mb in samples.items():
        quarter = len(samples_mb) // 4
        early_mb, late_mb = max(samples_mb[quarter : 2 * quarter + 1]), max(samples_mb[-quarter - 1 :])
        yield Target(
            f"Memory of the {name} process, late in {fact_count:,} writes",
            "MB",
            late_mb,
            "most",
            early_mb,
            1.1,
            "earlier",
        )
