"""`GET /changes`: the changes of believed values."""

import pytest

from bench.seed_data import send_in_batches
from memory.services import belief_changes
from tests.support.api_client import assert_ok, parse_error


def list_changes(tenant, *fields, **query):
    return [tuple(item[field] for field in fields) for item in tenant.admin_client.list_items("/changes", **query)]


@pytest.fixture(params=["histories", "log"])
def tenant(request, open_tenant, monkeypatch):
    """A tenant whose changes, unless a `subject` is given, are read from the source that the parameter names."""
    monkeypatch.setattr(belief_changes, "MAX_HISTORY_BELIEFS", 0 if request.param == "log" else 10_000)
    open_tenant.agent = open_tenant.add_agent("a")
    return open_tenant


def test_each_change_of_value_is_listed_with_its_cause(tenant):
    admin_client, other_agent = tenant.admin_client, tenant.add_agent("b")
    tenant.agent.send_claim("api", "load", "low")
    tenant.agent.send_claim("api", "load", "low")
    other_agent.retract_fact(other_agent.send_claim("api", "load", "high"))
    tenant.revoke_source("a")
    tenant.reinstate_source("a")
    other_agent.send_claim("api", "load", "idle", hedged=True)
    [promotion] = tenant.list_pending_approvals(kind="promote")
    assert_ok(admin_client.decide_approval(promotion))
    assert_ok(admin_client.reverse_approval(promotion))
    assert list_changes(tenant, "before", "after", "cause", "writer", "actor") == [
        (None, "low", "report", "a", "a"),
        ("low", "high", "report", "b", "b"),
        ("high", "low", "retraction", "a", "b"),
        ("low", None, "revocation", None, "chief"),
        (None, "low", "reinstatement", "a", "chief"),
        ("low", "idle", "promotion", "b", "chief"),
        ("idle", "low", "reversal", "a", "chief"),
    ]


def test_a_merge_moves_a_belief_and_either_name_lists_both_sides(tenant):
    tenant.agent.send_claim("api", "load", "low")
    tenant.agent.send_claim("API", "load", "high")
    seq, merge_id = tenant.seq, tenant.agent.post_json("/merges", subject="API", into="api")["approval"]
    assert_ok(tenant.admin_client.decide_approval(tenant.get_approval({"id": merge_id})))
    for query in ({}, {"subject": "api"}, {"subject": "API"}):
        assert sorted(list_changes(tenant, "subject", "before", "after", "cause", after=seq, **query)) == [
            ("API", "high", None, "merge"),
            ("api", "low", "high", "merge"),
        ]


def test_since_is_inclusive_and_after_is_exclusive(tenant):
    tenant.agent.send_claim("api", "load", 1)
    tenant.advance_clock(1)
    receipt = tenant.agent.send_report("api", {"load": 2})
    assert list_changes(tenant, "after", "seq", "at", since=receipt["at"]) == [(2, receipt["seq"], receipt["at"])]
    assert tenant.agent.get_json("/changes", after=receipt["seq"]) == {"items": [], "next": None, "seq": tenant.seq}


def test_pages_split_a_large_event_with_no_gap_or_repeat_while_writes_go_on(tenant):
    claims = [{"predicate": f"p{n}", "value": n} for n in range(200)]
    send_in_batches(tenant.agent, ({"id": str(n), "subject": f"s{n}", "claims": claims} for n in range(7)))
    seq = tenant.seq
    tenant.admin_client.post_json("/sources/a/revoke", reason="Compromised.")
    items, cursor = [], 0
    while cursor is not None:
        page = tenant.admin_client.get_json("/changes", after=seq, limit=333, cursor=cursor)
        items, cursor = items + page["items"], page["next"]
        tenant.admin_client.send_claim("s0", "p199", len(items), note="Checked.")
    revoked_slots = [(item["subject"], item["predicate"]) for item in items if item["cause"] == "revocation"]
    assert sorted(revoked_slots) == sorted((f"s{n}", claim["predicate"]) for n in range(7) for claim in claims)
    assert [item["after"] for item in items[1400:]] == [333, 666, 999, 1332]


def test_a_long_history_is_paged_and_a_page_that_stops_early_has_a_cursor(tenant, monkeypatch):
    monkeypatch.setattr(belief_changes, "MAX_TRANSITIONS_PER_PAGE", 10)
    values = [0] * 100 + list(range(1, 60))
    send_in_batches(
        tenant.agent,
        ({"id": str(n), "subject": "s", "claims": [{"predicate": "p", "value": v}]} for n, v in enumerate(values)),
    )
    assert len(tenant.agent.get_json("/changes", limit=7)["items"]) == 1
    assert list_changes(tenant, "after", limit=7) == [(value,) for value in range(60)]


def test_invalid_positions_are_refused(open_tenant):
    def get_error(**query):
        return parse_error(open_tenant.admin_client.get("/changes", params=query))

    assert get_error(after=1, since=open_tenant.format_time()) == (422, "invalid")
    assert get_error(cursor="page 2") == (422, "invalid")
    assert get_error(after=99) == (409, "log_behind")
