"""The expensive but legal loads of the isolation benchmark. Each runs in its own process, apart from the probes."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from itertools import count
from secrets import token_hex
from typing import Any

import uvloop
from websockets.asyncio.client import connect

from bench.load_generator import build_request, open_connection, send_request

DURATION_SECONDS, WRITES_PER_SECOND, HEARTBEAT_SECONDS = 15, 6, 2


def run_load[**P](load: Callable[P, Coroutine[Any, Any, str]], /, *args: P.args, **kwargs: P.kwargs) -> str:
    """Run `load`, and return its description of the service that it got."""
    return uvloop.run(load(*args, **kwargs))


async def send_wide_batch(port: int, token: str, report_count: int, claim_count: int) -> str:
    claims = [{"predicate": f"p{index}", "value": index} for index in range(claim_count)]
    reports = [{"id": token_hex(8), "subject": token_hex(8), "claims": claims} for index in range(report_count)]
    request = build_request("/api/v1/reports/batch", f"Bearer {token}", json.dumps({"reports": reports}).encode())
    await send_request(await open_connection(port), request)
    return ""


async def send_concurrent_reads(port: int, token: str, path: str, request_count: int) -> str:
    request = build_request(f"/api/v1{path}", f"Bearer {token}")
    requests = [send_request(await open_connection(port), request) for _ in range(request_count)]
    await asyncio.gather(*requests)
    return ""


async def keep_boards_open(port: int, token: str, socket_options: dict[str, Any], board_count: int) -> str:
    """Each board acts as the page's script does: it fetches itself after a message, one request at a time."""
    headers = socket_options["additional_headers"] | {"HX-Request": "true", "X-Live-Update": "1"}
    request, fetch_counter = build_request("/t/bench/board/", "", headers=headers), count()

    async def keep_board_open(index: int) -> None:
        await asyncio.sleep(index * HEARTBEAT_SECONDS / board_count)
        connection, is_outdated = await open_connection(port), asyncio.Event()

        async def fetch_updates() -> None:
            while await is_outdated.wait():
                is_outdated.clear()
                await send_request(connection, request)
                next(fetch_counter)

        async def send_heartbeats() -> None:
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                await socket.send("?")

        async with connect(**socket_options, open_timeout=None) as socket, asyncio.TaskGroup() as tasks:
            tasks.create_task(fetch_updates())
            tasks.create_task(send_heartbeats())
            async for _ in socket:
                is_outdated.set()

    await _run_during_writes(port, token, [keep_board_open(index) for index in range(board_count)])
    return f"an update every {DURATION_SECONDS * board_count / next(fetch_counter):.1f} s"


async def follow_events(port: int, token: str, seq: int, follower_count: int) -> str:
    """Open `follower_count` event streams and as many long polls, all from `seq`."""
    last_seqs, authorization = {}, f"Bearer {token}"

    async def poll_events(index: int) -> None:
        connection, last_seqs["poll", index] = await open_connection(port), seq
        while True:
            request = build_request(f"/api/v1/events?wait=60&after={last_seqs['poll', index]}", authorization)
            last_seqs["poll", index] += (await send_request(connection, request)).count(b'"actor_kind"')

    async def stream_events(index: int) -> None:
        (reader, writer), last_seqs["stream", index] = await open_connection(port), seq
        writer.write(
            build_request(f"/api/v1/events?after={seq}", authorization, headers={"Accept": "text/event-stream"})
        )
        while chunk := await reader.read(2**20):
            last_seqs["stream", index] += chunk.count(b"\nid: ")
        raise RuntimeError("The server closed an event stream")

    followers = [follow(index) for follow in (poll_events, stream_events) for index in range(follower_count)]
    await _run_during_writes(port, token, followers)
    return f"the slowest got {min(last_seqs.values()) - seq} of {max(last_seqs.values()) - seq} events"


async def _run_during_writes(port: int, token: str, clients: list[Coroutine[Any, Any, None]]) -> None:
    connection = await open_connection(port)
    async with asyncio.TaskGroup() as task_group:
        tasks = [task_group.create_task(client) for client in clients]
        for index in range(DURATION_SECONDS * WRITES_PER_SECOND):
            report = {
                "id": token_hex(8),
                "subject": "news",
                "claims": [{"predicate": "p", "value": index}],
            }
            request = build_request("/api/v1/reports", f"Bearer {token}", json.dumps(report).encode())
            await asyncio.gather(send_request(connection, request), asyncio.sleep(1 / WRITES_PER_SECOND))
        for task in tasks:
            task.cancel()
