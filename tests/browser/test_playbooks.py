"""Drafting, approving and confirming a playbook in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_end_to_end import list_serious_axe_violations
from tests.support.browser_fixtures import navigate_to


@pytest.mark.parametrize("policy", ["open"])
def test_a_playbook_is_drafted_approved_and_confirmed(page, cordon, admin_client):
    agent = cordon.add_agent(admin_client, "monitor")
    fact = agent.send_claim("db", "port", 5432)
    navigate_to(page, "Playbooks")
    page.get_by_text("Draft a playbook").click()
    page.get_by_label("Name").fill("restart")
    page.get_by_label("Text, in Markdown").fill("# Steps\n1. Drain it. ![chart](https://example.org/chart.png)")
    page.get_by_label("Facts that it relies on").fill(fact["id"])
    page.get_by_role("button", name="Send for approval").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#no-cards")).to_be_visible()

    agent.send_claim("db", "port", 6432)
    navigate_to(page, "Playbooks")
    expect(page.get_by_label("Name")).to_have_value("")
    page.get_by_role("link", name="restart").click()
    expect(page.get_by_role("heading", name="Steps")).to_be_visible()
    assert list_serious_axe_violations(page) == []
    navigate_to(page, "Inbox")
    expect(page.locator("#playbook-changes")).to_contain_text("5432 → 6432")
    page.get_by_role("button", name="It still holds").click()
    expect(page.locator("#no-cards")).to_be_visible()
    assert not agent.get_json("/playbooks/restart")["stale"]
