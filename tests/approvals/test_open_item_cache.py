"""The cached open items always equal those that a full read returns."""

import pytest

from memory.services.inbox_entries import load_open_items, read_open_items
from tests.support.random_workload import RandomWorkload


@pytest.mark.parametrize("on_silence", ["ask", "expire"])
def test_the_cache_follows_a_random_workload(make_tenant, on_silence):
    workload, card_counts = RandomWorkload(make_tenant, on_silence, 2, "cache"), set()
    for index in range(60):
        workload.run_operations(2)
        if index % 20 == 19:
            workload.harness.resolve_all_alerts()
        create_reader = workload.harness.caller.create_reader
        expected = read_open_items(create_reader())
        assert load_open_items(create_reader()).entries == expected.entries
        card_counts.add(len(expected.cards))
    assert len(card_counts) > 3


def test_a_reader_that_is_behind_does_not_hide_a_newer_item(rescue_tenant):
    team, create_reader = rescue_tenant.add_agent("t"), rescue_tenant.caller.create_reader
    load_open_items(create_reader())
    team.send_claim("A-1", "missing", 1, hedged=True)
    old_reader = create_reader()
    old_reader.read()
    team.send_claim("A-2", "missing", 1, hedged=True)
    old_reader.read()
    load_open_items(old_reader)
    assert len(load_open_items(create_reader()).entries) == 2
