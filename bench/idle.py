"""Benchmark the periodic tasks with 10 and 1,000 idle tenants, and archive lag with all 1,000 active.

Each tenant has one lease that is far from overdue.
"""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median

from celery import current_app
from django.conf import settings

from bench.measurement import Target, measure_median_ms, measure_ms, print_table
from cordonsite.supervisor import command_lines
from cordonsite.supervisor.base import run_migrations
from cordonsite.supervisor.engine import run_engine
from memory.accounts import accounts
from memory.accounts.models import Shipped, Tenant
from memory.domain.leases import rules as lease_rules
from memory.domain.sources import rules as source_rules
from memory.services import tenants
from memory.storage import connection
from memory.storage.job_schedule import ACTIVE_WINDOW_MS, mark_tenant_active
from tests.support.instance import wait_until

SMALL_TENANT_COUNT, LARGE_TENANT_COUNT, ACTIVE_TENANT_COUNT = 10, 1000, 100
LAG_SAMPLE_COUNT = 20


def run_benchmark() -> Iterator[Target]:
    current_app.loader.import_default_modules()

    def run_periodic_tasks() -> None:
        for name in settings.CELERY_BEAT_SCHEDULE:
            current_app.tasks[name]()

    def measure_periodic_tasks(tenant_count: int) -> float:
        for index in range(Tenant.objects.count(), tenant_count):
            accounts.create_tenant(tenant := Tenant(slug=f"t{index}"), tenants.read_built_in_policy("rescue"), "chief")
            tenant.build_caller("chief", "admin").commit(source_rules.register_agent, "team", "team")
            tenant.build_caller("team", "agent").commit(lease_rules.acquire_lease, "site", "lead", None)
        time.sleep(ACTIVE_WINDOW_MS / 1000)
        run_periodic_tasks()
        return measure_median_ms(run_periodic_tasks, 50)

    with run_engine(allow_shared=False):
        run_migrations()
        small_ms, memory_before = (
            measure_periodic_tasks(SMALL_TENANT_COUNT),
            connection.execute_command("INFO", "memory"),
        )
        large_ms, memory_after = (
            measure_periodic_tasks(LARGE_TENANT_COUNT),
            connection.execute_command("INFO", "memory"),
        )
        for graph in Tenant.objects.values_list("graph", flat=True)[:ACTIVE_TENANT_COUNT]:
            mark_tenant_active(graph)
        ms_per_active_tenant = (measure_median_ms(run_periodic_tasks, 5) - large_ms) / ACTIVE_TENANT_COUNT
        lags = {worker_count: _measure_archive_lags(worker_count) for worker_count in (1, 2)}
    kb_per_tenant = [
        (memory_after[name] - memory_before[name]) / (LARGE_TENANT_COUNT - SMALL_TENANT_COUNT) / 1000
        for name in ("used_memory", "used_memory_rss")
    ]
    print_table(
        ["kB allocated for an idle tenant", "kB resident", "ms a second for an active one"],
        [[*kb_per_tenant, ms_per_active_tenant]],
    )
    print_table(
        [f"Workers, for {LARGE_TENANT_COUNT:,} active tenants", "From a write to the archive, median ms", "Longest"],
        [[worker_count, median(times), max(times)] for worker_count, times in lags.items()],
    )
    yield Target(
        f"A second's background work among {LARGE_TENANT_COUNT:,} idle tenants",
        "ms",
        large_ms,
        "most",
        small_ms,
        1.5,
        f"among {SMALL_TENANT_COUNT}",
    )


def _measure_archive_lags(worker_count: int) -> list[float]:
    all_tenants = list(Tenant.objects.filter(slug__regex=r"^t\d+$"))
    lags = []
    with ExitStack() as stack:
        for command in [command_lines.build_beat_command(), *[command_lines.build_worker_command()] * worker_count]:
            process = stack.enter_context(subprocess.Popen(command, cwd=settings.BASE_DIR))
            stack.callback(process.terminate)
        for tenant in all_tenants[:: len(all_tenants) // LAG_SAMPLE_COUNT]:
            for active_tenant in all_tenants:
                mark_tenant_active(active_tenant.graph)
            tenant.build_caller("chief", "admin").commit(source_rules.register_agent, f"team{worker_count}", "team")
            archived = Shipped.objects.filter(graph=tenant.graph, seq=tenant.build_caller().create_reader().seq)
            lags.append(measure_ms(partial(wait_until, archived.exists, 600)))
    # Discard the first sample, which includes process start-up time.
    return lags[1:]
