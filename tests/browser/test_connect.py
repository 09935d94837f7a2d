"""Connect agents by running the snippets that the Connect page shows."""

import json
import subprocess
import sys

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser_fixtures import sign_in
from tests.support.instance import ROOT, CordonInstance, wait_until
from tests.support.mcp_client import connect_mcp


@pytest.fixture
def cordon(tmp_path_factory):
    """Yield a dedicated instance, since the test requires one with no tenant."""
    with CordonInstance(tmp_path_factory.mktemp("cordon"), "--no-demo") as instance:
        yield instance


def test_the_curl_python_and_mcp_snippets_connect_agents_to_a_new_tenant(page, cordon, tmp_path):
    sign_in(page, cordon)
    page.get_by_role("link", name="Create a tenant").click()
    page.get_by_label("Slug").fill("ops")
    expect(page.locator("[name=built_in]").first).to_be_checked()
    expect(page.get_by_label("agents ·")).to_be_checked()
    page.get_by_label("incident ·").check()
    page.get_by_role("button", name="Save", exact=True).click()

    def create_agent(name, role, connection_method):
        page.get_by_label("Name").fill(name)
        page.get_by_label("Role").select_option(role)
        page.get_by_role("button", name="Create").click()
        expect(page.locator("#arrival")).to_have_text(f"Waiting for a tool call or a report from {name}…")
        return (
            page.locator("details", has=page.get_by_text(connection_method, exact=True)).locator("pre").text_content()
        )

    subprocess.run(
        ["sh", "-c", create_agent("it's $(me) <b>", "triage", "Report with curl")], check=True, capture_output=True
    )
    expect(page.locator("#arrival")).to_contain_text("severity = sev4 believed")

    script = create_agent('"py"', "investigator", "Report with Python")
    environment = cordon.environment | {"XDG_STATE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "client", env=environment, check=True)
    expect(page.locator("#arrival")).to_contain_text('"py" reported on hello')

    server_config = json.loads(create_agent("model", "comms", "MCP over HTTP"))["mcpServers"]["cordon"]
    token = page.locator("#token").text_content()
    assert server_config == {
        "type": "http",
        "url": f"{cordon.url}/mcp",
        "headers": {"Authorization": f"Bearer {token}"},
    }
    with connect_mcp(cordon.url, token) as mcp_client:
        assert {belief["writer"] for belief in mcp_client("beliefs")["items"]} == {"it's $(me) <b>", '"py"'}
        mcp_client("report", id="1", subject="db", claims=[{"predicate": "status", "value": "open"}])
    expect(page.locator("#arrival")).to_contain_text("model reported on db")

    def get_status_code(secret):
        return httpx.get(f"{cordon.url}/api/v1/me", headers={"Authorization": f"Bearer {secret}"}).status_code

    row = page.locator("#agents > div", has_text="model")
    row.get_by_role("button", name="New token").click()
    expect(page.locator("#token")).not_to_have_text(token)
    new_token = page.locator("#token").text_content()
    wait_until(lambda: (get_status_code(token), get_status_code(new_token)) == (401, 200))
    row.get_by_role("button", name="Disable").click()
    expect(row).to_contain_text("no token")
    wait_until(lambda: get_status_code(new_token) == 401)
