"""`POST /subjects/query`: filtering by believed values and following believed links."""

import pytest

from bench.seed_data import send_in_batches
from memory.services import believed_values, link_traversal, subject_queries
from tests.support.api_client import assert_ok, parse_error
from tests.support.imports import import_file

TYPED_POLICY = """
    [roles.team]
    [predicates.depends_on]
    type = "subject"
    many = true
    [predicates.language]
    choices = ["Python", "Go"]
    aliases = { py = "Python" }
"""
DEPENDS_ON, OWNER = {"predicate": "depends_on"}, {"predicate": "owner"}
REPEAT, REVERSE = {"repeat": True}, {"reverse": True}


def query_subjects(tenant, **body):
    return tenant.admin_client.post_json("/subjects/query", **body)


def list_names(tenant, **body):
    return [item["subject"] for item in query_subjects(tenant, **body)["items"]]


def send_query(tenant, **body):
    return tenant.admin_client.post("/subjects/query", json=body)


def send_chain(tenant, length):
    send_in_batches(
        tenant.add_agent("a"),
        ({"id": str(n), "subject": f"s{n}", "claims": [DEPENDS_ON | {"value": f"s{n + 1}"}]} for n in range(length)),
    )


@pytest.fixture(params=["search", "scan"])
def _force_lookup_method(request, monkeypatch):
    """Make the full-text index, or the predicate's beliefs, look like the cheaper way to find a value."""
    counts = (0, 1) if request.param == "search" else (9, 1)
    monkeypatch.setattr("memory.storage.reader.Reader.count_lookup_rows", lambda *_: counts)


@pytest.fixture
def tenant(open_tenant):
    agent = open_tenant.agent = open_tenant.add_agent("a")
    agent.send_report("checkout", {"depends_on": ["payments", "cart"], "tier": 1, "language": "Python"})
    agent.send_report("payments", {"depends_on": "db", "owner": "team-payments", "tier": 1, "language": "Go"})
    agent.send_report("cart", {"depends_on": "db", "owner": "team-web", "tier": 2, "language": ["Python", "C"]})
    agent.send_report("db", {"owner": "team-web", "tier": 1.0, "language": ["C", "Python"]})
    return open_tenant


def test_the_owners_of_dependencies_come_with_the_facts_of_each_path(tenant):
    page = query_subjects(tenant, start="checkout", follow=[DEPENDS_ON, OWNER])
    facts = {fact["fact"]: (fact["subject"], fact["predicate"]) for fact in page["facts"]}
    assert [(item["subject"], item["is_subject"], [facts[id_] for id_ in item["path"]]) for item in page["items"]] == [
        ("team-payments", False, [("checkout", "depends_on"), ("payments", "owner")]),
        ("team-web", False, [("checkout", "depends_on"), ("cart", "owner")]),
    ]


def test_where_selects_the_start_or_filters_the_results(tenant):
    assert list_names(tenant, where={"tier": 1, "language": "Python"}) == ["checkout", "db"]
    assert list_names(tenant, where={"tier": 2}, follow=[OWNER]) == ["team-web"]
    assert list_names(tenant, start="checkout", follow=[DEPENDS_ON | REPEAT], where={"tier": 1}) == ["payments", "db"]
    assert list_names(tenant, start=["cart", "db", "unknown"], where={"tier": 1}) == ["db"]
    assert list_names(tenant, start=["cart", "unknown"]) == ["cart"]


def test_links_are_followed_in_reverse_from_plain_text_and_around_cycles(tenant):
    assert list_names(tenant, start="team-web", follow=[OWNER | REVERSE]) == ["cart", "db"]
    assert list_names(tenant, start="db", follow=[DEPENDS_ON | REVERSE | REPEAT]) == ["cart", "payments", "checkout"]
    tenant.agent.send_claim("db", "depends_on", "checkout")
    assert list_names(tenant, start="db", follow=[DEPENDS_ON | REPEAT]) == ["checkout", "cart", "payments", "db"]


def test_a_result_is_stale_if_a_belief_on_its_path_is(tenant):
    premise = tenant.agent.send_claim("org-chart", "version", 1)
    tenant.agent.send_claim("cart", "owner", "team-cart", cites=[premise])
    tenant.agent.send_claim("org-chart", "version", 2)
    items = query_subjects(tenant, start="checkout", follow=[DEPENDS_ON, OWNER])["items"]
    assert [(item["subject"], item["stale"]) for item in items] == [("team-cart", True), ("team-payments", False)]


@pytest.mark.usefixtures("_force_lookup_method")
def test_values_match_by_equality_whatever_their_tokens(open_tenant):
    values = [0, False, 1, True, "1", -1, 2.5, 1e20, "", "--", "the", "a|b (", "東京", "e\u0301", "x\x01", {"k": [1.0]}]
    agent = open_tenant.add_agent("a")
    for index, value in enumerate(values):
        agent.send_report(f"s{index}", {"p": value, "?": ["other", value]})
    equal_values = {7: 10**20, 13: "\u00e9", 15: {"k": [1]}}
    for index, value in [*enumerate(values), *equal_values.items()]:
        assert list_names(open_tenant, where={"p": value}) == [f"s{index}"], value
        # The forced search needs a token, and the predicate "?" has none.
        if any(map(str.isalnum, str(value))) and index != 7:
            assert list_names(open_tenant, where={"?": value}) == [f"s{index}"], value


def test_a_value_is_found_when_neither_it_nor_its_predicate_has_a_token(open_tenant):
    open_tenant.add_agent("a").send_claim("s", "?", "--")
    assert list_names(open_tenant, where={"?": "--"}) == ["s"]


def test_the_policy_normalizes_values_and_rejects_unknown_ones(make_tenant):
    tenant = make_tenant(TYPED_POLICY)
    claims = [DEPENDS_ON | {"value": "db"}, DEPENDS_ON | {"value": "cache"}, {"predicate": "language", "value": "py"}]
    tenant.add_agent("a").send_report("api", claims)
    assert list_names(tenant, where={"language": "PY", "depends_on": " db "}, follow=[DEPENDS_ON]) == ["cache", "db"]
    assert list_names(tenant, start="python", follow=[{"predicate": "language"} | REVERSE]) == ["api"]
    errors = send_query(tenant, where={"language": "Rust"}, follow=[OWNER]).json()["errors"]
    assert [error["field"] for error in errors] == ["follow.0.predicate", "where.language"]


def test_a_withdrawn_subject_is_only_text(open_tenant):
    source = import_file(open_tenant, "id,tier\ndb,1\n")[0].source
    open_tenant.add_agent("a").send_claim("api", "depends_on", "db")
    imported_seq = open_tenant.seq
    open_tenant.revoke_source(source)
    assert list_names(open_tenant, start="db") == []
    assert list_names(open_tenant, start="db", at_seq=imported_seq) == ["db"]
    assert query_subjects(open_tenant, start="api", follow=[DEPENDS_ON])["items"][0]["is_subject"] is False


def test_later_pages_are_read_at_the_moment_of_the_first(tenant):
    first_page = query_subjects(tenant, where={"tier": 1}, limit=2)
    tenant.agent.send_claim("checkout", "tier", 3)
    assert [item["subject"] for item in first_page["items"]] == ["checkout", "db"]
    assert list_names(tenant, where={"tier": 1}, cursor=first_page["next"]) == ["payments"]


def test_a_page_of_long_paths_ends_early_with_a_cursor(open_tenant, monkeypatch):
    monkeypatch.setattr(subject_queries, "MAX_PATH_FACTS_PER_PAGE", 6)
    send_chain(open_tenant, 4)
    body = {"start": "s0", "follow": [DEPENDS_ON | REPEAT]}
    assert list_names(open_tenant, **body) == ["s1", "s2", "s3"]
    assert list_names(open_tenant, **body, cursor=query_subjects(open_tenant, **body)["next"]) == ["s4"]


@pytest.mark.parametrize(
    ("module", "limit_name", "limit"),
    [
        (believed_values, "MAX_BELIEFS", 5),
        (believed_values, "MAX_VALUE_CHARACTERS", 20),
        (link_traversal, "MAX_HOPS", 5),
        (link_traversal, "MAX_LINKS", 5),
    ],
)
def test_a_query_over_a_limit_is_refused(open_tenant, monkeypatch, module, limit_name, limit):
    monkeypatch.setattr(module, limit_name, limit)
    send_chain(open_tenant, 6)
    assert_ok(send_query(open_tenant, start="s1", follow=[DEPENDS_ON | REPEAT]))
    assert parse_error(send_query(open_tenant, start="s0", follow=[DEPENDS_ON | REPEAT])) == (422, "too_broad")
    response = send_query(open_tenant, start="s6", follow=[DEPENDS_ON | REPEAT | REVERSE])
    assert parse_error(response) == (422, "too_broad")


def test_a_selective_query_does_not_read_the_other_subjects(open_tenant, monkeypatch):
    monkeypatch.setattr(believed_values, "MAX_BELIEFS", 5)
    send_chain(open_tenant, 100)
    assert list_names(open_tenant, where={"depends_on": "s50"}, follow=[DEPENDS_ON | REVERSE]) == ["s48"]


def test_invalid_queries_are_refused(open_tenant):
    for body in ({}, {"follow": [OWNER]}, {"start": "s", "cursor": "1"}, {"start": "s", "follow": [{"depth": 1}]}):
        assert parse_error(send_query(open_tenant, **body)) == (422, "invalid"), body
    assert parse_error(send_query(open_tenant, start="s", cursor="99o1")) == (409, "log_behind")
