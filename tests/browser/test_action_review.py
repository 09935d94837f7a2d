"""Reviewing an action in Chromium."""

import pytest
from playwright.sync_api import expect

from memory.services.tenants import read_built_in_policy

SQL = "BEGIN;\nDELETE FROM orders\n  WHERE year < 2020;\nCOMMIT;"


@pytest.mark.parametrize("policy", [read_built_in_policy("open") + "outcome_seconds = 1"], ids=["open"])
def test_an_action_is_edited_approved_and_given_an_outcome(page, cordon, admin_client):
    agent = cordon.add_agent(admin_client, "dba")
    action = {"sql": SQL, "limit": 500, "host": "db\u202e"}
    approval_id = agent.post_json("/proposals", id="1", subject="db", action=action, based_on=[])["approval"]
    fields = page.locator(".evidence .action-fields dd")
    expect(fields).to_have_count(3)
    assert fields.all_inner_texts() == [SQL, "500", '"db\\u202e"']

    page.get_by_text("Edit before approving").click()
    page.get_by_role("textbox", name="limit").fill("fifty")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".refusal")).to_contain_text("not valid JSON")
    page.get_by_role("textbox", name="limit").fill("500")
    page.get_by_role("textbox", name="sql").fill(SQL.replace("2020", "2018"))
    expect(page.locator(".edit-preview ins")).to_be_visible()
    page.get_by_role("button", name="Undo my edit").click()
    expect(page.get_by_role("textbox", name="sql")).to_have_value(SQL)
    page.get_by_role("textbox", name="sql").fill(SQL.replace("2020", "2018"))
    page.reload()
    expect(page.locator(".edit-preview del")).to_have_text("WHERE year < 2020;")
    expect(page.locator(".edit-preview ins")).to_have_text("WHERE year < 2018;")
    page.get_by_role("button", name="Approve as edited").click()
    approved_action = agent.get_json(f"/approvals/{approval_id}", wait=30)["action"]
    assert approved_action == action | {"sql": SQL.replace("2020", "2018")}

    expect(page.locator("#no-cards")).to_be_visible()
    agent.post_json(
        f"/approvals/{approval_id}/execute", id="1", epoch=agent.acquire_lease("db"), action=approved_action
    )
    expect(page.locator("#detail h2")).to_contain_text("nobody has said how it went")
    page.get_by_role("button", name="It succeeded").click()
    expect(page.locator("#no-cards")).to_be_visible()
    page.get_by_role("link", name="Decided").click()
    expect(page.locator("tr", has_text="Allowed, as edited")).to_contain_text("succeeded")


@pytest.mark.parametrize("policy", ["open"])
def test_a_basis_that_changes_under_an_open_action_is_named(page, cordon, admin_client):
    agent = cordon.add_agent(admin_client, "dba")
    basis = agent.send_claim("db", "backup", "fresh")
    agent.post_json("/proposals", id="1", subject="db", action={"sql": SQL}, based_on=[basis["id"]])
    page.get_by_label("Reason", exact=True).fill("The backup is fresh.")
    cordon.add_agent(admin_client, "monitor").send_claim("db", "backup", "FAILED")
    expect(page.locator("#basis-changes")).to_have_text("db, backup: fresh → FAILED. monitor reported the new value.")
    expect(page.get_by_label("Your unsent text")).to_have_value("The backup is fresh.")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
