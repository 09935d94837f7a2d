"""Only operators decide approvals, and a decision applies only to the version that was read."""

import pytest

from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok, get_status_and_reason, parse_error

QUORUM_POLICY = read_built_in_policy("rescue") + "[approvals.promote]\nquorum = 2\n[approvals.reassign]\nquorum = 2\n"
EXPIRY_POLICY = read_built_in_policy("rescue") + "[approvals.promote]\nexpires_seconds = 600\n"


@pytest.fixture
def quarantined_fact(rescue_tenant):
    """Create a believed count, and return a quarantined fact with a different count."""
    rescue_tenant.team, rescue_tenant.public = rescue_tenant.add_agent("t"), rescue_tenant.add_agent("p", "public")
    rescue_tenant.team.send_claim("A-1", "missing", 1)
    return rescue_tenant.public.send_claim("A-1", "missing", 5)


def test_a_late_report_is_fenced_quarantined_and_promoted(rescue_tenant):
    former_lead, successor = rescue_tenant.add_agent("XSA11"), rescue_tenant.add_agent("XCF10")
    old_epoch = former_lead.acquire_lease("C-5")
    rescue_tenant.advance_clock(140)
    assert (
        assert_ok(
            rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0], assign_to="XCF10")
        )["status"]
        == "approved"
    )
    zero_count = successor.send_claim("C-5", "live_victims", 0, epoch=successor.acquire_lease("C-5"))
    rescue_tenant.resolve_all_alerts()

    late_fact = former_lead.send_claim(
        "C-5", "live_victims", 2, epoch=old_epoch, observed_at=rescue_tenant.format_time(-130)
    )
    assert get_status_and_reason(late_fact) == ("quarantined", "fenced")
    assert rescue_tenant.get_fact(late_fact)["contradicts"] == zero_count["id"]
    assert rescue_tenant.get_belief_values("C-5", "live_victims") == [0]
    assert rescue_tenant.list_alerts() == [("grave_unbelieved", True)]

    assert_ok(rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0]))
    assert rescue_tenant.get_belief_values("C-5", "live_victims") == [2]
    assert rescue_tenant.get_fact(late_fact)["promoted_by"] == "chief"
    assert rescue_tenant.list_leases("C-5") == [("XCF10", old_epoch + 1, "green")]


def test_a_promoted_fact_is_superseded_only_by_a_later_observation(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.send_claim("A-1", "missing", 1, observed_at=rescue_tenant.format_time(-10))
    team.send_claim("A-1", "missing", 5, observed_at=rescue_tenant.format_time(-60), hedged=True)
    assert_ok(rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0]))
    team.send_claim("A-1", "missing", 2, observed_at=rescue_tenant.format_time(-20))
    assert rescue_tenant.get_belief_values("A-1", "missing") == [5]
    team.send_claim("A-1", "missing", 3, observed_at=rescue_tenant.format_time(-5))
    assert rescue_tenant.get_belief_values("A-1", "missing") == [3]


def test_agents_and_viewers_cannot_decide(rescue_tenant, quarantined_fact):
    for client in (rescue_tenant.team, rescue_tenant.add_member("onlooker", "viewer")):
        assert parse_error(client.decide_approval(rescue_tenant.list_pending_approvals()[0])) == (403, "forbidden")


def test_a_decision_on_a_belief_that_has_changed_is_refused_and_logged(rescue_tenant, quarantined_fact):
    [original_approval] = rescue_tenant.list_pending_approvals()
    rescue_tenant.team.send_claim("A-1", "missing", 2)
    assert parse_error(rescue_tenant.admin_client.decide_approval(original_approval)) == (409, "changed")
    assert rescue_tenant.admin_client.list_items("/events")[-1]["kind"] == "approval.decision_refused"
    assert rescue_tenant.get_belief_values("A-1", "missing") == [2]
    assert rescue_tenant.get_approval(original_approval)["status"] == "pending"


def test_a_decision_covers_only_the_facts_that_had_arrived(rescue_tenant, quarantined_fact):
    [original_approval] = rescue_tenant.list_pending_approvals()
    rescue_tenant.team.send_claim("A-1", "missing", 1)
    later_fact = rescue_tenant.public.send_claim("A-1", "missing", 5)
    assert rescue_tenant.list_pending_approvals()[0]["facts"] == [quarantined_fact["id"], later_fact["id"]]
    assert_ok(rescue_tenant.admin_client.decide_approval(original_approval, "reject"))
    assert rescue_tenant.get_statuses(quarantined_fact, later_fact) == ["rejected", "quarantined"]


def test_a_second_decision_is_refused_with_the_first_deciders_name(rescue_tenant, quarantined_fact):
    [original_approval] = rescue_tenant.list_pending_approvals()
    assert_ok(rescue_tenant.admin_client.decide_approval(original_approval, "reject"))
    second = rescue_tenant.add_member("deputy").decide_approval(original_approval)
    assert parse_error(second) == (409, "closed")
    assert second.json()["decided_by"] == "chief"


def test_a_resent_decision_does_not_apply_to_the_next_approval(rescue_tenant, quarantined_fact):
    [first] = rescue_tenant.list_pending_approvals()
    assert_ok(rescue_tenant.admin_client.decide_approval(first))
    rescue_tenant.public.send_claim("A-1", "missing", 6)
    assert parse_error(rescue_tenant.admin_client.decide_approval(first)) == (409, "closed")
    assert parse_error(
        rescue_tenant.admin_client.decide_approval(
            rescue_tenant.list_pending_approvals()[0] | {"version": first["version"]}
        )
    ) == (409, "changed")


def test_a_promotion_is_voided_when_another_fact_makes_its_value_believed(rescue_tenant, quarantined_fact):
    [approval] = rescue_tenant.list_pending_approvals()
    rescue_tenant.team.send_claim("A-1", "missing", 5)
    assert rescue_tenant.get_approval(approval)["void_cause"] == "believed"


@pytest.mark.parametrize(("predicate", "is_requested_again"), [("rescued", False), ("live_victims", True)])
def test_a_rejected_value_opens_a_new_approval_only_if_critical(rescue_tenant, predicate, is_requested_again):
    team = rescue_tenant.add_agent("t")
    team.send_claim("A-1", predicate, 2)
    assert_ok(rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0], "reject"))
    team.send_claim("A-1", predicate, 2)
    assert bool(rescue_tenant.list_pending_approvals()) == is_requested_again


def test_a_quorum_counts_distinct_people_and_a_change_clears_the_votes(make_tenant):
    harness = make_tenant(QUORUM_POLICY)
    team, deputy = harness.add_agent("t"), harness.add_member("deputy")
    team.send_claim("A-1", "missing", 5, hedged=True)

    def approve_as(operator):
        return assert_ok(operator.decide_approval(harness.list_pending_approvals()[0]))["status"]

    assert [approve_as(harness.admin_client), approve_as(harness.admin_client)] == ["pending", "pending"]
    team.send_claim("A-1", "missing", 1)
    assert [approve_as(deputy), approve_as(harness.admin_client)] == ["pending", "approved"]


def test_under_a_quorum_the_requester_cannot_vote_and_one_rejection_is_final(make_tenant):
    harness = make_tenant(QUORUM_POLICY)
    harness.add_agent("t").acquire_lease("A-1")
    harness.admin_client.post_json("/leases/reassign", subject="A-1", reason="Needed elsewhere.")
    [reassignment] = harness.list_pending_approvals()
    assert parse_error(harness.admin_client.decide_approval(reassignment)) == (409, "own_request")
    assert_ok(harness.add_member("deputy").decide_approval(reassignment))
    assert assert_ok(harness.add_member("third").decide_approval(reassignment, "reject"))["status"] == "rejected"
    assert harness.list_leases("A-1")


@pytest.mark.parametrize("silent_minutes", [0, 61])
def test_contact_does_not_void_a_reassignment_that_an_operator_requested(rescue_tenant, silent_minutes):
    team = rescue_tenant.add_agent("t")
    epoch = team.acquire_lease("A-1")
    rescue_tenant.advance_clock(silent_minutes)
    rescue_tenant.admin_client.post_json("/leases/reassign", subject="A-1")
    [reassignment] = rescue_tenant.list_pending_approvals()
    rescue_tenant.advance_clock(40)
    team.post_json("/leases/check-in", subject="A-1", epoch=epoch)
    assert rescue_tenant.get_approval(reassignment)["status"] == "pending"
    team.post_json("/leases/release", subject="A-1", epoch=epoch)
    assert rescue_tenant.get_approval(reassignment)["void_cause"] == "lease_ended"


@pytest.mark.parametrize("run_sweep", [True, False])
def test_an_approval_expires_with_or_without_a_sweep(make_tenant, run_sweep):
    harness = make_tenant(EXPIRY_POLICY)
    harness.add_agent("t").send_claim("A-1", "missing", 5, hedged=True)
    [approval] = harness.list_pending_approvals()
    harness.advance_clock(10, run_sweep=run_sweep)
    assert harness.list_pending_approvals() == []
    assert harness.get_approval(approval)["status"] == "expired"
    assert parse_error(harness.admin_client.decide_approval(approval)) == (409, "closed")
