"""Each person's vote, and the list of decisions and reversals."""

import re

import pytest

from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok
from tests.support.html_text import parse_text


@pytest.fixture
def tenant(make_tenant):
    return make_tenant(
        read_built_in_policy("rescue") + "[approvals.reassign]\nquorum = 2\n[approvals.action]\nquorum = 2"
    )


def list_reviews(client, approval):
    reviews = client.get_json(f"/approvals/{approval['id']}")["reviews"]
    return [(r["by"], r["decision"], r["assign_to"], r["reason"], r["counts"]) for r in reviews]


def list_decided_rows(tenant):
    return [parse_text(row) for row in re.findall(r"<tr>(.*?)</tr>", tenant.get_page("decisions/"), re.DOTALL)][1:]


def test_every_vote_stays_readable_after_the_decision_and_its_reversal(tenant):
    silent_team = tenant.add_agent("silent")
    silent_team.acquire_lease("C-5")
    tenant.add_agent("relief")
    tenant.advance_clock(60)
    [approval] = tenant.list_pending_approvals()
    assert_ok(tenant.add_member("first").decide_approval(approval, assign_to="relief", reason="They are nearest."))
    assert_ok(tenant.add_member("second").decide_approval(approval, reason="Nobody is rested."))
    assert "first chose to give it to relief at 09:00: “They are nearest.”" in parse_text(
        tenant.get_page(name="second")
    )
    assert_ok(tenant.admin_client.decide_approval(approval, assign_to="relief"))
    assert list_reviews(silent_team, approval) == [
        ("first", "approve", "relief", "They are nearest.", True),
        ("second", "approve", None, "Nobody is rested.", False),
        ("chief", "approve", "relief", None, True),
    ]
    assert_ok(tenant.add_member("second").reverse_approval(approval))
    assert list_decided_rows(tenant) == [
        "C-5 Reversed “Relieved silent, and gave it to relief” second: “A mistake.” 09:00",
        "C-5 Relieved silent, and gave it to relief reversed first: “They are nearest.” chief 09:00",
    ]
    assert len(silent_team.list_items("/decisions")) == 1


def test_the_agent_reads_an_edit_a_cancelled_vote_and_a_rejection(tenant):
    agent = tenant.add_agent("a")
    agent.post_json("/proposals", id="1", subject="C-5", action={"metres": 500}, based_on=[])
    [approval] = tenant.list_pending_approvals()
    assert_ok(tenant.add_member("first").decide_approval(approval, reason="Fine."))
    assert_ok(tenant.add_member("second").decide_approval(approval, action={"metres": 50}, reason="Too far."))
    assert_ok(tenant.admin_client.decide_approval(tenant.get_approval(approval), "reject", reason="Not now."))
    assert list_reviews(agent, approval) == [
        ("first", "approve", None, "Fine.", False),
        ("second", "edit", None, "Too far.", True),
        ("chief", "reject", None, "Not now.", True),
    ]
    assert list_decided_rows(tenant) == ["C-5 Refused the action of a: metres: 50 chief: “Not now.” 08:00"]


def test_a_decision_by_one_person_is_one_review(tenant):
    agent = tenant.add_agent("a")
    agent.send_claim("C-5", "missing", 3, hedged=True)
    [approval] = tenant.list_pending_approvals()
    assert_ok(tenant.admin_client.decide_approval(approval, reason="Confirmed."))
    assert list_reviews(agent, approval) == [("chief", "approve", None, "Confirmed.", True)]
    assert list_decided_rows(tenant) == ["C-5 Promoted: missing = 3 chief: “Confirmed.” 08:00"]
