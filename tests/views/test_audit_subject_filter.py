"""The audit log's subject filter lists every event that changed the subject, and no other."""

import pytest

from memory.services.tenants import read_built_in_policy
from tests.api.test_actions import ActionScenario
from tests.support.api_client import assert_ok
from tests.support.imports import import_file
from tests.views.html_queries import follow_link, get_text, list_audit_seqs


@pytest.fixture
def agent(open_tenant):
    open_tenant.set_trust("feed")
    agent = open_tenant.add_agent("a")
    agent.send_claim("bystander", "p", 0)
    return agent


def assert_last_event_is_listed(tenant, *subjects):
    for subject in subjects:
        assert list_audit_seqs(tenant, subject=subject)[0] == tenant.seq, subject
    assert tenant.seq not in list_audit_seqs(tenant, subject="bystander")


def merge_subjects(tenant, alias, into):
    approval = {"id": tenant.admin_client.post_json("/merges", subject=alias, into=into)["approval"]}
    assert_ok(tenant.admin_client.decide_approval(tenant.get_approval(approval)))
    return approval


def test_a_revocation_and_a_reinstatement_are_listed(open_tenant, agent):
    agent.send_claim("derived", "p", 1, cites=[agent.send_claim("direct", "p", 1, source="feed")])
    open_tenant.revoke_source("feed")
    assert_last_event_is_listed(open_tenant, "direct", "derived")
    open_tenant.reinstate_source("feed")
    assert_last_event_is_listed(open_tenant, "direct", "derived")


def test_other_filters_and_paging_apply_to_a_revocation(open_tenant, agent):
    report_seq = agent.send_report("A", {"p": 1}, source="feed")["seq"]
    open_tenant.revoke_source("feed")
    assert list_audit_seqs(open_tenant, subject="A", kind="source") == [open_tenant.seq]
    assert list_audit_seqs(open_tenant, subject="A", actor="a") == [report_seq]
    assert list_audit_seqs(open_tenant, subject="A", before=open_tenant.seq) == [report_seq]


def test_a_change_elsewhere_that_makes_a_fact_stale_is_listed(open_tenant, agent):
    basis = agent.send_claim("basis", "p", 1)
    agent.send_claim("derived", "p", 1, cites=[basis])
    assert open_tenant.seq not in list_audit_seqs(open_tenant, subject="basis")
    replacement = agent.send_claim("basis", "p", 2)
    assert_last_event_is_listed(open_tenant, "derived")
    assert_ok(agent.retract_fact(replacement))
    assert_last_event_is_listed(open_tenant, "derived")
    assert "1 (stale)" in open_tenant.get_page(f"audit/{open_tenant.seq}/")


def test_a_merge_its_reversal_and_changes_under_the_other_name_are_listed(open_tenant, agent):
    alias_report_seq = agent.send_report("alias", {"p": 1}, source="feed")["seq"]
    agent.send_claim("target", "q", 1)
    approval = merge_subjects(open_tenant, "alias", "target")
    assert_last_event_is_listed(open_tenant, "alias", "target")
    assert alias_report_seq in list_audit_seqs(open_tenant, subject="target")
    open_tenant.revoke_source("feed")
    revocation_seq = open_tenant.seq
    assert_ok(open_tenant.admin_client.reverse_approval(approval))
    assert_last_event_is_listed(open_tenant, "alias", "target")
    assert revocation_seq in list_audit_seqs(open_tenant, subject="target")
    open_tenant.reinstate_source("feed")
    assert open_tenant.seq not in list_audit_seqs(open_tenant, subject="target")


def test_the_reversed_merge_of_a_subject_without_facts_is_listed(open_tenant, agent):
    agent.send_report("alias", [], note="Only a note.")
    agent.send_claim("target", "q", 1)
    assert_ok(open_tenant.admin_client.reverse_approval(merge_subjects(open_tenant, "alias", "target")))
    assert_last_event_is_listed(open_tenant, "alias")


def test_an_imported_row_and_the_revocation_of_its_import_are_listed(rescue_tenant):
    plan, _ = import_file(rescue_tenant, "id,floors\nA,1\n")
    assert_last_event_is_listed(rescue_tenant, "A")
    rescue_tenant.revoke_source(plan.source)
    assert_last_event_is_listed(rescue_tenant, "A")


def test_an_action_is_listed_for_the_subjects_of_its_claims_and_retractions(open_tenant):
    scenario = ActionScenario(open_tenant)
    retracted = scenario.agent.send_claim("cache", "p", 1)
    claims = [{"subject": "bill", "predicate": "rising", "value": True}]
    assert_ok(
        scenario.execute_action(
            scenario.create_approved_action(based_on=[retracted], claims=claims, retracts=[retracted["id"]])
        )
    )
    assert_last_event_is_listed(open_tenant, "bill", "cache")


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_change_elsewhere_that_voids_an_action_is_listed(open_tenant, is_approved):
    scenario = ActionScenario(open_tenant)
    basis = scenario.agent.send_claim("db", "p", 1)
    (scenario.create_approved_action if is_approved else scenario.propose_action)(based_on=[basis])
    scenario.agent.send_claim("db", "p", 2)
    assert_last_event_is_listed(open_tenant, "api")


def test_a_redaction_is_listed(open_tenant, agent):
    agent.send_claim("A", "p", "Quillfeather")
    open_tenant.admin_client.post_json("/redactions", text="Quillfeather", reason="A name.")
    assert_last_event_is_listed(open_tenant, "A")


def test_a_policy_that_finishes_the_work_is_listed(rescue_tenant):
    rescue_tenant.admin_client.send_claim("A", "status", "closed", note="Seen.")
    rescue_tenant.admin_client.send_claim("bystander", "status", "search", note="Seen.")
    toml = read_built_in_policy("rescue").replace("ends_lease =", "# ends_lease =")
    assert_ok(rescue_tenant.admin_client.put("/policy", json={"toml": toml}))
    assert_last_event_is_listed(rescue_tenant, "A")


def test_a_long_event_gives_its_size_and_its_effect_on_every_subject(open_tenant, agent):
    reports = [
        {"id": str(n), "subject": f"s{n}", "source": "feed", "claims": [{"predicate": "p", "value": n}]}
        for n in range(130)
    ]
    agent.post_json("/reports/batch", reports=reports)
    open_tenant.revoke_source("feed")
    page, event_path = open_tenant.get_page("audit/", subject="s129"), f"audit/{open_tenant.seq}/"
    assert "101 more changes" in get_text(page)
    assert 'data-label="Before">129<' in follow_link(open_tenant, "audit/", page, "What it did to s129")
    first_page = open_tenant.get_page(event_path)
    assert "part 1 of 2" in get_text(first_page)
    assert "of s129: 129 → unknown" in follow_link(open_tenant, event_path, first_page, "More")
    assert follow_link(open_tenant, event_path, first_page, "Download").count("belief.changed") == 130
