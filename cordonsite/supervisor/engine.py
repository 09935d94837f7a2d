"""Start and stop the embedded FalkorDB server."""

import fcntl
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from django.conf import settings
from django.core.management import CommandError

from cordonsite.supervisor import binaries, disk_reserve
from cordonsite.supervisor.load_progress import report_load_progress
from cordonsite.supervisor.process import SupervisedProcess, stop_processes
from memory.domain.errors import UnavailableError
from memory.services import health
from memory.storage.matrix_flush import FLUSH_THRESHOLD

LOCK_TIMEOUT_SECONDS = 60

_PACKAGES = {"libgomp": "libgomp1", "libssl": "libssl3", "libcrypto": "libssl3", "libstdc++": "libstdc++6"}


@contextmanager
def run_engine(
    *, allow_shared: bool, print_progress: Callable[[str], None] | None = None
) -> Iterator[SupervisedProcess | None]:
    """Ensure that FalkorDB is reachable inside the block. Yield its process if this call started it, otherwise None.

    With `allow_shared`, use a server that is already running on this data directory.
    """
    if settings.ENGINE_SOCKET is None:
        if not _is_engine_reachable():
            raise CommandError("The FalkorDB server in CORDON_FALKORDB_URL does not answer.")
        yield None
        return
    # The server inherits this lock, so two servers never share the files, even if the supervisor crashes.
    with (settings.DATA_DIR / "engine.lock").open("w") as lock:
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while not try_lock(lock):
            if allow_shared and _is_engine_reachable():
                yield None
                return
            if time.monotonic() > deadline:
                raise CommandError(f"Another process is using the database in {settings.DATA_DIR}.")
            time.sleep(0.1)
        engine = SupervisedProcess("database", prepare_command(), get_log_path("database"), pass_fds=[lock.fileno()])
        try:
            with report_load_progress(print_progress) if print_progress else nullcontext():
                while not _is_engine_reachable():
                    if not engine.is_running:
                        raise CommandError(explain_failure(get_log_path("database").read_text(errors="replace")))
                    time.sleep(0.02)
            disk_reserve.enforce_reserve()
            yield engine
        finally:
            stop_processes(engine)


def explain_failure(log: str) -> str:
    last_lines = "\n".join(log.splitlines()[-6:])
    if missing := re.search(r"((lib[\w+]+)[\w.]*): cannot open shared object file", last_lines):
        package = _PACKAGES.get(missing[2])
        install_hint = f" On Debian or Ubuntu: sudo apt-get install {package}" if package else ""
        return f"FalkorDB needs the system library {missing[1]}, which is missing.{install_hint}"
    if shortage := health.describe_disk_shortage():
        return f"FalkorDB did not start. {shortage}"
    return f"FalkorDB did not start. If its files are damaged, see docs/durability.md. Its log ends:\n{last_lines}"


def get_log_path(name: str) -> Path:
    directory: Path = settings.DATA_DIR / "logs"
    directory.mkdir(exist_ok=True)
    return directory / f"{name}.log"


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def prepare_command() -> list[str]:
    directory = settings.DATA_DIR / "graph"
    directory.mkdir(mode=0o700, exist_ok=True)
    disk_reserve.release_spare_file()
    return [
        binaries.get_server_path(),
        *("--port", "0", "--unixsocket", str(settings.ENGINE_SOCKET), "--unixsocketperm", "600"),
        *("--dir", str(directory), "--save", "", "--appendonly", "yes", "--appendfsync", "always"),
        *disk_reserve.get_start_options(),
        # The slow log and CMD_INFO would retain user text.
        *("--slowlog-log-slower-than", "-1"),
        # Housekeeping runs this many times a second. The default of 10 doubles its share of an idle server's CPU time.
        *("--hz", "5"),
        *("--loadmodule", settings.FALKORDB_MODULE or binaries.get_module_path(), "CMD_INFO", "no"),
        # Append each write's effects to the AOF instead of its query, so that loading never re-runs a query.
        *("EFFECTS_THRESHOLD", "0"),
        *("CACHE_SIZE", "128", "DELTA_MAX_PENDING_CHANGES", str(FLUSH_THRESHOLD)),
    ]


def _is_engine_reachable() -> bool:
    try:
        health.check_engine()
    except UnavailableError:
        return False
    return True
