"""Pages of a tenant whose policy has `vocabulary = "software"`."""

import html
import re
from collections import deque

import pytest
from django.urls import resolve

from approvals.notifications.item_details import ItemLoader
from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok
from tests.support.html_text import parse_row_titles, parse_text
from tests.support.tool_calls import build_policy, call_tool, decide_call, repeat_call

FIELD_TERM_PATTERN = re.compile(r"(?i).{0,40}\b(teams?|(work)?sites?|radio|roll call|devices?|maps?|ICS)\b.{0,40}")
MAX_VISITS_PER_VIEW = 25


def parse_visible_text(page):
    """Return the text of `page`, with the attributes that a browser displays or reads aloud."""
    # An event's raw JSON has the field names of the stored format.
    page = re.sub(r'(?s)<details id="stored">.*?</details>', "", page)
    attributes = re.findall(r'\b(?:placeholder|aria-label|title|alt|hx-confirm|data-label)="([^"]*)"', page)
    return " | ".join([parse_text(page.replace("><", "> <")), *map(html.unescape, attributes)])


def crawl_pages(tenant, start_paths=()):
    """Follow links from the inbox and `start_paths`. Return each view's URL name with its pages' visible text."""
    root, browser = f"/t/{tenant.tenant.slug}/", tenant.create_browser()
    queue = deque([root, *(root + path for path in start_paths)])
    seen_urls, texts_by_view = set(queue), {}
    while queue:
        url = queue.popleft()
        path = url.partition("?")[0]
        texts = texts_by_view.setdefault(resolve(path).url_name, [])
        if len(texts) >= MAX_VISITS_PER_VIEW:
            continue
        response = browser.get(url)
        assert response.status_code == 200, url
        page = response.getvalue().decode()
        texts.append(parse_visible_text(page))
        for link in map(html.unescape, re.findall(r'href="([^"#]+)', page)):
            link_url = path + link if link.startswith("?") else link
            if link_url.startswith(root) and link_url not in seen_urls:
                seen_urls.add(link_url)
                queue.append(link_url)
    return texts_by_view


def find_field_terms(texts_by_view):
    return {
        f"{view}: {match[0]}"
        for view, texts in texts_by_view.items()
        for text in texts
        for match in FIELD_TERM_PATTERN.finditer(text)
    }


def fail_task(worker, subject):
    worker.send_report(subject, {"status": "open", "title": "Send the invoice"})
    for _ in range(3):
        epoch = worker.post_json("/tasks/claim")["epoch"]
        worker.post_json("/leases/release", subject=subject, epoch=epoch, note="Mailbox full")


@pytest.fixture
def tenant(make_tenant):
    return make_tenant(build_policy(("reads", 'tool == "read"', "allow"), ("drops", 'tool == "drop"', "deny")))


@pytest.fixture
def agent(tenant):
    return tenant.add_agent("billing", "agent")


def test_no_page_of_a_populated_tenant_uses_field_terms(tenant, agent):
    admin_client = tenant.admin_client
    fail_task(agent, "task/1")
    expired_epoch = agent.acquire_lease("task/2")
    admin_client.post_json("/leases/reassign", subject="task/2")
    tenant.advance_clock(6)
    agent.send_claim("task/2", "status", "done", epoch=expired_epoch)
    quarantined_fact = agent.send_claim("order/7781", "total", 120, hedged=True)
    agent.acquire_lease("task/3")
    reassignment_id = admin_client.post_json("/leases/reassign", subject="task/3")["approval"]
    assert_ok(admin_client.decide_approval(tenant.get_approval({"id": reassignment_id})))
    agent.acquire_lease("task/4")
    tenant.advance_clock(3)
    for tool in ("read", "drop", "refund"):
        call_tool(agent, tool, subject="order/7781")
    assert_ok(decide_call(admin_client, call_tool(agent), "reject"))
    assert_ok(decide_call(admin_client, approved_call := call_tool(agent)))
    repeat_call(agent, approved_call)
    agent.post_json(f"/approvals/{approved_call['approval']}/outcome", result="failed")
    tenant.ask_assistant("What needs me now?")

    fragments = ["subject/panel/?name=task/4", "source/panel/?name=billing", "source/preview/?name=billing"]
    fragments += [f"facts/{quarantined_fact['id']}/panel/", "search/?q=invoice", "board/print/?q=task", "tenants/"]
    item_paths = [
        f"items/{item['id']}/" for path in ("/approvals", "/alerts") for item in admin_client.list_items(path)
    ]
    texts_by_view = crawl_pages(tenant, [*fragments, *item_paths])

    assert quarantined_fact["status"] == "quarantined"
    assert texts_by_view.keys() >= {
        *("inbox", "item", "decisions", "notifications", "board", "paper-board", "teams", "radio", "subject", "fact"),
        *("assistant", "graph", "search", "sources", "source", "doubts", "brief", "activity", "audit", "event"),
        *("lessons", "connect", "imports", "settings"),
    }
    assert find_field_terms(texts_by_view) == set()


def test_no_page_of_an_empty_tenant_uses_field_terms(tenant):
    texts_by_view = crawl_pages(tenant)
    assert "No agents yet" in texts_by_view["teams"][0]
    assert find_field_terms(texts_by_view) == set()


def test_silence_alerts_use_software_terms(make_tenant):
    tenant = make_tenant(read_built_in_policy("agents").replace('"expire"', '"ask"'))
    for index in range(3):
        tenant.add_agent(f"worker-{index}", "agent").acquire_lease(f"task/{index}")
    tenant.advance_clock(6)
    tenant.ask_assistant("What needs me now?")
    paths = ("", "brief/", "audit/", "teams/", "assistant/")
    pages = {path: [parse_visible_text(tenant.get_page(path))] for path in paths}
    assert "Agents went silent at 3 subjects" in pages[""][0]
    assert find_field_terms(pages) == set()


def test_user_text_is_not_rewritten(tenant):
    call_tool(tenant.add_agent("team", "agent"), "radio", {"to": "a team"}, subject="worksites")
    page = tenant.get_page()
    assert parse_row_titles(page) == ["worksites team asks to call radio"]
    assert "to: a team" in parse_text(page)


@pytest.mark.parametrize(("policy_name", "expected_label"), [("agents", "Agent"), ("open", "Team")])
def test_form_errors_use_the_vocabulary_of_the_policy(make_tenant, policy_name, expected_label):
    response = make_tenant(policy_name).submit_form("teams/act/", action="pause")
    assert (response.status_code, response.text) == (422, f"{expected_label}: must be filled in.")


def test_the_empty_inbox_leads_to_a_first_gated_call(tenant, open_tenant):
    assert "Connect an agent. Run one of its snippets" in parse_text(tenant.get_page())
    assert "Nothing needs you" in open_tenant.get_page()
    call_tool(tenant.add_agent("billing"), "read")
    assert "Nothing needs you" in tenant.get_page()


@pytest.mark.parametrize("policy_name", ["agents", "open"])
def test_a_tool_call_is_titled_by_agent_and_tool_and_shows_no_lease(make_tenant, policy_name):
    tenant = make_tenant(policy_name)
    agent = tenant.add_agent("billing")
    agent.acquire_lease("order/7781")
    call = call_tool(agent, "refund", {"amount": 120}, subject="order/7781")
    loader = ItemLoader(tenant.caller.create_reader(), tenant.tenant.slug, [call["approval"]])
    assert loader.build_details(loader.items[0], titles_only=True).title == "billing asks to call refund"
    assert "On order/7781 now" not in tenant.get_page()

    assert_ok(decide_call(tenant.admin_client, call))
    assert "Allowed the call of billing to refund: amount: 120" in tenant.get_page("decisions/")
    repeat_call(agent, call)
    agent.post_json(f"/approvals/{call['approval']}/outcome", result="failed")
    assert parse_row_titles(tenant.get_page()) == ["order/7781 billing called refund, and it failed"]
    assert "On order/7781 now" not in tenant.get_page()


def test_a_failed_task_has_its_own_filter_and_card(tenant, agent):
    fail_task(agent, "task/1")
    page = tenant.get_page(show="tasks")
    assert parse_row_titles(page) == ["task/1 billing could not finish this task"]
    assert "Send the invoice" in page
    assert "Resolve and requeue" in page
    assert parse_row_titles(tenant.get_page(show="reports")) == []


def test_a_coordinator_cancels_a_failed_task_with_the_report_form(tenant, agent):
    fail_task(agent, "task/1")
    assert 'name="claim:status"' in tenant.get_page("radio/", subject="task/1")
    tenant.submit_form("radio/enter/", subject="task/1", note="Obsolete", **{"claim:status": "cancelled"})
    tenant.resolve_all_alerts()
    assert tenant.get_belief_values("task/1", "status") == ["cancelled"]
    assert agent.post_json("/tasks/claim")["subject"] is None
