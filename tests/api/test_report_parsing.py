"""Parsing of a report's body and query string."""

import json

import pytest

from tests.support.api_client import assert_ok, build_report, parse_error


def test_a_query_parameter_is_refused_and_nothing_is_stored(open_tenant):
    response = open_tenant.add_agent("a").post("/reports", params={"dry_run": "true"}, json=build_report(1))
    assert parse_error(response) == (422, "invalid")
    assert open_tenant.admin_client.list_items("/facts") == []


@pytest.mark.parametrize(
    ("value", "cause"),
    [(rb'"cut \ud83d"', "lone surrogate"), (b'"\xff"', "UTF-8"), (b"NaN", "not valid JSON"), (b"1e999", "finite")],
)
def test_one_undecodable_report_does_not_fail_its_batch(open_tenant, value, cause):
    reports = [
        build_report(1),
        build_report(2) | {"claims": [{"predicate": "n", "value": "VALUE"}]},
        build_report(3) | {"note": "🔥"},
    ]
    body = json.dumps({"reports": reports}).encode().replace(b'"VALUE"', value)
    results = assert_ok(open_tenant.add_agent("a").post("/reports/batch", content=body))["results"]
    assert cause in results[1]["error"]["detail"]
    assert [(fact["value"], fact["note"]) for fact in open_tenant.admin_client.list_items("/facts")] == [
        (1, None),
        (3, "🔥"),
    ]


@pytest.mark.parametrize("time", ["2016-12-31T23:59:60Z", "2016-12-31t23:59:60.5z", "2016-12-31T15:59:60-08:00"])
def test_a_leap_second_is_the_last_millisecond_of_its_minute(open_tenant, time):
    fact = open_tenant.add_agent("a").send_claim("s", "p", 1, observed_at=time)
    assert open_tenant.get_fact(fact)["observed_at"] == "2016-12-31T23:59:59.999+00:00"
