"""How imported rows rank against field reports and earlier imports."""

import pytest

from memory.storage.queries.ranking import HISTORY_SAMPLE_SIZE
from tests.support.api_client import assert_ok
from tests.support.imports import import_file

SITES_CSV = "id,missing,triage\nC-5,9,C\nC-6,1,C\n"
MORE_SITES_CSV = SITES_CSV + "C-7,2,B\n"


def count_facts(tenant):
    return len(tenant.admin_client.list_items("/facts"))


@pytest.mark.parametrize("row", ["C-5,3,2027-01-15T08:10:00Z", "C-5,3,"], ids=["older", "undated"])
def test_a_grave_row_that_is_not_believed_raises_an_alert(rescue_tenant, row):
    team = rescue_tenant.add_agent("team")
    rescue_tenant.advance_clock(20)
    team.send_claim("C-5", "live_victims", 0, epoch=team.acquire_lease("C-5"))
    import_file(rescue_tenant, f"id,live_victims,observed_at\n{row}\n")
    assert rescue_tenant.get_belief_values("C-5", "live_victims") == [0]
    assert rescue_tenant.list_alerts() == [("grave_unbelieved", True)]


@pytest.mark.parametrize("first_import", [SITES_CSV, "id,missing\nC-5,8\n"], ids=["unchanged", "changed"])
@pytest.mark.parametrize("observed_at", ["2027-01-15T08:05:00Z", "1970-01-01T00:00:00Z"])
def test_an_undated_row_does_not_outrank_a_report_that_arrives_later(rescue_tenant, first_import, observed_at):
    import_file(rescue_tenant, first_import)
    rescue_tenant.advance_clock(30)
    import_file(rescue_tenant, MORE_SITES_CSV)
    assert (
        rescue_tenant.add_agent("team").send_claim("C-5", "missing", 4, observed_at=observed_at)["status"] == "active"
    )


def test_unchanged_rows_and_cells_add_nothing(rescue_tenant):
    import_file(rescue_tenant, SITES_CSV)
    _, outcome = import_file(rescue_tenant, MORE_SITES_CSV.replace("C-6,1", "C-6,3"))
    assert "Added 2 of 3 rows" in outcome
    assert count_facts(rescue_tenant) == 4 + 3
    assert rescue_tenant.get_belief_values("C-6", "missing") == [3]


def test_an_unchanged_row_does_not_repeat_its_alert_or_undo_a_retraction(rescue_tenant):
    import_file(rescue_tenant, "id,live_victims\nC-5,3\n")
    assert_ok(rescue_tenant.admin_client.retract_fact(rescue_tenant.admin_client.list_items("/facts")[0]))
    rescue_tenant.resolve_all_alerts()
    import_file(rescue_tenant, "id,live_victims\nC-5,3\nC-6,0\n")
    assert rescue_tenant.get_belief_values("C-5", "live_victims") == []
    assert rescue_tenant.list_alerts() == []


def test_an_unchanged_dated_row_adds_nothing(rescue_tenant):
    for rows in ("C-5,1,2027-01-15 06:00", "C-5,2,2027-01-15 07:00", "C-5,1,2027-01-15 06:00\nC-6,1,"):
        import_file(rescue_tenant, f"id,missing,observed_at\n{rows}\n")
    assert count_facts(rescue_tenant) == 3


def test_rows_that_were_revoked_with_an_earlier_import_can_be_imported_again(rescue_tenant):
    first_plan, _ = import_file(rescue_tenant, SITES_CSV)
    import_file(rescue_tenant, MORE_SITES_CSV)
    rescue_tenant.revoke_source(first_plan.source)
    import_file(rescue_tenant, MORE_SITES_CSV)
    assert rescue_tenant.get_belief_values("C-5", "missing") == [9]


def test_overwrite_replaces_the_belief_once_and_yields_to_a_queued_report(rescue_tenant):
    team = rescue_tenant.add_agent("team")
    team.send_claim("C-5", "missing", 1)
    rescue_tenant.advance_clock(30)
    import_file(rescue_tenant, SITES_CSV, overwrite=True)
    assert rescue_tenant.get_belief_values("C-5", "missing") == [9]
    team.send_claim("C-5", "missing", 2, observed_at=rescue_tenant.format_time(-10))
    import_file(rescue_tenant, SITES_CSV, overwrite=True)
    assert rescue_tenant.get_belief_values("C-5", "missing") == [2]


def test_a_report_is_believed_again_after_a_retraction_despite_many_undated_rows(rescue_tenant):
    team = rescue_tenant.add_agent("team")
    team.send_claim("C-5", "missing", 100)
    rescue_tenant.advance_clock(1)
    for count in range(HISTORY_SAMPLE_SIZE + 1):
        import_file(rescue_tenant, f"id,missing\nC-5,{count}\n")
    assert_ok(team.retract_fact(team.send_claim("C-5", "missing", 200)))
    assert rescue_tenant.get_belief_values("C-5", "missing") == [100]
