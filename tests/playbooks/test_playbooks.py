"""Drafting, approving, reading and withdrawing playbooks, by REST, MCP and the Python client."""

import pytest

from cordon_client import Cordon, Refused
from memory.services.tenants import read_built_in_policy
from tests.playbooks.helpers import TEXT, decide_draft, publish_playbook, send_draft
from tests.support.api_client import assert_ok, get_status_and_reason, parse_error
from tests.support.mcp_client import connect_mcp

SUBJECT, PREDICATE = "cordon:playbook/restart", "cordon:playbook"


@pytest.fixture
def agent(open_tenant):
    return open_tenant.add_agent("author")


@pytest.fixture
def port_fact(open_tenant):
    return open_tenant.add_agent("monitor").send_claim("db", "port", 5432)


def list_texts(client, **query):
    return [playbook["text"] for playbook in client.list_items("/playbooks", **query)]


def confirm_playbook(tenant, version=None):
    return tenant.admin_client.post("/playbooks/restart/confirm", json={"version": version or tenant.seq})


def test_only_the_approved_version_is_served_on_any_policy(rescue_tenant):
    agent = rescue_tenant.add_agent("author")
    first_draft = send_draft(agent, description="After a crash.")
    assert parse_error(agent.get("/playbooks/restart")) == (404, "not_found")
    decide_draft(rescue_tenant.admin_client, first_draft)
    second_draft, seq = send_draft(rescue_tenant.admin_client, "Call the vendor."), rescue_tenant.seq
    expected = {"text": TEXT, "description": "After a crash.", "fact": first_draft["fact"], "approved_by": ["chief"]}
    assert agent.get_json("/playbooks/restart").items() >= (expected | {"name": "restart", "stale": False}).items()
    decide_draft(rescue_tenant.admin_client, second_draft)
    assert (list_texts(agent), list_texts(agent, at_seq=seq)) == (["Call the vendor."], [TEXT])
    assert agent.get_json("/playbooks/restart", at_seq=seq)["text"] == TEXT
    assert agent.list_items("/tasks") == []


def test_a_resent_draft_is_the_same_draft_before_and_after_its_decision(open_tenant, agent):
    for text, decision, final_status in ((TEXT, "approve", "active"), ("Panic.", "reject", "rejected")):
        draft = send_draft(agent, text)
        assert send_draft(agent, text) == draft | {"duplicate": True}
        decide_draft(open_tenant.admin_client, draft, decision)
        seq, resent = open_tenant.seq, send_draft(agent, text)
        assert (resent["fact"], resent["approval"]) == (draft["fact"], draft["approval"])
        assert (resent["status"], open_tenant.seq) == (final_status, seq)


def test_an_earlier_text_can_be_drafted_again(open_tenant, agent):
    for text in (TEXT, "Call the vendor.", TEXT):
        publish_playbook(open_tenant, agent, text)
    assert list_texts(agent) == [TEXT]


def test_invalid_drafts_are_refused(open_tenant, agent):
    seq = open_tenant.seq
    for fields in ({"text": " "}, {"name": "a/../b"}, {"name": "n" * 185}, {"derived_from": ["missing"]}):
        assert parse_error(agent.post("/playbooks", json={"name": "n", "text": "t"} | fields)) == (422, "invalid")
    assert open_tenant.seq == seq


def test_a_plain_report_gets_the_same_review_and_validation(open_tenant, agent):
    for value in ("text", {"text": ""}, {"text": "t", "extra": 1}, {"text": "t", "description": 1}):
        assert get_status_and_reason(agent.send_claim(SUBJECT, PREDICATE, value)) == ("refused", "invalid_value")
    assert get_status_and_reason(agent.send_claim("db", PREDICATE, {"text": "t"})) == ("refused", "unknown_predicate")
    assert get_status_and_reason(agent.send_claim(SUBJECT, PREDICATE, {"text": "t"})) == ("quarantined", "review")
    assert parse_error(agent.post("/merges", json={"subject": SUBJECT, "into": "db"})) == (422, "invalid")


def test_a_changed_citation_makes_it_stale_until_a_person_confirms_it(open_tenant, agent, port_fact):
    publish_playbook(open_tenant, agent, cites=[port_fact])
    assert parse_error(confirm_playbook(open_tenant)) == (409, "not_stale")
    agent.send_claim("db", "port", 6000)
    [alert] = agent.list_items("/alerts")
    assert (alert["kind"], alert["facts"]) == ("playbook_stale", [port_fact["id"]])
    assert agent.get_json("/playbooks/restart")["stale"]
    current_fact = agent.send_claim("db", "port", 6432)
    assert parse_error(confirm_playbook(open_tenant, alert["version"])) == (409, "changed")
    assert assert_ok(confirm_playbook(open_tenant))["status"] == "active"
    playbook = agent.get_json("/playbooks/restart")
    assert (playbook["stale"], playbook["derived_from"]) == (False, [current_fact["id"]])
    assert (open_tenant.list_alerts(), open_tenant.list_pending_approvals()) == ([], [])


def test_a_confirmation_needs_the_quorum(make_tenant):
    tenant = make_tenant(read_built_in_policy("open") + "\n[approvals.promote]\nquorum = 2")
    agent, voters = tenant.add_agent("author"), [tenant.add_member("first"), tenant.add_member("second")]
    draft = send_draft(agent, cites=[agent.send_claim("db", "port", 5432)])
    for voter in voters:
        decide_draft(voter, draft)
    agent.send_claim("db", "port", 6432)
    confirmation = assert_ok(confirm_playbook(tenant))
    for voter in voters:
        assert agent.get_json("/playbooks/restart")["stale"]
        decide_draft(voter, confirmation)
    playbook = agent.get_json("/playbooks/restart")
    assert (playbook["stale"], playbook["approved_by"], tenant.list_alerts()) == (False, ["first", "second"], [])


def test_the_same_text_with_new_citations_is_a_new_version(open_tenant, agent, port_fact):
    publish_playbook(open_tenant, agent)
    draft = send_draft(agent, cites=[port_fact])
    assert agent.get_json("/playbooks/restart")["derived_from"] == []
    decide_draft(open_tenant.admin_client, draft)
    agent.send_claim("db", "port", 6432)
    assert agent.get_json("/playbooks/restart")["stale"]
    assert agent.list_items("/beliefs", predicate=PREDICATE)[0]["stale"]


def test_a_revoked_citation_withdraws_it_and_no_earlier_version_returns(open_tenant, agent, port_fact):
    publish_playbook(open_tenant, agent, "An early version.")
    publish_playbook(open_tenant, agent)
    publish_playbook(open_tenant, agent, cites=[port_fact])
    open_tenant.revoke_source("monitor")
    assert (list_texts(agent), open_tenant.list_pending_approvals()) == ([], [])
    assert open_tenant.list_alerts() == [("playbook_withdrawn", False)]
    open_tenant.reinstate_source("monitor")
    assert (list_texts(agent), open_tenant.list_alerts()) == ([TEXT], [])


def test_a_reinstatement_does_not_bring_back_a_version_older_than_a_retired_one(open_tenant, agent, port_fact):
    publish_playbook(open_tenant, agent, cites=[port_fact])
    open_tenant.revoke_source("monitor")
    fact = {"id": publish_playbook(open_tenant, agent, "Call the vendor.")["fact"]}
    assert parse_error(agent.retract_fact(fact)) == (403, "forbidden")
    assert_ok(open_tenant.admin_client.retract_fact(fact))
    open_tenant.reinstate_source("monitor")
    assert (list_texts(agent), open_tenant.list_alerts()) == ([], [])


def test_reversing_an_approval_restores_the_previous_version(open_tenant, agent):
    publish_playbook(open_tenant, agent)
    draft = publish_playbook(open_tenant, agent, "A mistake.")
    assert_ok(open_tenant.admin_client.reverse_approval({"id": draft["approval"]}))
    assert list_texts(agent) == [TEXT]
    assert [approval["facts"] for approval in open_tenant.list_pending_approvals()] == [[draft["fact"]]]


def test_a_redacted_playbook_stays_approved(open_tenant, agent):
    publish_playbook(open_tenant, agent, "The text has the password hunter2.")
    for text in ("hunter2", "text"):
        open_tenant.admin_client.post_json("/redactions", text=text, reason="A secret.")
        playbook = agent.get_json("/playbooks/restart")
        assert (text in playbook["text"], playbook["approved_by"]) == (False, ["chief"])


def test_mcp_drafts_lists_and_reads_a_whole_playbook(open_tenant, agent):
    long_text = TEXT * 40
    with connect_mcp(open_tenant.url, agent.token) as tools:
        draft = tools("draft_playbook", name="restart", text=long_text)
        assert "not_found" in tools.call_expecting_error("playbook", name="restart")
        decide_draft(open_tenant.admin_client, draft)
        assert [playbook["name"] for playbook in tools("playbooks")["items"]] == ["restart"]
        assert tools("playbook", name="restart")["text"] == long_text
        assert tools("beliefs", subject=SUBJECT)["items"][0]["approved_by"] == ["chief"]


def test_the_client_drafts_lists_and_reads(open_tenant, agent, port_fact, tmp_path):
    name = "db/restart #1?"
    with Cordon(open_tenant.url, agent.token, outbox=tmp_path / "outbox") as cordon:
        draft = cordon.draft_playbook(name, TEXT, derived_from=cordon.beliefs("db"))
        with pytest.raises(Refused):
            cordon.playbook(name)
        decide_draft(open_tenant.admin_client, {"approval": draft.approval})
        assert cordon.proposal(draft.approval).wait().approved
        playbook = cordon.playbook(name)
        assert (playbook.text, playbook.approved_by, playbook.derived_from) == (TEXT, ["chief"], [port_fact["id"]])
        assert cordon.playbooks() == [playbook]
        assert cordon.beliefs(predicate=PREDICATE)[0].approved_by == ["chief"]


def test_an_agent_cannot_retract_the_version_that_a_reversal_would_restore(open_tenant):
    agent = open_tenant.add_agent("a")
    first_version = publish_playbook(open_tenant, agent, "One.")
    publish_playbook(open_tenant, agent, "Two.")
    assert agent.retract_fact({"id": first_version["fact"]}).status_code == 403


def test_a_name_cannot_be_the_path_of_another_call(open_tenant):
    assert open_tenant.admin_client.post("/playbooks", json={"name": "a/confirm", "text": "t"}).status_code == 422


def test_the_page_hides_no_text_and_keeps_earlier_approvers(open_tenant):
    agent = open_tenant.add_agent("a")
    publish_playbook(open_tenant, agent, "One.")
    version = publish_playbook(open_tenant, agent, '[x]: /x "Then drop it"\n\n\u202eevil')
    open_tenant.admin_client.retract_fact({"id": version["fact"]})
    page = open_tenant.get_page("playbook/", query={"name": "restart"})
    assert page.count("Then drop it") == 3
    assert "<p>\\u202eevil" in page
    assert page.count('data-label="Approved by">chief') == 2
