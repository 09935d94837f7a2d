"""The assistant's answers and an exercise's narration, as a coordinator sees them change."""

from playwright.sync_api import expect

from tests.support.browser_fixtures import sign_in

INSTALL_COMPLIANCE_EXERCISE = """
from exercises import demo
demo._create_tenants("narration", demo.STORIES["compliance"], demo.StoryOptions(), [])
"""


def test_open_answers_are_marked_when_an_alert_resolves_or_a_conclusion_turns_stale(page, cordon):
    admin_client = cordon.create_tenant("answers", "incident")
    cordon.create_operator("admin", "answers", "coordinator")
    monitor = cordon.add_agent(admin_client, "monitor", "monitor")
    investigator = cordon.add_agent(admin_client, "investigator", "investigator")
    monitor.send_claim("api", "alert:Latency", "firing")
    investigator.send_claim("api", "owner", "Dana")
    cause = investigator.send_claim("api", "root_cause", "a full disk")
    investigator.send_claim("api", "mitigation", "prune", cites=[cause])
    sign_in(page, cordon)
    page.goto(f"{cordon.url}/t/answers/assistant/")
    expected_answers = {
        "Who owns api?": "owner of api = Dana",
        "What needs attention?": "Latency = firing",
        "What is stale?": "No conclusion is stale.",
    }
    for question, expected in expected_answers.items():
        page.get_by_label("Question").fill(question)
        page.keyboard.press("Enter")
        expect(page.locator(".turn .answer").first).to_contain_text(expected)

    page.get_by_label("Question").fill("A draft")
    monitor.send_claim("api", "alert:Latency", "resolved")
    investigator.send_claim("api", "root_cause", "a deploy")
    expect(page.locator(".out-of-date .notice")).to_contain_text(["mitigation of api = prune", "It is now resolved."])
    expect(page.locator(".turn").last.locator(".notice")).to_have_count(0)
    expect(page.get_by_label("Question")).to_have_value("A draft")


def test_a_reversed_fix_is_not_narrated_as_executed(page, cordon):
    cordon.run_checked("shell", "--command", INSTALL_COMPLIANCE_EXERCISE)
    officer = cordon.create_operator("admin", "narration", "coordinator")
    [approval] = officer.list_items("/approvals", status="pending")
    officer.decide_approval(approval).raise_for_status()
    officer.reverse_approval(approval).raise_for_status()
    sign_in(page, cordon)
    page.goto(f"{cordon.url}/t/narration/exercise/")
    for expected in ("The worker wakes", "The approval was reversed, so agent B executes nothing.", "no verdict"):
        page.get_by_role("button", name="Step").click()
        expect(page.locator(".narration")).to_contain_text(expected)
