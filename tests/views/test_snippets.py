"""The Connect page's snippets, run against the server where they need no other program."""

import ast
import html
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.api_client import assert_ok
from tests.support.instance import wait_until


@pytest.fixture
def tenant(make_tenant, settings, server_url):
    settings.PUBLIC_URL = server_url
    return make_tenant("agents")


def create_agent(tenant):
    """Return the token of a new agent, and each snippet's HTML by its title."""
    page = tenant.submit_form("connect/change/", name="billing", role="agent").text
    sections = re.findall(r"<summary><strong>(.*?)</strong>(.*?)</details>", page, re.DOTALL)
    return re.search(r'id="token">(.*?)<', page)[1], dict(sections)


def parse_code(snippet_html):
    return html.unescape(re.search(r"<pre[^>]*>(.*)</pre>", snippet_html, re.DOTALL)[1])


def test_the_gate_is_first_and_every_snippet_has_the_url_and_token(tenant):
    token, snippets = create_agent(tenant)
    assert "@cordon.gate" in next(iter(snippets.values()))
    for title, snippet in snippets.items():
        assert token in parse_code(snippet), title
        assert tenant.url in parse_code(snippet), title
    for title in ("Python function", "pydantic-ai", "LangChain", "OpenAI Agents", "Python worker"):
        assert f"Cordon({tenant.url!r}, {token!r})" in ast.unparse(ast.parse(parse_code(snippets[title])))


def test_the_curl_snippet_waits_for_a_decision_and_the_page_links_to_it(tenant):
    _, snippets = create_agent(tenant)
    seq_before = tenant.seq
    with subprocess.Popen(["sh", "-c", parse_code(snippets["curl"])], stdout=subprocess.PIPE) as process:
        [approval] = wait_until(tenant.list_pending_approvals)
        arrival_page = tenant.get_page("connect/arrival/", query={"name": "billing", "after": seq_before})
        assert_ok(tenant.admin_client.decide_approval(approval))
        answer = json.loads(process.communicate(timeout=60)[0])
    assert (answer["decision"], answer["args"]) == ("allow", {"order": "7781", "amount": 120})
    assert f"/items/{approval['id']}/" in arrival_page
    for query in ({"name": "billing", "after": tenant.seq}, {"name": "other", "after": seq_before}):
        assert "Waiting for" in tenant.get_page("connect/arrival/", query=query)


@pytest.mark.parametrize(
    ("event", "expected_outcome"), [("PostToolUse", "succeeded"), ("PostToolUseFailure", "failed")]
)
def test_the_hook_settings_gate_a_call_and_report_its_outcome(tenant, event, expected_outcome):
    hook_settings = json.loads(parse_code(create_agent(tenant)[1]["Claude Code"]))["hooks"]
    hooks = {name: groups[0]["hooks"][0] for name, groups in hook_settings.items()}

    def send_event(name):
        body = {"hook_event_name": name, "tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "1"}
        return assert_ok(httpx.post(hooks[name]["url"], headers=hooks[name]["headers"], json=body, timeout=60))

    with ThreadPoolExecutor() as pool:
        future = pool.submit(send_event, "PreToolUse")
        [approval] = wait_until(tenant.list_pending_approvals)
        assert_ok(tenant.admin_client.decide_approval(approval))
    assert future.result()["hookSpecificOutput"]["permissionDecision"] == "allow"
    send_event(event)
    assert tenant.get_approval(approval)["outcome"] == expected_outcome
    assert hooks["PreToolUse"]["onFailure"] == "block"
    assert hooks["PreToolUse"]["timeout"] > float(httpx.URL(hooks["PreToolUse"]["url"]).params["wait"])


@pytest.mark.parametrize(
    ("public_url", "expected_warning"),
    [
        ("http://127.0.0.1:8000", "Another machine cannot reach"),
        ("http://localhost:8000", "Another machine cannot reach"),
        ("http://[::1]:8000", "Another machine cannot reach"),
        ("http://cordon.example:8000", "Plain HTTP sends the token unencrypted"),
        ("https://cordon.example", ""),
    ],
)
def test_the_bridge_snippet_depends_on_the_public_url(tenant, settings, public_url, expected_warning):
    settings.PUBLIC_URL = public_url
    snippet = create_agent(tenant)[1]["MCP from another machine"]
    arguments = json.loads(parse_code(snippet))["mcpServers"]["cordon"]["args"]
    assert ("--allow-http" in arguments) == public_url.startswith("http:")
    assert ('class="notice"' in snippet) == bool(expected_warning)
    assert expected_warning in snippet
