"""The Notifications page in a browser."""

import pytest
from playwright.sync_api import expect

from tests.support.browser_fixtures import sign_in
from tests.support.instance import CordonInstance
from tests.support.webhook_receiver import run_webhook_receiver


@pytest.fixture
def cordon(tmp_path):
    """Yield a dedicated instance, since the receiver has a private address."""
    with CordonInstance(tmp_path, "--no-demo", CORDON_ALLOW_PRIVATE_WEBHOOKS="1") as instance:
        yield instance


@pytest.mark.long
def test_the_result_of_a_test_message_appears_without_a_reload(page, cordon):
    cordon.create_tenant("ops", "agents")
    cordon.create_operator("admin", "ops", "admin")
    sign_in(page, cordon)
    page.goto(f"{cordon.url}/t/ops/notifications/")
    with run_webhook_receiver() as webhook:
        webhook.blocked_text = "This is a test."
        page.get_by_label("Address").fill(webhook.url)
        page.get_by_role("button", name="Add", exact=True).click()
        page.get_by_role("button", name="Send a test").click()
        expect(page.locator("#deliveries")).to_contain_text("sending")
        webhook.unblock_event.set()
        expect(page.locator("#deliveries")).to_contain_text("delivered")
    expect(page.locator("#secret")).to_contain_text("whsec_")
    expect(page.locator("#delivery-poll")).to_have_count(0)
