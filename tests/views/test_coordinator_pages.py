"""A coordinator's pages: the board, the teams, the radio log, the audit log and the exports."""

import csv
import io
import json
import re

import pytest

from exercises import drills, headless_run, radio, runner
from exercises.catalogue import STORIES
from exercises.story import StoryOptions
from memory.domain.errors import ConflictError
from memory.services import alerts, graph_rebuild
from tests.support.api_client import assert_ok, get_status_and_reason, parse_error


def list_board_subjects(tenant, **query):
    return re.findall(r'<th scope="row"><a[^>]*>(.*?)</a>', tenant.get_page("board/", **query))


def get_saved_message(response):
    assert response.status_code == 200, response.text
    return json.loads(response["HX-Trigger"])["saved"]["message"]


def test_the_board_ranks_by_the_policy_and_unknown_is_not_zero(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    sites = {
        "none": ("C", 0),
        "unknown": ("C", None),
        "few": ("C", 2),
        "many": ("C", 10),
        "b": ("B", 1),
        "done": ("A", 9),
    }
    for site, (triage, missing) in sites.items():
        team.send_report(site, {"triage": triage} | ({} if missing is None else {"missing": missing}))
    team.send_claim("done", "status", "closed", epoch=team.acquire_lease("done"))
    team.send_claim("alive", "live_victims", 1, epoch=team.acquire_lease("alive"))
    assert list_board_subjects(rescue_tenant) == ["alive", "b", "many", "few", "unknown", "none", "done"]
    assert [list_board_subjects(rescue_tenant, show=show) for show in ("held", "finished")] == [["alive"], ["done"]]
    assert "missing <strong>22</strong> (unknown at 2)" in rescue_tenant.get_page("board/print/")
    assert "rescued <strong>unknown</strong>" in rescue_tenant.get_page("brief/")


def test_a_past_board_shows_silent_teams_and_in_transit_reports(rescue_tenant):
    team, _ = rescue_tenant.add_agent("XSA11"), rescue_tenant.add_agent("relief")
    epoch, observed_at = team.acquire_lease("C-5"), rescue_tenant.format_time(10)
    team.send_report("C-5", {"lat": 60, "lon": 25})
    rescue_tenant.advance_clock(70)
    past_time = rescue_tenant.format_time()
    rescue_tenant.advance_clock(10)
    assert_ok(rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0], assign_to="relief"))
    team.send_claim("C-5", "live_victims", 2, epoch=epoch, observed_at=observed_at)
    board = rescue_tenant.get_page("board/", known_at=past_time)
    assert all(text in board for text in ("Not live", "silent 1 h 10 min", "not yet received", "live victims = 2"))
    assert "relief" not in board
    assert json.loads(rescue_tenant.get_page("map/places.json", known_at=past_time))["places"] == [
        ["C-5", 60, 25, "held", "XSA11", "red"]
    ]
    assert "live victims: 2" not in rescue_tenant.get_page("graph/", known_at=past_time)
    assert "live victims: 2" in rescue_tenant.get_page("graph/")


def test_a_radio_entry_is_the_teams_own_report_or_check_in(rescue_tenant):
    rescue_tenant.add_agent("NED01")
    rescue_tenant.admin_client.acquire_lease("C-5", agent="NED01")
    assert "not acknowledged" in rescue_tenant.get_page("teams/")
    rescue_tenant.advance_clock(50)
    form_fields = {
        "team": "ned01",
        "subject": "c5",
        "minutes_ago": "20",
        "claim:live_victims": "2",
        "claim:hazards": "gas?",
    }
    assert get_saved_message(rescue_tenant.submit_form("radio/enter/", **form_fields)).startswith(
        "Recorded for NED01 on C-5. live victims = 2: believed."
    )
    fact, lease = (
        rescue_tenant.admin_client.list_items("/facts")[0],
        rescue_tenant.admin_client.list_items("/leases")[0],
    )
    assert fact["status"] == "active"
    assert fact["writer"] == "NED01"
    assert fact["typed_by"] == "chief"
    assert fact["value"] == 2
    assert lease["last_contact"] == rescue_tenant.format_time(-20)
    assert lease["acknowledged"] is True

    assert (
        get_saved_message(rescue_tenant.submit_form("radio/enter/", team="NED01", minutes_ago="45"))
        == "NED01 checked in."
    )
    assert rescue_tenant.admin_client.list_items("/leases")[0]["last_contact"] == rescue_tenant.format_time(-20)
    get_saved_message(rescue_tenant.submit_form("radio/enter/", team="NED01", rest_minutes="90"))
    assert rescue_tenant.admin_client.list_items("/leases")[0]["rest_until"] == rescue_tenant.format_time(90)
    get_saved_message(
        rescue_tenant.submit_form("radio/enter/", subject="C-5", note="Misheard.", **{"claim:live_victims": "3"})
    )
    assert rescue_tenant.get_belief_values("C-5", "live_victims") == [3]
    for invalid_fields, expected_error in [
        ({"team": "NED02"}, "no team called"),
        ({"claim:missing": "-2"}, "not a whole number from 0"),
    ]:
        assert expected_error in rescue_tenant.submit_form("radio/enter/", **form_fields | invalid_fields).text


def test_a_resent_radio_entry_is_stored_once_and_a_wrong_subject_is_refused(rescue_tenant):
    rescue_tenant.add_agent("t").acquire_lease("C-5")
    for _ in range(2):
        get_saved_message(rescue_tenant.submit_form("radio/enter/", id="a", team="t", **{"claim:rescued": "1"}))
        rescue_tenant.advance_clock(1)
    assert len(rescue_tenant.admin_client.list_items("/facts")) == 1
    assert "not assigned to C-9" in rescue_tenant.submit_form("radio/enter/", team="t", subject="C-9").text


def test_a_roll_call_counts_only_contact_after_its_start(rescue_tenant):
    responding_team, delayed_team, _, _ = (
        rescue_tenant.add_agent("here"),
        rescue_tenant.add_agent("queued"),
        rescue_tenant.add_agent("lost"),
        rescue_tenant.add_agent("p", "public"),
    )
    rescue_tenant.advance_clock(5)
    rescue_tenant.admin_client.post_json("/roll-call")
    assert responding_team.get_json("/me")["roll_call"]
    responding_team.post_json("/leases/check-in")
    delayed_team.post_json("/leases/check-in", observed_at=rescue_tenant.format_time(-1))
    rescue_tenant.admin_client.post_json("/agents/calls", agent="lost", note="Channel 2")
    roll_call = rescue_tenant.admin_client.get_json("/roll-call")
    assert roll_call["answered"] == ["here"]
    assert roll_call["missing"] == ["lost", "queued"]
    assert responding_team.get_json("/me")["roll_call"] is False
    assert "chief tried: Channel 2" in rescue_tenant.get_page("teams/")


def test_a_paused_agent_keeps_its_lease_and_changes_nothing(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    epoch = team.acquire_lease("C-5")
    approval_id = team.post_json("/proposals", id="1", subject="C-5", action={}, based_on=[])["approval"]
    rescue_tenant.admin_client.post_json("/agents/pause", agent="t")
    assert "t is paused" in rescue_tenant.get_page()
    assert_ok(rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0]))
    execution = {"id": "1", "epoch": epoch, "action": {}}
    assert parse_error(team.post(f"/approvals/{approval_id}/execute", json=execution)) == (403, "paused")
    assert parse_error(team.post("/leases", json={"subject": "D-1"})) == (403, "paused")
    assert get_status_and_reason(team.send_claim("C-5", "live_victims", 2, epoch=epoch)) == ("quarantined", "paused")
    team.post_json("/leases/check-in", subject="C-5", epoch=epoch)
    assert rescue_tenant.list_alerts() == [("grave_unbelieved", True)]
    rescue_tenant.admin_client.post_json("/agents/resume", agent="t")
    team.post_json(f"/approvals/{approval_id}/execute", **execution)


def test_the_audit_log_filters_counts_and_shows_before_and_after(rescue_tenant):
    team, other_team = rescue_tenant.add_agent('t "1"'), rescue_tenant.add_agent("u")
    first_seq = team.send_report("Ö-1", {"floors": 2})["seq"]
    rescue_tenant.advance_clock(30)
    second_seq = team.send_report("Ö-1", {"floors": 3}, observed_at=rescue_tenant.format_time(-10))["seq"]
    fenced_seq = other_team.send_report("Ö-11", {"live_victims": 1})["seq"]

    def list_audit_seqs(**query):
        return list(map(int, re.findall(r'<tr id="event-(\d+)"', rescue_tenant.get_page("audit/", **query))))

    assert list_audit_seqs(actor='t "1"') == list_audit_seqs(subject="Ö-1") == [second_seq, first_seq]
    assert list_audit_seqs(kind="approval") == [fenced_seq]
    assert list_audit_seqs(kind="report", since=rescue_tenant.format_time(-1)) == [fenced_seq, second_seq]
    assert list_audit_seqs(actor="u", until=rescue_tenant.format_time(-1)) == []
    page = rescue_tenant.get_page("audit/")
    assert re.findall(r'<dd class="value">(\d+)', page) == ["3", "2", "1", "1", "1"]
    assert "p95 10 min" in page
    assert re.findall(
        r'data-label="(?:Before|After)">(?:<strong>)?(\w+)', rescue_tenant.get_page(f"audit/{second_seq}/")
    ) == [
        "2",
        "3",
    ]


def test_exports_escape_formulas_and_leave_unknown_values_empty(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.send_report("=cmd()", {"address": " @SUM(1)", "floors": 0, "lat": -33.9, "lon": 18.4, "hazards": "gas"})
    team.send_report("B", {"address": "Töölö,\n2"})
    formula_row, plain_row = csv.DictReader(io.StringIO(rescue_tenant.get_page("board.csv").removeprefix("\ufeff")))
    assert [formula_row[name] for name in ("id", "address", "lat", "floors")] == ["'=cmd()", "' @SUM(1)", "-33.9", "0"]
    assert plain_row["address"] == "Töölö,\n2"
    assert plain_row["floors"] == ""
    located_feature, unlocated_feature = json.loads(rescue_tenant.get_page("board.geojson"))["features"]
    assert located_feature["geometry"]["coordinates"] == [18.4, -33.9]
    assert located_feature["properties"]["hazards"] == ["gas"]
    assert unlocated_feature["geometry"] is None
    assert "'=cmd()" in rescue_tenant.get_page("activity/", query={"as": "csv", "involving": "t"})


def test_a_brief_starts_from_where_its_reader_last_took_over(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.send_report("old", {"missing": 1})
    rescue_tenant.submit_form("brief/take/", version=rescue_tenant.seq)
    team.send_report("old", {"missing": 4})
    assert re.findall(r'data-label="(?:Was|Is)">(?:<strong>)?(\w+)', rescue_tenant.get_page("brief/")) == ["1", "4"]


def test_an_admin_cannot_change_their_own_role(rescue_tenant):
    assert rescue_tenant.submit_form("settings/member/", person="chief", role="viewer").status_code == 409


@pytest.mark.parametrize("name", STORIES)
def test_every_drill_is_refused_and_the_exercise_still_passes(server_url, name):
    with headless_run.open_temporary_run(STORIES[name], StoryOptions()) as control:
        for _ in range(STORIES[name].opening_step_count):
            runner.play_step(control)
        for drill in drills.DRILLS:
            assert any(exchange.had_no_effect for exchange in drills.run_drill(control, drill)), drill
        for _ in STORIES[name].steps[STORIES[name].opening_step_count :]:
            runner.play_step(control, simulate_operator=True)
        assert [
            check.text for step in runner.get_progress(control).steps for check in step.checks if not check.holds
        ] == []
        assert graph_rebuild.verify_graph(control).difference is None


def test_a_disconnected_team_raises_an_alert_and_sends_its_reports_on_reconnect(make_tenant):
    with pytest.raises(ConflictError, match="live tenant"):
        drills.run_drill(make_tenant("rescue", live=True).caller, "Race for one site")
    with headless_run.open_temporary_run(STORIES["earthquake"], StoryOptions()) as control:
        for _ in STORIES["earthquake"].steps:
            runner.play_step(control, simulate_operator=True)
        radio.disconnect_team(control, "XRW71")
        runner.advance_idle_time(control, 90)
        assert alerts.list_alerts(control, alerts.AlertQuery()).items[-1].teams[0].team == "XRW71"
        [result] = radio.reconnect_team(control, "XRW71")
        assert result.facts[0].status == "active"
