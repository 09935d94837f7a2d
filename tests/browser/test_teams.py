"""The Teams page and the radio log, as a coordinator who is not an admin."""

from playwright.sync_api import expect

from memory.services.tenants import read_built_in_policy
from tests.support.browser_fixtures import navigate_to, sign_in


def test_a_missing_support_team_is_taken_off_and_stays_missing_until_it_is_heard(page, cordon):
    policy = read_built_in_policy("rescue").replace("= 1800", "= 0.1").replace("= 3600", "= 0.2")
    admin_client = cordon.create_tenant("missing-support", policy)
    cordon.create_operator("admin", "missing-support", "coordinator")
    cordon.add_agent(admin_client, "NED01").acquire_lease("C-5", role="support")
    sign_in(page, cordon)

    page.goto(f"{cordon.url}/t/missing-support/subject/?name=C-5")
    expect(page.get_by_label("Team", exact=True)).to_contain_text("NED01 (missing since")
    page.get_by_role("button", name="Take NED01 off C-5").click()
    expect(page.get_by_role("button", name="Take NED01 off C-5")).to_have_count(0)
    page.goto(f"{cordon.url}/t/missing-support/brief/")
    expect(page.locator("#teams-to-watch")).to_contain_text("last known at C-5")

    navigate_to(page, "Teams")
    row = page.locator("#team-NED01")
    expect(row).to_contain_text("missing since")
    row.get_by_label("Note").fill("By runner, all well")
    row.get_by_role("button", name="Heard now").click()
    expect(row).to_contain_text("free")
    row.get_by_role("button", name="Device").click()
    expect(page.locator("#device-link")).to_contain_text("/device/#cordon_")
    navigate_to(page, "Radio")
    expect(page.locator("#entries")).to_contain_text("NED01 checked in. “By runner, all well”")


def test_the_radio_log_shows_earlier_entries_and_the_outcome_of_each_claim(page, cordon, admin_client):
    cordon.add_agent(admin_client, "NED01")
    admin_client.send_report("D-2", {"floors": 2}, on_behalf_of="NED01")
    navigate_to(page, "Radio")
    expect(page.locator("#entries")).to_contain_text("typed by chief")

    for label, text in {"Team": "ned01", "Subject": "d2", "Minutes ago": "ten", "Hazards": "gas; water?"}.items():
        page.get_by_label(label).fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_have_text("Minutes ago: must be a whole number.")
    page.get_by_label("Minutes ago").fill("0")
    page.get_by_label("Resting for").fill("60")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("hazards = gas: believed. hazards = water: held back")
    expect(page.locator("#entries .tag")).to_have_text(["believed", "held back", "believed"])
    expect(page.locator("#entries")).to_contain_text("NED01 checked in, and is resting until")


def test_a_radio_draft_survives_a_reload_and_a_double_click_checks_in_one_team(page, cordon, admin_client):
    for name in ("Bravo", "Delta"):
        cordon.add_agent(admin_client, name)
    navigate_to(page, "Radio")
    page.get_by_label("Team").fill("Delta")
    page.get_by_label("Note").fill("Half a message")
    navigate_to(page, "Teams")
    page.locator("tr", has_text="Bravo").get_by_role("button", name="Heard now").dblclick(delay=150)
    expect(page.locator("tr", has_text="Bravo")).not_to_contain_text("never")
    navigate_to(page, "Radio")
    expect(page.get_by_label("Note")).to_have_value("Half a message")
    assert [event["kind"] for event in admin_client.list_items("/events")].count("agent.checked_in") == 1
    page.get_by_role("button", name="Record").click()
    expect(page.locator("#toast")).to_contain_text("The note is only in this log")
    page.reload()
    expect(page.get_by_label("Note")).to_have_value("")
