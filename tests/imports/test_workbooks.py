"""Reading xlsx workbooks."""

import io
from datetime import datetime
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
import xlsxwriter
from openpyxl import Workbook

from memory.domain.errors import DomainError
from memory.services.schemas import format_rfc3339
from tests.support.imports import get_claims, plan_import


def create_sheet(*rows):
    sheet = Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def save_workbook(sheet):
    sheet.parent.save(buffer := io.BytesIO())
    return buffer.getvalue()


def plan_sheet(tenant, sheet):
    return plan_import(tenant, save_workbook(sheet), "sites.xlsx")


def test_a_merged_cell_gives_its_value_to_each_row(rescue_tenant):
    sheet = create_sheet(["Worksites"], ["id", "sector"], ["A", "North"], ["B"], ["C"])
    sheet.merge_cells("A1:B1")
    sheet.merge_cells("B3:B4")
    assert get_claims(plan_sheet(rescue_tenant, sheet)) == {"A": {"sector": "North"}, "B": {"sector": "North"}, "C": {}}


def test_a_merged_number_has_a_warning_and_a_merged_heading_is_no_subject(rescue_tenant):
    sheet = create_sheet(["id", "missing"], ["Sector North"], ["Site 1", 12], ["Site 2", None, "check again"])
    sheet.merge_cells("A2:B2")
    sheet.merge_cells("B3:B4")
    plan = plan_sheet(rescue_tenant, sheet)
    assert list(get_claims(plan)) == ["Site 1", "Site 2"]
    assert [omission.split(":")[0] for omission in plan.omissions] == ["Row 2", "Row 4, column 3"]
    assert "counted more than once" in plan.warnings[0]


def test_errors_and_uncalculated_formulas_are_named(rescue_tenant):
    plan = plan_sheet(rescue_tenant, create_sheet(["id", "use", "floors"], ["A", "#REF!", 1], ["B", "shop", "=1+1"]))
    assert get_claims(plan) == {"A": {"floors": 1}, "B": {"use": "shop"}}
    assert plan.omissions[0] == "Row 2, use: it has the error #REF!."
    assert plan.omissions[1].startswith("Row 3, floors: its formula has not been calculated")


def test_the_placeholder_result_of_a_formula_is_not_a_count_of_zero(rescue_tenant):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["id", "A", "B"])
        sheet.write_column(0, 1, ["missing", "=1+1"])
        sheet.write_formula(2, 1, "=1+2", value=3)
    plan = plan_import(rescue_tenant, buffer.getvalue(), "sites.xlsx")
    assert (get_claims(plan), len(plan.omitted_cells)) == ({"A": {}, "B": {"missing": 3}}, 1)


def test_numeric_ids_are_read_as_the_sheet_shows_them(rescue_tenant):
    sheet = create_sheet(["id", "floors"], [1.101, 1], [2.1, 2], [2.1, 3], [7, 4])
    sheet["A3"].number_format, sheet["A5"].number_format = "0.00", "000"
    assert list(get_claims(plan_sheet(rescue_tenant, sheet))) == ["1.101", "2.10", "2.1", "007"]


def test_a_number_format_does_not_round_a_value(rescue_tenant):
    observed_at = datetime(2026, 12, 3, 10, 30)  # noqa: DTZ001
    sheet = create_sheet(["id", "lat", "lon", "observed_at"], ["A", 60.16991, 24.93841, observed_at])
    sheet["B2"].number_format = "0.0"
    plan = plan_sheet(rescue_tenant, sheet)
    assert get_claims(plan) == {"A": {"lat": 60.16991, "lon": 24.93841}}
    assert format_rfc3339(plan.rows[0].observed_at).startswith("2026-12-03T10:30")


def test_a_stray_cell_in_the_last_row_is_named_and_the_table_is_read(rescue_tenant):
    sheet = create_sheet(["id", "floors"], ["A", 1])
    sheet["CQ1048576"] = "x"
    plan = plan_sheet(rescue_tenant, sheet)
    assert get_claims(plan) == {"A": {"floors": 1}}
    assert plan.omissions[0] == "Row 1048576, column 95: “x” is under no header."


def test_a_small_workbook_that_expands_past_the_cell_limit_is_refused(rescue_tenant):
    source, buffer = ZipFile(io.BytesIO(save_workbook(create_sheet(["id"])))), io.BytesIO()
    rows = "".join(f'<row r="{n}"><c r="XFD{n}"><v>1</v></c></row>' for n in range(2, 2000))
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(b"</sheetData>", f"{rows}</sheetData>".encode()))
    with pytest.raises(DomainError, match="at most 5,000,000 cells"):
        plan_import(rescue_tenant, buffer.getvalue(), "sites.xlsx")


def test_a_workbook_with_two_tables_raises_a_question(rescue_tenant):
    sheet = create_sheet(["id", "floors"], ["A", 1])
    second_sheet = sheet.parent.create_sheet("South")
    second_sheet.append(["id", "floors"])
    second_sheet.append(["B", 2])
    assert list(plan_sheet(rescue_tenant, sheet).questions[0].choices) == ["Sheet", "South"]
    assert get_claims(plan_import(rescue_tenant, save_workbook(sheet), "a.xlsx", sheet="South")) == {"B": {"floors": 2}}
