"""Under `valid_at`, the board's order, filters, totals and exports are those of that time."""

import csv
import json

import pytest


@pytest.fixture
def valid_at(rescue_tenant):
    """Return a time when A was grave, leased and open, and B was not grave. Later, A closes and moves, and B turns
    grave.
    """
    first, second = rescue_tenant.add_agent("first"), rescue_tenant.add_agent("second")
    first.send_report("A", {"live_victims": 3, "missing": 7, "lat": 1, "lon": 1}, epoch=first.acquire_lease("A"))
    second.send_report("B", {"missing": 1})
    rescue_tenant.advance_clock(10)
    valid_at = rescue_tenant.format_time()
    rescue_tenant.advance_clock(10)
    first.send_report("A", {"live_victims": 0, "missing": 0, "status": "closed", "lat": 2}, epoch=1)
    second.send_report("B", {"live_victims": 5}, epoch=second.acquire_lease("B"))
    return valid_at


def list_subjects(harness, **query):
    return [row[0] for row in csv.reader(harness.get_page("board.csv", **query).splitlines()[1:])]


def test_row_order_uses_valid_at(rescue_tenant, valid_at):
    assert list_subjects(rescue_tenant, valid_at=valid_at) == ["A", "B"]
    assert list_subjects(rescue_tenant) == ["B", "A"]


@pytest.mark.parametrize(("show", "expected"), [("finished", []), ("held", ["A"]), ("free", ["B"])])
def test_filters_use_valid_at(rescue_tenant, valid_at, show, expected):
    assert list_subjects(rescue_tenant, valid_at=valid_at, show=show) == expected


def test_totals_use_valid_at(rescue_tenant, valid_at):
    page = rescue_tenant.get_page("board/print/", valid_at=valid_at)
    assert "live victims <strong>3</strong>" in page
    assert "missing <strong>8</strong>" in page
    assert "counting only what was observed by" in page


def test_geojson_positions_use_valid_at(rescue_tenant, valid_at):
    features = json.loads(rescue_tenant.get_page("board.geojson", valid_at=valid_at))["features"]
    assert features[0]["geometry"]["coordinates"] == [1, 1]
