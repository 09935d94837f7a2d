"""Expensive reads run in other processes, followers share their queries, and no query is unbounded."""

import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import httpx
import pytest

from bench.load_generator import build_request
from memory.api import batched_reads, long_polling, read_processes, reads
from memory.services import beliefs, event_feed, task_queue
from memory.storage import graph_digest
from memory.storage.engine import Graph
from memory.storage.queries import beliefs as belief_queries
from memory.storage.queries import listing
from memory.views import board
from tests.support.api_client import parse_error
from tests.support.instance import wait_until
from tests.support.mcp_client import connect_mcp


@pytest.fixture
def process_calls(monkeypatch):
    """Return a list that gains an entry for each read that is sent to a read process."""
    calls, run_in_process = [], read_processes.run_in_process
    monkeypatch.setattr(read_processes, "run_in_process", lambda *args: calls.append(args) or run_in_process(*args))
    return calls


def test_a_read_process_gives_the_same_results_and_errors(open_tenant, monkeypatch, process_calls):
    agent = open_tenant.add_agent("a")
    fact = agent.send_claim("pump", "state", "dry")
    browser = httpx.Client(
        base_url=open_tenant.url, cookies={k: v.value for k, v in open_tenant.create_browser().cookies.items()}
    )

    def read_everything():
        paths = ["/beliefs?subject=pump", f"/facts/{fact['id']}", "/events", "/digest", "/sources/a/blast-radius"]
        return [
            *(agent.get(path).raise_for_status().json() for path in paths),
            agent.post_json("/subjects/query", where={"state": "dry"}),
            parse_error(agent.get("/facts/unknown")),
            agent.get("/beliefs?at_seq=999").json(),
            call_tool("beliefs", subject="pump"),
            "dry" in browser.get(f"/t/{open_tenant.tenant.slug}/subject/?name=pump").raise_for_status().text,
        ]

    with browser, connect_mcp(open_tenant.url, agent.token, "http") as call_tool:
        expected = read_everything()
        assert process_calls == []
        monkeypatch.setattr(reads, "MAX_THREAD_COST", 0)
        assert read_everything() == expected
    assert len(process_calls) == len(expected)


def query_until_interrupted(graph_name, marker_path):
    try:
        Path(marker_path).write_text(f"running {os.getpid()}")
        while True:
            Graph(graph_name).read()
            time.sleep(0.01)
    finally:
        Path(marker_path).write_text("stopped")


def test_a_read_ends_with_its_caller_its_process_or_the_server(open_tenant, monkeypatch, tmp_path):
    marker_path, run_in_process = tmp_path / "marker", read_processes.run_in_process
    monkeypatch.setattr(reads, "MAX_THREAD_COST", 0)
    monkeypatch.setattr(
        read_processes,
        "run_in_process",
        lambda tenant, key, *_: run_in_process(
            tenant, key, query_until_interrupted, (open_tenant.tenant.graph, marker_path)
        ),
    )
    with socket.create_connection(("127.0.0.1", httpx.URL(open_tenant.url).port)) as connection:
        connection.sendall(build_request("/api/v1/digest", f"Bearer {open_tenant.admin_client.token}"))
        wait_until(marker_path.exists)
    wait_until(lambda: marker_path.read_text() == "stopped")

    with ThreadPoolExecutor(1) as executor:
        response = executor.submit(open_tenant.admin_client.get, "/digest")
        os.kill(int(wait_until(lambda: marker_path.read_text().partition(" ")[2])), signal.SIGKILL)
        assert parse_error(response.result()) == (503, "unavailable")
    with ThreadPoolExecutor(2) as executor, monkeypatch.context() as patch:
        marker_path.unlink()
        responses = [executor.submit(open_tenant.admin_client.get, "/digest") for _ in range(2)]
        wait_until(marker_path.exists)
        patch.setattr(read_processes, "AppStatus", SimpleNamespace(should_exit=True))
        assert [parse_error(response.result()) for response in responses] == [(503, "unavailable")] * 2
    monkeypatch.setattr(read_processes, "run_in_process", run_in_process)
    assert open_tenant.admin_client.get_json("/digest")["seq"] == open_tenant.seq


def test_a_viewers_slow_reads_leave_capacity_for_a_coordinator(open_tenant, monkeypatch):
    viewer, agent, unblocked = open_tenant.add_member("vera", "viewer"), open_tenant.add_agent("a"), Event()
    agent.send_claim("pump", "state", "dry", hedged=True)
    started, compute_digest = [], graph_digest.compute_digest
    monkeypatch.setattr(
        graph_digest,
        "compute_digest",
        lambda graph: started.append(1) or (unblocked.wait(60) and compute_digest(graph)),
    )
    with ThreadPoolExecutor(20) as executor:
        responses = [executor.submit(viewer.get, "/digest") for _ in range(20)]
        wait_until(lambda: len(started) == reads.MAX_RUNNING_PER_CALLER)
        [approval] = open_tenant.list_pending_approvals()
        assert open_tenant.admin_client.decide_approval(approval).status_code == 200
        assert not any(response.done() for response in responses)
        unblocked.set()


def test_concurrent_belief_reads_share_queries_and_get_their_own_results(open_tenant, monkeypatch):
    agent, batch_sizes, unblocked = open_tenant.add_agent("a"), [], Event()
    widths = {"absent": 0, "narrow": 1, "wide": 120, **{f"s{index}": index for index in range(2, 12)}}
    for subject, width in list(widths.items())[1:]:
        agent.send_report(subject, {f"p{index}": subject for index in range(width)})
    list_current_beliefs = beliefs.list_current_beliefs

    def record_batch(caller, queries):
        batch_sizes.append(len(queries))
        unblocked.wait(60)
        return list_current_beliefs(caller, queries)

    monkeypatch.setattr(beliefs, "list_current_beliefs", record_batch)
    with ThreadPoolExecutor(len(widths)) as executor:
        pages = {name: executor.submit(agent.get_json, "/beliefs", subject=name, limit=200) for name in widths}
        open_batches = batched_reads._open_batches
        wait_until(lambda: sum(batch_sizes) + sum(len(batch[0]) for batch in [*open_batches.values()]) == len(widths))
        unblocked.set()
    assert len(batch_sizes) <= 3
    for name, page in pages.items():
        assert [belief["value"] for belief in page.result()["items"]] == [name] * widths[name]


def test_long_polls_at_one_position_share_a_query(open_tenant, monkeypatch):
    agent, queries, load_event_page = open_tenant.add_agent("a"), [], event_feed.load_event_page
    monkeypatch.setattr(
        event_feed, "load_event_page", lambda *args, **kwargs: queries.append(1) or load_event_page(*args, **kwargs)
    )
    with ThreadPoolExecutor(30) as executor:
        seq = open_tenant.seq
        pages = [executor.submit(agent.get_json, "/events", after=seq, wait=60) for _ in range(30)]
        wait_until(lambda: any(len(group.waiters) == 30 for group in list(long_polling._groups.values())))
        queries.clear()
        agent.send_claim("pump", "state", "dry")
    assert [[event["seq"] for event in page.result()["items"]] for page in pages] == [[seq + 1]] * 30
    assert len(queries) <= 3


def test_a_page_of_large_events_ends_early_and_the_next_one_continues(open_tenant):
    agent, first_seq = open_tenant.add_agent("a"), open_tenant.seq
    for index in range(4):
        agent.send_report("s", {f"p{number}": f"{index}" * 60_000 for number in range(12)})
    page = agent.get_json("/events", after=first_seq)
    assert (len(page["items"]), page["next"]) == (3, str(first_seq + 3))
    assert [event["seq"] for event in agent.list_items("/events")] == list(range(1, first_seq + 5))


def test_members_share_a_boards_table_until_it_changes(open_tenant, monkeypatch):
    agent, loads, load_board_table = open_tenant.add_agent("a"), [], board.load_board_table
    monkeypatch.setattr(board, "load_board_table", lambda *args: loads.append(1) or load_board_table(*args))
    open_tenant.add_member("ada", "admin")
    open_tenant.add_member("vera", "viewer")
    agent.send_claim("pump", "state", "dry")
    pages = [open_tenant.get_page("board/", name) for name in ("chief", "ada", "vera")]
    assert [("dry" in page, "Assign pump" in page) for page in pages] == [(True, True), (True, True), (True, False)]
    assert "chief" not in pages[1]
    assert len(loads) == 2
    agent.send_claim("pump", "state", "flooded")
    assert "flooded" in open_tenant.get_page("board/", "ada")


def test_wide_subjects_are_read_in_bounded_queries_and_pages(open_tenant, monkeypatch):
    agent, widths = open_tenant.add_agent("a"), [3, 25, 1, 8, 8, 2, 2, 2]
    for index, width in enumerate(widths):
        agent.send_report(f"s{index}", {f"p{number}": number for number in range(width)})
    expected_tasks = agent.list_items("/tasks")
    for module in (listing, belief_queries):
        monkeypatch.setattr(module, "MAX_ROWS_PER_QUERY", 10)
    monkeypatch.setattr(task_queue, "MAX_BELIEFS_PER_PAGE", 12)
    assert [len(task["beliefs"]) for task in expected_tasks] == widths
    assert agent.list_items("/tasks") == expected_tasks
    assert len(agent.get_json("/tasks")["items"]) == 2
