"""What an evidence document states about each kind of approval."""

import pytest

from bench.seed_data import send_in_batches
from memory.domain.approvals.changes import ReviewRecorded
from memory.domain.transaction import Transaction
from memory.services.evidence_sections import event_search, snapshots
from tests.evidence.helpers import (
    LARGE_REFUND_CONDITION,
    cast_vote,
    fetch_content,
    fetch_document,
    get_snapshot,
    list_statuses,
    list_votes,
)
from tests.playbooks.helpers import TEXT, send_draft
from tests.support.api_client import assert_ok, build_report, parse_error
from tests.support.tool_calls import build_policy, call_tool, repeat_call


def build_refund(amount):
    return {"tool": "refund", "args": {"amount": amount}}


def propose_action(tenant, **fields):
    return tenant.agent.post_json("/proposals", id="p", subject="api", action={"replicas": 10}, **fields)["approval"]


def test_a_tool_call_has_its_edits_votes_rule_grant_outcome_and_later_revocation(tenant):
    fact = tenant.add_agent("crm").send_claim("order", "paid", 950)
    call = call_tool(tenant.agent, args={"amount": 950}, subject="order", based_on=[fact["id"]], note="Broken.")
    editor, approval_id = tenant.add_member("editor"), call["approval"]
    for client, fields in [
        (tenant.reviewer, {}),
        (editor, {"action": build_refund(800)}),
        (editor, {"action": build_refund(900), "reason": "Less shipping."}),
        (tenant.reviewer, {"reason": "Checked."}),
        (tenant.admin_client, {}),
    ]:
        tenant.advance_clock(1)
        cast_vote(client, approval_id, **fields)
    grant = repeat_call(tenant.agent, call)["grant"]
    tenant.agent.post_json(f"/approvals/{approval_id}/outcome", result="succeeded", note="Paid.")
    assert_ok(tenant.admin_client.put("/policy", json={"toml": build_policy(("large refunds", "true", "deny"))}))
    tenant.revoke_source("crm")

    document = fetch_document(tenant, approval_id)
    assert document["approval"]["note"] == "Broken."
    assert [revision["action"]["args"]["amount"] for revision in document["revisions"]] == [950, 800, 900]
    assert list_votes(document) == [
        ("reviewer", "approve", None, False),
        ("reviewer", "approve", "Checked.", True),
        ("chief", "approve", None, True),
    ]
    assert [vote["revision"] for vote in document["votes"]] == [0, 2, 2]
    assert document["policy"]["rules"][0] == {
        "section": "actions",
        "name": "large refunds",
        "effect": "required",
        "definition": {"when": LARGE_REFUND_CONDITION, "decision": "ask", "quorum": 2},
    }
    assert [(f["value"], f["status"], f["writer"]) for f in get_snapshot(document, 1)["facts"]] == [
        (950, "active", "crm")
    ]
    assert document["evidence"][-1]["facts"][0]["status"] == "revoked"
    assert [(c["change"], c["reason"]) for c in document["evidence_changes"]] == [("revoked", "Compromised.")]
    assert list_statuses(document) == ["approved", "executed"]
    assert document["grant"]["approvers"] == ["reviewer", "chief"]
    assert grant.split(".")[2] not in fetch_content(tenant, approval_id)
    assert [(outcome["result"], outcome["note"]) for outcome in document["outcomes"]] == [("succeeded", "Paid.")]
    assert document["is_complete"]
    log_hashes = {event["seq"]: event["hash"] for event in tenant.admin_client.list_items("/events")}
    listed_hashes = {event["seq"]: event["hash"] for event in document["events"]}
    assert listed_hashes.items() <= log_hashes.items()
    sections = ("revisions", "votes", "evidence", "transitions", "outcomes", "evidence_changes")
    assert {entry["seq"] for section in sections for entry in document[section]} <= listed_hashes.keys()


@pytest.mark.parametrize(
    ("tool", "amount", "rule", "statuses"),
    [
        ("refund", 5, ("small refunds", "decided"), ["approved", "executed"]),
        ("drop", 5, ("no drops", "decided"), ["rejected"]),
        ("refund", "five", ("small refunds", "failed"), []),
    ],
)
def test_a_rule_that_decided_or_failed_is_named(tenant, tool, amount, rule, statuses):
    document = fetch_document(tenant, call_tool(tenant.agent, tool, {"amount": amount})["approval"])
    assert (document["policy"]["rules"][0]["name"], document["policy"]["rules"][0]["effect"]) == rule
    assert list_statuses(document) == statuses
    assert (document["policy"]["error"] is not None) == (rule[1] == "failed")


def test_each_voter_has_the_facts_of_the_version_that_they_read(make_tenant):
    tenant = make_tenant("[roles.team]\n[predicates.dose]\n[approvals.promote]\nquorum = 2")
    agent, reviewer = tenant.add_agent("a"), tenant.add_member("reviewer")
    tenant.admin_client.send_claim("s", "dose", "low", note="Prescribed.")
    first_fact = agent.send_claim("s", "dose", "high", hedged=True)
    [approval] = tenant.list_pending_approvals()
    assert fetch_document(tenant, approval["id"])["approval"]["status"] == "pending"
    second_fact = tenant.add_agent("b").send_claim("s", "dose", "high", hedged=True)
    assert_ok(reviewer.decide_approval(approval))
    cast_vote(tenant.admin_client, approval["id"])
    assert_ok(reviewer.reverse_approval(approval))

    document = fetch_document(tenant, approval["id"])
    assert [[(fact["id"], fact["status"]) for fact in get_snapshot(document, index)["facts"]] for index in (0, 1)] == [
        [(first_fact["id"], "quarantined")],
        [(first_fact["id"], "quarantined"), (second_fact["id"], "quarantined")],
    ]
    assert [belief["value"] for belief in get_snapshot(document, 1)["beliefs"]] == ["low"]
    assert list_statuses(document) == ["approved", "reversed"]


def test_a_playbook_has_its_text_and_citations(tenant):
    fact = tenant.agent.send_claim("db", "port", 5432)
    approval_id = send_draft(tenant.agent, cites=[fact])["approval"]
    cast_vote(tenant.reviewer, approval_id, "reject", reason="Too risky.")
    document = fetch_document(tenant, approval_id)
    assert document["approval"]["value"] == {"text": TEXT}
    assert [cited["value"] for cited in get_snapshot(document, 0)["cited_facts"]] == [5432]
    assert list_votes(document) == [("reviewer", "reject", "Too risky.", True)]


def test_a_merge_has_the_beliefs_of_both_subjects_before_it(tenant):
    tenant.agent.send_claim("a", "size", 1)
    tenant.agent.send_claim("b", "size", 2)
    approval_id = tenant.agent.post_json("/merges", subject="a", into="b")["approval"]
    cast_vote(tenant.reviewer, approval_id)
    tenant.agent.send_claim("b", "colour", "red")
    beliefs = get_snapshot(fetch_document(tenant, approval_id), 0)["beliefs"]
    assert [(belief["subject"], belief["value"]) for belief in beliefs] == [("a", 1), ("b", 2)]


def test_a_reassignment_has_the_state_of_the_lease(rescue_tenant):
    rescue_tenant.add_agent("a").acquire_lease("s")
    rescue_tenant.add_agent("b")
    rescue_tenant.advance_clock(240)
    [approval] = rescue_tenant.list_pending_approvals()
    cast_vote(rescue_tenant.admin_client, approval["id"], assign_to="b")
    document = fetch_document(rescue_tenant, approval["id"])
    lead = get_snapshot(document, 0)["lead"]
    assert (lead["holder"], lead["welfare"], lead["ending"]) == ("a", "red", None)
    assert document["evidence"][-1]["lead"]["ending"] == "reassigned"
    assert document["votes"][0]["assign_to"] == "b"


@pytest.mark.parametrize("cause", ["cancelled", "basis", "withdrawn", None])
def test_an_approved_action_has_the_event_that_voided_or_expired_it(tenant, cause):
    fact = tenant.agent.send_claim("api", "load", "high")
    approval_id = propose_action(tenant, based_on=[fact["id"]])
    cast_vote(tenant.reviewer, approval_id)
    {
        "cancelled": lambda: tenant.agent.post_json(f"/approvals/{approval_id}/withdraw"),
        "basis": lambda: tenant.agent.retract_fact(fact),
        "withdrawn": lambda: tenant.reviewer.reverse_approval({"id": approval_id}),
        None: lambda: tenant.advance_clock(61),
    }[cause]()
    closing_seq = tenant.seq
    tenant.agent.send_claim("other", "load", "low")
    transition = fetch_document(tenant, approval_id)["transitions"][-1]
    assert (transition["status"], transition["void_cause"]) == ("void" if cause else "expired", cause)
    assert transition["seq"] == closing_seq


def test_a_late_outcome_follows_the_unknown_one(tenant):
    call = call_tool(tenant.agent, args={"amount": 100})
    cast_vote(tenant.reviewer, call["approval"])
    repeat_call(tenant.agent, call)
    tenant.advance_clock(61)
    tenant.agent.post_json(f"/approvals/{call['approval']}/outcome", result="failed")
    outcomes = fetch_document(tenant, call["approval"])["outcomes"]
    assert [outcome["result"] for outcome in outcomes] == ["unknown", "failed"]


def test_votes_and_edits_without_a_review_record_are_found(tenant, monkeypatch):
    """0.1.0 logged votes and edits with no `approval.reviewed` change."""
    record_change = Transaction.record_change
    monkeypatch.setattr(
        Transaction,
        "record_change",
        lambda self, change: None if isinstance(change, ReviewRecorded) else record_change(self, change),
    )
    approval_id = call_tool(tenant.agent, args={"amount": 950})["approval"]
    cast_vote(tenant.reviewer, approval_id, reason="First.")
    for amount in (800, 900):
        cast_vote(tenant.admin_client, approval_id, action=build_refund(amount))
    cast_vote(tenant.reviewer, approval_id, reason="Second.")
    document = fetch_document(tenant, approval_id)
    assert list_votes(document) == [("reviewer", "approve", "First.", False), ("reviewer", "approve", "Second.", True)]
    assert len(document["revisions"]) == 3
    monkeypatch.setattr(event_search, "MAX_SEARCHED_EVENTS", 2)
    assert not fetch_document(tenant, approval_id)["is_complete"]


def test_a_truncated_list_of_facts_is_flagged(tenant, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_LISTED", 1)
    facts = [tenant.agent.send_claim("s", "size", 1, hedged=True) for _ in range(2)]
    document = fetch_document(tenant, tenant.list_pending_approvals()[0]["id"])
    assert [fact["id"] for fact in document["evidence"][-1]["facts"]] == [facts[0]["id"]]
    assert not document["is_complete"]


def test_redacted_text_is_absent_from_every_section(tenant):
    fact = tenant.agent.send_claim("order", "customer", "secret-name", note="From secret-name.")
    arguments = {"amount": 950, "to": "secret-name"}
    approval_id = call_tool(tenant.agent, args=arguments, based_on=[fact["id"]], note="For secret-name.")["approval"]
    cast_vote(tenant.reviewer, approval_id, reason="I know secret-name.")
    assert "secret-name" in fetch_content(tenant, approval_id)
    tenant.admin_client.post_json("/redactions", text="secret-name", reason="Private.")
    assert "secret-name" not in fetch_content(tenant, approval_id)
    assert fetch_document(tenant, approval_id)["votes"][0]["reason"].startswith("I know [redacted ")


def test_the_number_of_searched_events_is_independent_of_the_log_length(tenant, monkeypatch):
    def append_events(first_number):
        tenant.advance_clock(1)
        send_in_batches(tenant.agent, map(build_report, range(first_number, first_number + 300)))
        tenant.advance_clock(1)

    def record_range(graph, first_seq, last_seq, *arguments):
        range_lengths.append(last_seq - first_seq + 1)
        return find_event_seqs(graph, first_seq, last_seq, *arguments)

    range_lengths, find_event_seqs = [], event_search.find_event_seqs
    monkeypatch.setattr(event_search, "find_event_seqs", record_range)
    approval_id = call_tool(tenant.agent, args={"amount": 950})["approval"]
    append_events(0)
    cast_vote(tenant.reviewer, approval_id)
    append_events(300)
    assert len(tenant.admin_client.get_json(f"/approvals/{approval_id}/evidence")["votes"]) == 1
    assert 0 < sum(range_lengths) < 5


def test_an_approval_of_another_tenant_is_not_found(tenant, open_tenant):
    path = f"/approvals/{propose_action(tenant)}/evidence"
    assert parse_error(open_tenant.admin_client.get(path)) == (404, "not_found")
    assert open_tenant.create_browser().get(f"/t/{open_tenant.tenant.slug}{path}/").status_code == 404
