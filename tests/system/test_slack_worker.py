"""Slack through a real `up` process and its worker."""

import re

import pytest

from tests.support.api_client import assert_ok
from tests.support.browser_fixtures import sign_in
from tests.support.instance import CordonInstance, wait_until
from tests.support.slack_server import TOKENS, get_buttons, get_message_text, run_slack_server
from tests.support.tool_calls import call_tool, repeat_call


@pytest.mark.long
def test_a_click_in_slack_approves_a_tool_call(tmp_path, page):
    with run_slack_server() as slack, CordonInstance(tmp_path, "--no-demo", CORDON_SLACK_API_URL=slack.url) as cordon:
        admin_client = cordon.create_tenant("ops", "agents")
        cordon.create_operator("admin", "ops", "admin")
        assert_ok(admin_client.put("/slack", json=TOKENS))
        admin_client.post_json("/targets", address="#ops")
        wait_until(lambda: admin_client.get_json("/slack")["connected"])
        sign_in(page, cordon)
        page.goto(f"{cordon.url}/t/ops/notifications/")
        page.get_by_role("button", name="Link my Slack account").click()
        command = re.search(r"link \w+", page.locator("#link-code code").inner_text())[0]
        assert slack.send_command("UADMIN", command).startswith("Linked.")

        agent = cordon.add_agent(admin_client, "billing")
        call = call_tool(agent, "refund", {"amount": 950})
        [message] = wait_until(lambda: slack.messages)
        assert slack.click_button("UADMIN", message) == "Approved."
        wait_until(lambda: "Approved by admin." in get_message_text(message))
        assert not get_buttons(message)
        assert repeat_call(agent, call)["decision"] == "allow"
