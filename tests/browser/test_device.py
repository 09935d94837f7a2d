"""The field device page."""

from playwright.sync_api import expect

from tests.support.api_client import assert_ok


def test_a_former_lead_is_fenced_on_a_new_device(page, cordon):
    admin_client = cordon.create_tenant("spare-phone", "rescue")
    former_lead, successor = cordon.add_agent(admin_client, "former"), cordon.add_agent(admin_client, "relief")
    former_lead.acquire_lease("C-5")
    approval_id = admin_client.post_json("/leases/reassign", subject="C-5")["approval"]
    assert_ok(admin_client.decide_approval(admin_client.get_json(f"/approvals/{approval_id}"), assign_to="relief"))
    successor.send_report("C-5", {"missing": 6}, epoch=2)

    page.goto(f"{cordon.url}/device/#{former_lead.token}")
    for subject, outcome in (("C-5", "Held for a person"), ("Never named", "received")):
        page.get_by_label("About").fill(subject)
        page.get_by_label("Missing").fill("0")
        page.get_by_role("button", name="Send").click()
        expect(page.locator("#sent li", has_text=subject)).to_contain_text(outcome)
    assert [belief["value"] for belief in admin_client.list_items("/beliefs", predicate="missing")] == [6, 0]


def test_a_restored_draft_keeps_its_hedge_and_each_claim_gets_an_outcome(page, cordon):
    admin_client = cordon.create_tenant("device-draft", "rescue")
    team = cordon.add_agent(admin_client, "NED01")
    admin_client.send_report("D-2", {"floors": 2}, note="From the survey.")

    page.goto(f"{cordon.url}/device/#{team.token}")
    page.get_by_label("About").fill("d-2")
    page.get_by_label("Missing").fill("3")
    page.get_by_label("We are not sure").check()
    page.reload()
    expect(page.get_by_label("We are not sure")).to_be_checked()
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#sent .claim")).to_have_text("missing 3 Held for a person, as you were not sure.")

    page.get_by_label("About").fill("d2")
    page.get_by_label("Rescued").fill("1")
    page.get_by_label("Hazards").fill("gas; water?")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#sent li").first.locator(".claim")).to_have_text(
        [
            "rescued 1 Held for a person, as you were not in charge there.",
            "hazards gas Believed.",
            "hazards water Held for a person, as you were not sure.",
        ]
    )
    assert {fact["subject"] for fact in admin_client.list_items("/facts")} == {"D-2"}


def test_a_support_team_is_told_that_the_work_is_finished_and_leaves(page, cordon):
    admin_client = cordon.create_tenant("device-support", "rescue")
    lead, helper = cordon.add_agent(admin_client, "lead"), cordon.add_agent(admin_client, "helper")
    helper.acquire_lease("C-5", role="support")
    lead.send_claim("C-5", "status", "closed", epoch=lead.acquire_lease("C-5"))

    page.goto(f"{cordon.url}/device/#{helper.token}")
    page.get_by_role("button", name="We have left C-5").click()
    expect(page.locator("#warnings")).to_contain_text("You are no longer in support at C-5.")
    assert admin_client.list_items("/leases") == []
