"""Run `manage.py up` as a subprocess with its own data directory, for black-box tests and benchmarks."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import httpx

from tests.support.api_client import ApiClient

ROOT = Path(__file__).parents[2]


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until[T](condition: Callable[[], T], timeout_seconds: float = 60) -> T:
    """Poll `condition` and return its first truthy result. Raise TimeoutError after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition is still false after {timeout_seconds} seconds")
        time.sleep(0.05)
    return result


def is_healthy(url: str) -> bool:
    try:
        return httpx.get(f"{url}/api/v1/health").is_success
    except httpx.TransportError:
        return False


@contextmanager
def suspend_processes(*pids: int) -> Iterator[None]:
    """Stop the processes `pids` with SIGSTOP for the duration of the block."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


class CordonInstance:
    """A Cordon installation in `directory`. As a context manager, it runs `up` with `options`."""

    def __init__(self, directory: Path, *options: str, **environment: str) -> None:
        self.directory, self.options, self.port = directory, options, find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("CORDON_", "DJANGO_"))}
        self.environment = inherited | {"CORDON_DATA_DIR": str(directory / "data")} | environment
        # Arguments placed before every command, to run it in another namespace.
        self.command_prefix: list[str] = []
        self._is_running = False
        self._command_runner: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        with (self.directory / "up.log").open("w") as log:
            command = [sys.executable, str(ROOT / "manage.py"), "up", "--port", str(self.port), *self.options]
            self.process = subprocess.Popen(self.command_prefix + command, env=self.environment, stdout=log, stderr=log)
        try:
            wait_until(lambda: "is running at" in self.output or self.process.poll() is not None)
        except TimeoutError:
            # Otherwise it would keep running, and slow every later test.
            self.process.terminate()
            raise
        if self.process.poll() is not None:
            raise RuntimeError(self.output)
        self._is_running = True
        return self

    def __exit__(self, *_: object) -> None:
        if self._command_runner:
            self._command_runner.communicate()
        self._is_running, self._command_runner = False, None
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)

    @property
    def output(self) -> str:
        return (self.directory / "up.log").read_text()

    @property
    def password(self) -> str:
        return str(re.findall(r"Password: (\S+)", self.output)[0])

    def get_child_pids(self) -> dict[str, int]:
        """Return the process ids of the database, web server, worker and scheduler, by name."""
        command = ["ps", "-A", "-ww", "-o", "ppid=,pid=,args="]
        rows = (line.split(None, 2) for line in subprocess.check_output(command, text=True).splitlines())
        pid_by_command = {args: int(pid) for parent, pid, args in rows if int(parent) == self.process.pid}
        command_patterns = {
            "database": "redis-server",
            "web": "uvicorn",
            "worker": "cordonsite.worker",
            "scheduler": " beat ",
        }
        return {
            name: pid
            for name, pattern in command_patterns.items()
            for args, pid in pid_by_command.items()
            if pattern in args
        }

    @contextmanager
    def run_second_server(self) -> Iterator[str]:
        """Start another web process on the same data, and yield its URL."""
        port = find_free_port()
        command = [sys.executable, "-m", "uvicorn", "cordonsite.asgi:application", "--port", str(port)]
        with subprocess.Popen([*command, "--log-level", "error"], cwd=ROOT, env=self.environment) as process:
            try:
                wait_until(lambda: is_healthy(f"http://127.0.0.1:{port}"))
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()

    def run_command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [*self.command_prefix, sys.executable, str(ROOT / "manage.py"), *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False, timeout=600)

    def run_checked(self, *arguments: str) -> str:
        """Run a management command and return its stdout, raising on failure.

        While the instance is running, all commands share one process.
        """
        if not self._is_running:
            (result := self.run_command(*arguments)).check_returncode()
            return result.stdout
        self._command_runner = self._command_runner or subprocess.Popen(
            [*self.command_prefix, sys.executable, "-m", "tests.support.command_runner"],
            cwd=ROOT,
            env=self.environment | {"DJANGO_SETTINGS_MODULE": "cordonsite.settings"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._command_runner.stdin
        assert self._command_runner.stdout
        print(json.dumps(arguments), file=self._command_runner.stdin, flush=True)
        succeeded, output = json.loads(self._command_runner.stdout.readline())
        if not succeeded:
            raise RuntimeError(output)
        return str(output)

    def create_tenant(self, slug: str, policy: str) -> ApiClient:
        """Create a tenant from `policy` (a built-in policy name or TOML), and return its admin's client."""
        if "=" in policy:
            (self.directory / "policy.toml").write_text(policy)
            policy = str(self.directory / "policy.toml")
        self.run_checked("create_tenant", slug, "--policy", policy)
        return self.create_operator("chief", slug, "admin")

    def create_operator(self, name: str, slug: str, role: str) -> ApiClient:
        output = self.run_checked("create_operator", name, "--tenant", slug, "--role", role, "--token")
        return ApiClient(self.url, output.splitlines()[-1])

    def add_agent(self, admin_client: ApiClient, name: str, role: str = "team") -> ApiClient:
        return ApiClient(self.url, admin_client.post_json("/agents", name=name, role=role)["token"])
