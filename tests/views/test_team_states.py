"""A team's state on the Teams page, in the shift brief and in the choice of a team for work."""

import re

import pytest
from django.template.loader import render_to_string

from memory.services import roster
from tests.support.api_client import assert_ok


def get_labels(tenant):
    return {team.agent.name: team.label for team in roster.list_assignable_teams(tenant.caller)}


def list_watched_teams(tenant):
    return [team.agent.name for team in roster.list_teams_to_watch(tenant.caller)]


def reassign_subject(tenant, subject, **fields):
    approval_id = tenant.admin_client.post_json("/leases/reassign", subject=subject)["approval"]
    assert_ok(tenant.admin_client.decide_approval(tenant.get_approval({"id": approval_id}), **fields))


@pytest.fixture
def missing_team(rescue_tenant):
    """Return a team that was last heard on C-5 at 08:00. It is now 09:10, and C-5 has been taken from it."""
    team = rescue_tenant.add_agent("lost")
    team.acquire_lease("C-5")
    rescue_tenant.advance_clock(70)
    reassign_subject(rescue_tenant, "C-5")
    return team


def test_a_team_stays_missing_after_its_lease_and_its_alert_have_ended(rescue_tenant, missing_team):
    rescue_tenant.resolve_all_alerts()
    for path in ("teams/", "brief/"):
        page = rescue_tenant.get_page(path)
        assert "missing since" in page
        assert ">free<" not in page
    assert "lost (missing since 08:00)" in rescue_tenant.get_page("subject/", query={"name": "C-5"})
    assert "missing since 08:00" in rescue_tenant.get_page("radio/")
    assert "It had not been heard since 08:00." in rescue_tenant.get_page("audit/")


@pytest.mark.parametrize(
    ("path", "body", "expected_label"),
    [
        ("/leases/check-in", {}, "free"),
        ("/reports", {"id": "1", "subject": "D-1", "note": "All well."}, "free"),
        ("/leases", {"subject": "D-1"}, "on D-1"),
    ],
)
def test_contact_ends_the_missing_state(rescue_tenant, missing_team, path, body, expected_label):
    missing_team.post_json(path, **body)
    assert get_labels(rescue_tenant) == {"lost": expected_label}
    assert list_watched_teams(rescue_tenant) == []


def test_a_team_that_was_found_does_not_go_missing_again_while_it_is_free(rescue_tenant, missing_team):
    missing_team.post_json("/leases/check-in", observed_at=rescue_tenant.format_time(-5))
    rescue_tenant.advance_clock(600)
    assert get_labels(rescue_tenant) == {"lost": "free"}


def test_an_old_queued_check_in_does_not_end_the_missing_state(rescue_tenant, missing_team):
    missing_team.post_json("/leases/check-in", observed_at=rescue_tenant.format_time(-65))
    assert get_labels(rescue_tenant) == {"lost": "missing since 08:05"}


def test_a_new_assignment_does_not_end_the_missing_state(rescue_tenant, missing_team):
    rescue_tenant.admin_client.acquire_lease("D-1", agent="lost")
    assert get_labels(rescue_tenant) == {"lost": "missing since 08:00"}
    rescue_tenant.advance_clock(70)
    reassign_subject(rescue_tenant, "D-1")
    assert get_labels(rescue_tenant) == {"lost": "missing since 08:00"}


def test_an_overdue_team_goes_missing_after_its_lease_has_ended(rescue_tenant):
    rescue_tenant.add_agent("t").acquire_lease("C-5")
    rescue_tenant.advance_clock(40)
    reassign_subject(rescue_tenant, "C-5")
    assert get_labels(rescue_tenant) == {"t": "overdue, not heard since 08:00"}
    rescue_tenant.advance_clock(20)
    assert get_labels(rescue_tenant) == {"t": "missing since 08:00"}


def test_a_team_that_ends_its_own_lease_or_was_not_overdue_is_free(rescue_tenant):
    releasing_team, finishing_team = rescue_tenant.add_agent("released"), rescue_tenant.add_agent("finished")
    release_epoch, finish_epoch = releasing_team.acquire_lease("A"), finishing_team.acquire_lease("B")
    rescue_tenant.advance_clock(70)
    releasing_team.post_json("/leases/release", subject="A", epoch=release_epoch)
    finishing_team.send_claim("B", "status", "closed", epoch=finish_epoch, observed_at=rescue_tenant.format_time(-40))
    rescue_tenant.add_agent("relieved").acquire_lease("C")
    reassign_subject(rescue_tenant, "C")
    rescue_tenant.advance_clock(70)
    assert get_labels(rescue_tenant) == dict.fromkeys(["finished", "released", "relieved"], "free")


def test_a_revoked_team_stays_missing_until_a_coordinator_hears_it(rescue_tenant):
    rescue_tenant.add_agent("t").acquire_lease("C-5")
    rescue_tenant.advance_clock(70)
    rescue_tenant.revoke_source("t")
    assert get_labels(rescue_tenant) == {}
    assert list_watched_teams(rescue_tenant) == ["t"]
    assert rescue_tenant.submit_form("teams/act/", action="heard", agent="t").status_code == 204
    assert list_watched_teams(rescue_tenant) == []


def test_teams_are_offered_by_availability_and_listed_by_urgency(rescue_tenant, missing_team):
    teams = {name: rescue_tenant.add_agent(name) for name in ("busy", "<free>", "paused", "resting", "sent", "two")}
    teams["busy"].acquire_lease("A")
    teams["two"].acquire_lease("A", role="support")
    teams["two"].acquire_lease("B")
    rescue_tenant.admin_client.acquire_lease("C-5", agent="sent", role="support")
    rescue_tenant.admin_client.post_json("/agents/pause", agent="paused")
    rescue_tenant.submit_form("radio/enter/", team="resting", rest_minutes="50")
    html = render_to_string(
        "memory/partials/team_options.html", {"teams": roster.list_assignable_teams(rescue_tenant.caller)}
    )
    assert re.findall(r'<option value="[^"]*"( disabled)?>(.*?)</option>', html) == [
        ("", "&lt;free&gt; (free)"),
        ("", "busy (on A)"),
        ("", "sent (in support at C-5, not acknowledged)"),
        ("", "two (in support at A and 1 more)"),
        ("", "resting (resting until 10:00)"),
        ("", "lost (missing since 08:00)"),
        (" disabled", "paused (paused)"),
    ]
    assert list_watched_teams(rescue_tenant) == ["lost", "sent", "paused"]


def test_every_lease_of_a_team_is_listed_with_the_overdue_ones_first(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    epochs = [team.acquire_lease(f"S-{index}") for index in range(7)]
    rescue_tenant.advance_clock(40)
    for index in range(6):
        team.post_json("/leases/check-in", subject=f"S-{index}", epoch=epochs[index])
    for path in ("teams/", "brief/"):
        page = rescue_tenant.get_page(path)
        assert re.findall(r">S-(\d)</a>", page) == list("6012345")
        assert "and 2 more" in page


def test_taking_a_lease_is_shown_as_the_last_contact(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    assert ">never<" in rescue_tenant.get_page("teams/")
    team.acquire_lease("C-5")
    assert ">never<" not in rescue_tenant.get_page("teams/")


def test_a_coordinator_takes_a_support_team_off_through_the_api(rescue_tenant):
    rescue_tenant.add_agent("t").acquire_lease("C-5", role="support")
    rescue_tenant.advance_clock(70)
    rescue_tenant.admin_client.post_json("/leases/release", subject="C-5", epoch=0, on_behalf_of="t")
    assert rescue_tenant.list_leases("C-5") == []
    assert get_labels(rescue_tenant) == {"t": "missing since 08:00"}
    assert "t is no longer on C-5: chief took it off." in rescue_tenant.get_page("audit/")


def test_the_take_off_form_ends_only_a_support_lease(rescue_tenant):
    rescue_tenant.add_agent("lead").acquire_lease("C-5")
    rescue_tenant.add_agent("helper").acquire_lease("C-5", role="support")
    assert rescue_tenant.submit_form("teams/take-off/", agent="helper", subject="C-5").status_code == 204
    for name in ("helper", "lead"):
        response = rescue_tenant.submit_form("teams/take-off/", agent=name, subject="C-5")
        assert (response.status_code, response.text) == (409, f"{name} is no longer in support at C-5.")
    assert rescue_tenant.list_leases("C-5") == [("lead", 1, "green")]


def test_a_support_team_on_finished_work_is_watched_until_it_leaves(rescue_tenant):
    lead, helper = rescue_tenant.add_agent("lead"), rescue_tenant.add_agent("helper")
    helper.acquire_lease("C-5", role="support")
    lead.send_claim("C-5", "status", "closed", epoch=lead.acquire_lease("C-5"))
    assert [lease["finished"] for lease in helper.list_items("/leases")] == [True]
    assert "work finished" in rescue_tenant.get_page("brief/")
    helper.post_json("/leases/release", subject="C-5", epoch=0)
    assert list_watched_teams(rescue_tenant) == []


def test_a_team_that_is_sent_to_finished_work_is_not_told_to_leave_until_it_is_finished_again(rescue_tenant):
    lead, helper = rescue_tenant.add_agent("lead"), rescue_tenant.add_agent("helper")
    lead.send_claim("C-5", "status", "closed", epoch=lead.acquire_lease("C-5"))
    epoch = rescue_tenant.admin_client.acquire_lease("C-5", agent="lead")
    rescue_tenant.admin_client.acquire_lease("C-5", agent="helper", role="support")
    assert [lease["finished"] for lease in helper.list_items("/leases")] == [False, False]
    for status in ("search", "closed"):
        lead.send_claim("C-5", "status", status, epoch=epoch)
    assert [lease["finished"] for lease in helper.list_items("/leases")] == [True]


def test_a_coordinator_issues_a_device_link_but_manages_no_other_token(rescue_tenant):
    rescue_tenant.add_agent("t")
    rescue_tenant.add_member("deputy")
    rescue_tenant.add_member("onlooker", "viewer")
    response = rescue_tenant.submit_form("teams/device/", as_user="deputy", agent="t")
    device = rescue_tenant.create_client(re.findall(r"#(cordon_[^<]+)</pre>", response.text)[0])
    assert device.get_json("/me")["name"] == "t"
    assert device.send_claim("C-5", "missing", 1)["status"] == "active"
    assert device.post("/proposals", json={"id": "1", "subject": "s", "action": {}, "based_on": []}).status_code == 403
    assert device.post(f"{rescue_tenant.url}/mcp", json={}).status_code == 403
    assert rescue_tenant.submit_form("teams/device/", as_user="onlooker", agent="t").status_code == 403
    assert rescue_tenant.submit_form("teams/device/", as_user="deputy", agent="chief").status_code == 404
    assert rescue_tenant.submit_form("connect/change/", as_user="deputy", name="t", action="replace").status_code == 403
    assert "Issued a token" in rescue_tenant.get_page("audit/", actor="deputy")
