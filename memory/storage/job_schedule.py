"""Per-job schedules of graphs in Redis, so that idle tenants cost nothing and workers share the active ones.

A writer marks its graph active before it commits, and every job then processes that graph for ACTIVE_WINDOW_MS. After
each run, a job returns the delay until its next one. Losing the schedule is safe: a job without one processes every
graph, and no graph waits longer than MAX_INTERVAL_MS.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from random import uniform
from secrets import token_hex
from typing import Any

from memory.domain.records import MAX_CLOCK_LAG_MS
from memory.storage.connection import execute_command, execute_transaction, get_server_time, is_standalone

ACTIVE_WINDOW_MS = 60_000
"""Longer than a commit can be in flight, so that jobs see the commit even if its writer crashes."""
MAX_INTERVAL_MS = 3_600_000
RETENTION_MS = 24 * MAX_INTERVAL_MS
GRAPHS_PER_BATCH = 25
RETRY_MS = 2_000

type BatchHandler = Callable[[set[str]], Mapping[str, int | None]]
"""Processes a set of graphs. Returns, for each, the delay in milliseconds until its next run, or None if it needs none.
"""

_ACTIVE_GRAPHS_KEY = "cordon:stirred"


def mark_tenant_active(graph: str) -> None:
    """Make every job process `graph` on each run for the next ACTIVE_WINDOW_MS."""
    # A colon marks a derived or shadow graph, which no job processes.
    if ":" not in graph:
        execute_command("ZADD", _ACTIVE_GRAPHS_KEY, "GT", get_server_time() + ACTIVE_WINDOW_MS, graph)


def get_job_delays(job_names: Collection[str]) -> dict[str, int]:
    """Return the milliseconds until `run_due_jobs` has a graph to process, for each job. This writes nothing."""
    commands: list[list[str | int]] = [["TIME"], ["ZRANGE", _ACTIVE_GRAPHS_KEY, -1, -1, "WITHSCORES"]]
    for due_key, last_run_key in map(_format_keys, job_names):
        commands += [["GET", last_run_key], ["ZRANGE", due_key, 0, 0, "WITHSCORES"]]
    (seconds, microseconds), latest_active_entry, *replies = _execute_reads(commands)
    now, delays = seconds * 1000 + microseconds // 1000, {}
    for job_name, last_run_at, first_due_entry in zip(job_names, replies[::2], replies[1::2], strict=True):
        if not _is_schedule_valid(last_run_at, now) or _get_score(latest_active_entry, 0) >= int(last_run_at):
            delays[job_name] = 0
        else:
            delays[job_name] = max(0, _get_score(first_due_entry, now + MAX_INTERVAL_MS) - now)
    return delays


def run_due_jobs(job_name: str, list_all_graphs: Callable[[], Iterable[str]], process_batch: BatchHandler) -> None:
    """Call `process_batch` for all graphs that are due, earliest first. Concurrent calls share the graphs."""
    (due_key, last_run_key), started_at = _format_keys(job_name), get_server_time()
    last_run_at = execute_command("GET", last_run_key)
    active_graphs = (
        execute_command("ZRANGEBYSCORE", _ACTIVE_GRAPHS_KEY, last_run_at, "+inf")
        if _is_schedule_valid(last_run_at, started_at)
        else list_all_graphs()
    )
    execute_transaction(due_key, *_build_schedule_commands(due_key, dict.fromkeys(active_graphs, started_at)))
    execute_command("SET", last_run_key, started_at, "PX", RETENTION_MS)
    execute_command("ZREMRANGEBYSCORE", _ACTIVE_GRAPHS_KEY, "-inf", started_at - RETENTION_MS)
    while entries := execute_command("ZRANGEBYSCORE", due_key, "-inf", started_at, "LIMIT", 0, GRAPHS_PER_BATCH):
        _claim_and_process_batch(due_key, entries, max(get_server_time(), started_at + 1), process_batch)


def _format_keys(job_name: str) -> tuple[str, str]:
    """Return the keys of the job's due times and of the time of its last run."""
    return f"cordon:due:{job_name}", f"cordon:round:{job_name}"


def _is_schedule_valid(last_run_at: str | None, now: int) -> bool:
    """Return False if the schedule is lost, or if the clock has been set back, which makes its due times too late."""
    return last_run_at is not None and int(last_run_at) <= now + MAX_CLOCK_LAG_MS


def _execute_reads(commands: list[list[str | int]]) -> list[Any]:
    """Run `commands` in one round trip, unless their keys may be on different servers."""
    return execute_transaction("", *commands) if is_standalone() else [execute_command(*args) for args in commands]


def _get_score(entry: list[str], default: int) -> int:
    """Return the score in the reply of a one-member ZRANGE WITHSCORES, or `default` if the set is empty."""
    return int(float(entry[1])) if entry else default


def _claim_and_process_batch(due_key: str, entries: list[str], now: int, process_batch: BatchHandler) -> None:
    """Claim `entries` with ZREM and process them. Add retry entries at `now + RETRY_MS` in case this worker crashes or
    stalls.
    """
    graphs, claim_id = [entry.split()[0] for entry in entries], token_hex(4)
    retry_entries = {f"{graph} {claim_id}": now + RETRY_MS for graph in graphs}
    *removed_counts, _ = execute_transaction(
        due_key, *(["ZREM", due_key, entry] for entry in entries), *_build_schedule_commands(due_key, retry_entries)
    )
    delays = process_batch({graph for graph, is_claimed in zip(graphs, removed_counts, strict=True) if is_claimed})
    next_run_times = {graph: now + _limit_delay(delay_ms) for graph, delay_ms in delays.items()}
    execute_transaction(due_key, ["ZREM", due_key, *retry_entries], *_build_schedule_commands(due_key, next_run_times))


def _build_schedule_commands(due_key: str, due_times: Mapping[str, int]) -> list[list[str | int]]:
    """Build a ZADD that only moves due times earlier, so that a stalled run cannot postpone a later run's entry."""
    arguments: list[str | int] = [argument for entry, due_at in due_times.items() for argument in (due_at, entry)]
    return [["ZADD", due_key, "LT", *arguments]] if arguments else []


def _limit_delay(delay_ms: int | None) -> int:
    # Add jitter, so that idle tenants do not all become due at once.
    max_delay_ms = round(uniform(0.5, 1) * MAX_INTERVAL_MS)
    return max_delay_ms if delay_ms is None else min(delay_ms, max_delay_ms)
