"""Fixtures for tests that run external processes."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

# Popen options that drop root: PostgreSQL refuses to run as root, and Cordon must not require it.
UNPRIVILEGED_USER = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.getuid() == 0 else {}


@pytest.fixture
def shared_directory():
    """Yield a world-writable temporary directory outside the checkout."""
    directory = Path(tempfile.mkdtemp(prefix="cordon-"))
    directory.chmod(0o777)
    yield directory
    shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture
def start_process(shared_directory):
    """Yield a function that starts a process, which is stopped at teardown. `process.log` is the path of its output."""
    processes = []

    def spawn_process(*command, **options):
        log = shared_directory / f"{len(processes)}-{Path(command[0]).name}.log"
        with log.open("w") as output:
            processes.append(
                subprocess.Popen(
                    list(map(str, command)), **{"cwd": shared_directory} | options, stdout=output, stderr=output
                )
            )
        processes[-1].log = log
        return processes[-1]

    yield spawn_process
    for process in reversed(processes):
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
