"""Checking action rules when they are saved, and evaluating them."""

from datetime import UTC, datetime

import pytest

from memory.domain.errors import InvalidInputError
from memory.domain.facts.records import Fact
from memory.domain.policy import parse_policy
from tests.support.api_client import assert_ok
from tests.support.harness import MINUTE_MS, START_MS
from tests.support.tool_calls import build_policy, call_tool, decide_call, repeat_call

GREEN_DEPLOYS = ("green", 'tool == "deploy" && beliefs.tests == "green"', "allow")
FREEZE = ("freeze", 'tool == "deploy" && has(beliefs.frozen) && beliefs["frozen"]', "deny")


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ('tool = "ls"', "not valid CEL, at 1:6"),
        ("amount < 50", "reads amount"),
        ('tool.lowerAscii() == "ls"', r"calls lowerAscii\(\)"),
        ("tool", "not true or false"),
        ("tool > 5", "wrong type"),
        ('tool.matches("(")', "not a valid regular expression"),
        (r'args.sql.matches("\bdrop\b")', "is a backspace"),
        ("tool.matches(args.pattern)", "literal pattern"),
        ("args.a.all(x, args.b.exists(y, x == y))", "must not nest"),
        ("size(args.a.map(x, x + x)) > 0", r"must not use map\(\)"),
        ("size(beliefs) > 0", "must name each belief"),
        ("beliefs[args.name] == 1", "must name each belief"),
        ("args.a.all(beliefs, beliefs.x)", "loop variable"),
        (" || ".join(["true"] * 200), "at most 1,000 characters"),
    ],
    ids=range(14),
)
def test_an_invalid_condition_is_refused_with_its_cause(condition, cause):
    with pytest.raises(InvalidInputError, match=rf"actions\.0\.when: .*{cause}"):
        parse_policy(build_policy(("rule", condition, "allow")))


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ([("a", "true", "allow")] * 2, "two rules have the name"),
        ([("a", "true", "allow", {"quorum": 2})], 'need decision = "ask"'),
        ([("a", "true", "ask", {"quorum": 2, "approvers": ["x", "x"]})], "fewer approvers"),
    ],
)
def test_contradictory_rules_are_refused(rules, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_policy(build_policy(*rules))


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, "pending"),
        ({"allow": "false"}, "pending"),
        ({"allow": 'agent == "bot" && role == "team" && subject == ""'}, "allow"),
        ({"allow": "true", "ask": "true"}, "pending"),
        ({"allow": "true", "ask": "true", "deny": "true"}, "deny"),
        ({"allow": "true", "deny": "args.missing > 1"}, "pending"),
        ({"allow": "args.paths"}, "pending"),
        ({"allow": "args.missing > 1", "deny": "true"}, "deny"),
        ({"allow": "true", "deny": 'args.missing > 1 && tool == "other"'}, "allow"),
        ({"allow": 'args.paths.all(p, p.matches("^/tmp/")) && !args.paths.exists(p, p.contains("beliefs"))'}, "allow"),
        ({"allow": "true", "deny": 'args.paths.exists(p, p.matches("/b$"))'}, "deny"),
    ],
)
def test_deny_beats_ask_beats_allow_and_an_error_asks(make_tenant, conditions, expected):
    tenant = make_tenant(build_policy(*((decision, when, decision) for decision, when in conditions.items())))
    assert call_tool(tenant.add_agent("bot"), args={"paths": ["/tmp/a", "/tmp/b"]})["decision"] == expected


def test_a_call_that_is_too_costly_for_a_rule_goes_to_a_person(make_tenant):
    rules = [("reads", 'tool == "read"', "allow"), ("sums", 'tool == "sum" && args.a.all(x, x in args.a)', "allow")]
    agent, args = make_tenant(build_policy(*rules)).add_agent("bot"), {"a": list(range(9000))}
    assert "the call is too large for it" in call_tool(agent, "sum", args)["reason"]
    assert [call_tool(agent, *call)["decision"] for call in (("read", args), ("sum", {"a": [1]}))] == ["allow"] * 2


def test_a_rule_ends_at_its_time(make_tenant):
    until = datetime.fromtimestamp((START_MS + MINUTE_MS) / 1000, UTC)
    tenant = make_tenant(build_policy(("tonight", "true", "allow", {"until": until})))
    agent = tenant.add_agent("bot")
    assert call_tool(agent)["decision"] == "allow"
    tenant.advance_clock(1)
    assert call_tool(agent)["decision"] == "pending"


def test_revoking_a_source_shows_the_calls_that_were_allowed_on_its_facts(make_tenant):
    tenant = make_tenant(build_policy(GREEN_DEPLOYS, FREEZE, ("ls", 'tool == "ls"', "allow")))
    agent, ci = tenant.add_agent("bot"), tenant.add_agent("ci")
    facts = [ci.send_claim("api", "tests", "green"), agent.send_claim("api", "frozen", False)]
    deploy, _ = (call_tool(agent, tool, subject="api") for tool in ("deploy", "ls"))
    assert agent.get_json(f"/approvals/{deploy['approval']}")["facts"] == [fact["id"] for fact in facts]
    assert [action["id"] for action in tenant.revoke_source("ci")["executed_actions"]] == [deploy["approval"]]
    assert tenant.list_alerts() == [("basis_revoked", True)]
    assert "it reads tests, which is missing" in call_tool(agent, "deploy", subject="api")["reason"]
    assert repeat_call(agent, deploy)["duplicate"] is True


def test_a_fact_does_not_grow_with_the_calls_that_are_allowed_on_it(make_tenant):
    tenant = make_tenant(build_policy(GREEN_DEPLOYS, ("big", "has(args.big) && has(beliefs.tests)", "ask")))
    agent, fact = tenant.add_agent("bot"), tenant.add_agent("ci").send_claim("api", "tests", "green")
    *allowed, pending = (call_tool(agent, "deploy", args, subject="api") for args in ({}, {}, {}, {"big": 1}))
    assert len(tenant.caller.create_reader().require_record(Fact, fact["id"]).status_changes) == 2
    preview = tenant.revoke_source("ci")
    assert [action["id"] for action in preview["executed_actions"]] == [answer["approval"] for answer in allowed]
    assert repeat_call(agent, pending)["decision"] == "deny"


def test_a_rule_does_not_read_a_stale_belief(make_tenant):
    tenant = make_tenant(build_policy(GREEN_DEPLOYS))
    agent = tenant.add_agent("bot")
    agent.send_claim("api", "tests", "green", cites=[agent.send_claim("api", "commit", "a1")])
    assert call_tool(agent, "deploy", subject="api")["decision"] == "allow"
    agent.send_claim("api", "commit", "b2")
    assert call_tool(agent, "deploy", subject="api")["decision"] == "pending"


def test_a_many_valued_belief_is_a_list(make_tenant):
    policy = build_policy(("tagged", '"safe" in beliefs.tags', "allow")).replace(
        "[predicates.kind]", "[predicates.tags]\nmany = true"
    )
    agent = make_tenant(policy).add_agent("bot")
    agent.send_claim("api", "tags", "unsafe")
    assert call_tool(agent, subject="api")["decision"] == "pending"
    agent.send_claim("api", "tags", "safe")
    assert call_tool(agent, subject="api")["decision"] == "allow"


@pytest.mark.parametrize("has_earlier_fact", [True, False])
def test_an_approved_call_falls_with_a_belief_that_a_deny_rule_reads(make_tenant, has_earlier_fact):
    tenant = make_tenant(build_policy(FREEZE))
    agent = tenant.add_agent("bot")
    if has_earlier_fact:
        agent.send_claim("api", "frozen", False)
    answer = call_tool(agent, "deploy", subject="api")
    assert_ok(decide_call(tenant.admin_client, answer))
    agent.send_claim("api", "frozen", True)
    assert repeat_call(agent, answer)["decision"] == "deny"


def test_a_stale_belief_does_not_switch_off_a_deny_rule(make_tenant):
    agent = make_tenant(build_policy(FREEZE, ("all", "true", "allow"))).add_agent("bot")
    agent.send_claim("api", "frozen", True, cites=[agent.send_claim("api", "ticket", 1)])
    agent.send_claim("api", "ticket", 2)
    assert "it reads frozen, which is stale" in call_tool(agent, "deploy", subject="api")["reason"]


def test_rules_that_are_tightened_cover_the_calls_that_wait(make_tenant):
    tenant = make_tenant(build_policy())
    agent = tenant.add_agent("bot")
    wire, drop = call_tool(agent, "wire"), call_tool(agent, "drop")
    policy = build_policy(("two", 'tool == "wire"', "ask", {"quorum": 2}), ("never", 'tool == "drop"', "deny"))
    assert_ok(tenant.admin_client.put("/policy", json={"toml": policy}))
    assert decide_call(tenant.admin_client, drop).json()["code"] == "denied"
    assert_ok(decide_call(tenant.admin_client, wire))
    assert repeat_call(agent, wire)["decision"] == "deny"
