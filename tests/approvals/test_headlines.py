"""A grave item's title describes the current state, in the inbox, the brief and notifications."""

import pytest

from approvals.notifications.item_details import ItemLoader
from tests.support.api_client import assert_ok
from tests.support.html_text import parse_row_titles, parse_text


@pytest.fixture
def lead(rescue_tenant):
    team = rescue_tenant.add_agent("lead")
    team.acquire_lease("C-5")
    return team


@pytest.fixture
def promoted_fact(rescue_tenant, lead):
    """A report of 2 live victims at C-5, from a team that is not its lead, which a coordinator has promoted."""
    fact = rescue_tenant.add_agent("late").send_claim("C-5", "live_victims", 2)
    assert_ok(rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0]))
    rescue_tenant.advance_clock(1)
    return fact


def get_title(tenant):
    """Return the title of the only row, after checking that the brief and notifications use it too."""
    [row_title] = parse_row_titles(tenant.get_page())
    title = row_title.removeprefix("Urgent C-5 ")
    alert_ids = [alert["id"] for alert in tenant.admin_client.list_items("/alerts")]
    loader = ItemLoader(tenant.caller.create_reader(), tenant.tenant.slug, alert_ids)
    assert {loader.build_details(item, titles_only=True).title for item in loader.items} == {title}
    assert row_title in parse_text(tenant.get_page("brief/"))
    return title


def test_a_higher_count_after_a_promotion_is_one_renewed_alert(rescue_tenant, lead, promoted_fact):
    [alert] = lead.list_items("/alerts")
    rescue_tenant.admin_client.post_json(f"/alerts/{alert['id']}/acknowledge", version=alert["version"])
    lead.send_claim("C-5", "live_victims", 5, epoch=1)
    assert get_title(rescue_tenant) == "5 people may be alive"
    [renewed_alert] = lead.list_items("/alerts")
    assert renewed_alert["acknowledged_by"] is None


def test_a_higher_count_after_a_resolved_alert_raises_one_alert(rescue_tenant, lead, promoted_fact):
    rescue_tenant.resolve_all_alerts()
    lead.send_claim("C-5", "live_victims", 5, epoch=1)
    assert rescue_tenant.list_alerts() == [("grave_believed", True)]


@pytest.mark.parametrize(
    ("count", "expected"), [(1, "1 person may be alive (was 2)"), (0, "No longer believed: live victims = 2")]
)
def test_a_lower_count_names_the_one_that_it_replaced(rescue_tenant, lead, promoted_fact, count, expected):
    lead.send_claim("C-5", "live_victims", count, epoch=1)
    assert get_title(rescue_tenant) == expected
    assert ("grave_lost", True) in rescue_tenant.list_alerts()


def test_one_outcome_resolves_all_alerts_about_a_subjects_reports(rescue_tenant, lead, promoted_fact):
    lead.send_claim("C-5", "live_victims", 1, epoch=1)
    assert rescue_tenant.get_page().count('name="outcome"') == 1
    items = " ".join([str(rescue_tenant.seq), *(alert["id"] for alert in lead.list_items("/alerts"))])
    rescue_tenant.submit_form("alerts/", items=items, action="resolve", outcome="One is out.")
    assert [alert["outcome"] for alert in lead.list_items("/alerts", status="resolved")] == ["One is out."] * 2


def test_no_alert_is_resolved_if_one_of_them_has_changed(rescue_tenant, lead, promoted_fact):
    lead.send_claim("C-5", "live_victims", 1, epoch=1)
    items = " ".join([str(rescue_tenant.seq), *(alert["id"] for alert in reversed(lead.list_items("/alerts")))])
    lead.send_claim("C-5", "live_victims", 4, epoch=1, hedged=True)
    assert "New evidence" in rescue_tenant.submit_form("alerts/", items=items, action="resolve", outcome="Out.").text
    assert lead.list_items("/alerts", status="resolved") == []


def test_a_higher_count_that_waits_outranks_a_newer_belief(rescue_tenant, lead):
    lead.send_claim("C-5", "live_victims", 4, epoch=1, hedged=True)
    rescue_tenant.advance_clock(1)
    lead.send_claim("C-5", "live_victims", 2, epoch=1)
    assert get_title(rescue_tenant) == "4 people may be alive"


def test_the_title_follows_a_count_that_a_person_has_raised(rescue_tenant, lead):
    lead.send_claim("C-5", "live_victims", 1, epoch=1)
    rescue_tenant.admin_client.send_claim("C-5", "live_victims", 2, note="By radio.")
    assert get_title(rescue_tenant) == "2 people may be alive"


def test_the_title_says_that_the_writer_has_cleared_its_count(rescue_tenant, lead):
    lead.send_claim("C-5", "live_victims", 2, epoch=1)
    lead.send_claim("C-5", "live_victims", 0, epoch=1)
    assert get_title(rescue_tenant) == "2 people may be alive (now 0)"


def test_a_retracted_report_is_not_blamed_on_why_it_was_held_back(rescue_tenant, lead):
    assert_ok(lead.retract_fact(lead.send_claim("C-5", "live_victims", 2, epoch=1, hedged=True)))
    assert get_title(rescue_tenant) == "2 people may be alive (retracted)"
    assert "Retracted by lead." in rescue_tenant.get_page()
    assert "not sure" not in rescue_tenant.get_page()


def test_a_silence_title_names_the_teams_that_are_still_missing(rescue_tenant, lead):
    rescue_tenant.add_agent("support").acquire_lease("C-5", role="support")
    rescue_tenant.advance_clock(61)
    assert parse_row_titles(rescue_tenant.get_page()) == ["Urgent C-5 lead and support have gone silent"]
    rescue_tenant.advance_clock(1)
    lead.post_json("/leases/check-in", subject="C-5", epoch=1)
    assert parse_row_titles(rescue_tenant.get_page(q="c5")) == ["Urgent C-5 support has gone silent"]


def test_the_board_raises_and_marks_a_grave_report_that_is_not_believed(rescue_tenant, lead):
    lead.send_report("A-1", {"triage": "A", "hazards": "collapse imminent"})
    lead.send_report("C-5", {"live_victims": 0, "status": "closed"}, epoch=1)
    rescue_tenant.add_agent("late").send_claim("C-5", "live_victims", 4)
    board = parse_text(rescue_tenant.get_page("board/"))
    assert board.index("C-5 critical report") < board.index("A-1")
    assert "collapse imminent" in rescue_tenant.get_page("brief/")
    rescue_tenant.resolve_all_alerts()
    assert "critical report" not in rescue_tenant.get_page("board/")
