"""Invalid input is refused with its cause and stores nothing. Unusual text is stored verbatim or refused explicitly."""

import json

import pytest

from tests.support.api_client import assert_ok, parse_error

CLAIM = {"predicate": "p", "value": 1}
REPORT = {"id": "1", "subject": "s", "claims": [CLAIM]}
EDGE_CASE_TEXTS = [
    'it\'s "quoted" `x`',
    "back\\slash \\u0041 \\",
    "nul\0byte",
    "\x01\x1f\x7f\u2028",
    "👩🏽‍🚒 जीवित 生存者",
    "  spaces  ",
    "line\nbreak\r\n\ttab",
    "x" * 10_000,
    "'}) MATCH (n) DETACH DELETE n //",
    "<script>alert(1)</script>",
    "$expected",
]
parametrize_edge_case_texts = pytest.mark.parametrize("text", EDGE_CASE_TEXTS, ids=lambda text: ascii(text[:12]))


@pytest.mark.parametrize(
    ("overrides", "expected_fragment"),
    [
        ({"id": ""}, "id"),
        ({"id": 1}, "id"),
        ({"subject": "  "}, "subject"),
        ({"claims": []}, "claims"),
        ({"claims": [{"predicate": "p"}]}, "claims.0.value"),
        ({"claims": [CLAIM | {"derivedFrom": []}]}, "claims.0.derivedFrom"),
        ({"claims": [CLAIM] * 201}, "200"),
        ({"claims": [CLAIM | {"value": "x" * 70_000}]}, "65,536"),
        ({"claims": [CLAIM | {"value": json.loads("[" * 20 + "]" * 20)}]}, "16 levels"),
        ({"epoch": -1}, "epoch"),
        ({"epoch": 2**63}, "epoch"),
        ({"epoch": "1"}, "epoch"),
        ({"observed_at": "2027-01-02T10:30:00"}, "offset"),
        ({"observed_at": 1_800_000_000}, "observed_at"),
        ({"note": "x" * 20_001}, "20000"),
    ],
)
def test_a_malformed_report_names_the_field_or_limit(open_tenant, overrides, expected_fragment):
    agent = open_tenant.add_agent("a")
    seq = open_tenant.seq
    response = agent.post("/reports", json=REPORT | overrides)
    assert parse_error(response) == (422, "invalid")
    assert expected_fragment in response.json()["detail"]
    assert open_tenant.seq == seq


@pytest.mark.parametrize("path", ["/reports", "/leases", "/reports/batch"])
def test_a_body_that_is_not_a_json_object_is_refused(open_tenant, path):
    agent = open_tenant.add_agent("a")
    bodies = [b"", b"{", b"[]", b"null", b"\xff\xfe", b'{"subject": NaN}', b'{"subject": "\\ud800"}', b"[" * 10_000]
    assert {parse_error(agent.post(path, content=body)) for body in bodies} == {(422, "invalid")}


def test_numbers_are_stored_exactly_or_refused(open_tenant):
    agent = open_tenant.add_agent("a")
    for number in (2**63, -(10**30), 1798907133.123456, 5e-324):
        assert open_tenant.get_fact(agent.send_claim("s", "p", number))["value"] == number
    infinite_body = json.dumps(REPORT).replace('"value": 1', '"value": 1e999')
    assert parse_error(agent.post("/reports", content=infinite_body)) == (422, "invalid")


def test_an_oversized_body_or_batch_names_the_limit(open_tenant):
    agent = open_tenant.add_agent("a")
    sized_response = agent.post("/reports", json=REPORT | {"note": "x" * 2**20})
    chunked_response = agent.post("/reports", content=(b" " * 2**16 for _ in range(17)))
    for response in (sized_response, chunked_response):
        assert parse_error(response) == (413, "too_large")
        assert response.json()["limit"] == 2**20
    assert "1000" in agent.post("/reports/batch", json={"reports": [REPORT] * 1001}).json()["detail"]
    assert agent.list_items("/facts") == []


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "cursor=x", "status=lost", "subjcet=s", "subject=%00"])
def test_an_invalid_filter_is_named_in_the_error(open_tenant, query):
    response = open_tenant.admin_client.get(f"/facts?{query}")
    assert parse_error(response) == (422, "invalid")
    assert query.partition("=")[0] in response.json()["detail"]


@pytest.mark.parametrize("path", ["/facts/x", "/facts/%00'", "/approvals/%22", "/alerts/a%5C", "/nothing"])
def test_an_unknown_id_is_not_found(open_tenant, path):
    assert parse_error(open_tenant.admin_client.get(path)) == (404, "not_found")


@parametrize_edge_case_texts
def test_free_text_is_stored_verbatim_and_escaped_in_pages(open_tenant, text):
    agent = open_tenant.add_agent("a")
    fact = open_tenant.get_fact(agent.send_claim("s", "p", {text: text}, note=text, hedged=True))
    assert fact["value"] == {text: text}
    assert fact["note"] == text
    pages = open_tenant.get_all_pages(fact, "s", "a")
    [approval] = open_tenant.list_pending_approvals()
    assert_ok(open_tenant.admin_client.decide_approval(approval, reason=text))
    assert open_tenant.get_approval(approval)["reason"] == text
    assert "<script>alert" not in pages + open_tenant.get_all_pages(fact, "s", "a")


@parametrize_edge_case_texts
def test_a_name_is_stored_trimmed_or_clearly_refused(open_tenant, text):
    agent = open_tenant.add_agent("a")
    is_valid_name = (len(text) <= 200 and text.isprintable()) or "\u200d" in text
    for field in ("id", "subject", "source", "predicate"):
        overrides = {"claims": [CLAIM | {field: text}]} if field == "predicate" else {field: text}
        response = agent.post("/reports", json=REPORT | overrides)
        if is_valid_name:
            fact = open_tenant.get_fact(assert_ok(response)["facts"][0])
            assert fact["report"] == text if field == "id" else fact[field] == text.strip()
        else:
            assert parse_error(response) == (422, "invalid")
            assert field in response.json()["detail"]
    if is_valid_name:
        named_agent = open_tenant.add_agent(text)
        fact = named_agent.send_claim(text, "p", text, epoch=named_agent.acquire_lease(text))
        assert open_tenant.list_leases(text) == [(text.strip(), 1, "green")]
        assert len(agent.list_items("/beliefs", predicate=text)) == 1
        assert "<script>alert" not in open_tenant.get_all_pages(fact, text, text)


def test_the_api_root_is_not_found(open_tenant):
    assert parse_error(open_tenant.admin_client.get("/")) == (404, "not_found")


def test_a_malformed_content_type_is_invalid(open_tenant):
    headers = {"Content-Type": "application/json; charset*=x''%ff"}
    assert parse_error(open_tenant.admin_client.post("/reports", headers=headers)) == (422, "invalid")
