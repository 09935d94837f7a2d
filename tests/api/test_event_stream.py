"""Following the event log by long polling and by server-sent events."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from memory.accounts import accounts, tokens
from memory.api import long_polling
from memory.domain.errors import UnavailableError
from memory.locks import get_redis_client
from memory.services import change_feed, event_feed, pending_items
from tests.support.api_client import parse_error
from tests.support.instance import wait_until

STREAM_HEADERS = {"Accept": "text/event-stream"}


def parse_stream_events(response):
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def test_a_long_poll_returns_the_next_event_or_times_out_empty(open_tenant):
    agent = open_tenant.add_agent("a")
    after_seq = open_tenant.seq
    assert agent.get_json("/events", after=after_seq, wait=0.1)["items"] == []
    with ThreadPoolExecutor(50) as executor:
        polls = [executor.submit(agent.get_json, "/events", after=after_seq, wait=60) for _ in range(50)]
        report_result = open_tenant.add_agent("b").send_report("s", {"p": 1})
        assert {poll.result()["items"][0]["seq"] for poll in polls} == {after_seq + 1}
    assert agent.get_json("/events", after=after_seq + 1, wait=60)["items"][0]["seq"] == report_result["seq"]


def test_a_stream_that_reconnects_repeatedly_has_no_gap_or_duplicate(open_tenant):
    reader, writer = open_tenant.add_agent("a"), open_tenant.add_agent("b")
    start_seq, received_seqs = open_tenant.seq, []
    with ThreadPoolExecutor(1) as executor:
        executor.submit(lambda: [writer.send_report("s", {"p": f"line\nbreak\u2028{index}"}) for index in range(60)])
        while len(received_seqs) < 60:
            resume_headers = {"Last-Event-ID": str(received_seqs[-1])} if received_seqs else {}
            with reader.stream(
                "GET", "/events", params={"after": start_seq}, headers=STREAM_HEADERS | resume_headers
            ) as response:
                received_seqs += [event["seq"] for event in islice(parse_stream_events(response), 10)]
    assert received_seqs == list(range(start_seq + 1, start_seq + 61))


def test_a_stream_ends_when_its_token_is_disabled(open_tenant):
    agent = open_tenant.add_agent("a")
    with agent.stream("GET", "/events", params={"after": open_tenant.seq}, headers=STREAM_HEADERS) as response:
        accounts.disable_tokens(open_tenant.caller, "a")
        tokens.clear_cache()
        last_permitted_seq = open_tenant.seq
        open_tenant.add_agent("b")
        assert [event for event in parse_stream_events(response) if event["seq"] > last_permitted_seq] == []
    assert parse_error(agent.get("/events", headers=STREAM_HEADERS)) == (401, "unauthenticated")


def test_following_from_beyond_the_end_is_refused(open_tenant):
    beyond_end_query = {"after": open_tenant.seq + 1}
    assert parse_error(open_tenant.admin_client.get("/events", params=beyond_end_query | {"wait": 1})) == (
        409,
        "log_behind",
    )
    assert parse_error(open_tenant.admin_client.get("/events", params=beyond_end_query, headers=STREAM_HEADERS)) == (
        409,
        "log_behind",
    )


def test_a_stream_opened_during_an_outage_sends_a_retry_interval(open_tenant, monkeypatch):
    def raise_unavailable(*arguments, **options):
        raise UnavailableError

    monkeypatch.setattr(event_feed, "load_event_page", raise_unavailable)
    response = open_tenant.admin_client.get("/events", headers=STREAM_HEADERS)
    assert response.status_code == 200
    assert response.headers["Content-Type"] == "text/event-stream"
    assert "retry: 1000" in response.text
    assert parse_error(open_tenant.admin_client.get("/events", params={"wait": 1})) == (503, "unavailable")


@pytest.fixture
def long_poll_checks(monkeypatch):
    """Return a list that gains an entry for each database check that long polls make."""
    checks, filter_pending_ids = [], pending_items.filter_pending_ids

    def record_check(*arguments):
        checks.append(result := filter_pending_ids(*arguments))
        return result

    monkeypatch.setattr(pending_items, "filter_pending_ids", record_check)
    return checks


def poll_across_a_write(tenant, checks):
    """Start a long poll, write once it has settled, and return the poll's events."""
    reader, writer = tenant.add_agent("a"), tenant.add_agent("b")
    with ThreadPoolExecutor(1) as executor:
        poll = executor.submit(reader.get_json, "/events", after=tenant.seq, wait=20)
        wait_until(lambda: checks)
        time.sleep(0.5)
        writer.send_report("s", {"p": 1})
        return poll.result(timeout=15)["items"]


def test_a_long_poll_is_woken_by_the_change_feed_and_does_not_poll(open_tenant, long_poll_checks, monkeypatch):
    monkeypatch.setattr(long_polling, "RECHECK_SECONDS", 30)
    assert [event["kind"] for event in poll_across_a_write(open_tenant, long_poll_checks)] == ["report.received"]
    # One check each for the new waiter, the subscription, the agents' creation and the report.
    assert len(long_poll_checks) <= 5


def test_a_long_poll_recovers_from_a_lost_message(open_tenant, long_poll_checks, monkeypatch):
    monkeypatch.setattr(change_feed, "_send_pending", change_feed._pending_seqs.clear)
    assert [event["kind"] for event in poll_across_a_write(open_tenant, long_poll_checks)] == ["report.received"]


def test_the_change_feed_publishes_after_its_connections_are_closed(open_tenant, long_poll_checks, monkeypatch):
    monkeypatch.setattr(long_polling, "RECHECK_SECONDS", 30)
    reader, writer = open_tenant.add_agent("a"), open_tenant.add_agent("b")
    with ThreadPoolExecutor(1) as executor:
        poll = executor.submit(reader.get_json, "/events", after=open_tenant.seq, wait=20)
        wait_until(lambda: long_poll_checks)
        time.sleep(0.5)
        publishers = [client for client in get_redis_client().client_list() if client["cmd"] == "publish"]
        assert publishers
        for client in publishers:
            get_redis_client().client_kill_filter(_id=client["id"])
        writer.send_report("s", {"p": 1})
        assert len(poll.result(timeout=15)["items"]) == 1
