"""The evidence page, its download, and the links to both."""

import json

from cordon_client import verify_evidence
from memory.services.evidence_sections import event_loader
from tests.evidence.helpers import cast_vote, fetch_document, fetch_keys
from tests.support.tool_calls import call_tool


def test_an_open_and_a_decided_item_link_to_a_download_that_a_viewer_can_verify(tenant):
    tenant.add_member("auditor", "viewer")
    approval_id = call_tool(tenant.agent, args={"amount": 100})["approval"]
    url = f"/t/{tenant.tenant.slug}/approvals/{approval_id}/evidence.json"
    assert url in tenant.get_page(f"items/{approval_id}/", "auditor")
    cast_vote(tenant.reviewer, approval_id)
    assert url in tenant.get_page(f"items/{approval_id}/", "auditor")
    response = tenant.create_browser("auditor").get(url)
    assert response["Content-Disposition"].startswith("attachment")
    assert verify_evidence(response.content, fetch_keys(tenant))["approval"]["status"] == "approved"
    assert tenant.create_browser("outsider").get(url).status_code == 404


def test_the_page_escapes_the_text_of_agents_and_voters(tenant):
    approval_id = call_tool(tenant.agent, args={"amount": 100, "to": "<i>a"}, note="<i>b")["approval"]
    cast_vote(tenant.reviewer, approval_id, reason="<i>c")
    page = tenant.get_page(f"approvals/{approval_id}/evidence/")
    assert all(f"&lt;i&gt;{letter}" in page for letter in "abc")
    assert "<i>" not in page


def test_the_channel_of_a_stored_actor_is_in_the_document_and_on_the_page(tenant, monkeypatch):
    def read_events_with_channel(graph, seqs):
        for event in read_events_by_seq(graph, seqs):
            body = json.loads(event.body)
            yield event._replace(body=json.dumps(body | {"actor": body["actor"] | {"channel": "slack"}}))

    approval_id = call_tool(tenant.agent, args={"amount": 100})["approval"]
    cast_vote(tenant.reviewer, approval_id)
    read_events_by_seq = event_loader.read_events_by_seq
    monkeypatch.setattr(event_loader, "read_events_by_seq", read_events_with_channel)
    actor = fetch_document(tenant, approval_id)["votes"][0]["actor"]
    assert actor == {"kind": "person", "name": "reviewer", "channel": "slack"}
    assert "<strong>reviewer</strong> through slack" in tenant.get_page(f"approvals/{approval_id}/evidence/")
