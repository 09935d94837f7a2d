"""Playbooks in the inbox and on their own pages."""

import pytest

from approvals.services.markdown import render_markdown
from tests.playbooks.helpers import TEXT, publish_playbook, send_draft
from tests.support.html_text import parse_row_titles, parse_text


def get_playbook_page(tenant, user="chief", **query):
    return tenant.get_page("playbook/", user, {"name": "restart", **query})


def test_the_inbox_shows_a_line_diff_and_the_citations(open_tenant):
    agent = open_tenant.add_agent("author")
    publish_playbook(open_tenant, agent, cites=[agent.send_claim("db", "owner", "payments")])
    draft = send_draft(agent, TEXT.replace("5432", "6432\u202e"), cites=[agent.send_claim("db", "port", 6432)])
    page = open_tenant.get_page(f"items/{draft['approval']}/")
    assert parse_row_titles(page) == ["author drafted playbook “restart”"]
    assert "<span>1. Drain the queue.</span><del>2. Restart the database on port 5432.</del>" in page
    assert "<ins>2. Restart the database on port 6432\\u202e.</ins>" in page
    assert "It cites db, port: 6432" in parse_text(page.replace("<li>", " "))
    assert "It no longer cites db, owner: payments" in parse_text(page.replace("<li>", " "))


def test_no_page_shows_the_reserved_subject(open_tenant):
    agent, monitor = open_tenant.add_agent("author"), open_tenant.add_agent("monitor")
    draft = publish_playbook(open_tenant, agent, cites=[monitor.send_claim("db", "port", 5432)])
    send_draft(agent, "Another version.")
    agent.send_claim("db", "port", 6432)
    paths = ["", "decisions/", "brief/", "audit/", "activity/", "doubts/", "board/", "playbooks/"]
    paths += [f"items/{draft['approval']}/", f"facts/{draft['fact']}/"]
    texts = {path: parse_text(open_tenant.get_page(path)) for path in paths}
    texts["preview"] = parse_text(open_tenant.get_page("source/preview/", query={"name": "monitor"}))
    assert [path for path, text in texts.items() if "cordon:playbook" in text] == []


def test_a_stale_playbook_names_the_change_and_can_be_retired(open_tenant):
    agent = open_tenant.add_agent("author")
    draft = publish_playbook(open_tenant, agent, cites=[agent.send_claim("db", "port", 5432)])
    agent.send_claim("db", "port", 6432)
    [alert] = agent.list_items("/alerts")
    page = open_tenant.get_page(f"items/{alert['id']}/")
    assert parse_row_titles(page) == ["Playbook “restart” turned stale: port of db is now 6432"]
    assert "db, port: 5432 → 6432. author reported the new value." in parse_text(page)
    open_tenant.submit_form(f"facts/{draft['fact']}/retract/", reason="Obsolete.")
    assert "The playbook is no longer in use." in open_tenant.get_page(f"items/{alert['id']}/")
    assert "chief retracted it: “Obsolete.”" in parse_text(get_playbook_page(open_tenant))


def test_a_withdrawn_playbook_says_why_and_keeps_its_versions(open_tenant):
    agent, monitor = open_tenant.add_agent("author"), open_tenant.add_agent("monitor")
    first_draft = publish_playbook(open_tenant, agent, "An early version.")
    publish_playbook(open_tenant, agent, cites=[monitor.send_claim("db", "port", 5432)])
    open_tenant.revoke_source("monitor")
    [alert] = agent.list_items("/alerts")
    page = open_tenant.get_page(f"items/{alert['id']}/")
    assert parse_row_titles(page) == ["Playbook “restart” was withdrawn: a fact that it cites was revoked"]
    assert "chief revoked the source monitor" in parse_text(page)
    text = parse_text(get_playbook_page(open_tenant, fact=first_draft["fact"]))
    assert "Agents do not get this version. An early version." in text
    assert "Version 2 withdrawn" in text
    assert "Version 1 replaced" in text


def test_a_coordinator_drafts_with_links_to_facts_and_a_viewer_only_reads(open_tenant):
    fact = open_tenant.add_agent("monitor").send_claim("db", "port", 5432)
    fields = {"name": "restart", "text": "One.\r\nTwo."}
    assert open_tenant.submit_form("playbooks/draft/", **fields, citations="port").status_code == 422
    response = open_tenant.submit_form("playbooks/draft/", **fields, citations=f"/t/x/facts/{fact['id']}/")
    [approval] = open_tenant.list_pending_approvals()
    assert response.headers["HX-Redirect"].endswith(f"/items/{approval['id']}/")
    stored_fact = open_tenant.get_fact({"id": approval["facts"][0]})
    assert (stored_fact["value"], stored_fact["derived_from"]) == ({"text": "One.\nTwo."}, [fact["id"]])
    open_tenant.add_member("onlooker", "viewer")
    assert "Send for approval" not in get_playbook_page(open_tenant, "onlooker")


@pytest.mark.parametrize(
    ("markdown", "forbidden_html"),
    [
        ("<script>alert(1)</script>", "<script"),
        ("![pixel](https://example.org/pixel.png)", "<img"),
        ("[x](javascript:alert(1))", "<a"),
        ("[x](JaVa&#x73;cript:alert(1))", "<a"),
        ("<javascript:alert(1)>", "<a"),
        ("[x](data:image/png;base64,AAAA)", "<a"),
        ("[x][r]\n\n[r]: vbscript:run", "<a"),
        ("| a |\n|--:|\n| 1 |", "style="),
        ("# Title", "<h1"),
    ],
)
def test_markdown_is_rendered_without_active_content(markdown, forbidden_html):
    assert forbidden_html not in render_markdown(markdown)


def test_markdown_keeps_lists_and_web_links():
    html = render_markdown("1. Read [the guide](https://example.org/a:b).")
    assert '<li>Read <a href="https://example.org/a:b" rel="noopener noreferrer nofollow">the guide</a>.</li>' in html
