"""Previewing and starting an import on the Import page."""

import io

from memory.imports import planning, tasks
from memory.imports.models import Upload
from tests.support.imports import ImportPage


def test_the_page_maps_other_columns_and_their_values(rescue_tenant):
    page = ImportPage(rescue_tenant, "ref,grading\nA,Destroyed\nB,Not Affected\n")
    assert "Its columns are: ref, grading" in page.html
    assert "“Destroyed” means" in page.change_fields({"column:0": "id", "column:1": "triage"})
    page.change_fields({"value:1:Destroyed": "C", "value:1:Not Affected": "unknown"})
    upload = page.run_import()
    assert upload.outcome.startswith("Added 2 of 2 rows")
    assert (bytes(upload.content), upload.preview) == (b"", None)
    assert [rescue_tenant.get_belief_values(name, "triage") for name in "AB"] == [["C"], []]


def test_the_web_process_does_not_read_the_file(rescue_tenant, monkeypatch):
    monkeypatch.delattr(planning, "build_plan")
    path = rescue_tenant.submit_form("import/upload/", file=io.BytesIO(b"id\nA\n"))["HX-Redirect"].split("/", 3)[3]
    assert "Reading it" in rescue_tenant.get_page(path)
    assert "Reading it" in rescue_tenant.submit_form(f"{path}preview/").text


def test_an_import_starts_only_after_its_questions_are_answered_and_previewed(rescue_tenant):
    page = ImportPage(rescue_tenant, "id,missing,observed_at\nA,1,03/12/2026\n")
    assert "which is first in “03/12/2026”" in page.html
    page.post_form({"start": "1"})
    page.post_form({"start": "1", "date_order": "day-first"})
    assert Upload.objects.get(pk=page.upload_id).state == "preview"
    assert "2026-12-03" in page.change_fields({"date_order": "day-first"})
    assert page.run_import().outcome.startswith("Added 1 of 1 rows")


def test_another_header_row_resets_the_column_mapping(rescue_tenant):
    page = ImportPage(rescue_tenant, "code,level,extra\nid,floors\nA,2\n", header_row=1)
    page.change_fields({"column:1": "missing", "column:2": "use"})
    page.change_fields({"header_row": "2"})
    page.run_import()
    assert rescue_tenant.get_belief_values("A", "floors") == [2]


def test_the_encoding_of_an_unreadable_file_can_be_corrected(rescue_tenant):
    page = ImportPage(rescue_tenant, "id,address\nA,Töölö\n".encode("cp1252"), encoding="utf-8")
    assert "is not utf-8 text" in page.html
    page.change_fields({"encoding": "cp1252"})
    assert "Read as cp1252" in page.run_import().outcome


def test_a_preview_for_replaced_options_is_not_stored(rescue_tenant, monkeypatch):
    page, build_plan = ImportPage(rescue_tenant, "id,level\nA,2\n"), planning.build_plan

    def build_plan_during_change(*arguments):
        monkeypatch.undo()
        page.post_form({"column:1": "floors"})
        return build_plan(*arguments)

    page.post_form({"column:1": "missing"})
    monkeypatch.setattr(planning, "build_plan", build_plan_during_change)
    tasks.build_preview(page.upload_id)
    assert Upload.objects.get(pk=page.upload_id).parse_preview().rows[0].claims == [("floors", "2")]


def test_what_an_import_left_out_can_be_downloaded_afterwards(rescue_tenant):
    page = ImportPage(rescue_tenant, "id,floors\nA,2\nB,tall\n")
    assert "Left out: 1 cell." in page.run_import().outcome
    assert rescue_tenant.get_page(f"{page.path}left-out.txt").startswith("Line 3, floors: “tall”")


def test_a_value_replacement_ends_with_its_target_and_not_with_naming_the_same_header_row(rescue_tenant):
    page = ImportPage(rescue_tenant, "id,grade\nA,Destroyed\n")
    for fields, expected in [
        ({"column:1": "triage"}, []),
        ({"value:1:Destroyed": "C"}, [("triage", "C")]),
        ({"header_row": "1"}, [("triage", "C")]),
        ({"column:1": "address"}, [("address", "Destroyed")]),
    ]:
        page.change_fields(fields)
        assert Upload.objects.get(pk=page.upload_id).parse_preview().rows[0].claims == expected


def test_the_pages_say_that_an_import_is_revoked(rescue_tenant):
    page = ImportPage(rescue_tenant, "id,floors\nA,2\n")
    source = page.run_import().source
    assert "1 subject would leave the board" in rescue_tenant.get_page("source/preview/", query={"name": source})
    rescue_tenant.revoke_source(source)
    assert "This import has been revoked" in rescue_tenant.get_page(page.path)
    assert "Reinstate it" in ImportPage(rescue_tenant, "id,floors\nA,2\n").html


def test_an_upload_is_work_for_the_dispatcher_unless_it_waits_for_a_person(rescue_tenant):
    page = ImportPage(rescue_tenant, "id\nA\n")
    actionable_upload = tasks._select_actionable_uploads().filter(pk=page.upload_id)
    assert not actionable_upload.exists()
    page.post_form({"start": "1"})
    assert actionable_upload.exists()
    tasks.run_import(page.upload_id)
    assert not actionable_upload.exists()
