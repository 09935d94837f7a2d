"""An end-to-end rescue shift in Chromium, starting from an empty tenant."""

import csv
import io
import re
import time

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.imports.test_file_imports import OSM_XML, SEMICOLON_CSV
from tests.support.browser_fixtures import navigate_to, open_monitored_page, sign_in

RELATIVE_TIME_PATTERN = re.compile(r"just now|\d+ (?:s|min) ago")
PAGES = [
    *("", "board/", "map/", "teams/", "radio/", "assistant/", "graph/", "sources/", "doubts/", "decisions/"),
    *("brief/", "audit/", "audit/2/", "activity/", "board/print/", "lessons/", "connect/", "import/", "settings/"),
    *("search/?q=alive", "subject/?name=C-5", "board/?at_seq=12", "notifications/", "playbooks/"),
]


def import_file(page, name, content, kind="subjects"):
    navigate_to(page, "Import")
    page.get_by_label("File").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})
    page.get_by_label("It holds").select_option(kind)
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Import", exact=True).click()
    return page.locator("#outcome")


def is_unchanged_by_reload(page):
    def get_main_text():
        return " ".join(page.locator("#main").inner_text().split())

    # Ignore relative times, which change between the two reads.
    live_text = RELATIVE_TIME_PATTERN.sub("", get_main_text())
    page.reload()
    return live_text == RELATIVE_TIME_PATTERN.sub("", get_main_text())


def test_a_shift_from_import_to_export(page, chromium, cordon):
    admin_client = cordon.create_tenant("night", "rescue")
    cordon.create_operator("admin", "night", "admin")
    sign_in(page, cordon)
    page.goto(f"{cordon.url}/t/night/")
    expect(import_file(page, "sites.csv", SEMICOLON_CSV.encode("cp1252"))).to_contain_text("Added 3 of 3 rows")
    expect(import_file(page, "teams.csv", b"Team\nNED01\nXCF10\n", "teams")).to_contain_text("Added 2 of 2 teams")
    expect(import_file(page, "town.osm", OSM_XML.encode(), "map")).to_contain_text("Drew the map")

    navigate_to(page, "People and policy")
    page.get_by_label("Username").fill("deputy")
    page.get_by_role("button", name="Invite").click()
    invitation = page.locator("#invitation").text_content()
    navigate_to(page, "Teams")
    page.locator("tr", has_text="NED01").get_by_role("button", name="Device").click()
    link = page.locator("#device-link").text_content()

    phone_options = {"viewport": {"width": 360, "height": 740}}
    with (
        chromium.new_context(**phone_options) as device_context,
        open_monitored_page(device_context) as device,
        chromium.new_context() as deputy_context,
        open_monitored_page(deputy_context) as deputy,
    ):
        deputy.goto(invitation)
        for password_input in deputy.locator("input[type=password]").all():
            password_input.fill("a long night ahead")
        deputy.get_by_role("button", name="Save and sign in").click()
        device.goto(link)
        expect(device.locator("#where")).to_have_text("No assignment")
        assert "cordon_" not in device.url

        navigate_to(page, "Board")
        page.get_by_role("button", name="Assign C-5").click()
        page.get_by_label("Team", exact=True).select_option("NED01")
        page.get_by_role("button", name="Put in charge").click()
        row = page.locator("tr", has_text="C-5")
        expect(row).to_contain_text("not acknowledged")
        device.get_by_role("button", name="Acknowledge").click()
        expect(row).to_contain_text("heard")

        device.evaluate("navigator.serviceWorker.ready")
        device_context.set_offline(True)
        device.reload()
        device.clock.set_system_time(time.time() - 3600)
        device.get_by_label("Live victims").fill("2")
        device.reload()
        device.get_by_label("Note").fill("Two alive under the stairs.")
        device.get_by_role("button", name="Send").click()
        device.reload()
        expect(device.locator("#sent li").first).to_contain_text("queued")

        row.get_by_role("button", name="Assign").click()
        page.get_by_role("button", name="Reassign").click()
        deputy.get_by_label("Give it to").select_option("XCF10")
        assert list_serious_axe_violations(deputy) == []
        deputy.get_by_role("button", name="Approve").click()
        expect(deputy.locator("#no-cards")).to_be_visible()

        navigate_to(page, "Radio")
        expect(page.get_by_label("Team")).to_be_focused()
        for text in ("xcf10", "", "", "0", "Search"):
            page.keyboard.type(text)
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#toast")).to_contain_text("Recorded for XCF10 on C-5.")
        expect(page.get_by_label("Team")).to_be_focused()
        navigate_to(page, "Board")

        device_context.set_offline(False)
        expect(device.locator("#sent li").first).to_contain_text("Held for a person, as you were not in charge")
        expect(device.locator("#warnings")).to_contain_text("You are no longer in charge of C-5")
        assert list_serious_axe_violations(device) == []

        expect(deputy.locator(".card.urgent")).to_contain_text("2 people may be alive")
        deputy.get_by_role("button", name="Promote").click()
        expect(deputy.get_by_role("button", name="Promote")).to_have_count(0)
        deputy.get_by_label("Outcome").fill("XCF10 told, and digging.")
        deputy.get_by_role("button", name="Resolve").click()
        expect(deputy.locator("#no-cards")).to_be_visible()

    expect(row.locator(".grave")).to_have_text("2")
    late_fact = admin_client.list_items("/facts", predicate="live_victims", writer="NED01")[0]
    assert late_fact["observed_at"] > admin_client.list_items("/events")[0]["at"]
    assert is_unchanged_by_reload(page)
    page.get_by_role("slider").press("Home")
    expect(page.locator("#past")).to_contain_text("Not live")
    expect(row).to_have_count(0)
    page.get_by_role("slider").press("End")
    expect(row).to_have_count(1)

    page.get_by_text("Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    first_row = next(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
    assert first_row["id"] == "C-5"
    assert first_row["in charge"] == "XCF10"
    assert first_row["live_victims"] == "2"
    assert first_row["rescued"] == ""
    navigate_to(page, "Map")
    expect(page.locator("#map")).to_contain_text("C-5 XCF10")


def list_serious_axe_violations(page):
    violations = Axe().run(page).response["violations"]
    return [
        (violation["id"], violation["nodes"][0]["html"][:150])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_every_page_of_the_shift_is_accessible_and_fits_the_viewport(page, cordon, scheme, width):
    """Uses the tenant that `test_a_shift_from_import_to_export` creates."""
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    sign_in(page, cordon)
    violations_by_path = {}
    for path in PAGES:
        response = page.goto(f"{cordon.url}/t/night/{path}")
        assert response.status == 200, path
        assert "default-src 'self'" in response.headers["content-security-policy"], path
        overflows = page.evaluate("document.documentElement.scrollWidth > innerWidth")
        violations_by_path[path] = list_serious_axe_violations(page) + ["too wide"] * overflows
    assert {path: violations for path, violations in violations_by_path.items() if violations} == {}
