"""Health checks and heartbeats for the database, disk, clock, worker and log shipping."""

from datetime import UTC

from django.core.cache import cache

from memory.services.formatting import format_duration, format_timestamp
from memory.storage import connection, disk_space, engine, job_schedule, outage_tracker

HEARTBEAT_TTL_SECONDS = 8
MAX_STALLED_CHECKS = 4
MIN_CLOCK_WARNING_MS = 10 * 60_000
MAX_CLOCK_WARNING_MS = 24 * 3_600_000

_WORKER_ALIVE_KEY = "worker-alive"
_STALLED_CHECKS_KEY = "stalled-shipping-checks"


def check_engine() -> None:
    """Raise UnavailableError unless the graph database is up and has loaded its data."""
    connection.execute_command("PING")


def get_disk_warning() -> str | None:
    return None if connection.is_accepting_writes() else disk_space.describe_shortage()


def describe_disk_shortage() -> str | None:
    """Return a low-disk-space message, or None. Unlike `get_disk_warning`, this does not query the database."""
    return disk_space.describe_shortage() if disk_space.get_shortfall_bytes() else None


def mark_reachable() -> None:
    outage_tracker.record_heartbeat()


def get_clock_warning() -> str | None:
    """Describe the latest clock setback. The warning lasts as long as the setback, clamped to 10 min to 24 h."""
    if (setback := outage_tracker.get_last_setback()) is None:
        return None
    at, previous_at = setback
    if (
        not 0
        <= connection.get_server_time() - at
        <= min(max(previous_at - at, MIN_CLOCK_WARNING_MS), MAX_CLOCK_WARNING_MS)
    ):
        return None
    # Round to minutes, since a setback is detected up to a second late.
    skew = format_duration(round((previous_at - at) / 60_000) * 60_000 or previous_at - at)
    return (
        f"The server's clock was set back by {skew} at {format_timestamp(at, UTC)}. "
        "Times recorded just before that may be too late, and leases and approvals may have expired early."
    )


def wake_worker(graph: str) -> None:
    """Schedule background jobs for `graph` after a change that is not recorded in its log."""
    job_schedule.mark_tenant_active(graph)


def mark_worker_alive() -> None:
    cache.set(_WORKER_ALIVE_KEY, True, HEARTBEAT_TTL_SECONDS)


def is_worker_alive() -> bool:
    return bool(cache.get(_WORKER_ALIVE_KEY))


def mark_unarchived(graph: str) -> None:
    cache.set(f"unarchived:{graph}", True, HEARTBEAT_TTL_SECONDS)


def reset_shipping_stall() -> None:
    cache.delete(_STALLED_CHECKS_KEY)


def record_shipping_check() -> bool:
    """Count a check since log shipping last made progress, and return whether there are over MAX_STALLED_CHECKS.

    Unlike an expired heartbeat, a count does not report a stall after a worker outage or a clock jump.
    """
    check_count: int = cache.get(_STALLED_CHECKS_KEY, 0) + 1
    cache.set(_STALLED_CHECKS_KEY, check_count, HEARTBEAT_TTL_SECONDS)
    return check_count > MAX_STALLED_CHECKS


def is_unarchived(graph: str) -> bool:
    values = cache.get_many([graph_key := f"unarchived:{graph}", _STALLED_CHECKS_KEY])
    return graph_key in values or values.get(_STALLED_CHECKS_KEY, 0) > MAX_STALLED_CHECKS


def list_unsafe_engine_settings() -> list[str]:
    return engine.list_unsafe_settings()


def is_engine_standalone() -> bool:
    return connection.is_standalone()
