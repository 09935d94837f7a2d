"""A fact's stored status changes stay bounded, and reads still see all of them."""

import pytest

from memory.domain.actions import proposals
from memory.domain.facts import staleness
from memory.domain.facts.records import MAX_LISTED_CITATIONS, Fact
from memory.domain.facts.staleness_archive import CHANGES_PER_ARCHIVE
from memory.storage.engine import Graph
from memory.storage.reader import Reader
from tests.support.api_client import assert_ok

CHANGE_COUNT = CHANGES_PER_ARCHIVE**2 + CHANGES_PER_ARCHIVE + 3


def count_status_changes(tenant, fact):
    return len(tenant.caller.create_reader().require_record(Fact, fact["id"]).status_changes)


def count_archives(tenant):
    return Graph(tenant.tenant.graph).query_rows("MATCH (n:StalenessArchive) RETURN count(n)")[0][0]


def change_premise(agent, change_count):
    """Alternate the premise's value, starting with 1, and return the seq of each change."""
    reports = [
        {"id": f"change-{number}", "subject": "premise", "claims": [{"predicate": "p", "value": number % 2}]}
        for number in range(1, change_count + 1)
    ]
    return [result["seq"] for result in agent.post_json("/reports/batch", reports=reports)["results"]]


def propose_actions(agent, fact, count):
    return [
        agent.post_json("/proposals", id=str(number), subject="s", action={"n": number}, based_on=[fact["id"]])
        for number in range(count)
    ]


@pytest.fixture
def agent(open_tenant):
    return open_tenant.add_agent("agent")


@pytest.fixture
def premise(agent):
    return agent.send_claim("premise", "p", 0)


def test_a_dependant_stays_small_and_its_past_staleness_is_correct(open_tenant, agent, premise):
    dependant = agent.send_claim("s", "p", 1, cites=[premise])
    seqs = [open_tenant.seq, *change_premise(agent, CHANGE_COUNT)]
    assert count_status_changes(open_tenant, dependant) <= CHANGES_PER_ARCHIVE + 1
    past_flags = [Reader(open_tenant.tenant.graph, seq).require_record(Fact, dependant["id"]).is_stale for seq in seqs]
    assert past_flags == [bool(index % 2) for index in range(len(seqs))]
    assert sorted(open_tenant.caller.create_reader().list_status_change_seqs("s")) == seqs[1:]


def test_dependants_with_the_same_history_share_their_archives(open_tenant, agent, premise):
    for subject in "abc":
        agent.send_claim(subject, "p", 1, cites=[premise])
    change_premise(agent, CHANGES_PER_ARCHIVE + 1)
    assert count_archives(open_tenant) == 2


def test_an_evidence_document_lists_archived_changes(open_tenant, agent, premise):
    [proposal] = propose_actions(agent, agent.send_claim("s", "p", 1, cites=[premise]), 1)
    seqs = change_premise(agent, CHANGES_PER_ARCHIVE + 2)
    document = open_tenant.admin_client.get_json(f"/approvals/{proposal['approval']}/evidence")
    assert [change["seq"] for change in document["evidence_changes"]] == seqs


def test_a_basis_stays_small_and_voids_all_its_proposals(open_tenant, agent, premise):
    responses = propose_actions(agent, premise, MAX_LISTED_CITATIONS + 4)
    assert count_status_changes(open_tenant, premise) == MAX_LISTED_CITATIONS + 1
    change_premise(agent, 1)
    assert len(open_tenant.admin_client.list_items("/approvals", status="void")) == len(responses)


def test_revoking_a_basis_alerts_on_an_executed_action_that_it_does_not_list(open_tenant, premise):
    executor = open_tenant.add_agent("executor")
    approval_id = propose_actions(executor, premise, MAX_LISTED_CITATIONS + 2)[-1]["approval"]
    assert_ok(open_tenant.admin_client.decide_approval(open_tenant.get_approval({"id": approval_id})))
    execution = {"id": "1", "epoch": executor.acquire_lease("s"), "action": {"n": MAX_LISTED_CITATIONS + 1}}
    executor.post_json(f"/approvals/{approval_id}/execute", **execution)
    assert [action["id"] for action in open_tenant.revoke_source("agent")["executed_actions"]] == [approval_id]


def test_events_without_the_flags_keep_every_change_until_a_later_event(open_tenant, agent, premise, monkeypatch):
    dependant, change_count = agent.send_claim("s", "p", 1, cites=[premise]), 2 * CHANGES_PER_ARCHIVE
    with monkeypatch.context() as patch:
        # Record the events as release 0.1.0 did.
        patch.setattr(staleness, "is_archiving_due", lambda history: False)
        patch.setattr(proposals, "needs_citation_limit", lambda snapshot, basis_ids: False)
        seqs = change_premise(agent, change_count)
        propose_actions(agent, dependant, MAX_LISTED_CITATIONS + 2)
    assert count_status_changes(open_tenant, dependant) == change_count + MAX_LISTED_CITATIONS + 2
    agent.send_claim("premise", "p", 1)
    assert count_status_changes(open_tenant, dependant) == 2 + MAX_LISTED_CITATIONS + 2
    assert Reader(open_tenant.tenant.graph, seqs[2]).require_record(Fact, dependant["id"]).is_stale
