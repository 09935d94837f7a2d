"""The inbox under load, bulk rejection, and reversal of decisions."""

import re

from approvals.services.inbox import ROWS_PER_PAGE
from memory.services.tenants import read_built_in_policy
from tests.support.api_client import assert_ok, parse_error
from tests.support.html_text import parse_row_titles, parse_text


def test_silent_teams_share_one_card_ranked_below_possible_victims(rescue_tenant):
    rescue_tenant.add_agent("late").send_claim("C-5", "live_victims", 2)
    for index in range(14):
        rescue_tenant.add_agent(f"team {index}").acquire_lease(f"site {index}")
        rescue_tenant.advance_clock(1)
    rescue_tenant.advance_clock(60)
    rescue_tenant.add_agent("p", "public").send_claim("D-1", "missing", 1)
    page = rescue_tenant.get_page()
    assert parse_row_titles(page) == [
        "Urgent C-5 2 people may be alive",
        "Urgent Teams went silent at 14 places",
        "D-1 Held back: missing = 1",
    ]
    assert "3 waiting, 2 urgent" in page
    assert len(re.findall(r">team \d+</a>", rescue_tenant.get_page("items/silent/"))) == 14
    assert "Waiting for a person 3 " in parse_text(rescue_tenant.get_page("brief/"))


def test_silent_teams_are_paged_and_acknowledged_together(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    for index in range(ROWS_PER_PAGE + 2):
        team.acquire_lease(f"site {index}")
    rescue_tenant.advance_clock(30)
    team.acquire_lease("late site")
    rescue_tenant.advance_clock(31)
    read_version = rescue_tenant.seq
    assert "See all 42" in rescue_tenant.get_page()
    first_page = rescue_tenant.get_page(show="teams")
    assert len(parse_row_titles(first_page)) == ROWS_PER_PAGE
    assert "2 urgent items are on other pages" in first_page
    rescue_tenant.advance_clock(30)
    rescue_tenant.submit_form("acknowledge/", version=read_version)
    alerts = rescue_tenant.admin_client.list_items("/alerts")
    assert [alert["subject"] for alert in alerts if not alert["acknowledged_by"]] == ["late site"]


def test_five_hundred_repeats_are_one_item_with_a_count(rescue_tenant):
    reports = [
        {"id": str(index), "subject": "C-5", "claims": [{"predicate": "live_victims", "value": 2}]}
        for index in range(500)
    ]
    rescue_tenant.add_agent("late").post_json("/reports/batch", reports=reports)
    page = rescue_tenant.get_page()
    assert parse_row_titles(page) == ["Urgent C-5 2 people may be alive"]
    assert "Reported 500 times" in page


def test_a_filter_warns_when_it_hides_an_urgent_item(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.send_claim("C-5", "live_victims", 2)
    team.send_claim("D-1", "missing", 1, hedged=True)
    urgent_page, search_page = rescue_tenant.get_page(show="urgent"), rescue_tenant.get_page(q="d-1")
    assert parse_row_titles(urgent_page) == ["Urgent C-5 2 people may be alive"]
    assert parse_row_titles(search_page) == ["D-1 Held back: missing = 1"]
    assert "The filter hides" not in urgent_page
    assert "The filter hides 1 urgent item" in search_page


def test_a_filter_with_several_pages_warns_on_each(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.send_claim("C-5", "live_victims", 2)
    for index in range(ROWS_PER_PAGE + 1):
        team.send_claim(f"D-{index}", "missing", 1, hedged=True)
    assert "The filter hides 1 urgent item" in rescue_tenant.get_page(q="d-")
    assert "The filter hides 1 urgent item" in rescue_tenant.get_page(q="d-", skip=ROWS_PER_PAGE)
    assert "1 urgent item is on other pages" in rescue_tenant.get_page(skip=ROWS_PER_PAGE)


def test_the_team_filter_finds_its_reports_notes_and_sites(rescue_tenant):
    team, other_team = rescue_tenant.add_agent("NED01"), rescue_tenant.add_agent("XCF10")
    team.send_claim("C-5", "live_victims", 2)
    for count in range(3, 8):
        other_team.send_claim("C-5", "live_victims", count)
    team.send_report("C-6", [], note="Knocking.")
    team.acquire_lease("C-7")
    other_team.send_claim("C-7", "missing", 1, hedged=True)
    other_team.send_claim("C-8", "missing", 1, hedged=True)
    titles = parse_row_titles(rescue_tenant.get_page(q="ned01"))
    assert [re.search(r"C-\d", title)[0] for title in titles] == ["C-5", "C-7", "C-6"]


def test_every_item_of_a_card_has_an_address_that_shows_it(rescue_tenant):
    bystander = rescue_tenant.add_agent("bystander", "public")
    for hazard in ["gas leak", *(f"debris {index}" for index in range(5))]:
        bystander.send_claim("C-5", "hazards", hazard)
    oldest_approval = rescue_tenant.list_pending_approvals()[0]
    assert "Believe that hazards = gas leak?" in rescue_tenant.get_page(f"items/{oldest_approval['id']}/")
    assert "Believe that hazards = gas leak?" in rescue_tenant.get_page(expand=1)


def test_a_closed_item_is_followed_by_what_still_waits_on_its_card(rescue_tenant):
    rescue_tenant.add_agent("t").send_claim("C-5", "live_victims", 2)
    [approval] = rescue_tenant.list_pending_approvals()
    assert_ok(rescue_tenant.admin_client.decide_approval(approval))
    closed_part, _, open_part = rescue_tenant.get_page(f"items/{approval['id']}/").partition("Still waiting")
    assert "chief approved it" in parse_text(closed_part)
    assert 'aria-label="Outcome"' in open_part


def test_the_tenant_menu_counts_only_the_users_tenants(rescue_tenant, open_tenant):
    rescue_tenant.add_member("deputy")
    team = rescue_tenant.add_agent("t")
    team.send_claim("C-5", "live_victims", 2)
    team.send_claim("D-1", "missing", 1, hedged=True)
    assert f"{rescue_tenant.tenant} admin 1 urgent 2 waiting" in parse_text(open_tenant.get_page("tenants/"))
    assert f"/t/{open_tenant.tenant.slug}/" not in rescue_tenant.get_page("tenants/", name="deputy")


def test_bulk_rejection_skips_urgent_and_changed_items(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.acquire_lease("A-0")
    rescue_tenant.advance_clock(61)
    team.send_claim("A-1", "live_victims", 2, hedged=True)
    team.send_claim("A-2", "missing", 1, hedged=True)
    team.send_claim("A-3", "missing", 1, hedged=True)
    team.send_claim("A-4", "colour", "red")
    items = [*rescue_tenant.list_pending_approvals(), *team.list_items("/alerts")]
    team.send_claim("A-3", "missing", 2)
    item_versions = [{"id": item["id"], "version": item["version"]} for item in items]
    result = rescue_tenant.admin_client.post_json("/inbox/dismiss", items=item_versions, reason="Noise.")
    outcomes = {(item["subject"], result["refused"].get(item["id"], {"code": "gone"})["code"]) for item in items}
    assert outcomes == {("A-0", "urgent"), ("A-1", "urgent"), ("A-2", "gone"), ("A-3", "changed"), ("A-4", "gone")}
    assert len(team.list_items("/decisions")) == len(result["dismissed"]) == 2


def test_decision_history_shows_the_evidence_that_the_reviewer_saw(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.send_claim("A-1", "use", "warehouse")
    team.send_claim("A-1", "use", "school", hedged=True)
    [approval] = rescue_tenant.list_pending_approvals()
    team.send_claim("A-1", "use", "school", hedged=True, note="Arrived too late to be seen.")
    assert_ok(rescue_tenant.admin_client.decide_approval(approval, reason="The sign says so."))
    team.send_claim("A-1", "use", "clinic")
    assert "The sign says so." in rescue_tenant.get_page("decisions/")
    page = rescue_tenant.get_page(f"items/{approval['id']}/").partition("<article")[2].partition("</article>")[0]
    assert "warehouse" in page
    assert "school" in page
    assert "clinic" not in page
    assert "too late" not in page


def test_a_promotion_or_rejection_is_reversed_and_decided_again(rescue_tenant):
    team = rescue_tenant.add_agent("t")
    team.send_claim("A-1", "missing", 2)
    mistyped_fact = team.send_claim("A-1", "missing", 20, hedged=True)
    conclusion = None
    for decision in ("approve", "reject"):
        [approval] = rescue_tenant.list_pending_approvals()
        assert_ok(rescue_tenant.admin_client.decide_approval(approval, decision))
        conclusion = conclusion or team.send_claim("A-1", "triage", "B", cites=[mistyped_fact])
        assert (
            assert_ok(rescue_tenant.admin_client.reverse_approval(approval))["approval"]
            == rescue_tenant.list_pending_approvals()[0]["id"]
        )
        assert rescue_tenant.get_statuses(mistyped_fact) == ["quarantined"]
        assert rescue_tenant.get_belief_values("A-1", "missing") == [2]
        assert rescue_tenant.get_stale_flags(conclusion) == [True]
        assert rescue_tenant.get_approval(approval)["reversed_by"] == "chief"
        assert parse_error(rescue_tenant.admin_client.reverse_approval(approval)) == (409, "irreversible")
    assert_ok(rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0]))
    assert rescue_tenant.get_belief_values("A-1", "missing") == [20]
    assert rescue_tenant.get_stale_flags(conclusion) == [False]


def test_a_wrong_reassignment_is_reversed_at_a_new_epoch_and_names_the_teams_to_call(rescue_tenant):
    first_team, _ = rescue_tenant.add_agent("first"), rescue_tenant.add_agent("second")
    for site, successor in [("A-1", None), ("A-2", "second")]:
        first_team.acquire_lease(site)
        wrong_approval = rescue_tenant.get_approval(
            {"id": rescue_tenant.admin_client.post_json("/leases/reassign", subject=site)["approval"]}
        )
        assert_ok(rescue_tenant.admin_client.decide_approval(wrong_approval, assign_to=successor))
        assert assert_ok(rescue_tenant.admin_client.reverse_approval(wrong_approval))["call"] == list(
            filter(None, ["first", successor])
        )
    [new_approval] = rescue_tenant.list_pending_approvals()
    assert_ok(rescue_tenant.admin_client.decide_approval(new_approval, assign_to=new_approval["suggested"]))
    assert rescue_tenant.list_leases("A-1") + rescue_tenant.list_leases("A-2") == [
        ("first", 2, "green"),
        ("first", 3, "green"),
    ]


def test_a_snooze_or_an_expiry_changes_the_list_before_any_sweep(make_tenant):
    tenant = make_tenant(read_built_in_policy("rescue") + "[approvals.promote]\nexpires_seconds = 600")
    team = tenant.add_agent("t")
    team.send_claim("C-5", "live_victims", 2, epoch=team.acquire_lease("C-5"))
    team.send_claim("D-1", "missing", 1, hedged=True)
    [alert] = team.list_items("/alerts")
    tenant.admin_client.post_json(f"/alerts/{alert['id']}/snooze", version=alert["version"], seconds=60)
    grave_title, other_title = "Urgent C-5 2 people may be alive", "D-1 Held back: missing = 1"
    assert parse_row_titles(tenant.get_page()) == [other_title, grave_title]
    tenant.advance_clock(1, run_sweep=False)
    assert parse_row_titles(tenant.get_page()) == [grave_title, other_title]
    tenant.advance_clock(9, run_sweep=False)
    assert parse_row_titles(tenant.get_page()) == [grave_title]
    assert "1 waiting, 1 urgent" in tenant.get_page()
