"""The graph, previews and the quarantine in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browser_fixtures import navigate_to, sign_in
from tests.support.instance import CordonInstance, wait_until

FIND_NODE_SCRIPT = "(label) => cy.nodes().filter((node) => node.data('label').includes(label))[0]"


def wait_for_script(page, script, argument=None):
    """Poll `script` until it is truthy. Playwright's `wait_for_function` needs `eval`, which the CSP forbids."""
    wait_until(lambda: page.evaluate("typeof cy !== 'undefined'"))
    return wait_until(lambda: page.evaluate(script, argument))


def wait_for_node_position(page, label):
    return wait_for_script(page, f"(label) => ({FIND_NODE_SCRIPT})(label)?.renderedPosition()", label).values()


def click_node(page, label):
    x, y = wait_for_node_position(page, label)
    page.locator("#canvas").click(position={"x": x, "y": y})


def get_node_labels(page, selector):
    return set(page.evaluate("(selector) => cy.nodes(selector).map((node) => node.data('label'))", selector))


@pytest.mark.long
def test_the_incident_is_played_from_the_graph(page, tmp_path):
    with CordonInstance(tmp_path) as cordon:
        sign_in(page, cordon)
        page.goto(f"{cordon.url}/t/incident-exercise/graph/")
        click_node(page, "raise the pool size")
        expect(page.locator("#panel")).to_contain_text("investigator retracted it")
        assert {"app-logs", "root cause: connection pool exhausted"} < get_node_labels(page, ".highlighted")

        click_node(page, "webhook")
        page.get_by_role("button", name="Preview revoking").click()
        wait_for_script(page, "cy.nodes('.blast').nonempty()")
        previewed_labels = get_node_labels(page, ".blast")
        assert previewed_labels == {"webhook", "mitigation: flush the cache", "root cause: a Redis outage"}
        page.get_by_label("Reason", exact=True).fill("Compromised.")
        page.get_by_role("button", name="Revoke", exact=True).click()
        page.get_by_role("button", name="Play").click()
        wait_for_node_position(page, "checkout-api")
        assert get_node_labels(page, '[status="revoked"]') == previewed_labels

        page.get_by_role("link", name="Your turn: Revoke alerts").click()
        page.get_by_role("button", name="Preview revoking").click()
        page.get_by_label("Reason", exact=True).fill("Leaked.")
        page.get_by_role("button", name="Revoke", exact=True).click()
        expect(page.locator("#exercise")).to_contain_text("The exercise is over.")
        navigate_to(page, "Story")
        expect(page.get_by_role("row", name="Right, of 18").get_by_role("cell").last).to_have_text("18")
        expect(page.locator(".failed")).to_have_count(0)


def test_a_revocation_with_an_outdated_preview_shows_the_new_one_and_can_be_undone(page, cordon, admin_client):
    team = cordon.add_agent(admin_client, "team")
    premise = team.send_claim("A-1", "missing", 1)
    navigate_to(page, "Sources")
    page.get_by_role("link", name="team", exact=True).click()
    page.get_by_role("button", name="Preview revoking").click()
    page.get_by_label("Reason", exact=True).fill("Wrong site.")
    cordon.add_agent(admin_client, "other").send_claim("A-2", "missing", 1, cites=[premise])
    page.get_by_role("button", name="Revoke", exact=True).click()
    expect(page.locator("#preview")).to_contain_text("would withdraw 2 facts")
    assert admin_client.list_items("/facts", status="revoked") == []
    page.get_by_role("button", name="Revoke", exact=True).click()
    expect(page.locator("#source")).to_contain_text("Wrong site.")

    page.get_by_role("button", name="Preview reinstating").click()
    page.get_by_label("Reason", exact=True).fill("Right after all.")
    page.get_by_role("button", name="Reinstate", exact=True).click()
    expect(page.locator("#toast")).to_contain_text("Facts back: 2")


def test_a_promotion_makes_a_conclusion_stale_and_leaves_history_unchanged(page, cordon, admin_client):
    team = cordon.add_agent(admin_client, "team")
    team.send_claim("A-1", "triage", "C", cites=[team.send_claim("A-1", "use", "warehouse")])
    seq = team.send_report("A-1", [{"predicate": "use", "value": "school", "hedged": True}])["seq"]
    navigate_to(page, "In doubt")
    page.get_by_role("button", name="Promote").click()
    expect(page.get_by_text("Nothing here.")).to_be_visible()
    page.get_by_role("link", name="Stale").click()
    expect(page.locator(".card")).to_contain_text("warehouse")
    page.get_by_label("Reason to retract").fill("It is a school.")
    page.get_by_role("button", name="Retract").click()
    expect(page.get_by_text("Nothing here.")).to_be_visible()

    navigate_to(page, "Audit log")
    page.get_by_role("link", name=str(seq), exact=True).click()
    page.get_by_role("link", name="The board as it was then").click()
    expect(page.locator("#past")).to_contain_text("Not live.")
    expect(page.get_by_role("link", name="C", exact=True)).to_be_visible()


def test_the_graph_is_limited_and_shows_the_omitted_count(page, cordon, admin_client):
    team = cordon.add_agent(admin_client, "team")
    page.get_by_role("link", name="Graph").click()
    root = team.send_claim("A-1", "use", "school")
    team.send_report(
        "A-2", [{"predicate": "hazards", "value": f"h{n}", "derived_from": [root["id"]]} for n in range(99)]
    )
    expect(page.locator("#graph-heading")).to_contain_text("48 shown, 52 left out")
    wait_for_script(page, "cy.nodes('[kind=\"fact\"]').length === 48")
    assert get_node_labels(page, "[?truncated]") == {"use: school"}
