"""Helpers for tests of playbooks."""

from tests.support.api_client import assert_ok

TEXT = "1. Drain the queue.\n2. Restart the database on port 5432."


def send_draft(client, text=TEXT, *, name="restart", cites=(), **fields):
    return client.post_json("/playbooks", name=name, text=text, derived_from=[fact["id"] for fact in cites], **fields)


def decide_draft(client, draft, decision="approve"):
    assert_ok(client.decide_approval(client.get_json(f"/approvals/{draft['approval']}"), decision))


def publish_playbook(tenant, client, text=TEXT, **fields):
    draft = send_draft(client, text, **fields)
    decide_draft(tenant.admin_client, draft)
    return draft
