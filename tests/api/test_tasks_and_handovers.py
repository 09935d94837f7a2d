"""Transferring work between agents through the task list and through handovers."""

import pytest

from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok, parse_error


def list_task_subjects(client):
    return [task["subject"] for task in client.list_items("/tasks", limit=2)]


def test_a_task_is_open_while_nobody_leads_it_and_it_is_not_finished(make_tenant):
    tenant = make_tenant("compliance")
    first_agent, second_agent = tenant.add_agent("a", "auditor"), tenant.add_agent("b", "auditor")
    for name, kind in [("t1", "task"), ("gate", "control"), ("t2", "task"), ("t3", "task")]:
        first_agent.send_report(name, {"kind": kind})
    first_agent.acquire_lease("t1")
    finishing_fact = first_agent.send_claim("t2", "status", "done", epoch=first_agent.acquire_lease("t2"))
    second_agent.acquire_lease("t3", role="support")
    assert list_task_subjects(second_agent) == ["t3"]
    tenant.advance_clock(10)
    assert list_task_subjects(second_agent) == ["t1", "t3"]
    assert_ok(first_agent.retract_fact(finishing_fact))
    assert list_task_subjects(second_agent) == ["t1", "t2", "t3"]


def test_a_policy_can_change_what_counts_as_finished(rescue_tenant):
    rescue_tenant.admin_client.send_report("A-1", {"status": "rescue"}, note="By radio.")
    rescue_tenant.admin_client.send_report("A-2", {"status": "closed"}, note="By radio.")
    assert list_task_subjects(rescue_tenant.admin_client) == ["A-1"]
    assert_ok(
        rescue_tenant.admin_client.put(
            "/policy", json={"toml": read_built_in_policy("rescue").replace('= ["closed"]', '= ["rescue"]')}
        )
    )
    assert list_task_subjects(rescue_tenant.admin_client) == ["A-2"]


@pytest.fixture
def handover_offer(rescue_tenant):
    rescue_tenant.day_team, rescue_tenant.night_team = rescue_tenant.add_agent("day"), rescue_tenant.add_agent("night")
    rescue_tenant.day_team.send_report(
        "C-5",
        {"live_victims": 2, "status": "rescue", "hazards": "gas"},
        epoch=rescue_tenant.day_team.acquire_lease("C-5"),
    )
    rescue_tenant.day_team.send_report("C-5", {"hazards": "asbestos"})
    return rescue_tenant.day_team.post_json("/handovers", subject="C-5", epoch=1, to="night", note="Mind the stairs.")


def post_read_back(client, offer, **changes):
    return client.post(f"/handovers/{offer['id']}/read-back", json={"packet": offer["packet"] | changes})


def test_the_lease_moves_only_on_a_read_back_that_matches_every_field(rescue_tenant, handover_offer):
    [offer] = rescue_tenant.night_team.list_items("/handovers", to="night")
    packet = offer["packet"]
    assert packet["beliefs"] == {"live_victims": 2, "status": "rescue"}
    assert packet["hazards"] == {"hazards": ["gas", "asbestos"]}
    assert packet["open_items"] == [alert["id"] for alert in rescue_tenant.night_team.list_items("/alerts")]
    incorrect_fields = [
        {"beliefs": {"live_victims": 3, "status": "rescue"}},
        {"beliefs": {"live_victims": 2}},
        {"hazards": {"hazards": ["gas"]}},
        {"open_items": []},
        {"digest": "0"},
    ]
    reported_fields = [
        post_read_back(rescue_tenant.night_team, offer, **overrides).json()["fields"] for overrides in incorrect_fields
    ]
    assert reported_fields == [
        ["beliefs.live_victims"],
        ["beliefs.status"],
        ["hazards.hazards"],
        ["open_items"],
        ["digest"],
    ]
    assert parse_error(post_read_back(rescue_tenant.add_agent("other"), offer)) == (403, "forbidden")
    assert rescue_tenant.list_leases("C-5") == [("day", 1, "green")]

    for _ in range(2):
        assert (
            assert_ok(post_read_back(rescue_tenant.night_team, offer, hazards={"hazards": ["asbestos", "gas"]}))[
                "epoch"
            ]
            == 2
        )
    assert rescue_tenant.list_leases("C-5") == [("night", 2, "green")]
    assert rescue_tenant.night_team.list_items("/handovers") == []
    assert rescue_tenant.day_team.send_claim("C-5", "status", "closed", epoch=1)["reason"] == "fenced"


def test_a_packet_is_invalidated_by_a_new_value_or_item_but_not_by_a_repeat(rescue_tenant, handover_offer):
    rescue_tenant.day_team.send_report("C-5", {"live_victims": 3}, epoch=1)
    assert parse_error(post_read_back(rescue_tenant.night_team, handover_offer)) == (409, "changed")
    second_offer = rescue_tenant.day_team.post_json("/handovers", subject="C-5", epoch=1, to="night")
    assert parse_error(post_read_back(rescue_tenant.night_team, handover_offer)) == (409, "closed")
    rescue_tenant.night_team.send_claim("C-5", "missing", 1, hedged=True)
    assert parse_error(post_read_back(rescue_tenant.night_team, second_offer)) == (409, "changed")
    third_offer = rescue_tenant.day_team.post_json("/handovers", subject="C-5", epoch=1, to="night")
    rescue_tenant.day_team.send_report("C-5", {"live_victims": 3}, epoch=1)
    assert_ok(post_read_back(rescue_tenant.night_team, third_offer))


def test_only_the_lead_can_offer_a_handover_and_the_offer_lapses_with_its_lease(rescue_tenant, handover_offer):
    assert parse_error(
        rescue_tenant.night_team.post("/handovers", json={"subject": "C-5", "epoch": 1, "to": "day"})
    ) == (
        409,
        "fenced",
    )
    rescue_tenant.day_team.post_json("/leases/release", subject="C-5", epoch=1)
    rescue_tenant.day_team.acquire_lease("C-5")
    assert parse_error(post_read_back(rescue_tenant.night_team, handover_offer)) == (409, "closed")
    assert rescue_tenant.day_team.get_json(f"/handovers/{handover_offer['id']}")["status"] == "lapsed"
