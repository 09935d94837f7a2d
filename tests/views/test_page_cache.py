"""State cached between page views: log statistics, the board's numbers and the channel subscription."""

import asyncio
from unittest.mock import AsyncMock

import redis

from memory.services import change_feed, log_statistics
from memory.services.board import Board
from memory.views import subscribers


def test_a_reader_older_than_the_cached_statistics_does_not_recompute_them(open_tenant):
    agent, old_reader = open_tenant.add_agent("a"), open_tenant.caller.create_reader()
    old_seq = old_reader.seq
    agent.send_claim("s", "p", 1)
    cached_seq = log_statistics.get_current_statistics(open_tenant.caller.create_reader()).seq
    assert log_statistics.get_available_statistics(old_reader).seq == cached_seq > old_seq


def test_an_integer_total_is_not_formatted_as_an_equal_cached_float(rescue_tenant):
    rescue_tenant.admin_client.send_claim("s", "lat", 61.0, note="Seen.")
    list(Board(rescue_tenant.caller.create_reader()).iterate_map_markers())
    rescue_tenant.admin_client.send_claim("s", "missing", 61, note="Seen.")
    totals = {
        name: str(total) for name, total, _ in Board(rescue_tenant.caller.create_reader()).iterate_column_totals()
    }
    assert totals["missing"] == "61"


def test_a_failed_subscription_does_not_block_a_page_and_is_retried(monkeypatch):
    layer = AsyncMock()
    layer.new_channel.side_effect = redis.ConnectionError
    monkeypatch.setattr(change_feed, "get_channel_layer", lambda: layer)
    monkeypatch.setattr(change_feed, "RESUBSCRIBE_SECONDS", 0)

    async def subscribe_until_retried():
        subscriber = object()
        async with asyncio.timeout(10):
            await subscribers.request_status("unreachable", subscriber, None)
            while layer.new_channel.await_count < 2:
                await asyncio.sleep(0)
        subscribers.remove_subscriber("unreachable", subscriber)

    asyncio.run(subscribe_until_retried())
    assert layer.new_channel.await_count >= 2
