"""Records when the server was unreachable, so that its own outage is not counted as the teams' silence.

The same heartbeat detects when the clock is set back.
"""

from memory.domain.records import MAX_CLOCK_LAG_MS
from memory.storage.connection import execute_command, get_server_time

OUTAGE_THRESHOLD_MS = 3000
MAX_STORED_OUTAGES = 20

_LAST_HEARTBEAT_KEY = "cordon:reachable"
_OUTAGES_KEY = "cordon:outages"
_SETBACK_KEY = "cordon:clock-setback"


def record_heartbeat() -> None:
    """Record that the server is reachable, and any outage that has just ended. Each web process calls this every
    second.
    """
    now, last_heartbeat_at = _read_times()
    if last_heartbeat_at > now + MAX_CLOCK_LAG_MS:
        record_setback(now, last_heartbeat_at)
    for start, end in _list_ongoing_outages(now, last_heartbeat_at):
        execute_command("LPUSH", _OUTAGES_KEY, f"{start} {end}")
        execute_command("LTRIM", _OUTAGES_KEY, 0, MAX_STORED_OUTAGES - 1)
    execute_command("SET", _LAST_HEARTBEAT_KEY, now)


def record_setback(at: int, previous_at: int) -> None:
    """Record that the clock went back from `previous_at` to `at`. The jump ahead before it was not an outage."""
    execute_command("SET", _SETBACK_KEY, f"{at} {previous_at}")
    for entry in execute_command("LRANGE", _OUTAGES_KEY, 0, -1):
        if int(entry.split()[1]) > at:
            execute_command("LREM", _OUTAGES_KEY, 0, entry)


def get_last_setback() -> tuple[int, int] | None:
    """Return the `at` and `previous_at` of the latest setback."""
    at, _, previous_at = (execute_command("GET", _SETBACK_KEY) or "").partition(" ")
    return (int(at), int(previous_at)) if at else None


def list_outages() -> list[tuple[int, int]]:
    """Return the (start, end) times of recent outages, including one in progress."""
    # In this order, an outage that ends between the two reads is returned twice rather than missed.
    now, last_heartbeat_at = _read_times()
    past_outages = (entry.split() for entry in execute_command("LRANGE", _OUTAGES_KEY, 0, -1))
    return [
        (int(start), int(end)) for start, end in past_outages if int(end) <= now + MAX_CLOCK_LAG_MS
    ] + _list_ongoing_outages(now, last_heartbeat_at)


def _read_times() -> tuple[int, int]:
    """Return the server's time, and that of the last heartbeat."""
    now = get_server_time()
    return now, int(execute_command("GET", _LAST_HEARTBEAT_KEY) or now)


def _list_ongoing_outages(now: int, last_heartbeat_at: int) -> list[tuple[int, int]]:
    return [(last_heartbeat_at, now)] if now - last_heartbeat_at > OUTAGE_THRESHOLD_MS else []
