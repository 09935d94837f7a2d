"""A child process that is restarted when it exits, and terminated when its parent dies."""

import ctypes
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from django.conf import settings

from cordonsite.supervisor import command_lines

STOP_TIMEOUT_SECONDS = 15
MIN_STABLE_UPTIME_SECONDS = 30
MAX_BACKOFF_SECONDS = 10

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def _set_parent_death_signal() -> None:
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class SupervisedProcess:
    """Output goes to `log_path`, or to the parent's stdout. The child inherits the descriptors in `pass_fds`.

    If `is_held`, its standard input stays open until `release` is called. A restarted child is never held.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        log_path: Path | None = None,
        pass_fds: Sequence[int] = (),
        *,
        is_held: bool = False,
    ) -> None:
        self.name, self.command, self.log_path, self.pass_fds = name, command, log_path, pass_fds
        self._backoff_seconds = 0.0
        self._restart_at: float | None = None
        self._start(stdin=subprocess.PIPE if is_held else subprocess.DEVNULL)

    def release(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def restart_if_exited(self) -> str | None:
        """Restart the process if it has exited, with exponential backoff in a crash loop. Return a message, if any."""
        if self.is_running:
            return None
        now = time.monotonic()
        if self._restart_at is None:
            is_crash_loop = now - self._started < MIN_STABLE_UPTIME_SECONDS
            self._restart_at = now + (self._backoff_seconds if is_crash_loop else 0)
            self._backoff_seconds = (
                min(max(0.5, self._backoff_seconds * 2), MAX_BACKOFF_SECONDS) if is_crash_loop else 0
            )
            log_hint = f" Its log is {self.log_path}." if self.log_path else ""
            return f"The {self.name} stopped (exit {self.process.returncode}) and is being started again.{log_hint}"
        if now >= self._restart_at:
            self._start()
        return None

    def _start(self, stdin: int = subprocess.DEVNULL) -> None:
        self._started, self._restart_at = time.monotonic(), None
        with ExitStack() as files:
            output = files.enter_context(self.log_path.open("ab")) if self.log_path else None
            # A new session shields the child from Ctrl-C, so that the parent controls the shutdown order.
            self.process = subprocess.Popen(
                self.command,
                env=command_lines.build_environment(),
                cwd=settings.BASE_DIR,
                stdin=stdin,
                stdout=output,
                stderr=output,
                pass_fds=self.pass_fds,
                start_new_session=True,
                preexec_fn=_set_parent_death_signal,  # noqa: PLW1509
            )


def stop_processes(*children: SupervisedProcess) -> None:
    for child in children:
        child.process.terminate()
    for child in children:
        try:
            child.process.wait(STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            child.process.kill()
            child.process.wait()
