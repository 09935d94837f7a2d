"""Rewinding, the logs, exports and partial lists in Chromium."""

import csv
import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.browser.test_provenance import click_node
from tests.support.browser_fixtures import navigate_to


def send_claims(agent, count, **fields):
    """Send one report for each of the subjects s0, s1 and so on."""
    reports = [
        {"id": f"s{n}", "subject": f"s{n}", "claims": [{"predicate": "missing", "value": 1}], **fields}
        for n in range(count)
    ]
    agent.post_json("/reports/batch", reports=reports)


def test_a_rewound_console_stays_at_its_time(page, cordon, admin_client):
    team, tenant_url = cordon.add_agent(admin_client, "team"), page.url
    first_report = team.send_report("A-1", {"missing": 41})
    team.send_claim("A-1", "missing", 42)
    send_claims(team, 7, observed_at=first_report["at"])
    page.goto(f"{tenant_url}board/?at_seq={first_report['seq']}")
    expect(page.locator("#time-slider")).to_contain_text("1 to 5 of 7 reports")
    page.get_by_role("link", name="Show more").click()
    expect(page.locator(".in-transit")).to_have_count(7)

    page.get_by_role("searchbox").fill("a-1")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("q=a-1"))
    page.get_by_text("Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert row["missing"] == "41"
    assert row["as known at"][:19] == first_report["at"][:19]
    page.get_by_role("link", name="Print on A4").click()
    expect(page.locator("#print-filter")).to_contain_text("contains “a-1”")

    page.get_by_role("link", name="41", exact=True).click()
    expect(page.locator("#why")).to_contain_text("It was believed.")
    expect(page.get_by_role("button", name="Retract")).to_have_count(0)
    page.get_by_role("link", name="A-1").click()
    expect(page.locator("#past")).to_contain_text(f"after event {first_report['seq']}")

    page.get_by_text("Look back").click()
    page.get_by_label("As the memory knew it at").fill(f"{datetime.now(UTC) + timedelta(days=2):%FT%H:%M}")
    page.get_by_role("button", name="Show", exact=True).click()
    expect(page.locator("#future")).to_contain_text("This is the present.")
    expect(page.get_by_role("link", name="Report or correct")).to_be_visible()


def test_the_graph_panel_follows_the_slider_and_keeps_a_typed_reason(page, cordon, admin_client):
    team = cordon.add_agent(admin_client, "team")
    team.send_claim("A-1", "use", "school")
    navigate_to(page, "Graph")
    click_node(page, "use: school")
    page.get_by_label("Reason to retract").fill("Wrong site.")
    page.get_by_role("heading", name="Graph").click()
    team.send_claim("A-1", "use", "shop")
    expect(page.locator("#panel")).to_contain_text("It is superseded.")
    expect(page.get_by_label("Reason to retract")).to_have_value("Wrong site.")
    page.get_by_role("slider").press("Home")
    expect(page.locator("#panel")).to_contain_text("had not arrived by then")
    page.get_by_role("slider").press("End")
    expect(page.get_by_role("button", name="Retract")).to_be_visible()

    send_claims(team, 21)
    expect(page.locator("#graph-heading")).to_contain_text("23 shown")
    click_node(page, "team")
    page.get_by_role("button", name="Preview revoking").click()
    page.get_by_label("Reason", exact=True).fill("Compromised.")
    team.send_claim("A-2", "missing", 1)
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#preview")).to_contain_text("21 to 24 of 24")
    expect(page.locator("#preview .notice")).to_contain_text("It now covers 24 facts.")
    page.get_by_role("button", name="Revoke", exact=True).click()
    expect(page.locator("#source blockquote")).to_have_text("Compromised.")


def test_the_board_keeps_the_focus_and_its_panel_stays_current(page, cordon, admin_client):
    team = cordon.add_agent(admin_client, "team")
    send_claims(team, 3)
    navigate_to(page, "Board")
    page.get_by_role("button", name="Assign s1").click()
    page.locator("#side").get_by_role("combobox").select_option("team")
    page.get_by_role("button", name="Assign s2").focus()
    team.send_claim("s2", "missing", 9)
    team.send_claim("s1", "missing", 7)
    expect(page.locator("#side").get_by_role("link", name="7", exact=True)).to_be_visible()
    expect(page.locator("#board tbody th")).to_have_text(["s2", "s1", "s0"])
    expect(page.get_by_role("button", name="Assign s2")).to_be_focused()
    page.get_by_role("slider").press("Home")
    expect(page.locator("#side")).to_be_hidden()
    page.get_by_role("slider").press("End")
    expect(page.locator("#side").get_by_role("combobox")).to_have_value("team")


def test_a_radio_report_is_found_in_search_and_in_both_logs(page, cordon, admin_client):
    cordon.add_agent(admin_client, "NED01")
    observed_at = datetime.now(UTC) - timedelta(minutes=20)
    admin_client.send_claim(
        "C-5", "floors", 3, on_behalf_of="NED01", observed_at=observed_at.isoformat(), note="Tapping under the stairs."
    )
    navigate_to(page, "Search")
    page.get_by_role("searchbox").fill("tapping")
    page.keyboard.press("Enter")
    expect(page.locator("#recalled")).to_contain_text("Tapping under the stairs.")
    page.get_by_role("link", name="Beliefs", exact=True).click()
    expect(page.locator(".matched-note")).to_contain_text("Tapping under the stairs.")

    navigate_to(page, "Activity log")
    expect(page.get_by_role("row", name="Resources")).to_contain_text("NED01")
    expect(page.locator(".observed")).to_contain_text(f"{observed_at:%H:%M}")

    admin_client.post_json("/sources/NED01/revoke", reason="A hoax.")
    navigate_to(page, "Audit log")
    page.get_by_label("Subject").fill("C-5")
    page.get_by_role("button", name="Filter").click()
    page.get_by_role("row", name="Revoked NED01").get_by_role("link", name="What it did to C-5").click()
    expect(page.get_by_role("row", name="floors")).to_contain_text("unknown")


def test_a_slow_map_is_drawn_while_reports_keep_arriving(page, cordon, admin_client):
    agent, routes = cordon.add_agent(admin_client, "team"), []
    agent.send_report("C-5", {"lat": 37.5, "lon": 36.9})
    page.route("**/places.json*", lambda route: routes.append((route, route.fetch())))
    page.get_by_role("link", name="Map").first.click()
    for index in range(3):
        seq = agent.send_report(f"D-{index}", {"lat": 37.5, "lon": 36.9})["seq"]
        expect(page.locator("#page")).to_have_attribute("data-state", re.compile(f"/{seq}/"))
    [(route, response)] = routes
    page.route("**/places.json*", lambda route: routes.append((route, None)))
    route.fulfill(response=response)
    expect(page.locator("#placed")).to_contain_text("subjects have a place")
    page.unroute_all(behavior="ignoreErrors")
