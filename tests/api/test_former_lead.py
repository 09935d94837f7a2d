"""A former lead's report overwrites no belief, and its note appears in an alert."""

import pytest

from approvals.services.cards import MAX_NOTES
from tests.support.api_client import assert_ok, get_status_and_reason, parse_error

NOTE = "two of ours trapped"


@pytest.fixture
def former_lead(rescue_tenant):
    """An agent that led C-5 at epoch 1. The agent `relief` leads at epoch 2 and has sent a report."""
    former_lead, relief = rescue_tenant.add_agent("former"), rescue_tenant.add_agent("relief")
    former_lead.acquire_lease("C-5")
    reassign_lease(rescue_tenant, "C-5", "relief")
    relief.send_report("C-5", {"triage": "A", "missing": 6, "status": "search"}, epoch=2)
    rescue_tenant.advance_clock(1)
    return former_lead


def reassign_lease(tenant, subject, assignee):
    approval = tenant.get_approval(
        {"id": tenant.admin_client.post_json("/leases/reassign", subject=subject)["approval"]}
    )
    assert_ok(tenant.admin_client.decide_approval(approval, assign_to=assignee))
    return approval


def merge_subjects(tenant, alias, into):
    tenant.admin_client.send_report(into, {}, note="Named so that it can be merged.")
    assert_ok(
        tenant.admin_client.decide_approval(
            tenant.get_approval({"id": tenant.admin_client.post_json("/merges", subject=alias, into=into)["approval"]})
        )
    )


def list_alert_notes(tenant):
    return [entry["note"] for alert in tenant.admin_client.list_items("/alerts") for entry in alert["notes"]]


def test_unguarded_single_valued_claims_are_fenced(rescue_tenant, former_lead):
    facts = former_lead.send_report("C-5", {"triage": "D", "missing": 0}, epoch=1)["facts"]
    assert list(map(get_status_and_reason, facts)) == [("quarantined", "fenced")] * 2
    assert rescue_tenant.get_belief_values("C-5", "triage") == ["A"]
    assert rescue_tenant.get_belief_values("C-5", "missing") == [6]
    assert len(rescue_tenant.list_pending_approvals(kind="promote")) == 2


@pytest.mark.parametrize("is_supporting", [False, True])
def test_a_note_without_the_lead_epoch_appears_in_an_alert(rescue_tenant, former_lead, is_supporting):
    fields = {"epoch": former_lead.acquire_lease("C-5", role="support")} if is_supporting else {}
    former_lead.send_report("C-5", {"hazards": "gas"}, note=NOTE, **fields)
    rescue_tenant.add_agent("passer-by").send_report("C-5", {"hazards": "fire"}, note="Routine.")
    assert list_alert_notes(rescue_tenant) == [NOTE]


def test_reversing_a_reassignment_does_not_reopen_finished_work(rescue_tenant):
    first_team, second_team = rescue_tenant.add_agent("first"), rescue_tenant.add_agent("second")
    first_team.acquire_lease("C-5")
    approval = reassign_lease(rescue_tenant, "C-5", "second")
    second_team.send_report("C-5", {"status": "closed"}, epoch=2)
    assert parse_error(rescue_tenant.admin_client.reverse_approval(approval)) == (409, "irreversible")
    assert rescue_tenant.list_leases("C-5") == []


def test_many_valued_claims_are_admitted(rescue_tenant, former_lead):
    assert get_status_and_reason(former_lead.send_claim("C-5", "hazards", "gas", epoch=1)) == ("active", None)


def test_an_expired_holder_overwrites_nothing_under_the_open_policy(open_tenant):
    expired_holder, successor = open_tenant.add_agent("a"), open_tenant.add_agent("b")
    old_epoch = expired_holder.acquire_lease("job")
    open_tenant.advance_clock(6, run_sweep=False)
    assert get_status_and_reason(expired_holder.send_claim("job", "progress", 1, epoch=old_epoch)) == (
        "quarantined",
        "fenced",
    )
    successor.send_claim("job", "result", "new", epoch=successor.acquire_lease("job"))
    expired_holder.send_claim("job", "result", "old", epoch=old_epoch)
    assert open_tenant.get_belief_values("job", "result") == ["new"]


@pytest.mark.parametrize("epoch", [None, 0])
def test_a_report_without_a_lead_epoch_may_write_unguarded_predicates(rescue_tenant, former_lead, epoch):
    assert get_status_and_reason(rescue_tenant.add_agent("support").send_claim("C-5", "missing", 7, epoch=epoch)) == (
        "active",
        None,
    )


def test_an_execution_may_write_an_unguarded_claim_on_a_subject_that_another_leads(rescue_tenant, former_lead):
    claims = [{"subject": "C-5", "predicate": "missing", "value": 5}]
    former_lead.post_json("/proposals", id="p", subject="C-6", action={}, based_on=[], claims=claims)
    [approval] = rescue_tenant.list_pending_approvals()
    assert_ok(rescue_tenant.admin_client.decide_approval(approval))
    former_lead.post_json(
        f"/approvals/{approval['id']}/execute", id="x", epoch=former_lead.acquire_lease("C-6"), action={}
    )
    assert rescue_tenant.get_belief_values("C-5", "missing") == [5]


@pytest.mark.parametrize(
    "claims",
    [
        {},
        {"hazards": "gas"},
        {"missing": 6},
        {"missing": 0},
        {"live_victims": 2},
        {"hazards": "gas", "status": "search"},
    ],
    ids=["none", "admitted", "believed", "contradicting", "grave", "mixed"],
)
def test_the_note_reaches_the_inbox_once(rescue_tenant, former_lead, claims):
    former_lead.send_report("C-5", claims, epoch=1, note=NOTE)
    assert list_alert_notes(rescue_tenant) == [NOTE]
    assert rescue_tenant.get_page().partition('id="detail"')[2].count(NOTE) == 1


def test_a_new_note_with_a_repeated_value_cannot_be_resolved_unread(rescue_tenant, former_lead):
    former_lead.send_claim("C-5", "missing", 0, epoch=1)
    [alert] = rescue_tenant.admin_client.list_items("/alerts")
    former_lead.send_claim("C-5", "missing", 0, epoch=1, note=NOTE)
    response = rescue_tenant.admin_client.post(
        f"/alerts/{alert['id']}/resolve", json={"version": alert["version"], "outcome": "Seen"}
    )
    assert parse_error(response) == (409, "changed")


def test_later_reports_do_not_hide_a_note(rescue_tenant, former_lead):
    former_lead.send_claim("C-5", "missing", 0, epoch=1, note=NOTE)
    for count in range(7, 12):
        former_lead.send_claim("C-5", "missing", count, epoch=1)
    assert NOTE in rescue_tenant.get_page()


def test_a_card_with_too_many_notes_links_to_the_rest(rescue_tenant, former_lead):
    for note in [NOTE, *(f"note {index}" for index in range(MAX_NOTES))]:
        former_lead.send_report("C-5", {}, epoch=1, note=note)
    [alert] = rescue_tenant.admin_client.list_items("/alerts")
    assert f"items/{alert['id']}/?expand=1" in rescue_tenant.get_page()
    assert NOTE in rescue_tenant.get_page(f"items/{alert['id']}/", expand=1)


def test_the_radio_log_does_not_fence_a_former_lead_that_is_now_in_support(rescue_tenant, former_lead):
    former_lead.acquire_lease("C-5", role="support")
    rescue_tenant.submit_form("radio/enter/", team="former", subject="C-5", **{"claim:missing": "8"})
    assert rescue_tenant.get_belief_values("C-5", "missing") == [8]


def test_a_former_lead_is_recognised_under_an_alias(rescue_tenant, former_lead):
    rescue_tenant.admin_client.send_report("old name", {}, note="Named so that it can be merged.")
    merge_subjects(rescue_tenant, "old name", "C-5")
    assert rescue_tenant.get_fact(former_lead.send_claim("old name", "status", "closed", epoch=1))["former_holder"]


def test_the_former_lead_of_an_alias_is_recognised_under_the_merged_name(rescue_tenant, former_lead):
    rescue_tenant.admin_client.post_json("/leases/release", subject="C-5", epoch=2, on_behalf_of="relief")
    merge_subjects(rescue_tenant, "C-5", "C-9")
    rescue_tenant.submit_form("radio/enter/", team="former", subject="C-9", **{"claim:missing": "0"})
    assert rescue_tenant.get_belief_values("C-9", "missing") == [6]
    assert rescue_tenant.admin_client.list_items("/facts", writer="former")[0]["former_holder"]


def test_a_reversal_does_not_give_the_lead_to_a_paused_agent(rescue_tenant):
    rescue_tenant.add_agent("former").acquire_lease("C-5")
    approval = reassign_lease(rescue_tenant, "C-5", None)
    rescue_tenant.admin_client.post_json("/agents/pause", agent="former")
    assert parse_error(rescue_tenant.admin_client.reverse_approval(approval)) == (409, "irreversible")
    assert rescue_tenant.list_leases("C-5") == []
    rescue_tenant.admin_client.post_json("/agents/resume", agent="former")
    assert_ok(rescue_tenant.admin_client.reverse_approval(approval))
    assert rescue_tenant.list_leases("C-5") == [("former", 2, "green")]
