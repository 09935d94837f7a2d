"""The Rules page: hits, replay, and a rule made from a call."""

import html
import re

import pytest

from approvals.services.rule_drafts import extract_rules, replace_rules
from memory.domain.policy import parse_policy
from tests.support.api_client import assert_ok
from tests.support.imports import FormFields
from tests.support.tool_calls import build_policy, call_tool, decide_call

SMALL_REFUNDS = ("small", 'tool == "refund" && args.amount < 50', "allow")


@pytest.fixture
def tenant(make_tenant):
    return make_tenant(build_policy(SMALL_REFUNDS))


def get_editor_fields(page):
    draft = html.unescape(re.search(r'<textarea id="rules-text".*?>\n(.*?)</textarea>', page, re.DOTALL)[1])
    values = FormFields(page[page.index('<input type="hidden" id="rules-version"') :]).values
    return {"rules": draft} | {name: values[name] for name in ("version", "replayed") if name in values}


def test_each_rule_has_its_hits_and_errors(tenant):
    agent = tenant.add_agent("bot")
    for amount in (1, 2, 70, "3"):
        call_tool(agent, args={"amount": amount})
    assert [(rule["name"], rule["hits"], rule["errors"]) for rule in agent.list_items("/rules")] == [("small", 2, 1)]
    assert "1 error" in tenant.get_page("rules/")


def test_a_draft_is_saved_only_after_that_text_was_replayed(tenant):
    agent = tenant.add_agent("bot")
    answers = [call_tool(agent, args={"amount": amount}) for amount in (10, 70, 700)]
    assert_ok(decide_call(tenant.admin_client, answers[1], "reject"))
    fields = get_editor_fields(tenant.get_page("rules/"))
    page = tenant.submit_form(
        "rules/draft/", **fields | {"rules": fields["rules"].replace("50", "100"), "save": "1"}
    ).text
    assert "1 of the latest 3 calls would be treated differently" in page
    assert "a person rejected it" in page
    fields = get_editor_fields(page) | {"save": "1"}
    assert "HX-Redirect" not in tenant.submit_form(
        "rules/draft/", **fields | {"rules": fields["rules"].replace("100", "900")}
    )
    assert call_tool(agent, args={"amount": 70})["decision"] == "pending"
    assert "HX-Redirect" in tenant.submit_form("rules/draft/", **fields)
    assert call_tool(agent, args={"amount": 70})["decision"] == "allow"
    assert "Someone has changed the policy" in tenant.submit_form("rules/draft/", **fields).text


def test_a_replay_uses_the_beliefs_at_the_time_of_each_call(tenant):
    agent, answers = tenant.add_agent("bot"), {}
    for colour in ("green", "red"):
        agent.send_claim("api", "tests", colour)
        answers[colour] = call_tool(agent, "deploy", subject="api")
    draft = build_policy(("green", 'beliefs.tests == "green"', "allow"))
    replay = tenant.admin_client.post_json("/rules/replay", toml=draft)
    assert [(call["approval"], call["after"]) for call in replay["changed"]] == [
        (answers["green"]["approval"], "allow")
    ]


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        ('[[actions]]\nname = "a"\nwhen = "amount < 5"\ndecision = "allow"', "Rule 1, `when`: reads amount"),
        ("[[actions]\n", "not valid TOML"),
        ("[roles.root]\ntrust = 1.0", "only [[actions]] sections"),
        ("actions = []", "only [[actions]] sections"),
    ],
)
def test_an_invalid_draft_is_kept_with_its_error(tenant, draft, cause):
    page = tenant.submit_form("rules/draft/", rules=draft).text
    assert (cause in page, get_editor_fields(page)["rules"], "Save the rules" in page) == (True, draft, False)


def test_editing_the_rules_keeps_the_rest_of_the_policy():
    policy = (
        "# Ours.\n[roles.a]\n\n[[actions]]\nname = 'x'  # Why.\nwhen = 'true'\ndecision = 'ask'\n\n[predicates.p]\n"
    )
    result = replace_rules(policy, extract_rules(policy))
    assert (parse_policy(result), "# Ours." in result, "# Why." in result) == (parse_policy(policy), True, True)


def test_an_admin_makes_a_rule_for_similar_calls_with_an_end_time(tenant):
    agent, args = tenant.add_agent("bot"), {"count": 5, "to": "o'brien\"@x\\.org\n", "in": [1, None]}
    approval_id = call_tool(agent, "mail", args)["approval"]
    assert f"rules/?like={approval_id}" in tenant.get_page(f"items/{approval_id}/")
    page = tenant.submit_form(
        f"rules/like/{approval_id}/",
        **get_editor_fields(tenant.get_page("rules/", like=approval_id)),
        condition=["Only this", "From 0 up to this", "Only this", "Only this", "None"],
        name="mail",
        decision="allow",
        until=tenant.format_time(60)[:16],
    ).text
    assert "HX-Redirect" in tenant.submit_form("rules/draft/", **get_editor_fields(page), save="1")
    variants = [args, args | {"count": 4}, args | {"count": 6}, args | {"to": "x"}, args | {"bcc": "x"}, {}]
    answers = [call_tool(agent, "mail", variant) for variant in variants]
    assert [answer["decision"] for answer in answers] == ["allow"] * 2 + ["pending"] * 4
    assert not any("cannot be evaluated" in answer["reason"] for answer in answers)
    assert call_tool(tenant.add_agent("other"), "mail", args)["decision"] == "pending"
    tenant.advance_clock(60)
    assert call_tool(agent, "mail", args)["decision"] == "pending"


def test_only_an_admin_writes_rules(tenant):
    tenant.add_member("deputy")
    assert "rules-text" not in tenant.get_page("rules/", "deputy")
    assert tenant.submit_form("rules/draft/", as_user="deputy", rules="").status_code == 403
    assert tenant.add_agent("bot").put("/policy", json={"toml": build_policy()}).status_code == 403


def test_a_card_shows_the_rules_terms_and_offers_approval_only_to_approvers(make_tenant):
    tenant = make_tenant(
        build_policy(SMALL_REFUNDS, ("legal", "args.amount > 99", "ask", {"approvers": ["law", "gone"]}))
    )
    tenant.add_member("law")
    agent = tenant.add_agent("bot")
    allowed, pending = (f"items/{call_tool(agent, args={'amount': amount})['approval']}/" for amount in (1, "100"))
    assert "“small”, in version 1 of the policy" in tenant.get_page(allowed)
    assert "cannot be evaluated: a value has the wrong type" in tenant.get_page(pending)
    assert ['id="approve-' in tenant.get_page(pending, name) for name in ("law", "chief")] == [True, False]
    assert "so they cannot vote: gone." in tenant.get_page("rules/")
