"""The inbox's list, selection, keyboard and ticks, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from approvals.services.inbox import ROWS_PER_PAGE
from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok
from tests.support.browser_fixtures import sign_in

FAST_SILENCE_POLICY = read_built_in_policy("rescue").replace("= 1800", "= 0.5").replace("= 3600", "= 1")


def send_hedged_reports(team, subjects):
    claims = [{"predicate": "missing", "value": 1, "hedged": True}]
    team.post_json("/reports/batch", reports=[{"id": name, "subject": name, "claims": claims} for name in subjects])


def test_the_keyboard_decides_ticks_and_reaches_the_bulk_bar(page, cordon, admin_client):
    send_hedged_reports(cordon.add_agent(admin_client, "team"), ["A-1", "A-2", "A-3", "A-4", "A-5"])
    expect(page.locator(".row")).to_have_count(5)
    for key in "jjxke":
        page.keyboard.press(key)
    expect(page.get_by_label("Reason", exact=True)).to_be_focused()
    for key in [*"ok", "Escape", "a", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator(".row")).to_have_count(4)
    expect(page.locator(".row", has_text="A-3").get_by_role("link")).to_be_focused()
    expect(page.locator("#detail h2")).to_contain_text("A-3")
    for key in "jxb":
        page.keyboard.press(key)
    expect(page.get_by_label("Why they are turned down")).to_be_focused()
    for key in [*"Noise", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#detail h2")).to_contain_text("A-1")
    expect(page.locator("#bulk")).to_be_hidden()
    outcomes = [(approval["status"], approval["reason"]) for approval in admin_client.list_items("/approvals")]
    pending, rejected = ("pending", None), ("rejected", "Noise")
    assert outcomes == [pending, rejected, rejected, ("approved", "ok"), pending]


def test_the_selection_draft_and_tick_survive_a_move_to_page_two(page, cordon, admin_client):
    team = cordon.add_agent(admin_client, "team")
    send_hedged_reports(team, ["A-1", "A-2"])
    page.get_by_label("Tick A-1").check()
    page.get_by_label("Tick A-2").check()
    reason = page.get_by_label("Reason", exact=True)
    reason.fill("Half a thought")
    address = page.url
    send_hedged_reports(team, [f"B-{index}" for index in range(ROWS_PER_PAGE)])
    expect(page.locator("#selected-count")).to_have_text("2 ticked, 2 of them not on this page")
    expect(page.locator("#detail h2")).to_contain_text("A-2")
    expect(reason).to_be_focused()
    expect(page.locator("#toast")).to_be_hidden()

    team.send_claim("A-1", "missing", 1)
    expect(page.locator("#selected-count")).to_have_text("1 ticked, 1 of them not on this page")
    page.locator(".row", has_text="B-15").evaluate("row => row.scrollIntoView()")
    initial_y = page.locator(".row", has_text="B-12").bounding_box()["y"]
    cordon.add_agent(admin_client, "NED01").send_claim("C-5", "live_victims", 2)
    expect(page.locator("#above")).to_be_visible()
    assert abs(page.locator(".row", has_text="B-12").bounding_box()["y"] - initial_y) <= 1
    page.locator("#above").click()
    expect(page.locator(".row.urgent")).to_be_in_viewport()

    page.get_by_role("searchbox").fill("team")
    page.keyboard.press("Enter")
    expect(page.locator("#hidden-urgent")).to_contain_text("The filter hides 1 urgent item")
    expect(reason).to_have_value("")
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_label("Tick A-2")).to_be_checked()
    page.get_by_role("searchbox").fill("ned")
    page.keyboard.press("Enter")
    expect(page.locator(".row-title")).to_have_text(["Urgent C-5 2 people may be alive"])
    page.goto(address)
    expect(reason).to_have_value("Half a thought")


def test_typing_decides_nothing_when_its_field_disappears_or_was_never_focused(page, cordon, admin_client):
    team = cordon.add_agent(admin_client, "team")
    team.send_report("A-1", [{"predicate": "hazards", "value": value, "hedged": True} for value in ("gas", "water")])
    expect(page.get_by_role("button", name="Promote")).to_have_count(2)
    page.keyboard.type("a r a ")
    page.get_by_label("Reason", exact=True).first.fill("Not sure,")
    assert_ok(admin_client.decide_approval(admin_client.list_items("/approvals")[-1], "reject"))
    expect(page.get_by_role("button", name="Promote")).to_have_count(1)
    page.keyboard.type(" hold for a")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Your unsent text")).to_have_value("Not sure, hold for a\n")
    page.get_by_role("link", name="See what became of it").click()
    expect(page.locator("#decided")).to_contain_text("chief rejected it")
    assert [approval["status"] for approval in admin_client.list_items("/approvals")] == ["pending", "rejected"]


def test_on_a_phone_the_list_and_the_item_are_two_screens(page, cordon, admin_client):
    page.set_viewport_size({"width": 360, "height": 640})
    send_hedged_reports(cordon.add_agent(admin_client, "team"), [f"A-{index}" for index in range(1, 10)])
    page.get_by_label("Tick A-9").check()
    expect(page.locator("#detail")).to_be_hidden()
    page.mouse.wheel(0, 5000)
    expect(page.locator(".row").last).to_be_in_viewport(ratio=1)
    row_box = page.locator(".row").last.bounding_box()
    assert row_box["y"] + row_box["height"] <= page.locator("#bulk").bounding_box()["y"] + 1
    page.locator(".row", has_text="A-2").get_by_role("link").click()
    expect(page.locator("#list")).to_be_hidden()
    page.get_by_role("button", name="Promote").dblclick(delay=50)
    expect(page.locator("#detail h2")).to_contain_text("A-1")
    assert len(admin_client.list_items("/approvals", status="approved")) == 1
    page.go_back()
    expect(page.locator(".row")).to_have_count(8)
    expect(page.locator("#detail")).to_be_hidden()


def test_a_higher_count_after_a_promotion_needs_one_outcome(page, cordon, admin_client):
    lead = cordon.add_agent(admin_client, "lead")
    epoch = lead.acquire_lease("C-5")
    cordon.add_agent(admin_client, "late").send_claim("C-5", "live_victims", 2)
    page.get_by_role("button", name="Promote").click()
    # The pane is inert until it shows the decision, and `fill` does not wait for that.
    expect(page.locator("#detail:not([inert])")).to_contain_text("Promoted by admin")
    page.get_by_label("Outcome").fill("Medics on site.")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_text("Acknowledged by admin")).to_be_visible()
    lead.send_claim("C-5", "live_victims", 5, epoch=epoch)
    expect(page.locator("#detail h2")).to_have_text("C-5 5 people may be alive")
    page.locator("#tenants summary").click()
    expect(page.locator("#tenant-list [aria-current]")).to_contain_text("1 urgent 1 waiting")
    page.locator("#tenants summary").click()
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator(".refusal")).to_contain_text("New evidence has arrived")
    expect(page.locator("[data-version]")).to_have_value(re.compile(f"^{admin_client.get_json('/me')['version']} "))
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator("#no-cards")).to_be_visible()
    assert [alert["outcome"] for alert in lead.list_items("/alerts", status="resolved")] == ["Medics on site."]


@pytest.mark.parametrize("policy", [FAST_SILENCE_POLICY + "[approvals.reassign]\nquorum = 2"], ids=["quorum"])
def test_silent_teams_are_grouped_and_reassigned_by_a_quorum(page, cordon, admin_client):
    team = cordon.add_agent(admin_client, "silent")
    cordon.add_agent(admin_client, "relief")
    for site in ("A-1", "A-2", "A-3"):
        team.acquire_lease(site)
    page.get_by_role("link", name="Teams went silent at 3 places").click()
    page.get_by_role("button", name="Acknowledge all 3").click()
    expect(page.locator(".row")).to_contain_text("All acknowledged")
    page.locator("tr", has_text="A-2").get_by_role("link").click()
    expect(page.locator(".row")).to_have_count(3)
    [approval] = admin_client.list_items("/approvals", subject="A-2")
    assert_ok(admin_client.decide_approval(approval, assign_to="relief", reason="They are nearest."))
    expect(page.locator(".reviews")).to_contain_text("chief chose to give it to relief")
    expect(page.locator(".reviews")).to_contain_text("They are nearest.")
    expect(page.get_by_label("Give it to")).to_have_value("relief")
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("link", name="Decided").click()
    row = page.locator("tr", has_text="Relieved silent, and gave it to relief")
    expect(row.locator("td").nth(1)).to_have_text(re.compile(r"chief: “They are nearest.”\s*admin"))
    row.get_by_role("link", name="Relieved").click()
    page.get_by_label("Reason to reverse").fill("Wrong site.")
    page.get_by_role("button", name="Reverse").click()
    expect(page.locator("#decided")).to_contain_text("admin reversed this")
    page.get_by_role("link", name="Decided").click()
    expect(page.locator("tbody tr").first).to_contain_text("Reversed “Relieved silent")


def test_a_decision_works_at_once_after_signing_in_again(page, cordon, admin_client):
    cordon.add_agent(admin_client, "team").send_claim("A-1", "missing", 1, hedged=True)
    page.get_by_label("Reason", exact=True).fill("Confirmed.")
    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    other_tab.locator("#account summary").click()
    other_tab.get_by_role("button", name="Sign out").click()
    sign_in(other_tab, cordon)
    expect(other_tab.locator("#account")).to_be_visible()
    page.get_by_role("button", name="Promote").click()
    expect(page.locator("#toast")).to_have_text("Approved.")


def test_colleagues_see_who_has_a_card_open(page, chromium, cordon, admin_client):
    slug = page.url.split("/")[4]
    cordon.add_agent(admin_client, "team").send_claim("A-1", "missing", 1, hedged=True)
    result = cordon.run_command("create_operator", "colleague", "--tenant", slug, "--role", "coordinator")
    with chromium.new_context() as context:
        colleague = context.new_page()
        colleague.goto(result.stdout.split()[-1])
        for field in colleague.locator("[type=password]").all():
            field.fill("a long night shift")
        colleague.get_by_role("button").click()
        expect(page.locator(".viewers")).to_have_text(["colleague has this open"] * 2)
        expect(colleague.locator(".viewers")).to_have_text(["admin has this open"] * 2)
