"""An HTTP load generator that is light enough to share two cores with the server."""

import asyncio
import statistics
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import uvloop


class LoadResult(NamedTuple):
    requests_per_second: float
    median_ms: float
    p99_ms: float


type Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def build_request(path: str, token: str, body: bytes = b"", *, headers: Mapping[str, str] | None = None) -> bytes:
    """Encode a POST of the JSON `body`, or a GET if there is none."""
    all_headers = {"Host": "127.0.0.1", **({"Authorization": token} if token else {}), **(headers or {})}
    if body:
        all_headers |= {"Content-Type": "application/json", "Content-Length": str(len(body))}
    header_lines = "".join(f"{name}: {value}\r\n" for name, value in all_headers.items())
    return f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\n{header_lines}\r\n".encode() + body


async def open_connection(port: int) -> Connection:
    return await asyncio.open_connection("127.0.0.1", port, limit=2**22)


async def send_request(connection: Connection, request: bytes) -> bytes:
    """Return the response's body. Raise on a non-200 status or a report's error."""
    reader, writer = connection
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(head.lower().split(b"content-length: ")[1].split(b"\r")[0]))
    if not head.startswith(b"HTTP/1.1 200") or b'"error":' in body:
        raise RuntimeError((head + body[:500]).decode())
    return body


def generate_load(port: int, requests: Iterator[bytes], connection_count: int, seconds: float) -> LoadResult:
    """Send `requests` continuously on each connection for `seconds`."""
    latencies: list[float] = []

    async def run_connection(deadline: float) -> None:
        connection = await open_connection(port)
        while time.perf_counter() < deadline:
            request = next(requests)
            started = time.perf_counter()
            await send_request(connection, request)
            latencies.append(time.perf_counter() - started)
        connection[1].close()

    async def run_connections() -> float:
        started = time.perf_counter()
        await asyncio.gather(*(run_connection(started + seconds) for _ in range(connection_count)))
        return time.perf_counter() - started

    elapsed = uvloop.run(run_connections())
    return LoadResult(
        len(latencies) / elapsed, statistics.median(latencies) * 1000, statistics.quantiles(latencies, n=100)[98] * 1000
    )
