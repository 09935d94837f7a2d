"""Periodic maintenance of the embedded database: its disk reserve and the length of its append-only file."""

import time
from contextlib import suppress
from math import inf

from redis import RedisError

from cordonsite.supervisor import disk_reserve
from cordonsite.supervisor.engine import prepare_command
from cordonsite.supervisor.process import SupervisedProcess
from memory.domain.errors import UnavailableError
from memory.storage import connection, disk_space

CHECK_INTERVAL_SECONDS = 5
MAX_QUIET_GROWTH_BYTES = 250_000
MIN_TAIL_BYTES = 8_000_000
MAX_TAIL_FRACTION = 1 / 8


class EngineMonitor:
    def __init__(self, engine: SupervisedProcess) -> None:
        self._engine = engine
        self._next_check_at = -inf
        self._aof_size = 0

    def poll(self) -> str | None:
        """Return a message if writes have just been denied or accepted again.

        While there is enough disk space, this queries the database only every CHECK_INTERVAL_SECONDS.
        """
        if not self._engine.is_running:
            self._engine.command, self._next_check_at = prepare_command(), -inf
            return None
        message = None
        with suppress(UnavailableError, OSError, RedisError):
            if time.monotonic() >= self._next_check_at or disk_space.get_shortfall_bytes():
                self._next_check_at = -inf
                message = disk_reserve.enforce_reserve()
                if connection.is_accepting_writes():
                    self._next_check_at = time.monotonic() + CHECK_INTERVAL_SECONDS
                    self._rewrite_aof_if_due()
        return message

    def _rewrite_aof_if_due(self) -> None:
        """Fold a long tail of writes into the snapshot, which loads faster, once the writes have subsided.

        Redis does so by itself only when the tail is as large as the snapshot.
        """
        state = connection.execute_command("INFO", "persistence")
        previous_size, self._aof_size = self._aof_size, state["aof_current_size"]
        if (
            self._aof_size - state["aof_base_size"] > max(MIN_TAIL_BYTES, state["aof_base_size"] * MAX_TAIL_FRACTION)
            and self._aof_size - previous_size <= MAX_QUIET_GROWTH_BYTES
            and not state["aof_rewrite_in_progress"]
            and state["aof_last_bgrewrite_status"] == "ok"
            and not disk_space.get_shortfall_bytes(is_resuming=True)
        ):
            connection.execute_command("BGREWRITEAOF")
