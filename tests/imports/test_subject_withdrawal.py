"""Revoking an import withdraws the subjects that it leaves empty."""

import json

import pytest

from approvals.services.shift_brief import BriefQuery, load_shift_brief
from memory.services.board import Board, list_rows_in_creation_order
from memory.services.schemas import Paging
from memory.services.temporal_queries import Known
from tests.support.api_client import assert_ok
from tests.support.imports import import_file

SITES_CSV = "id,lat,lon,missing\nA,60.1,24.9,2\nB,60.2,24.9,1\nC,,,\n"


def list_board_subjects(tenant, at_seq=None):
    return sorted(Board(Known(at_seq=at_seq).create_reader(tenant.caller)).subjects)


def import_sites(tenant, content=SITES_CSV):
    return import_file(tenant, content)[0].source


def summarize_lists(tenant):
    brief = load_shift_brief(tenant.caller, BriefQuery())
    return {
        "board": list_board_subjects(tenant),
        "export": [row.subject for row in list_rows_in_creation_order(tenant.caller, Paging())[0]],
        "tasks": [task["subject"] for task in tenant.admin_client.list_items("/tasks")],
        "map": json.loads(tenant.get_page("map/places.json"))["subjects"],
        "brief": (brief.subject_count, brief.change_count),
    }


def test_revoking_and_reinstating_an_import_hides_and_restores_its_subjects(rescue_tenant):
    rescue_tenant.advance_clock(24 * 60)
    source = import_sites(rescue_tenant)
    imported_seq, imported_lists = rescue_tenant.seq, summarize_lists(rescue_tenant)
    names = ["A", "B", "C"]
    assert imported_lists == {"board": names, "export": names, "tasks": names, "map": 3, "brief": (3, 2)}
    for _ in range(2):
        rescue_tenant.revoke_source(source)
        revoked_seq = rescue_tenant.seq
        assert summarize_lists(rescue_tenant) == {"board": [], "export": [], "tasks": [], "map": 0, "brief": (0, 0)}
        assert list_board_subjects(rescue_tenant, imported_seq) == names
        rescue_tenant.reinstate_source(source)
        assert summarize_lists(rescue_tenant) == imported_lists
        assert list_board_subjects(rescue_tenant, revoked_seq) == []
    assert "Empty subjects taken off the board: 3." in rescue_tenant.get_page("audit/")


def merge_subjects(tenant):
    approval_id = tenant.admin_client.post_json("/merges", subject="B", into="A")["approval"]
    assert_ok(tenant.admin_client.decide_approval(tenant.get_approval({"id": approval_id}), "approve"))


USES = {
    "claim": lambda tenant: tenant.add_agent("t").send_claim("A", "floors", 3),
    "note": lambda tenant: tenant.add_agent("t").send_report("A", [], note="Knocking in the cellar."),
    "lease": lambda tenant: tenant.add_agent("t").post_json("/leases", subject="A"),
    "import": lambda tenant: import_sites(tenant, "id,floors\nA,3\n"),
    "merge": merge_subjects,
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("is_used_before_revocation", [True, False])
def test_a_subject_that_is_used_by_others_is_listed(rescue_tenant, use, is_used_before_revocation):
    source = import_sites(rescue_tenant)
    steps = [lambda: rescue_tenant.revoke_source(source), lambda: USES[use](rescue_tenant)]
    for step in reversed(steps) if is_used_before_revocation else steps:
        step()
        list_board_subjects(rescue_tenant)
    assert list_board_subjects(rescue_tenant) == ["A"]


def test_a_subject_of_two_imports_is_withdrawn_with_the_second(rescue_tenant):
    first_source, second_source = import_sites(rescue_tenant), import_sites(rescue_tenant, "id,floors\nA,3\nC,3\n")
    rescue_tenant.revoke_source(second_source)
    assert list_board_subjects(rescue_tenant) == ["A", "B", "C"]
    rescue_tenant.revoke_source(first_source)
    assert list_board_subjects(rescue_tenant) == []
    rescue_tenant.reinstate_source(second_source)
    assert list_board_subjects(rescue_tenant) == ["A", "C"]


def test_a_corrected_file_restores_its_subjects_even_without_claims(rescue_tenant):
    rescue_tenant.revoke_source(import_sites(rescue_tenant))
    import_sites(rescue_tenant, "id\nC\nb\n")
    assert list_board_subjects(rescue_tenant) == ["C", "b"]
