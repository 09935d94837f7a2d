"""A decision applies only to the content that the reviewer saw and confirmed."""

import json
import re

import pytest

from memory.domain.approvals.records import Approval, Closure
from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok, parse_error
from tests.support.html_text import parse_text

PROPOSED_ACTION, EDITED_ACTION = {"replicas": 10}, {"replicas": 6}


class ProposedAction:
    """A pending proposal that claims replicas = 10, derived from `basis`, and retracts `basis`."""

    def __init__(self, tenant):
        self.tenant, self.agent = tenant, tenant.add_agent("a")
        self.basis = self.agent.send_claim("api", "load", "high")
        cited_ids = [self.basis["id"]]
        claims = [{"predicate": "replicas", "value": 10, "derived_from": cited_ids}]
        self.agent.post_json(
            "/proposals",
            id="p",
            subject="api",
            action=PROPOSED_ACTION,
            based_on=cited_ids,
            claims=claims,
            retracts=cited_ids,
        )
        [self.approval] = tenant.list_pending_approvals()

    def submit_form(self, action, **fields):
        fields = {"claim_value:0": "10", "decision": "approve", "version": self.approval["version"]} | fields
        return self.tenant.submit_form(f"approvals/{self.approval['id']}/decision/", action=action, **fields)

    def execute(self):
        action = self.tenant.get_approval(self.approval)["action"]
        path = f"/approvals/{self.approval['id']}/execute"
        return self.agent.post(path, json={"id": "x", "epoch": self.agent.acquire_lease("api"), "action": action})

    def execute_and_get_effects(self):
        """Execute the action, and return the believed values of `replicas` and the status of `basis`."""
        assert_ok(self.execute())
        return self.tenant.get_belief_values("api", "replicas"), self.tenant.get_fact(self.basis)["status"]


@pytest.fixture
def proposal(open_tenant):
    return ProposedAction(open_tenant)


def test_an_unedited_action_keeps_its_effects(open_tenant, proposal):
    assert_ok(open_tenant.admin_client.decide_approval(proposal.approval, action=PROPOSED_ACTION))
    assert proposal.execute_and_get_effects() == ([10], "retracted")


def test_an_edit_drops_unconfirmed_effects(open_tenant, proposal):
    assert_ok(open_tenant.admin_client.decide_approval(proposal.approval, action=EDITED_ACTION))
    assert open_tenant.get_approval(proposal.approval)["claims"] == []
    assert proposal.execute_and_get_effects() == ([], "active")


def test_a_corrected_claim_is_applied_and_keeps_its_provenance(open_tenant, proposal):
    claims, retracts = [{"predicate": "replicas", "value": 6}], proposal.approval["retracts"]
    assert_ok(
        open_tenant.admin_client.decide_approval(
            proposal.approval, action=EDITED_ACTION, claims=claims, retracts=retracts
        )
    )
    assert proposal.execute_and_get_effects() == ([6], "retracted")
    assert open_tenant.admin_client.list_items("/facts", predicate="replicas")[0]["derived_from"] == [
        proposal.basis["id"]
    ]


def test_effects_can_be_dropped_from_an_unchanged_action(open_tenant, proposal):
    assert_ok(open_tenant.admin_client.decide_approval(proposal.approval, retracts=[]))
    assert proposal.execute_and_get_effects() == ([10], "active")


@pytest.mark.parametrize(
    ("fields", "field_name"),
    [
        ({"claims": [{"predicate": "replicas", "value": None}]}, "claims.0.value"),
        ({"claims": [{"predicate": "replicas", "value": 6, "derived_from": ["f0"]}]}, "claims.0.derived_from"),
        ({"retracts": ["f0"]}, "retracts"),
        ({"decision": "reject", "claims": []}, "claims"),
    ],
)
def test_an_edit_that_could_not_be_executed_is_refused(open_tenant, proposal, fields, field_name):
    response = open_tenant.admin_client.decide_approval(proposal.approval, **fields)
    assert parse_error(response) == (422, "invalid")
    assert response.json()["errors"][0]["field"] == field_name
    assert open_tenant.get_approval(proposal.approval)["status"] == "pending"


def test_editing_only_the_claims_clears_the_votes(make_tenant):
    tenant = make_tenant(read_built_in_policy("open") + "quorum = 2")
    proposal, deputy = ProposedAction(tenant), tenant.add_member("deputy")
    assert_ok(tenant.admin_client.decide_approval(proposal.approval, claims=proposal.approval["claims"]))
    assert tenant.get_approval(proposal.approval)["votes"] == ["chief"]
    assert_ok(deputy.decide_approval(proposal.approval, claims=[]))
    assert tenant.get_approval(proposal.approval)["votes"] == []
    assert parse_error(tenant.admin_client.decide_approval(proposal.approval)) == (409, "changed")


@pytest.mark.parametrize(
    ("action", "fields", "expected"),
    [
        (PROPOSED_ACTION, {}, ([10], "retracted")),
        (PROPOSED_ACTION, {"claim:0": "drop"}, ([], "retracted")),
        (EDITED_ACTION, {}, ([], "active")),
        (EDITED_ACTION, {"claim:0": "keep"}, ([10], "active")),
        (EDITED_ACTION, {"claim_value:0": "6", "retract:BASIS": "keep"}, ([6], "retracted")),
    ],
)
def test_the_form_confirms_corrects_or_drops_each_effect(proposal, action, fields, expected):
    fields = {name.replace("BASIS", proposal.basis["id"]): value for name, value in fields.items()}
    proposal.submit_form(json.dumps(action), **fields)
    assert proposal.execute_and_get_effects() == expected


@pytest.mark.parametrize("text", ["null", "", "[]", "6"])
def test_the_form_refuses_an_action_that_is_not_an_object(open_tenant, proposal, text):
    assert "Not recorded" in proposal.submit_form(text).text
    assert open_tenant.get_approval(proposal.approval)["status"] == "pending"


def test_an_approved_action_expires_by_default(make_tenant):
    tenant = make_tenant(read_built_in_policy("open").partition("[approvals.action]")[0])
    proposal = ProposedAction(tenant)
    tenant.advance_clock(600)
    assert_ok(tenant.admin_client.decide_approval(tenant.list_pending_approvals()[0]))
    assert tenant.get_approval(proposal.approval)["expires_at"] == tenant.format_time(15)
    tenant.advance_clock(15)
    assert tenant.admin_client.list_items("/events")[-1]["changes"][0]["status"] == "expired"
    assert parse_error(proposal.execute()) == (409, "expired")


def test_an_approved_action_that_was_stored_with_no_expiry_expires():
    stored_approval = Approval(
        "q", 1, "action", "api", seq=1, at=0, status="approved", closure=Closure(seq=2, at=60_000)
    )
    assert stored_approval.get_status_at(16 * 60_000 - 1) == "approved"
    assert stored_approval.get_status_at(16 * 60_000) == "expired"


def test_a_reinstatement_is_bound_to_its_preview(open_tenant):
    agent = open_tenant.add_agent("a")
    agent.send_claim("s", "p", "seen")
    open_tenant.revoke_source("a")
    fields = {
        "reason": "A false alarm.",
        "fingerprint": open_tenant.admin_client.get_json("/sources/a/reinstatement")["fingerprint"],
    }
    agent.send_claim("s", "p", "unseen")
    assert parse_error(open_tenant.admin_client.post("/sources/a/reinstate", json=fields)) == (409, "changed")
    page = open_tenant.submit_form("source/change/", name="a", change="reinstate", **fields).text
    assert "Nothing was reinstated" in page
    assert open_tenant.get_belief_values("s", "p") == []
    fields["fingerprint"] = re.search(r'name="fingerprint" value="(\w+)"', page)[1]
    open_tenant.submit_form("source/change/", name="a", change="reinstate", **fields)
    assert open_tenant.get_belief_values("s", "p") == ["unseen"]


def test_a_reinstatement_is_bound_to_the_beliefs_in_its_preview(open_tenant):
    open_tenant.add_agent("a").send_claim("s", "p", 1)
    newer_fact = (other_agent := open_tenant.add_agent("b")).send_claim("s", "p", 7)
    open_tenant.revoke_source("a")
    fields = {
        "reason": "A false alarm.",
        "fingerprint": open_tenant.admin_client.get_json("/sources/a/reinstatement")["fingerprint"],
    }
    assert_ok(other_agent.retract_fact(newer_fact))
    seq = open_tenant.seq
    assert parse_error(open_tenant.admin_client.post("/sources/a/reinstate", json=fields)) == (409, "changed")
    assert open_tenant.get_belief_values("s", "p") == []
    assert open_tenant.seq == seq


def test_a_revocation_is_bound_to_the_retractions_in_its_preview(open_tenant):
    agent = open_tenant.add_agent("a")
    old_fact = agent.send_claim("s", "p", 1)
    open_tenant.advance_clock(10)
    since_filter = {"since": open_tenant.format_time(-5)}
    fingerprint = open_tenant.admin_client.get_json("/sources/a/blast-radius", **since_filter)["fingerprint"]
    assert_ok(agent.retract_fact(old_fact))
    response = open_tenant.admin_client.post(
        "/sources/a/revoke", json={"reason": "Stolen.", "fingerprint": fingerprint} | since_filter
    )
    assert parse_error(response) == (409, "changed")


def test_bulk_rejection_skips_requests_that_the_card_does_not_show(rescue_tenant):
    bystander = rescue_tenant.add_agent("bystander", "public")
    for hazard in ["gas leak", *(f"debris {index}" for index in range(5))]:
        bystander.send_claim("C-5", "hazards", hazard)
    page = rescue_tenant.get_page()
    assert "gas leak" not in page
    row_ids, card_ids = re.findall(r'data-items="([^"]*)"', page)
    assert row_ids == ""
    rescue_tenant.submit_form("dismiss/", items=f"{rescue_tenant.seq} {card_ids}", reason="Rumours.")
    assert [fact["value"] for fact in rescue_tenant.admin_client.list_items("/facts", status="quarantined")] == [
        "gas leak"
    ]


@pytest.fixture
def quorum_tenant(make_tenant):
    """A tenant whose reassignment of C-5 has a quorum of 2 and one vote, from `first` for `relief`."""
    tenant = make_tenant(read_built_in_policy("rescue") + "[approvals.reassign]\nquorum = 2")
    tenant.add_agent("silent").acquire_lease("C-5")
    tenant.add_agent("relief")
    tenant.advance_clock(60)
    assert_ok(tenant.add_member("first").decide_approval(tenant.list_pending_approvals()[0], assign_to="relief"))
    return tenant


def test_the_form_defaults_to_the_team_that_was_voted_for(quorum_tenant):
    page = quorum_tenant.get_page()
    assert '<option value="relief" selected>' in page
    assert "first chose to give it to relief" in parse_text(page)


def test_conflicting_votes_are_all_retained_and_shown(quorum_tenant):
    [approval] = quorum_tenant.list_pending_approvals()
    response = quorum_tenant.submit_form(
        f"approvals/{approval['id']}/decision/", decision="approve", version=approval["version"]
    )
    assert "the votes differ" in response["HX-Trigger"]
    assert "chief chose to leave it free" in parse_text(quorum_tenant.get_page(name="first"))
    assert quorum_tenant.get_approval(approval)["vote_choices"] == {"first": "relief", "chief": None}
    assert_ok(quorum_tenant.add_member("third").decide_approval(approval, assign_to="relief"))
    assert quorum_tenant.list_leases("C-5") == [("relief", 2, "green")]
    assert quorum_tenant.get_approval(approval)["votes"] == ["first", "third"]
