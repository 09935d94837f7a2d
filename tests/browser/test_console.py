"""The console in Chromium."""

import os
import signal

import pytest
from playwright.sync_api import expect

from tests.support.api_client import assert_ok
from tests.support.browser_fixtures import navigate_to, sign_in
from tests.support.instance import CordonInstance, suspend_processes


@pytest.mark.long
def test_the_demo_exercise_plays_to_the_end_and_survives_a_restart(page, tmp_path):
    cordon = CordonInstance(tmp_path)
    with cordon:
        sign_in(page, cordon)
        expect(page.locator(".clock")).to_contain_text("12:40")
        expect(page.get_by_role("heading", name="XSA11 has gone silent")).to_be_visible()
        page.evaluate("window.neverReloaded = true")
        page.get_by_role("button", name="Approve").click()
        page.get_by_role("button", name="Play").click()
        expect(page.locator("#exercise")).to_contain_text("The new team finds no one, and closes C-5.")

        page.get_by_role("link", name="2 people may be alive").click()
        card = page.locator(".card.urgent", has_text="2 people may be alive")
        expect(card).to_contain_text("XSA11 was no longer in charge")
        expect(card.locator(".value")).to_have_text(["2", "0"])
        card.get_by_role("button", name="Promote").click()
        expect(card.locator(".value")).to_have_text(["2", "2"])
        expect(page.locator("#exercise")).to_contain_text("The exercise is over.")
        assert page.evaluate("window.neverReloaded")
    expect(page.locator("#connection")).to_contain_text("This page is not live")
    with cordon:
        assert "Password" not in cordon.output
        expect(page.locator("#connection")).to_be_hidden()
        page.get_by_role("link", name="Board").click()
        expect(page.get_by_role("row", name="C-5").locator(".grave")).to_have_text("2")
        navigate_to(page, "Audit log")
        page.get_by_role("textbox", name="By").fill("admin")
        page.get_by_role("button", name="Filter").click()
        expect(page.get_by_role("row", name="Promoted 1 fact")).to_contain_text("admin")
        page.goto(f"{cordon.url}/admin/")
        expect(page.get_by_role("link", name="Tenants", exact=True)).to_be_visible()


def test_a_changed_belief_is_shown_and_the_typed_reason_is_preserved(page, cordon, admin_client):
    team = cordon.add_agent(admin_client, "team")
    team.send_claim("A-1", "missing", 1)
    team.send_claim("A-1", "missing", 5, hedged=True)
    page.get_by_label("Reason", exact=True).fill("Two neighbours agree.")
    team.send_claim("A-1", "missing", 3)
    expect(page.locator(".value")).to_have_text(["5", "3"])
    page.get_by_role("button", name="Promote").click()
    expect(page.locator(".refusal")).to_contain_text("It was “1”, and became “3”")
    expect(page.get_by_label("Reason", exact=True)).to_have_value("Two neighbours agree.")
    expect(page.locator("[data-version]")).to_have_value(str(admin_client.get_json("/me")["version"]))
    page.get_by_role("button", name="Promote").click()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert admin_client.list_items("/approvals")[0]["reason"] == "Two neighbours agree."


def test_a_conflicting_decision_names_the_first_decider(page, cordon, admin_client):
    cordon.add_agent(admin_client, "team").send_claim("A-1", "missing", 5, hedged=True)
    page.get_by_label("Reason", exact=True).fill("Half a thought")
    assert_ok(admin_client.decide_approval(admin_client.list_items("/approvals")[0], "reject"))
    expect(page.locator("#decided")).to_contain_text("chief rejected it")
    expect(page.get_by_label("Your unsent text")).to_have_value("Half a thought")
    expect(page.locator("#no-cards")).to_be_visible()


def test_a_disconnected_page_shows_a_warning_and_updates_on_reconnect(page, cordon, admin_client):
    team = cordon.add_agent(admin_client, "team")
    with cordon.run_second_server() as second_url, suspend_processes(cordon.process.pid):
        os.kill(cordon.get_child_pids()["web"], signal.SIGKILL)
        expect(page.locator("#connection")).to_contain_text("Connection lost")
        team.base_url = f"{second_url}/api/v1"
        team.send_claim("A-1", "live_victims", 1)
    expect(page.get_by_role("heading", name="1 person may be alive")).to_be_visible()
    expect(page.locator("#connection")).to_be_hidden()


def test_an_unresponsive_worker_shows_a_warning(page, cordon, admin_client):
    expect(page.locator("#worker")).to_be_hidden()
    with suspend_processes(cordon.get_child_pids()["worker"]):
        expect(page.locator("#worker")).to_contain_text("The background worker is not running")
    expect(page.locator("#worker")).to_be_hidden()


def test_no_page_overflows_a_phone_viewport(page, cordon, admin_client):
    cordon.add_agent(admin_client, "t" * 200).send_claim("s" * 200, "live_victims", 1, note="n" * 2000)
    page.set_viewport_size({"width": 360, "height": 640})
    links = page.locator(".site-header nav a, #main a:not([download])").evaluate_all(
        "links => links.map((link) => link.href)"
    )
    for link in [*links, f"{page.url}source/?name={'t' * 200}"]:
        page.goto(link)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, page.url
