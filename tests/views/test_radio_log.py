"""Typed reports from the radio log and the field device, and the list of radio entries."""

import json
import re

import pytest


def submit_entry(tenant, **fields):
    response = tenant.submit_form("radio/enter/", **fields)
    assert response.status_code == 200, response.text
    return json.loads(response["HX-Trigger"])["saved"]["message"]


def list_entry_texts(tenant, name="chief", **query):
    entries = re.findall(r'<li id="entry-\d+">(.*?)</li>', tenant.get_page("radio/", name, **query), re.DOTALL)
    return [" ".join(re.sub(r"<[^>]+>", " ", entry).split()) for entry in entries]


def parse_report(client, subject, claims, **fields):
    claims = [{"predicate": predicate, "value": value} for predicate, value in claims.items()]
    return client.post_json("/reports/parse", subject=subject, claims=claims, **fields)


def test_an_entry_states_the_outcome_of_each_claim(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.send_claim("C-5", "missing", 4)
    claim_fields = {"claim:missing": "3", "claim:rescued": "1", "claim:hazards": "gas?; water"}
    assert submit_entry(rescue_tenant, team="t", subject="C-5", minutes_ago="10", **claim_fields) == (
        "Recorded for t on C-5. missing = 3: superseded. "
        "rescued = 1: held back, since its writer was not in charge. "
        "hazards = gas: held back, since its writer is not sure. hazards = water: believed."
    )


def test_the_log_shows_the_current_status_of_each_claim(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    submit_entry(rescue_tenant, team="t", subject="C-5", **{"claim:missing": "3", "claim:triage": "b?"})
    assert "missing = 3 believed triage = B held back" in list_entry_texts(rescue_tenant)[0]
    team.send_claim("C-5", "missing", 4)
    rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0])
    assert "missing = 3 superseded triage = B believed" in list_entry_texts(rescue_tenant)[0]


def test_the_log_pages_through_the_entries_of_every_coordinator(rescue_tenant):
    rescue_tenant.add_agent("t")
    rescue_tenant.add_member("deputy")
    for index in range(22):
        rescue_tenant.admin_client.send_report("C-5", [], on_behalf_of="t", note=f"call {index}")
    page = rescue_tenant.get_page("radio/", "deputy")
    assert "20 of 22" in page
    assert "typed by chief" in page
    older_entries = list_entry_texts(rescue_tenant, "deputy", cursor=re.findall(r"\?cursor=(\d+)", page)[0])
    assert [re.findall(r"call (\d+)", text) for text in older_entries] == [["1"], ["0"]]


@pytest.mark.parametrize("lease_count", [0, 1, 2])
def test_heard_now_keeps_its_note_whatever_the_team_holds(rescue_tenant, lease_count):
    team = rescue_tenant.add_agent("t")
    for index in range(lease_count):
        team.acquire_lease(f"S-{index}")
    rescue_tenant.advance_clock(40)
    response = rescue_tenant.submit_form("teams/act/", action="heard", agent="t", note="By runner")
    assert response.status_code == 204, response.text
    assert team.get_json("/sources/t")["last_heard"] == rescue_tenant.format_time()
    assert [lease["welfare"] for lease in team.list_items("/leases")] == ["green"] * lease_count
    assert sum("By runner" in text for text in list_entry_texts(rescue_tenant)) == 1
    assert rescue_tenant.list_alerts() == []


def test_a_team_with_no_lease_rests_until_its_next_contact(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    assert (
        submit_entry(rescue_tenant, team="t", rest_minutes="90", note="At base")
        == "t checked in. The note is only in this log. To put it in the inbox, enter it with a subject."
    )
    assert "resting until" in rescue_tenant.get_page("teams/")
    rescue_tenant.advance_clock(10)
    team.post_json("/leases/check-in", observed_at=rescue_tenant.format_time(-20))
    assert "resting until" in rescue_tenant.get_page("teams/")
    team.send_claim("C-5", "missing", 1)
    assert "resting until" not in rescue_tenant.get_page("teams/")
    assert "rest is not recorded" in submit_entry(rescue_tenant, team="t", rest_minutes="90", minutes_ago="5")


def test_parsing_matches_the_subject_and_splits_values_without_storing_anything(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    epoch, seq = team.acquire_lease("D-2"), rescue_tenant.seq
    assert parse_report(team, "d2", {"hazards": "a; b?;", "missing": 2, "floors": "many"}) == {
        "subject": "D-2",
        "new_subject": False,
        "epoch": epoch,
        "claims": [
            {"predicate": "hazards", "value": "a", "hedged": False},
            {"predicate": "hazards", "value": "b", "hedged": True},
            {"predicate": "missing", "value": 2, "hedged": False},
            {"predicate": "floors", "value": "many", "hedged": False},
        ],
    }
    assert rescue_tenant.seq == seq


def test_an_ambiguous_subject_is_refused_by_the_radio_log_and_kept_for_a_device(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    for subject in ("D-2", "d-2"):
        team.send_claim(subject, "address", "a; b")
    assert rescue_tenant.get_belief_values("d-2", "address") == ["a; b"]
    assert [parse_report(team, subject, {})["subject"] for subject in ("d-2", "D-2", "d2")] == ["d-2", "D-2", "d2"]
    response = rescue_tenant.submit_form("radio/enter/", team="t", subject="d2", note="n")
    assert response.text == "Subject: d2 could be D-2 or d-2."


@pytest.mark.parametrize(
    ("path", "fields", "expected_message"),
    [
        ("radio/enter/", {"minutes_ago": "ten"}, "Minutes ago: must be a whole number."),
        ("radio/enter/", {"rest_minutes": "9999"}, "Resting for: must be 2880 or less."),
        ("radio/enter/", {"subject": "C-5", "claim:live_victims": "x"}, "Live victims: “x” is not a whole number"),
        ("subject/assign/", {"subject": "C-5", "agent": "nobody"}, "Team: there is no agent called nobody."),
        ("source/trust/", {"name": "chief", "trust": ""}, "Trust: must be filled in."),
        ("settings/policy/", {"toml": "trust_threshold = 2\n[roles.a]"}, "trust_threshold: must be 1 or less."),
    ],
)
def test_a_form_error_uses_the_words_of_the_form(rescue_tenant, path, fields, expected_message):
    response = rescue_tenant.submit_form(path, **fields)
    assert response.status_code == 422
    assert response.text.startswith(expected_message)


def test_an_error_page_uses_the_words_of_the_form_and_the_api_keeps_its_field_names(rescue_tenant):
    response = rescue_tenant.create_browser().get(f"/t/{rescue_tenant.tenant.slug}/board/?known_at=noon")
    assert "As the memory knew it at: must be a date and time." in response.text
    assert rescue_tenant.admin_client.get("/beliefs?known_at=noon").json()["detail"].startswith("known_at: must be an")
