"""Lease exclusivity, fencing, expiry, and reassignment requests after a holder's silence."""

import pytest

from memory.services.timeout_sweep import sweep_timeouts
from tests.support.api_client import assert_ok, get_status_and_reason, parse_error

ASSIGNMENT_ONLY_POLICY = """
[roles.team]
[leases]
self_assign = false
"""


def test_acquiring_a_held_lease_names_the_holder_and_is_idempotent_for_the_holder(rescue_tenant):
    first_agent, second_agent = rescue_tenant.add_agent("a"), rescue_tenant.add_agent("b")
    epoch = first_agent.acquire_lease("C-5")
    response = second_agent.post("/leases", json={"subject": "C-5"})
    assert parse_error(response) == (409, "held")
    assert response.json()["holder"] == "a"
    assert first_agent.acquire_lease("C-5") == epoch


def test_a_released_epoch_stays_fenced(rescue_tenant):
    team = rescue_tenant.add_agent("a")
    old_epoch = team.acquire_lease("C-5")
    team.post_json("/leases/release", subject="C-5", epoch=old_epoch)
    assert team.acquire_lease("C-5") > old_epoch
    for endpoint in ("check-in", "release"):
        assert parse_error(team.post(f"/leases/{endpoint}", json={"subject": "C-5", "epoch": old_epoch})) == (
            409,
            "fenced",
        )
    assert get_status_and_reason(team.send_claim("C-5", "status", "search", epoch=old_epoch)) == (
        "quarantined",
        "fenced",
    )


def test_support_cannot_write_guarded_predicates_even_at_the_leads_epoch(rescue_tenant):
    lead, support = rescue_tenant.add_agent("a"), rescue_tenant.add_agent("b")
    epoch = lead.acquire_lease("C-5")
    support_epoch = support.acquire_lease("C-5", role="support")
    assert [
        support.send_claim("C-5", "status", "search", epoch=claimed_epoch)["reason"]
        for claimed_epoch in (epoch, support_epoch)
    ] == ["fenced"] * 2
    assert support.send_claim("C-5", "hazards", "gas")["status"] == "active"


def test_without_self_assignment_only_a_coordinator_assigns(make_tenant):
    tenant = make_tenant(ASSIGNMENT_ONLY_POLICY)
    team = tenant.add_agent("a")
    assert parse_error(team.post("/leases", json={"subject": "s"})) == (403, "assignment_required")
    assert tenant.admin_client.acquire_lease("s", agent="a") == team.acquire_lease("s")


def test_silence_turns_amber_then_red_and_the_holder_keeps_the_lease(rescue_tenant):
    rescue_tenant.add_agent("a").acquire_lease("C-5")
    states = []
    for minutes in (29.9, 0.1, 29.9, 0.1):
        rescue_tenant.advance_clock(minutes)
        states.append(
            (rescue_tenant.list_leases("C-5")[0][2], len(rescue_tenant.list_pending_approvals(kind="reassign")))
        )
    assert states == [("green", 0), ("amber", 0), ("amber", 0), ("red", 1)]
    assert rescue_tenant.list_alerts() == [("silent", True)]
    assert parse_error(rescue_tenant.add_agent("b").post("/leases", json={"subject": "C-5"})) == (409, "held")


def test_a_repeated_sweep_logs_no_event(rescue_tenant):
    rescue_tenant.add_agent("a").acquire_lease("C-5")
    rescue_tenant.advance_clock(61)
    seq = rescue_tenant.seq
    sweep_timeouts(rescue_tenant.tenant.build_caller())
    assert rescue_tenant.seq == seq


def test_contact_voids_the_reassignment_and_the_alert_stays(rescue_tenant):
    team = rescue_tenant.add_agent("a")
    epoch = team.acquire_lease("C-5")
    rescue_tenant.advance_clock(61)
    [approval] = rescue_tenant.list_pending_approvals()
    team.post_json("/leases/check-in", subject="C-5", epoch=epoch)
    assert parse_error(rescue_tenant.admin_client.decide_approval(approval)) == (409, "closed")
    assert rescue_tenant.get_approval(approval)["status"] == "void"
    assert rescue_tenant.list_leases("C-5") == [("a", epoch, "green")]
    assert rescue_tenant.list_alerts() == [("silent", True)]


def test_a_queued_report_counts_as_contact_at_its_observation_time(rescue_tenant):
    team = rescue_tenant.add_agent("a")
    epoch = team.acquire_lease("C-5")
    rescue_tenant.advance_clock(120)
    team.send_claim("C-5", "status", "search", epoch=epoch, observed_at=rescue_tenant.format_time(-100))
    assert rescue_tenant.list_leases("C-5")[0][2] == "red"
    assert len(rescue_tenant.list_pending_approvals()) == 1
    team.send_claim("C-5", "status", "search", epoch=epoch, observed_at=rescue_tenant.format_time(-40))
    assert rescue_tenant.list_leases("C-5")[0][2] == "amber"
    assert len(rescue_tenant.list_pending_approvals()) == 0


def test_a_rejected_reassignment_is_requested_again_after_a_full_timeout(rescue_tenant):
    rescue_tenant.add_agent("a").acquire_lease("C-5")
    rescue_tenant.advance_clock(70)
    assert_ok(rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0], "reject"))
    rescue_tenant.advance_clock(59)
    assert not rescue_tenant.list_pending_approvals()
    rescue_tenant.advance_clock(1)
    assert len(rescue_tenant.list_pending_approvals()) == 1


def test_silence_is_counted_from_the_end_of_a_declared_rest(rescue_tenant):
    team = rescue_tenant.add_agent("a")
    team.post_json(
        "/leases/check-in", subject="C-5", epoch=team.acquire_lease("C-5"), rest_until=rescue_tenant.format_time(240)
    )
    rescue_tenant.advance_clock(269)
    assert rescue_tenant.list_leases("C-5")[0][2] == "green"
    rescue_tenant.advance_clock(31)
    assert rescue_tenant.list_leases("C-5")[0][2] == "red"


@pytest.mark.parametrize("run_sweep", [True, False])
def test_a_lease_expires_on_time_and_the_next_timeout_starts_at_its_grant(open_tenant, run_sweep):
    first_agent, second_agent = open_tenant.add_agent("a"), open_tenant.add_agent("b")
    epoch = first_agent.acquire_lease("task")
    open_tenant.advance_clock(5, run_sweep=run_sweep)
    assert open_tenant.list_leases("task") == []
    assert parse_error(first_agent.post("/leases/check-in", json={"subject": "task", "epoch": epoch})) == (
        409,
        "fenced",
    )
    second_agent.acquire_lease("task")
    assert open_tenant.list_leases("task") == [("b", epoch + 1, "green")]


def test_only_the_holders_believed_claim_finishes_the_work(rescue_tenant):
    team = rescue_tenant.add_agent("a")
    epoch = team.acquire_lease("C-5")
    rescue_tenant.add_agent("b").send_claim("C-5", "status", "closed", epoch=epoch)
    team.send_claim("C-5", "status", "closed", epoch=epoch, hedged=True)
    assert rescue_tenant.list_leases("C-5")
    team.send_claim("C-5", "status", "done", epoch=epoch)
    assert not rescue_tenant.list_leases("C-5")


def test_an_agent_can_check_in_with_no_lease(rescue_tenant):
    team = rescue_tenant.add_agent("a")
    rescue_tenant.advance_clock(3)
    team.post_json("/leases/check-in")
    assert team.list_items("/sources")[0]["last_heard"] == rescue_tenant.format_time()


def test_an_automatic_heartbeat_renews_an_expiring_lease_but_is_not_crew_contact(rescue_tenant, open_tenant):
    for tenant, minutes in [(rescue_tenant, 20), (open_tenant, 4)]:
        agent = tenant.add_agent("a")
        heartbeat = {"subject": "s", "epoch": agent.acquire_lease("s"), "automatic": True}
        for _ in range(3):
            tenant.advance_clock(minutes)
            agent.post_json("/leases/check-in", **heartbeat)
        assert parse_error(agent.post("/leases/check-in", json=heartbeat | {"epoch": 2})) == (409, "fenced")
    assert rescue_tenant.list_leases("s") + open_tenant.list_leases("s") == [("a", 1, "red"), ("a", 1, "green")]


def test_an_automatic_check_in_does_not_end_a_rest(open_tenant):
    agent = open_tenant.add_agent("a")
    lease = {"subject": "s", "epoch": agent.acquire_lease("s")}
    agent.post_json("/leases/check-in", **lease, rest_until=open_tenant.format_time(60))
    agent.post_json("/leases/check-in", **lease, automatic=True)
    open_tenant.advance_clock(59)
    assert open_tenant.list_leases("s") == [("a", 1, "green")]
