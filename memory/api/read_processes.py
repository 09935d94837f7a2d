"""The pool of read processes: children of the web process that run expensive reads, one at a time each.

They start on demand and stop when idle. `memory.api.read_worker` is their main module.
"""

import asyncio
import signal
import subprocess
import sys
from collections.abc import Callable, Hashable
from multiprocessing import Pipe
from threading import Lock
from typing import Any

from sse_starlette.sse import AppStatus

from memory.api.concurrency import Slot
from memory.api.thread_pool import run_in_thread
from memory.domain.errors import UnavailableError

MAX_PROCESSES = 3
MAX_PROCESSES_PER_TENANT = 2
IDLE_SECONDS = 300
SHUTDOWN_POLL_SECONDS = 1

_idle_processes: dict[_ReadProcess, asyncio.TimerHandle] = {}


class _ReadProcess:
    def __init__(self) -> None:
        self._lock = Lock()
        self.connection, child_connection = Pipe()
        with child_connection:
            descriptor = child_connection.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-m", "memory.api.read_worker", str(descriptor)],
                stdin=subprocess.DEVNULL,
                pass_fds=[descriptor],
                process_group=0,
            )

    async def call(self, function: Callable[..., Any], args: tuple[object, ...]) -> Any:
        """Return `function(*args)`. If cancelled, interrupt the read, and wait until the process is free again."""
        reply = asyncio.create_task(run_in_thread(self._exchange_messages, function, args))
        try:
            while not (await asyncio.wait([reply], timeout=SHUTDOWN_POLL_SECONDS))[0]:
                if AppStatus.should_exit:
                    self.process.kill()
        except asyncio.CancelledError:
            self.process.send_signal(signal.SIGUSR1)
            await asyncio.wait([reply])
            raise
        result, error = reply.result()
        if error:
            raise error
        return result

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()

    def _exchange_messages(
        self, function: Callable[..., Any], args: tuple[object, ...]
    ) -> tuple[Any, Exception | None]:
        try:
            # The lock guarantees that a reply goes to its own request.
            with self._lock:
                self.connection.send((function, args))
                result, error = self.connection.recv()
        except EOFError, OSError:
            self.process.wait()
            return None, UnavailableError("The process that served this read has stopped. It is safe to send it again.")
        return result, error


async def run_in_process[T](
    tenant: str, caller_key: Hashable, function: Callable[..., T], args: tuple[object, ...]
) -> T:
    """Return `function(*args)` from a read process. Each caller uses one process at a time."""
    async with (
        Slot(("process", caller_key), 1),
        Slot(("process", tenant), MAX_PROCESSES_PER_TENANT),
        Slot("process", MAX_PROCESSES),
    ):
        if AppStatus.should_exit:
            raise UnavailableError("The server is stopping. It is safe to send this again.")
        process = _take_idle_process() or _ReadProcess()
        try:
            result: T = await process.call(function, args)
            return result
        finally:
            _idle_processes[process] = asyncio.get_running_loop().call_later(IDLE_SECONDS, _stop_idle_process, process)


def _take_idle_process() -> _ReadProcess | None:
    """Return the most recently used process, whose caches are the warmest."""
    while _idle_processes:
        process, timer = _idle_processes.popitem()
        timer.cancel()
        if process.process.poll() is None:
            return process
        process.stop()
    return None


def _stop_idle_process(process: _ReadProcess) -> None:
    del _idle_processes[process]
    asyncio.get_running_loop().run_in_executor(None, process.stop)
