"""Helpers for tests of evidence documents."""

import httpx

from cordon_client import verify_evidence
from tests.support.api_client import assert_ok
from tests.support.tool_calls import build_policy

LARGE_REFUND_CONDITION = 'tool == "refund" && args.amount >= 500'
POLICY = build_policy(
    ("small refunds", 'tool == "refund" && args.amount < 50', "allow"),
    ("large refunds", LARGE_REFUND_CONDITION, "ask", {"quorum": 2}),
    ("no drops", 'tool == "drop"', "deny"),
)


def fetch_keys(tenant):
    return assert_ok(httpx.get(f"{tenant.url}/.well-known/jwks.json", verify=False))


def fetch_content(tenant, approval_id):
    response = tenant.admin_client.get(f"/approvals/{approval_id}/evidence")
    assert_ok(response)
    return response.text


def fetch_document(tenant, approval_id):
    """Return the verified document, after asserting that its page renders."""
    assert approval_id in tenant.get_page(f"approvals/{approval_id}/evidence/")
    return verify_evidence(fetch_content(tenant, approval_id), fetch_keys(tenant), tenant=tenant.tenant.slug)


def cast_vote(client, approval_id, decision="approve", **fields):
    assert_ok(client.decide_approval(client.get_json(f"/approvals/{approval_id}"), decision, **fields))


def list_votes(document):
    return [(vote["actor"]["name"], vote["decision"], vote["reason"], vote["counts"]) for vote in document["votes"]]


def list_statuses(document):
    return [transition["status"] for transition in document["transitions"]]


def get_snapshot(document, vote_index):
    return next(entry for entry in document["evidence"] if entry["seq"] == document["votes"][vote_index]["read_seq"])
