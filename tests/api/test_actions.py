"""An action executes once, exactly as approved, and only while the facts that it is based on are valid."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import jwt
import pytest

from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok, parse_error

SCALE_ACTION = {"scale": "api", "replicas": 10}


class ActionScenario:
    """An agent that holds the lead lease on `api`, and a `basis` fact from a trusted feed."""

    def __init__(self, harness):
        self.harness, self.admin_client, self.agent = harness, harness.admin_client, harness.add_agent("a")
        harness.set_trust("feed")
        self.epoch = self.agent.acquire_lease("api")
        self.basis = self.agent.send_claim("api", "load", "high", source="feed")

    def propose_action(self, id="p1", based_on=None, **fields):
        ids = [fact["id"] for fact in based_on or [self.basis]]
        result = self.agent.post_json("/proposals", id=id, subject="api", action=SCALE_ACTION, based_on=ids, **fields)
        return self.agent.get_json(f"/approvals/{result['approval']}")

    def create_approved_action(self, **fields):
        approval = self.propose_action(**fields)
        assert_ok(self.admin_client.decide_approval(approval))
        return approval

    def execute_action(self, approval, executor=None, **fields):
        body = {"id": "x1", "epoch": self.epoch, "action": SCALE_ACTION} | fields
        return (executor or self.agent).post(f"/approvals/{approval['id']}/execute", json=body)

    def get_statuses(self, *approvals):
        return [self.harness.get_approval(approval)["status"] for approval in approvals]

    def get_refusal_code(self, approval, **fields):
        """Execute `approval`, assert that the refusal changes only the log, and return the error code."""

        def read_state():
            lists = [self.admin_client.list_items(path) for path in ("/beliefs", "/facts", "/leases")]
            return lists, self.harness.get_approval(approval) | {"version": 0}

        before, code = read_state(), parse_error(self.execute_action(approval, **fields))[1]
        assert read_state() == before
        assert self.admin_client.list_items("/events")[-1]["changes"][0]["code"] == code
        return code


@pytest.fixture
def scenario(open_tenant):
    return ActionScenario(open_tenant)


def test_execution_applies_effects_in_one_event_and_returns_a_verifiable_grant(scenario, open_tenant):
    claims = [{"predicate": "replicas", "value": 10}, {"subject": "bill", "predicate": "rising", "value": True}]
    approval = scenario.create_approved_action(claims=claims, retracts=[scenario.basis["id"]])
    before = open_tenant.seq
    result = assert_ok(scenario.execute_action(approval, action={"replicas": 10.0, "scale": "api"}))
    assert result["seq"] == open_tenant.seq == before + 1
    assert [
        (belief["subject"], belief["value"], belief["writer"]) for belief in scenario.agent.list_items("/beliefs")
    ] == [
        ("api", 10, "a"),
        ("bill", True, "a"),
    ]
    assert "an action which chief approved" in scenario.agent.get_json(f"/facts/{result['facts'][0]}/why")["account"]
    assert open_tenant.get_statuses(scenario.basis) == ["retracted"]
    assert scenario.get_statuses(approval) == ["executed"]

    keys = jwt.PyJWKSet.from_dict(httpx.get(f"{open_tenant.url}/.well-known/jwks.json").json())
    key, options = keys[jwt.get_unverified_header(result["grant"])["kid"]], {"verify_exp": False}
    grant = jwt.decode(result["grant"], key, ["EdDSA"], options, audience=open_tenant.tenant.slug)
    assert grant["action"] == SCALE_ACTION
    assert grant["approvers"] == ["chief"]
    assert grant["epoch"] == 1
    assert grant["exp"] == open_tenant.now // 1000 + 900
    with pytest.raises(jwt.InvalidAudienceError):
        jwt.decode(result["grant"], key, ["EdDSA"], options, audience="another-tenant")


def test_a_retry_returns_the_same_grant_and_other_attempts_are_refused(scenario):
    approval = scenario.create_approved_action(claims=[{"predicate": "replicas", "value": 10}])
    first = assert_ok(scenario.execute_action(approval))
    scenario.harness.advance_clock(1)
    assert assert_ok(scenario.execute_action(approval)) == first
    assert (
        scenario.get_refusal_code(approval, id="x2")
        == scenario.get_refusal_code(approval, executor=scenario.harness.add_agent("b"))
        == "used"
    )
    assert len(scenario.agent.list_items("/facts", predicate="replicas")) == 1


def test_every_failed_check_changes_nothing_but_the_log(scenario, open_tenant):
    effects = {"claims": [{"predicate": "replicas", "value": 10}], "retracts": [scenario.basis["id"]]}
    pending, rejected, approved = (
        scenario.propose_action("p1", **effects),
        scenario.propose_action("p2", **effects),
        scenario.create_approved_action(id="p3", **effects),
    )
    hedged = scenario.create_approved_action(
        id="p4", claims=[*effects["claims"], {"predicate": "x", "value": 1, "hedged": True}]
    )
    assert_ok(scenario.admin_client.decide_approval(rejected, "reject", reason="Too many."))
    assert scenario.agent.get_json(f"/approvals/{rejected['id']}")["reason"] == "Too many."
    assert [scenario.get_refusal_code(approval) for approval in (pending, rejected, hedged)] == [
        "not_approved",
        "rejected",
        "claim_refused",
    ]
    assert scenario.get_refusal_code(approved, action=SCALE_ACTION | {"replicas": 11}) == "action_mismatch"
    assert (
        scenario.get_refusal_code(approved, epoch=2)
        == scenario.get_refusal_code(approved, executor=open_tenant.add_agent("b"))
        == "fenced"
    )
    open_tenant.advance_clock(5)
    assert scenario.get_refusal_code(approved) == "fenced"
    open_tenant.advance_clock(10)
    assert scenario.get_refusal_code(approved, epoch=scenario.agent.acquire_lease("api")) == "expired"


def test_only_the_edited_action_can_be_executed(scenario):
    approval, edited_action = scenario.propose_action(), SCALE_ACTION | {"replicas": 3}
    assert_ok(scenario.admin_client.decide_approval(approval, action=edited_action))
    stored_approval = scenario.agent.get_json(f"/approvals/{approval['id']}")
    assert stored_approval["action"] == edited_action
    assert stored_approval["proposed_action"] == SCALE_ACTION
    assert stored_approval["edited_by"] == ["chief"]
    assert scenario.get_refusal_code(approval) == "action_mismatch"
    assert_ok(scenario.execute_action(approval, action=edited_action))


def test_under_a_quorum_an_edit_clears_the_votes_and_bars_its_editor(make_tenant):
    scenario = ActionScenario(make_tenant(read_built_in_policy("open") + "quorum = 2\n"))
    harness, edited_action = scenario.harness, SCALE_ACTION | {"replicas": 3}
    second, third, fourth = (harness.add_member(name) for name in ("second", "third", "fourth"))
    original_approval = scenario.propose_action()
    assert_ok(third.decide_approval(original_approval))
    assert assert_ok(second.decide_approval(original_approval, action=edited_action))["status"] == "pending"
    assert parse_error(fourth.decide_approval(original_approval)) == (409, "changed")
    edited = harness.get_approval(original_approval)
    assert edited["votes"] == []
    assert parse_error(second.decide_approval(edited)) == (409, "own_request")
    assert [assert_ok(operator.decide_approval(edited))["status"] for operator in (third, fourth)] == [
        "pending",
        "approved",
    ]
    grant = assert_ok(scenario.execute_action(edited, action=edited_action))["grant"]
    assert jwt.decode(grant, options={"verify_signature": False})["approvers"] == ["third", "fourth"]


def test_a_holder_change_invalidates_a_decision_and_a_check_in_does_not(scenario, open_tenant):
    first, second = scenario.propose_action(), scenario.propose_action("p2")
    scenario.agent.post_json("/leases/check-in", subject="api", epoch=1)
    assert_ok(scenario.admin_client.decide_approval(first))
    scenario.agent.post_json("/leases/release", subject="api", epoch=1)
    open_tenant.add_agent("b").acquire_lease("api")
    assert scenario.admin_client.decide_approval(second).json()["detail"] == "b has since taken charge of api."


def test_a_resent_decision_does_not_apply_to_the_next_proposal(scenario):
    first = scenario.create_approved_action()
    assert_ok(scenario.execute_action(first))
    second = scenario.propose_action("p2")
    assert parse_error(scenario.admin_client.decide_approval(first)) == (409, "closed")
    assert scenario.get_statuses(second) == ["pending"]


def test_a_proposal_is_idempotent_and_requires_a_valid_basis(scenario):
    first = scenario.propose_action()
    assert scenario.propose_action()["id"] == first["id"]
    quarantined_id = scenario.agent.send_claim("api", "guess", 1, hedged=True)["id"]
    body = {"id": "p2", "subject": "api", "action": SCALE_ACTION, "based_on": []}
    invalid_fields = [
        {"id": "p1"},
        {"based_on": [quarantined_id]},
        {"based_on": ["f0"]},
        {"retracts": [quarantined_id]},
        {"action": "go"},
    ]
    codes = [parse_error(scenario.agent.post("/proposals", json=body | fields))[1] for fields in invalid_fields]
    assert codes == ["id_reused", "basis", "invalid", "invalid", "invalid"]


@pytest.mark.parametrize("invalidation", ["supersede", "revoke", "retract"])
def test_invalidating_a_deep_premise_voids_only_dependent_actions_in_the_same_event(
    scenario, open_tenant, invalidation
):
    last_fact = scenario.basis
    for step in range(50):
        last_fact = scenario.agent.send_claim(f"step {step}", "holds", True, cites=[last_fact])
    dependent_approvals = [
        scenario.propose_action("p1", [last_fact]),
        scenario.create_approved_action(id="p2", based_on=[last_fact]),
        scenario.create_approved_action(id="p3"),
    ]
    unrelated = scenario.create_approved_action(id="p4", based_on=[scenario.agent.send_claim("api", "region", "eu")])
    scenario.agent.send_claim("api", "load", "high", source="feed")
    before = open_tenant.seq
    assert scenario.get_statuses(*dependent_approvals) == ["pending", "approved", "approved"]
    if invalidation == "revoke":
        assert {approval["id"] for approval in open_tenant.revoke_source("feed")["approvals"]} == {
            a["id"] for a in dependent_approvals
        }
    else:
        scenario.agent.send_claim("api", "load", "low") if invalidation == "supersede" else scenario.agent.retract_fact(
            scenario.basis
        )
    assert open_tenant.seq == before + 1
    assert scenario.get_statuses(*dependent_approvals, unrelated) == ["void"] * 3 + ["approved"]
    scenario.agent.send_claim("api", "load", "high")
    assert scenario.get_refusal_code(dependent_approvals[1]) == "void"


def test_revoking_an_agent_voids_its_open_proposals(scenario, open_tenant):
    other_fact = open_tenant.add_agent("b").send_claim("api", "region", "eu")
    approval = scenario.create_approved_action(based_on=[other_fact])
    open_tenant.revoke_source("a")
    assert open_tenant.get_approval(approval)["void_cause"] == "revoked"
    assert scenario.get_refusal_code(approval) == "revoked"


def test_an_executed_action_whose_basis_is_revoked_raises_an_alert(scenario, open_tenant):
    approval = scenario.create_approved_action()
    assert_ok(scenario.execute_action(approval))
    scenario.agent.send_claim("api", "load", "low")
    assert open_tenant.list_alerts() == []
    open_tenant.revoke_source("feed")
    [alert] = scenario.agent.list_items("/alerts")
    assert alert["kind"] == "basis_revoked"
    assert alert["approvals"] == [approval["id"]]
    assert scenario.get_statuses(approval) == ["executed"]


def test_an_outcome_timeout_marks_the_outcome_unknown_and_allows_no_second_execution(scenario, open_tenant):
    approval = scenario.create_approved_action()
    path = f"/approvals/{approval['id']}/outcome"
    assert parse_error(scenario.agent.post(path, json={"result": "succeeded"})) == (409, "not_executed")
    assert_ok(scenario.execute_action(approval))
    assert open_tenant.get_approval(approval)["outcome"] == "executing"
    open_tenant.advance_clock(15)
    open_tenant.advance_clock(15)
    assert open_tenant.get_approval(approval)["outcome"] == "unknown"
    assert open_tenant.list_alerts() == [("outcome_unknown", True)]
    assert "It succeeded" in open_tenant.get_page(f"items/{approval['id']}/")
    assert scenario.get_refusal_code(approval, id="x2", epoch=scenario.agent.acquire_lease("api")) == "used"
    assert parse_error(open_tenant.add_agent("b").post(path, json={"result": "failed"})) == (403, "forbidden")
    scenario.agent.post_json(path, result="failed", note="Quota.")
    assert parse_error(scenario.agent.post(path, json={"result": "succeeded"})) == (409, "closed")
    assert open_tenant.get_approval(approval)["outcome_note"] == "Quota."
    assert open_tenant.list_alerts()[-1] == ("action_failed", False)


def test_an_approval_can_be_withdrawn_until_it_is_used(scenario):
    withdrawn, used = scenario.create_approved_action(), scenario.create_approved_action(id="p2")
    assert_ok(scenario.execute_action(used))
    assert_ok(scenario.admin_client.reverse_approval(withdrawn))
    assert scenario.get_refusal_code(withdrawn) == "void"
    assert parse_error(scenario.admin_client.reverse_approval(used)) == (409, "irreversible")


def test_long_polls_for_a_decision_do_not_block_other_requests(scenario):
    approval = scenario.propose_action()
    path = f"/approvals/{approval['id']}"
    assert scenario.agent.get_json(path, wait=0.2)["status"] == "pending"
    assert parse_error(scenario.agent.get(path, params={"wait": 61})) == (422, "invalid")
    assert parse_error(scenario.agent.get("/approvals/nothing", params={"wait": 60})) == (404, "not_found")
    with ThreadPoolExecutor(50) as pool:
        futures = [pool.submit(scenario.agent.get_json, path, wait=60) for _ in range(50)]
        time.sleep(0.5)
        assert not any(future.done() for future in futures)
        assert_ok(scenario.admin_client.decide_approval(approval))
        assert {future.result()["status"] for future in futures} == {"approved"}


def test_a_claim_may_cite_what_the_same_action_retracts(scenario, open_tenant):
    claim = {"predicate": "replicas", "value": 10, "derived_from": [scenario.basis["id"]]}
    [fact_id] = assert_ok(
        scenario.execute_action(scenario.create_approved_action(claims=[claim], retracts=[scenario.basis["id"]]))
    )["facts"]
    assert open_tenant.get_statuses({"id": fact_id}) == ["active"]
    assert open_tenant.get_stale_flags({"id": fact_id}) == [True]


def test_a_guarded_claim_on_another_subject_requires_its_lead_lease(make_tenant):
    scenario = ActionScenario(make_tenant(read_built_in_policy("open") + "[predicates.state]\nguarded = true\n"))
    approval = scenario.create_approved_action(claims=[{"subject": "db", "predicate": "state", "value": "up"}])
    scenario.agent.post_json("/leases/release", subject="db", epoch=scenario.agent.acquire_lease("db"))
    assert scenario.get_refusal_code(approval) == "claim_refused"
    assert scenario.agent.acquire_lease("db") != scenario.epoch
    assert_ok(scenario.execute_action(approval))
    assert scenario.harness.get_belief_values("db", "state") == ["up"]


def test_a_merge_voids_actions_on_the_alias_and_later_grants_name_the_merged_lease(scenario, open_tenant):
    scenario.agent.post_json("/leases/release", subject="service", epoch=scenario.agent.acquire_lease("service"))
    before = scenario.create_approved_action()
    merge = open_tenant.get_approval(
        {"id": scenario.agent.post_json("/merges", subject="api", into="service")["approval"]}
    )
    assert_ok(scenario.admin_client.decide_approval(merge))
    assert scenario.get_refusal_code(before) == "void"
    grant = jwt.decode(
        assert_ok(scenario.execute_action(scenario.create_approved_action(id="p2")))["grant"],
        options={"verify_signature": False},
    )
    assert grant["subject"] == "service"
    assert grant["epoch"] == 2
    merged_approval = scenario.create_approved_action(id="p3")
    assert_ok(scenario.admin_client.reverse_approval(merge))
    assert scenario.get_statuses(merged_approval) == ["void"]
