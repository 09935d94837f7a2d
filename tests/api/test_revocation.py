"""Revoking and reinstating a source and its derived facts, retraction, and staleness."""

import pytest

from memory.domain.values import compute_digest, join_key
from tests.support.api_client import assert_ok, get_status_and_reason, parse_error


@pytest.fixture
def agent(open_tenant):
    open_tenant.set_trust("feed")
    return open_tenant.add_agent("a")


def test_revocation_restores_superseded_beliefs_and_keeps_corroborated_ones(open_tenant, agent):
    cause = agent.send_claim("api", "cause", "pool")
    owner = agent.send_claim("api", "owner", "ops")
    wrong_fact, corroborating_fact = agent.send_report("api", {"cause": "ddos", "owner": "ops"}, source="feed")["facts"]
    derived_fact = open_tenant.add_agent("b").send_claim("api", "fix", "block", cites=[wrong_fact, owner])

    preview = open_tenant.revoke_source("feed")
    assert preview["by_writer"] == {"a": 2, "b": 1}
    transitions = [
        (transition["before"]["value"], transition["after"] and transition["after"]["value"])
        for transition in preview["beliefs"]
    ]
    assert transitions == [("ddos", "pool"), ("block", None)]
    assert (
        open_tenant.get_statuses(cause, owner, wrong_fact, corroborating_fact, derived_fact)
        == ["active"] * 2 + ["revoked"] * 3
    )

    assert open_tenant.reinstate_source("feed") == 3
    assert (
        open_tenant.get_statuses(cause, owner, wrong_fact, corroborating_fact, derived_fact)
        == ["superseded"] + ["active"] * 4
    )


def test_a_preview_stores_nothing(open_tenant, agent):
    agent.send_claim("s", "p", 1, source="feed")
    digest_before = agent.get_json("/digest")
    assert agent.get_json("/sources/feed/blast-radius")["count"] == 1
    assert agent.get_json("/digest") == digest_before


@pytest.mark.parametrize(("width", "depth"), [(1, 1000), (3, 150), (20, 40)])
def test_a_chain_of_any_depth_goes_stale_and_is_revoked_completely(open_tenant, agent, width, depth):
    root_fact = agent.send_claim("root", "p", 0, source="feed")
    parent_ids, reports = [root_fact["id"]], []
    for index in range(depth):
        claims = [{"predicate": f"p{column}", "value": index, "derived_from": parent_ids} for column in range(width)]
        reports.append({"id": str(index), "subject": f"s{index}", "claims": claims})
        parent_ids = ["f" + compute_digest(join_key("a", str(index), "0", str(column))) for column in range(width)]
    agent.post_json("/reports/batch", reports=reports)
    assert len(agent.list_items("/beliefs")) == width * depth + 1

    agent.retract_fact(root_fact)
    assert len(agent.list_items("/facts", stale=True)) == width * depth
    assert open_tenant.revoke_source("feed")["count"] == width * depth + 1
    assert agent.list_items("/beliefs") == []


def test_since_uses_receipt_time_and_a_second_revocation_only_widens_the_range(open_tenant, agent):
    facts = []
    for index in range(3):
        open_tenant.advance_clock(10)
        facts.append(agent.send_claim("s", f"p{index}", index, source="feed", observed_at="2020-01-01T00:00:00Z"))
    assert [
        open_tenant.revoke_source("feed", since=open_tenant.format_time(-minutes_ago))["count"]
        for minutes_ago in (0, 10, 0)
    ] == [1, 1, 0]
    assert open_tenant.get_statuses(*facts) == ["active", "revoked", "revoked"]
    assert agent.get_json("/sources/feed")["revoked"]["since"] == open_tenant.format_time(-10)
    future_revocation = {"reason": "x", "since": open_tenant.format_time(24 * 60)}
    assert parse_error(open_tenant.admin_client.post("/sources/feed/revoke", json=future_revocation)) == (
        422,
        "invalid",
    )


def test_later_claims_from_or_derived_from_a_revoked_source_are_revoked(open_tenant, agent):
    old_fact = agent.send_claim("s", "p", 1, source="feed")
    open_tenant.revoke_source("feed")
    later_facts = [agent.send_claim("s", "q", 1, source="feed"), agent.send_claim("s", "r", 1, cites=[old_fact])]
    assert [get_status_and_reason(fact) for fact in later_facts] == [("revoked", None), ("revoked", "unverified_basis")]
    open_tenant.reinstate_source("feed")
    assert open_tenant.get_statuses(*later_facts) == ["active", "quarantined"]


def test_reinstatement_restores_only_facts_that_no_other_revocation_covers(open_tenant, agent):
    doubly_revoked_fact = open_tenant.add_agent("b").send_claim(
        "s", "q", 1, cites=[agent.send_claim("s", "p", 1, source="feed")]
    )
    open_tenant.revoke_source("feed")
    open_tenant.revoke_source("b")
    assert open_tenant.reinstate_source("feed") == 1
    assert open_tenant.get_statuses(doubly_revoked_fact) == ["revoked"]
    assert parse_error(open_tenant.admin_client.post("/sources/feed/reinstate", json={"reason": "x"})) == (
        409,
        "not_revoked",
    )


def test_promoted_facts_are_revoked_and_voided_approvals_stay_void(open_tenant, agent):
    promoted_fact = agent.send_claim("s", "p", 1, source="feed", hedged=True)
    assert_ok(open_tenant.admin_client.decide_approval(open_tenant.list_pending_approvals()[0]))
    quarantined_fact = agent.send_claim("s", "q", 1, source="feed", hedged=True)
    [pending_approval] = open_tenant.list_pending_approvals()
    assert [approval["id"] for approval in open_tenant.revoke_source("feed")["approvals"]] == [pending_approval["id"]]
    assert open_tenant.get_statuses(promoted_fact, quarantined_fact) == ["revoked"] * 2

    open_tenant.reinstate_source("feed")
    assert open_tenant.get_statuses(promoted_fact, quarantined_fact) == ["active", "quarantined"]
    assert open_tenant.get_approval(pending_approval)["status"] == "void"
    open_tenant.admin_client.post_json(
        f"/facts/{quarantined_fact['id']}/decision", decision="approve", version=open_tenant.seq
    )
    assert open_tenant.get_statuses(quarantined_fact) == ["active"]


def test_a_revoked_agent_loses_its_leases_and_can_only_report(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    fact = team.send_claim("A-1", "missing", 1, epoch=team.acquire_lease("A-1"))
    assert rescue_tenant.revoke_source("t")["leases"] == ["A-1"]
    responses = [
        team.post("/leases", json={"subject": "A-2"}),
        team.post("/leases/check-in", json={}),
        team.retract_fact(fact),
        rescue_tenant.admin_client.post("/leases", json={"subject": "A-2", "agent": "t"}),
    ]
    assert {parse_error(response) for response in responses} == {(403, "revoked")}
    assert team.send_claim("A-1", "live_victims", 2)["status"] == "revoked"
    assert rescue_tenant.list_alerts() == [("grave_unbelieved", True)]
    rescue_tenant.reinstate_source("t")
    assert rescue_tenant.list_leases("A-1") == []


def test_revoking_a_victim_count_raises_an_alert(rescue_tenant):
    lead, other_team = rescue_tenant.add_agent("lead"), rescue_tenant.add_agent("other")
    lead.send_claim("C-5", "live_victims", 2, epoch=lead.acquire_lease("C-5"))
    corroborating_fact = other_team.send_claim("C-5", "live_victims", 2)
    assert rescue_tenant.revoke_source("lead")["beliefs"][0]["grave"]
    assert rescue_tenant.list_alerts() == [("grave_believed", True), ("grave_lost", True)]
    assert rescue_tenant.list_pending_approvals()[0]["facts"] == [corroborating_fact["id"]]


def test_a_finishing_claim_that_is_believed_again_does_not_end_the_lease(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.send_claim("A-1", "status", "closed", epoch=team.acquire_lease("A-1"))
    epoch = team.acquire_lease("A-1", reopen=True)
    assert_ok(team.retract_fact(team.send_claim("A-1", "status", "search", epoch=epoch)))
    assert rescue_tenant.get_belief_values("A-1", "status") == ["closed"]
    assert rescue_tenant.list_leases("A-1") == [("t", epoch, "green")]


def test_a_revocation_can_be_bound_to_its_preview(open_tenant, agent):
    first_fact = agent.send_claim("s", "p", 1, source="feed")
    body = {"reason": "x", "fingerprint": agent.get_json("/sources/feed/blast-radius")["fingerprint"]}
    agent.send_claim("s", "q", 1, cites=[first_fact])
    assert parse_error(open_tenant.admin_client.post("/sources/feed/revoke", json=body)) == (409, "changed")
    body["fingerprint"] = agent.get_json("/sources/feed/blast-radius")["fingerprint"]
    agent.send_claim("s", "unrelated", 1)
    assert open_tenant.admin_client.post_json("/sources/feed/revoke", **body)["count"] == 2


def test_revocation_requires_a_coordinator_and_an_existing_source(open_tenant, agent):
    assert parse_error(agent.post("/sources/feed/revoke", json={"reason": "x"})) == (403, "forbidden")
    assert parse_error(open_tenant.admin_client.post("/sources/fede/revoke", json={"reason": "x"})) == (
        404,
        "not_found",
    )
    agent.send_claim("s", "p", 1, source="https://example.org/a b?c")
    assert open_tenant.revoke_source("https%3A%2F%2Fexample.org%2Fa%20b%3Fc")["count"] == 1


def test_only_the_writer_or_a_coordinator_can_retract(open_tenant, agent):
    first_fact, second_fact, third_fact = (agent.send_claim("s", "p", index) for index in range(3))
    assert parse_error(open_tenant.add_agent("b").retract_fact(third_fact)) == (403, "forbidden")
    assert [
        assert_ok(client.retract_fact(fact))["status"]
        for client, fact in [(agent, third_fact), (open_tenant.admin_client, second_fact)]
    ] == ["retracted"] * 2
    assert open_tenant.get_statuses(first_fact) == ["active"]


def test_a_retraction_covered_by_a_revocation_has_no_effect(open_tenant, agent):
    retracted_once, retracted_twice = agent.send_claim("s", "p", 1), agent.send_claim("s", "q", 1)
    open_tenant.advance_clock(1)
    for client, fact in [
        (agent, retracted_once),
        (agent, retracted_twice),
        (open_tenant.admin_client, retracted_twice),
    ]:
        assert_ok(client.retract_fact(fact))
    assert open_tenant.revoke_source("a", since=open_tenant.format_time())["retraction_count"] == 2
    assert open_tenant.get_statuses(retracted_once, retracted_twice) == ["active", "retracted"]
    open_tenant.reinstate_source("a")
    assert open_tenant.get_statuses(retracted_once, retracted_twice) == ["retracted"] * 2


def test_staleness_is_set_and_cleared_as_the_cited_belief_changes(open_tenant, agent):
    cause = agent.send_claim("api", "cause", "pool")
    fix = agent.send_claim("api", "fix", "bigger pool", cites=[cause])
    plan = agent.send_claim("ticket", "plan", "resize", cites=[fix])
    update = agent.send_claim("api", "cause", "deploy", cites=[cause])
    assert open_tenant.get_stale_flags(fix, plan, update) == [True, True, False]
    assert open_tenant.get_statuses(fix, plan) == ["active"] * 2
    agent.send_claim("api", "cause", "pool")
    assert open_tenant.get_stale_flags(fix, plan) == [False, False]


def test_a_belief_is_stale_only_when_all_its_facts_are(open_tenant, agent):
    independent = agent.send_claim("api", "fix", "restart")
    cause = agent.send_claim("api", "cause", "leak")
    agent.send_claim("api", "fix", "restart", cites=[cause])
    agent.retract_fact(cause)
    assert [belief["stale"] for belief in agent.list_items("/beliefs")] == [False]
    agent.retract_fact(independent)
    assert [belief["stale"] for belief in agent.list_items("/beliefs")] == [True]


def test_a_dispute_is_a_quarantined_fact_that_differs_from_a_belief(open_tenant, agent):
    agent.send_claim("s", "p", 1)
    conflicting_fact, _, _ = (agent.send_claim("s", *claim, hedged=True) for claim in [("p", 2), ("p", 1), ("q", 1)])
    assert [(dispute["fact"]["id"], dispute["belief"]["value"]) for dispute in agent.list_items("/disputes")] == [
        (conflicting_fact["id"], 1)
    ]
    assert len(agent.list_items("/facts", status="quarantined")) == 3


def test_a_decision_on_a_quarantined_fact_is_bound_to_the_version_read(open_tenant, agent):
    quarantined_fact = agent.send_claim("s", "p", 2, hedged=True)
    path, decision_body = (
        f"/facts/{quarantined_fact['id']}/decision",
        {"decision": "reject", "version": open_tenant.seq},
    )
    agent.send_claim("s", "p", 1)
    assert parse_error(open_tenant.admin_client.post(path, json=decision_body)) == (409, "changed")
    open_tenant.admin_client.post_json(path, **decision_body | {"version": open_tenant.seq})
    assert parse_error(open_tenant.admin_client.post(path, json=decision_body | {"version": open_tenant.seq})) == (
        409,
        "closed",
    )
    assert open_tenant.get_statuses(quarantined_fact) == ["rejected"]
    assert open_tenant.list_pending_approvals() == []
