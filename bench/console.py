"""Benchmark the inbox and board of a large tenant, and WebSocket fan-out to many open pages."""

import asyncio
import json
import time
from collections.abc import Iterator
from functools import partial
from statistics import median

import httpx
import uvloop
from websockets.asyncio.client import ClientConnection, connect

from bench.browser import build_socket_options, sign_in
from bench.measurement import Target, compute_p95, measure_ms
from bench.seed_data import FACTS_PER_SUBJECT, SeededTenant
from bench.server import start_server, wait_until_archived
from memory.services.tenants import read_built_in_policy
from tests.support.api_client import ApiClient
from tests.support.instance import CordonInstance, wait_until

SUBJECT_COUNT, OPEN_ITEM_COUNT, VIEW_COUNT = 3000, 1000, 100
SILENT_TEAM_COUNT = 2000
SOCKET_COUNT, COMMIT_COUNT, BURST_SIZE, POLL_INTERVAL_SECONDS = 200, 30, 50, 2


def run_benchmark() -> Iterator[Target]:
    with start_server() as instance:
        tenant, browser = SeededTenant(instance, "bench", SUBJECT_COUNT), sign_in(instance)
        tenant.populate(SUBJECT_COUNT * FACTS_PER_SUBJECT, OPEN_ITEM_COUNT)
        wait_until_archived(instance, tenant.admin_client, tenant.slug)

        def time_view_after_report(page: str) -> float:
            tenant.survey_agent.send_claim(tenant.choose_subject(), "missing", tenant.rng.randrange(200))
            return measure_ms(lambda: browser.get(f"/t/bench/{page}").raise_for_status())

        for name, page in (("Inbox", ""), ("Board", "board/")):
            p95_ms = compute_p95([time_view_after_report(page) for _ in range(VIEW_COUNT)])
            yield Target(f"{name}, 3,000 subjects and 1,000 open items, p95", "ms", p95_ms, "most", 100)
        yield from _measure_silent_teams(instance, browser)
        delays, message_count = uvloop.run(_measure_fan_out(tenant, browser))
    yield Target(f"From a report to {SOCKET_COUNT} open pages, p95", "ms", compute_p95(delays), "most", 250)
    yield Target(f"Messages to a page for {BURST_SIZE} reports in a row", "", message_count, "most", BURST_SIZE / 2)


def _measure_silent_teams(instance: CordonInstance, browser: httpx.Client) -> Iterator[Target]:
    """Time the inbox of a small and a large tenant in which every team is silent, alternating between the two."""
    reporters = {count: _create_silent_tenant(instance, count) for count in (40, SILENT_TEAM_COUNT)}
    # A hedged report changes the inbox, so the next view must update the cached list of open items.
    for label, is_hedged in (("a report", False), ("a change to the inbox", True)):
        durations: dict[int, list[float]] = {count: [] for count in reporters}
        for index in range(VIEW_COUNT):
            for count, reporter in reporters.items():
                reporter.send_claim("elsewhere", "missing", VIEW_COUNT if is_hedged else index, hedged=is_hedged)
                durations[count].append(measure_ms(partial(browser.get, f"/t/silent-{count}/items/silent/")))
        for count, samples in durations.items():
            yield Target(f"Inbox after {label}, {count:,} silent teams, median", "ms", median(samples), "most", 100)


def _create_silent_tenant(instance: CordonInstance, team_count: int) -> ApiClient:
    """Create the tenant `silent-TEAM_COUNT`, wait until all its teams are silent, and return a reporter's client."""
    slug, policy = f"silent-{team_count}", read_built_in_policy("rescue")
    admin_client = instance.create_tenant(slug, policy.replace("= 1800", "= 0.5").replace("= 3600", "= 1"))
    instance.create_operator("admin", slug, "coordinator")
    for index in range(team_count):
        admin_client.post_json("/agents", name=f"team-{index}", role="team")
        admin_client.post_json("/leases", subject=f"site-{index}", agent=f"team-{index}")
    wait_until(lambda: len(admin_client.list_items("/alerts")) == team_count)
    return instance.add_agent(admin_client, "reporter")


async def _measure_fan_out(tenant: SeededTenant, browser: httpx.Client) -> tuple[list[float], float]:
    """Return the delivery delays in ms, and the maximum number of messages that a socket received for the burst.

    Each socket also polls for the state periodically, as the console's script does.
    """
    received_by_socket: list[list[tuple[int, float]]] = [[] for _ in range(SOCKET_COUNT)]

    async def receive_updates(socket: ClientConnection, received: list[tuple[int, float]]) -> None:
        async for message in socket:
            if seq := json.loads(message).get("seq"):
                received.append((seq, time.perf_counter()))

    async def poll_state(socket: ClientConnection, initial_delay: float) -> None:
        await asyncio.sleep(initial_delay)
        while True:
            await socket.send("?")
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def send_report() -> tuple[int, float]:
        sent_at = time.perf_counter()
        return (await asyncio.to_thread(tenant.survey_agent.send_report, tenant.choose_subject(), {"missing": 1}))[
            "seq"
        ], sent_at

    async def wait_for_delivery(seq: int) -> None:
        async with asyncio.timeout(30):
            while not all(received and received[-1][0] >= seq for received in received_by_socket):
                await asyncio.sleep(0.1)

    sockets = [await connect(**build_socket_options(browser, tenant.slug)) for _ in range(SOCKET_COUNT)]
    tasks = [
        asyncio.create_task(receive_updates(socket, received))
        for socket, received in zip(sockets, received_by_socket, strict=True)
    ]
    tasks += [
        asyncio.create_task(poll_state(socket, index * POLL_INTERVAL_SECONDS / SOCKET_COUNT))
        for index, socket in enumerate(sockets)
    ]
    delays: list[float] = []
    for _ in range(COMMIT_COUNT):
        seq, sent_at = await send_report()
        await wait_for_delivery(seq)
        delays += ((received[-1][1] - sent_at) * 1000 for received in received_by_socket)
    await wait_for_delivery([await send_report() for _ in range(BURST_SIZE)][-1][0])
    for task in tasks:
        task.cancel()
    await asyncio.gather(*(socket.close() for socket in sockets))
    return delays, max(map(len, received_by_socket)) - COMMIT_COUNT
