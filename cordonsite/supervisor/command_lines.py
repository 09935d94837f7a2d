"""Command lines for the web, worker and beat processes."""

import os
import sys
from pathlib import Path

# Must exceed a proxy's idle timeout, or the proxy could send a request on a connection that is closing.
KEEP_ALIVE_SECONDS = 130

_PYTHON = [sys.executable, "-m"]
_CELERY = [*_PYTHON, "celery", "--quiet", "--app", "cordonsite.celery", "--skip-checks"]


def build_environment() -> dict[str, str]:
    """Return the environment with absolute paths. Children run in BASE_DIR, so that they import no user package."""
    paths = ("CORDON_DATA_DIR", "CORDON_ARCHIVE_DIR")
    return os.environ | {
        name: str(Path(path).expanduser().resolve()) for name in paths if (path := os.environ.get(name))
    }


def build_web_command(host: str, port: int, graceful_shutdown_seconds: int) -> list[str]:
    return [
        *(*_PYTHON, "uvicorn", "cordonsite.asgi:application", "--host", host, "--port", str(port)),
        *("--log-level", "warning", "--no-access-log", "--no-server-header", "--lifespan", "on"),
        *("--timeout-graceful-shutdown", str(graceful_shutdown_seconds)),
        *("--timeout-keep-alive", str(KEEP_ALIVE_SECONDS)),
        *("--ws-max-size", "4096", "--ws-per-message-deflate", "false"),
    ]


def add_preload(command: list[str]) -> list[str]:
    """Return a variant of `command` that imports its code, and then waits for standard input to close."""
    return [*_PYTHON, "cordonsite.supervisor.preload", *command[len(_PYTHON) :]]


def build_worker_command() -> list[str]:
    return [*_PYTHON, "cordonsite.worker"]


def build_beat_command() -> list[str]:
    # The schedule is fixed, so this scheduler keeps no state file.
    return [*_CELERY, "beat", "--scheduler", "cordonsite.scheduler:Scheduler"]
