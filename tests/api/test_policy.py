"""A new policy is validated for internal consistency and against the stored facts."""

import pytest

from memory.domain.errors import InvalidInputError
from memory.domain.policy import parse_policy
from memory.services.tenants import BUILT_IN_POLICIES, read_built_in_policy
from tests.support.api_client import assert_ok, parse_error

RESCUE_POLICY = read_built_in_policy("rescue")


@pytest.mark.parametrize("name", BUILT_IN_POLICIES)
def test_a_tenant_can_be_created_with_each_built_in_policy(make_tenant, name):
    assert make_tenant(name).admin_client.get_json("/policy")["toml"] == read_built_in_policy(name)


@pytest.mark.parametrize(
    ("toml", "expected_error"),
    [
        ("", "is empty"),
        ("trust_threshold = ", "not valid TOML"),
        ("trust_threshold = 2", "trust_threshold"),
        ('time_zone = "Mars/Olympus"', "time_zone"),
        ("[predicates.p]\ngaurded = true", "predicates.p.gaurded"),
        ('[predicates.p]\nwriters = ["nobody"]', "nobody"),
        ('[predicates.p]\ntype = "integer"\ncalm = ["none"]', "calm"),
        ("[leases]\namber_seconds = 10\nred_seconds = 5", "amber_seconds"),
        ("[approvals.promote]\nquorum = 0", "approvals.promote.quorum"),
    ],
)
def test_an_invalid_policy_is_refused_with_the_cause(toml, expected_error):
    with pytest.raises(InvalidInputError, match=expected_error):
        parse_policy(toml)


@pytest.mark.parametrize(
    ("old", "new", "expected_error"),
    [
        ('[predicates.missing]\ntype = "integer"', "[predicates.missing]", "missing holds 3"),
        ("[predicates.hazards]\nmany = true", "[predicates.hazards]", "`many` cannot change"),
        ("[predicates.use]", "", "facts about use"),
        ('["A", "B", "C", "D"]', '["A", "C", "D"]', 'triage holds "B"'),
        ("[roles.assessor]\ntrust = 0.8", "", "role assessor"),
    ],
)
def test_a_policy_that_conflicts_with_stored_facts_is_refused(rescue_tenant, old, new, expected_error):
    rescue_tenant.add_agent("a", "assessor").send_report(
        "A-1", {"missing": 3, "hazards": "gas", "use": "school", "triage": "B"}
    )
    response = rescue_tenant.admin_client.put("/policy", json={"toml": RESCUE_POLICY.replace(old, new)})
    assert parse_error(response) == (409, "policy_conflict")
    assert expected_error in response.json()["detail"]
    assert rescue_tenant.admin_client.get_json("/policy")["toml"] == RESCUE_POLICY


def test_a_change_is_an_event_and_affects_only_later_claims(rescue_tenant):
    team = rescue_tenant.add_agent("a")
    earlier_fact = team.send_claim("A-1", "dogs", "two")
    assert_ok(rescue_tenant.admin_client.put("/policy", json={"toml": RESCUE_POLICY + "[predicates.dogs]\n"}))
    assert team.list_items("/events")[-1]["kind"] == "policy.set"
    assert rescue_tenant.get_statuses(earlier_fact, team.send_claim("A-1", "dogs", "two")) == ["refused", "active"]


def test_a_longer_timeout_does_not_restore_an_expired_lease(open_tenant):
    open_tenant.add_agent("a").acquire_lease("task")
    open_tenant.advance_clock(6, run_sweep=False)
    assert_ok(
        open_tenant.admin_client.put("/policy", json={"toml": read_built_in_policy("open").replace("= 300", "= 3000")})
    )
    assert open_tenant.list_leases("task") == []
