"""Merging two subjects counts nothing twice and is reversible."""

import pytest

from tests.support.api_client import assert_ok, parse_error

ALIAS = "NED01-0056"


def request_merge(tenant, alias=ALIAS, into="C-5"):
    return tenant.get_approval({"id": tenant.team.post_json("/merges", subject=alias, into=into)["approval"]})


def merge_subjects(tenant, *names):
    approval = request_merge(tenant, *names)
    assert_ok(tenant.admin_client.decide_approval(approval))
    return approval


def list_beliefs(tenant, **query):
    return sorted(
        (belief["subject"], belief["predicate"], belief["value"])
        for belief in tenant.admin_client.list_items("/beliefs", **query)
    )


@pytest.fixture
def tenant(rescue_tenant):
    rescue_tenant.team = rescue_tenant.add_agent("team")
    rescue_tenant.older_fact = rescue_tenant.team.send_report("C-5", {"missing": 2, "hazards": "gas", "floors": 4})[
        "facts"
    ][0]
    rescue_tenant.advance_clock(1)
    rescue_tenant.newer_fact = rescue_tenant.team.send_report(ALIAS, {"missing": 3, "hazards": "gas", "use": "school"})[
        "facts"
    ][0]
    return rescue_tenant


def test_merged_subjects_have_one_set_of_beliefs_under_either_name_until_undone(tenant):
    unmerged_beliefs, seq = list_beliefs(tenant), tenant.seq
    approval = merge_subjects(tenant)
    expected_beliefs = [
        ("C-5", "floors", 4),
        ("C-5", "hazards", "gas"),
        ("C-5", "missing", 3),
        ("C-5", "use", "school"),
    ]
    assert (
        list_beliefs(tenant)
        == list_beliefs(tenant, subject=ALIAS)
        == list_beliefs(tenant, subject="C-5")
        == expected_beliefs
    )
    assert tenant.get_statuses(tenant.older_fact, tenant.newer_fact) == ["superseded", "active"]
    assert tenant.get_fact(tenant.newer_fact)["subject"] == ALIAS
    assert tenant.get_belief_values(ALIAS, "missing", valid_at=tenant.format_time(-1)) == [2]
    assert [len(tenant.team.list_items("/search", q=query)) for query in (ALIAS, "C-5 floors", "school")] == [4, 1, 1]
    assert len(tenant.team.list_items("/facts", subject="C-5")) == 6
    assert tenant.team.get_json("/dossier", subject=ALIAS)["aliases"] == [ALIAS]
    assert tenant.get_page("board/").count("<tr") == 2

    assert_ok(tenant.team.retract_fact(tenant.team.send_claim(ALIAS, "missing", 9)))
    tenant.team.send_claim(ALIAS, "floors", 5)
    merged_seq, merged_beliefs = tenant.seq, list_beliefs(tenant)
    assert tenant.get_belief_values("C-5", "floors") + tenant.get_belief_values("C-5", "missing") == [5, 3]
    assert_ok(tenant.admin_client.reverse_approval(approval))
    assert list_beliefs(tenant) == sorted([*unmerged_beliefs, (ALIAS, "floors", 5)])
    assert list_beliefs(tenant, at_seq=seq) == unmerged_beliefs
    assert list_beliefs(tenant, at_seq=merged_seq, subject=ALIAS) == merged_beliefs


def test_chained_merges_can_be_reversed_in_any_order(tenant):
    tenant.team.send_report("X", {"sector": "C"})
    first_merge, second_merge = merge_subjects(tenant), merge_subjects(tenant, "C-5", "X")
    assert {belief[0] for belief in list_beliefs(tenant)} == {"X"}
    assert_ok(tenant.admin_client.reverse_approval(first_merge))
    assert tenant.get_belief_values("C-5", "missing") == [2]
    assert tenant.get_belief_values(ALIAS, "missing") == [3]
    assert_ok(tenant.admin_client.reverse_approval(second_merge))
    assert list_beliefs(tenant, subject="X") == [("X", "sector", "C")]


def test_staleness_is_updated_by_a_merge_and_by_its_reversal(tenant):
    conclusion = tenant.team.send_claim("plan", "use", "two stretchers", cites=[tenant.older_fact])
    approval = merge_subjects(tenant)
    assert tenant.get_stale_flags(conclusion) == [True]
    assert_ok(tenant.admin_client.reverse_approval(approval))
    assert tenant.get_stale_flags(conclusion) == [False]


def test_a_merge_is_refused_while_both_have_a_lead_and_void_once_either_is_merged_elsewhere(tenant):
    tenant.team.send_report("X", {"sector": "C"})
    outdated_approval = request_merge(tenant)
    tenant.team.acquire_lease("C-5")
    tenant.add_agent("other").acquire_lease(ALIAS)
    assert parse_error(tenant.admin_client.decide_approval(outdated_approval)) == (409, "changed")
    assert parse_error(tenant.admin_client.decide_approval(request_merge(tenant))) == (409, "both_held")
    merge_subjects(tenant, ALIAS, "X")
    assert tenant.get_approval(outdated_approval)["void_cause"] == "merged_elsewhere"
    assert parse_error(tenant.team.post("/merges", json={"subject": "X", "into": ALIAS})) == (409, "same_subject")


def test_a_merge_preserves_the_epoch_and_silence_of_the_lease_on_the_alias(tenant):
    for _ in range(2):
        tenant.team.post_json("/leases/release", subject="C-5", epoch=tenant.team.acquire_lease("C-5"))
    other_team = tenant.add_agent("other")
    epoch = other_team.acquire_lease(ALIAS)
    tenant.advance_clock(61)
    approval = merge_subjects(tenant)
    assert tenant.list_leases(ALIAS) == tenant.list_leases("C-5") == [("other", 3, "red")]
    assert [(pending["kind"], pending["subject"]) for pending in tenant.list_pending_approvals()] == [
        ("reassign", "C-5")
    ]
    assert parse_error(tenant.team.post("/leases", json={"subject": ALIAS})) == (409, "held")
    assert other_team.send_claim(ALIAS, "status", "search", epoch=epoch)["status"] == "active"
    assert_ok(tenant.admin_client.reverse_approval(approval))
    assert tenant.list_leases(ALIAS) == [("other", 4, "green")]
    assert tenant.list_leases("C-5") == []
    other_team.post_json("/leases/check-in", subject=ALIAS, epoch=epoch)


def test_a_merge_preserves_approval_requests_and_alerts_on_a_lost_victim_count(tenant):
    tenant.admin_client.send_claim(ALIAS, "live_victims", 2, note="Heard.")
    quarantined_fact = tenant.team.send_claim(ALIAS, "triage", "A", hedged=True)
    approval = merge_subjects(tenant)
    assert tenant.list_alerts() == []
    assert tenant.get_belief_values("C-5", "live_victims") == [2]
    assert [(pending["subject"], pending["facts"]) for pending in tenant.list_pending_approvals()] == [
        ("C-5", [quarantined_fact["id"]])
    ]
    assert_ok(tenant.admin_client.reverse_approval(approval))
    tenant.resolve_all_alerts()
    tenant.advance_clock(1)
    tenant.admin_client.send_claim("C-5", "live_victims", 0, note="Searched.")
    merge_subjects(tenant)
    assert tenant.list_alerts() == [("grave_lost", True)]


def test_reversing_a_merge_returns_leases_and_alerts_to_the_name_that_was_used(tenant):
    approval = merge_subjects(tenant)
    lease = tenant.team.post_json("/leases", subject=ALIAS)
    tenant.team.send_claim(ALIAS, "live_victims", 5, epoch=lease["epoch"])
    assert_ok(tenant.admin_client.reverse_approval(approval))
    assert lease["subject"] == "C-5"
    assert tenant.list_leases("C-5") == []
    assert len(tenant.list_leases(ALIAS)) == 1
    assert [alert["kind"] for alert in tenant.team.list_items("/alerts", subject=ALIAS)] == ["grave_believed"]
    assert tenant.team.send_claim(ALIAS, "status", "rescue", epoch=lease["epoch"])["status"] == "active"
