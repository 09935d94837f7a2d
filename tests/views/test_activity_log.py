"""The activity log's times, resources and period."""

import csv

from memory.services import activity_log
from tests.views.html_queries import follow_link, get_text


def read_csv_rows(tenant):
    return list(csv.DictReader(tenant.get_page("activity/", query={"as": "csv"}).splitlines()))


def test_reports_and_check_ins_have_the_time_of_observation(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    rescue_tenant.advance_clock(30)
    team.send_claim("A", "floors", 1, observed_at=rescue_tenant.format_time(-20))
    team.post_json("/leases/check-in", observed_at=rescue_tenant.format_time(-5))
    team.send_claim("A", "floors", 2)
    assert [(row["observed"][11:16], row["time"][11:16]) for row in read_csv_rows(rescue_tenant)[-3:]] == [
        ("08:10", "08:30"),
        ("08:25", "08:30"),
        ("", "08:30"),
    ]
    assert "08:10" in get_text(rescue_tenant.get_page("activity/"))


def test_an_extreme_time_of_observation_is_exported(make_tenant):
    tenant = make_tenant('time_zone = "America/Lima"\n[roles."*"]\n[predicates."*"]\ntype = "json"\n')
    tenant.add_agent("t").send_claim("A", "p", 1, observed_at="0001-01-01T00:00:00Z")
    assert read_csv_rows(tenant)[-1]["observed"].startswith("0001-01-01")


def test_teams_without_a_device_are_resources(rescue_tenant):
    for name in ("reporting", "checking-in", "assigned", "idle"):
        rescue_tenant.add_agent(name)
    rescue_tenant.admin_client.send_claim("A", "floors", 1, on_behalf_of="reporting")
    rescue_tenant.admin_client.post_json("/leases/check-in", on_behalf_of="checking-in")
    rescue_tenant.admin_client.acquire_lease("B", agent="assigned")
    assert "Resourcesassigned, checking-in, chief, reporting Prepared" in get_text(rescue_tenant.get_page("activity/"))


def test_a_partial_log_gives_the_period_that_it_covers(rescue_tenant, monkeypatch):
    monkeypatch.setattr(activity_log, "MAX_ACTIVITY_EVENTS", 2)
    team, since = rescue_tenant.add_agent("t"), rescue_tenant.format_time()
    for floors in range(3):
        rescue_tenant.advance_clock(10)
        team.send_claim("A", "floors", floors)
    page = rescue_tenant.get_page("activity/", since=since, until=rescue_tenant.format_time(60))
    assert "2027-01-15 08:30 to 2027-01-15 08:30" in get_text(page)
    earlier_page = follow_link(rescue_tenant, "activity/", page, "Show earlier")
    assert "2027-01-15 08:20 to 2027-01-15 08:20" in get_text(earlier_page)
