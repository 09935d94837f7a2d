"""The proxy's standard input and output. Threads do the I/O, because asyncio's pipes do not work on every platform."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress


class HostStream:
    def __init__(self) -> None:
        # One thread, so that lines are neither interleaved nor reordered.
        self._writer = ThreadPoolExecutor(max_workers=1)

    async def read_lines(self) -> AsyncIterator[bytes]:
        loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes](maxsize=1)

        def read_input() -> None:
            # Not `sys.stdin`: the interpreter aborts at exit if a daemon thread holds its lock.
            with suppress(RuntimeError, CancelledError), open(0, "rb", closefd=False) as stream:
                while True:
                    line = b""
                    with suppress(OSError):
                        line = stream.readline()
                    asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()
                    if not line:
                        return

        threading.Thread(target=read_input, daemon=True).start()
        while line := await lines.get():
            if line.strip():
                yield line

    async def write_line(self, line: bytes) -> None:
        await asyncio.get_running_loop().run_in_executor(self._writer, _write_output, line)


def _write_output(data: bytes) -> None:
    remaining = memoryview(data)
    # If the host has gone, the end of its input stops the proxy.
    with suppress(OSError):
        while remaining:
            remaining = remaining[os.write(1, remaining) :]
