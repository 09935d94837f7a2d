"""Predicates with `review = true`, and every path by which a value could avoid the review."""

import pytest

from tests.support.api_client import assert_ok, get_status_and_reason, parse_error
from tests.support.imports import import_file

UNREVIEWED_POLICY = '[roles."*"]\n[predicates."*"]\ntype = "json"\n[predicates.dosage]\ntype = "integer"\n'
POLICY = UNREVIEWED_POLICY + "review = true\n"
QUORUM_POLICY = POLICY + "[approvals.promote]\nquorum = 2\n"


@pytest.fixture
def tenant(make_tenant):
    return make_tenant(POLICY)


def approve_pending(tenant, *voters, **query):
    [approval] = tenant.list_pending_approvals(**query)
    for voter in voters or [tenant.admin_client]:
        assert_ok(voter.decide_approval(approval))
    return approval


def send_approved_dosage(tenant, agent, value, subject="patient", **fields):
    fact = agent.send_claim(subject, "dosage", value, **fields)
    approve_pending(tenant)
    return fact


def get_dosage(tenant, subject="patient", **query):
    beliefs = tenant.admin_client.list_items("/beliefs", subject=subject, predicate="dosage", **query)
    return [(belief["value"], belief["approved_by"]) for belief in beliefs]


def list_pending_values(tenant):
    approvals = tenant.list_pending_approvals(kind="promote")
    return [tenant.get_fact({"id": approval["facts"][-1]})["value"] for approval in approvals]


def enable_review(tenant):
    assert_ok(tenant.admin_client.put("/policy", json={"toml": POLICY}))


def test_a_new_value_waits_while_the_approved_one_stands(tenant):
    agent = tenant.add_agent("a")
    send_approved_dosage(tenant, agent, 5)
    fact, seq = agent.send_claim("patient", "dosage", 50, note="A new chart."), tenant.seq
    assert get_status_and_reason(fact) == ("quarantined", "review")
    assert get_dosage(tenant) == [(5, ["chief"])]
    assert tenant.list_alerts() == []
    approve_pending(tenant, tenant.add_member("deputy"))
    assert get_dosage(tenant) == [(50, ["deputy"])]
    assert get_dosage(tenant, at_seq=seq) == [(5, ["chief"])]
    assert "approved by deputy" in tenant.get_page("subject/", query={"name": "patient"})


def test_other_predicates_need_no_review(tenant):
    agent = tenant.add_agent("a")
    agent.send_claim("patient", "ward", 3)
    assert [belief["approved_by"] for belief in agent.list_items("/beliefs")] == [[]]
    reviewed_names = [predicate["name"] for predicate in agent.get_json("/me")["predicates"] if predicate["review"]]
    assert reviewed_names == ["dosage"]


@pytest.mark.parametrize("fields", [{"note": "From the chart."}, {"on_behalf_of": "a"}], ids=["own", "relayed"])
def test_a_coordinators_report_needs_a_quorum_of_other_people(make_tenant, fields):
    tenant = make_tenant(QUORUM_POLICY)
    tenant.add_agent("a")
    fact = tenant.admin_client.send_claim("patient", "dosage", 5, **fields)
    [approval] = tenant.list_pending_approvals()
    assert parse_error(tenant.admin_client.decide_approval(approval)) == (409, "own_request")
    decision = {"decision": "approve", "version": tenant.seq}
    assert parse_error(tenant.admin_client.post(f"/facts/{fact['id']}/decision", json=decision)) == (409, "own_request")
    approve_pending(tenant, tenant.add_member("first"))
    assert get_dosage(tenant) == []
    approve_pending(tenant, tenant.add_member("second"))
    assert get_dosage(tenant) == [(5, ["first", "second"])]


def test_a_repeat_never_leads_and_its_revocation_loses_nothing(tenant):
    approved_fact = send_approved_dosage(tenant, tenant.add_agent("a"), 5)
    tenant.add_agent("repeater").send_claim("patient", "dosage", 5)
    assert tenant.list_pending_approvals() == []
    assert tenant.admin_client.list_items("/beliefs")[0]["fact"] == approved_fact["id"]
    tenant.revoke_source("repeater")
    assert get_dosage(tenant) == [(5, ["chief"])]


def test_a_repeat_is_asked_about_once_the_approved_fact_is_revoked(tenant):
    send_approved_dosage(tenant, tenant.add_agent("a"), 5)
    tenant.add_agent("repeater").send_claim("patient", "dosage", 5)
    tenant.revoke_source("a")
    assert (get_dosage(tenant), list_pending_values(tenant)) == ([], [5])


def test_a_stale_value_can_be_approved_again_on_a_new_basis(tenant):
    agent = tenant.add_agent("a")
    send_approved_dosage(tenant, agent, 5, cites=[agent.send_claim("patient", "weight", 70)])
    send_approved_dosage(tenant, agent, 5, cites=[agent.send_claim("patient", "weight", 71)])
    assert not agent.list_items("/beliefs", predicate="dosage")[0]["stale"]


def test_only_a_coordinator_retracts_the_approved_value(tenant):
    agent = tenant.add_agent("a")
    send_approved_dosage(tenant, agent, 4)
    approved_fact = send_approved_dosage(tenant, agent, 5)
    assert parse_error(agent.retract_fact(approved_fact)) == (403, "forbidden")
    assert_ok(agent.retract_fact(agent.send_claim("patient", "dosage", 6)))
    assert tenant.list_pending_approvals() == []
    assert_ok(tenant.admin_client.retract_fact(approved_fact))
    assert get_dosage(tenant) == [(4, ["chief"])]


def test_the_claim_of_an_executed_action_waits_for_its_own_review(tenant):
    agent, action = tenant.add_agent("a"), {"prescribe": 50}
    send_approved_dosage(tenant, agent, 5)
    claims = [{"predicate": "dosage", "value": 50}]
    agent.post_json("/proposals", id="1", subject="patient", action=action, claims=claims)
    approval = approve_pending(tenant)
    agent.post_json(f"/approvals/{approval['id']}/execute", id="1", epoch=agent.acquire_lease("patient"), action=action)
    assert (get_dosage(tenant), list_pending_values(tenant)) == ([(5, ["chief"])], [50])


def test_a_tool_call_cannot_carry_claims(tenant):
    call = {"id": "1", "tool": "t", "args": {}, "subject": "patient", "claims": [{"predicate": "dosage", "value": 5}]}
    assert parse_error(tenant.add_agent("a").post("/tool-calls", json=call)) == (422, "invalid")


def test_an_imported_value_waits(tenant):
    send_approved_dosage(tenant, tenant.add_agent("a"), 5)
    import_file(tenant, "id,dosage\npatient,50\n", overwrite=True)
    assert (get_dosage(tenant), list_pending_values(tenant)) == ([(5, ["chief"])], [50])


def test_an_inbound_alert_waits(make_tenant):
    tenant = make_tenant('[roles."*"]\n[predicates."alert:*"]\nreview = true\n')
    alert = {"status": "firing", "labels": {"alertname": "Down", "service": "api"}, "startsAt": tenant.format_time()}
    monitor = tenant.add_agent("monitor")
    for _ in range(2):
        monitor.post_json("/inbound/alertmanager", alerts=[alert])
    assert (monitor.list_items("/beliefs"), list_pending_values(tenant)) == ([], ["firing"])


def test_enabling_review_keeps_the_belief_and_no_older_fact_resurfaces(make_tenant):
    tenant = make_tenant(UNREVIEWED_POLICY)
    old_facts = [tenant.add_agent(f"old-{value}").send_claim("patient", "dosage", value) for value in (1, 2)]
    agent = tenant.add_agent("a")
    current_fact = agent.send_claim("patient", "dosage", 3)
    enable_review(tenant)
    assert get_dosage(tenant) == [(3, [])]
    assert parse_error(agent.retract_fact(current_fact)) == (403, "forbidden")
    tenant.revoke_source("a")
    assert tenant.get_statuses(*old_facts) == ["quarantined", "quarantined"]
    assert (get_dosage(tenant), list_pending_values(tenant)) == ([], [2])
    approve_pending(tenant)
    assert get_dosage(tenant) == [(2, ["chief"])]


def test_a_reinstated_unreviewed_fact_waits(make_tenant):
    tenant = make_tenant(UNREVIEWED_POLICY)
    tenant.add_agent("a").send_claim("patient", "dosage", 1)
    tenant.revoke_source("a")
    enable_review(tenant)
    tenant.reinstate_source("a")
    assert (get_dosage(tenant), list_pending_values(tenant)) == ([], [1])
    tenant.revoke_source("a")
    assert tenant.list_pending_approvals() == []


def test_a_merge_does_not_replace_the_approved_value(tenant):
    agent = tenant.add_agent("a")
    send_approved_dosage(tenant, agent, 5)
    send_approved_dosage(tenant, agent, 50, subject="duplicate")
    agent.post_json("/merges", subject="duplicate", into="patient")
    merge = approve_pending(tenant)
    assert (get_dosage(tenant), list_pending_values(tenant)) == ([(5, ["chief"])], [50])
    assert_ok(tenant.admin_client.reverse_approval(merge))
    approve_pending(tenant, subject="duplicate")
    assert (get_dosage(tenant), get_dosage(tenant, "duplicate")) == ([(5, ["chief"])], [(50, ["chief"])])


def test_a_merge_keeps_a_value_that_has_no_rival(tenant):
    agent = tenant.add_agent("a")
    agent.send_claim("patient", "ward", 3)
    send_approved_dosage(tenant, agent, 5, subject="duplicate")
    agent.post_json("/merges", subject="duplicate", into="patient")
    approve_pending(tenant)
    assert (get_dosage(tenant), list_pending_values(tenant)) == ([(5, ["chief"])], [])


def test_an_invisible_character_does_not_avoid_review(make_tenant):
    tenant = make_tenant('[roles.team]\n[predicates.limit]\nreview = true\n[predicates."*"]\n')
    assert tenant.add_agent("a").send_claim("s", "limit\u200b", "9")["status"] == "refused"
