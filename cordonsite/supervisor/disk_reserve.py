"""Keep the embedded database running on a full disk. Redis exits if an AOF append fails, so writes are denied first."""

import os
import shutil
from pathlib import Path

from django.conf import settings

from memory.archive.disk import write_atomically
from memory.storage import connection, disk_space

SPARE_FILE_BYTES = 2 * 1024 * 1024
_GRAPH_WRITES = ("graph.query", "graph.delete")


def release_spare_file() -> None:
    """Delete the spare file if the disk is full, because the server must write a little to start."""
    if shutil.disk_usage((path := _get_spare_file()).parent).free < SPARE_FILE_BYTES // 2:
        path.unlink(missing_ok=True)


def get_start_options() -> list[str]:
    """Return server options that deny all writes until `enforce_reserve` runs, if disk space is short."""
    denied = ["-@write", *(f"-{name}" for name in _GRAPH_WRITES)]
    return (
        ["--user", "default", "on", "nopass", "~*", "&*", "+@all", *denied] if disk_space.get_shortfall_bytes() else []
    )


def enforce_reserve() -> str | None:
    """Advance one non-blocking step towards denying or accepting writes. Return a message on a state change."""
    is_short, is_accepting = disk_space.get_shortfall_bytes() > 0, connection.is_accepting_writes()
    if is_accepting:
        if not is_short:
            if not _get_spare_file().exists():
                write_atomically(_get_spare_file(), [os.urandom(SPARE_FILE_BYTES)])
            return None
        _deny_graph_writes()
        return disk_space.describe_shortage()
    state = connection.execute_command("INFO", "persistence")
    if is_short and state["aof_enabled"]:
        # The task queue and the cache keep writing, so disable the AOF, but only after the last graph write is in it.
        if not _is_graph_write_running():
            connection.execute_command("CONFIG", "SET", "appendonly", "no")
            _deny_graph_writes()
    elif not state["aof_enabled"]:
        if not disk_space.get_shortfall_bytes(is_resuming=True):
            connection.execute_command("CONFIG", "SET", "appendonly", "yes")
    elif not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"]):
        if state["aof_last_bgrewrite_status"] == "ok":
            connection.execute_command("ACL", "SETUSER", "default", "+@all")
            return "There is room on the disk again, and writes are accepted."
        connection.execute_command("CONFIG", "SET", "appendonly", "no")
    return None


def _get_spare_file() -> Path:
    return Path(settings.DATA_DIR, "graph", "spare-space")


def _deny_graph_writes() -> None:
    connection.execute_command("ACL", "SETUSER", "default", "+@all", *(f"-{name}" for name in _GRAPH_WRITES))


def _is_graph_write_running() -> bool:
    return any(
        client["cmd"] in _GRAPH_WRITES and "b" in client["flags"]
        for client in connection.execute_command("CLIENT LIST")
    )
