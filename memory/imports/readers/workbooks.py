"""Read spreadsheets. An xlsx sheet is read cell by cell, so a cell far from the table costs nothing extra."""

import io
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from datetime import date, time
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
lazy import openpyxl
lazy import python_calamine

from memory.imports.readers.document import Document, ErrorCell, NumberCell, Row, UnreadableFileError, enforce_limits

type CellRange = tuple[int, int, int, int]
"""The first column, first row, last column and last row, from 1."""

_UNCALCULATED = ErrorCell("its formula has not been calculated. Open the file in a spreadsheet program and save it")
_HEADING = ErrorCell("it is a heading that is merged across columns")
_HIDDEN_SHEET_NOTE = "The hidden sheet “{}” is not read."
_LITERAL = r'(?:"[^"]*"|\\.|[ -])*'
_SIMPLE_NUMBER_FORMAT = re.compile(rf"({_LITERAL})([#,]*)(0+)(?:\.(0+))?({_LITERAL})")


class _FormulaAwareParser(WorkSheetParser):  # type: ignore[misc]
    """openpyxl's public reader gives a formula or its result, and no merged cells. This gives all three in one pass."""

    def parse_cell(self, element: Element) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        # A formula with the type "str" has been calculated, even if its result is empty.
        cell["is_formula"] = element.get("t") != "str" and element.find(FORMULA_TAG) is not None
        return cell


def read_xlsx(content: bytes) -> Document:
    warnings.simplefilter("ignore")
    workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
    if not workbook.worksheets:
        # openpyxl finds no sheets in the Strict Open XML variant.
        return read_other_workbook(content)
    # Libraries that cannot calculate store 0 as each result, and set this flag.
    has_placeholders = b'fullCalcOnLoad="1"' in ZipFile(io.BytesIO(content)).read("xl/workbook.xml")
    document = Document({})
    for sheet in workbook.worksheets:
        if sheet.sheet_state == "visible":
            _add_sheet(document, sheet.title, *_read_xlsx_sheet(sheet, has_placeholders=has_placeholders))
        else:
            document.notes.append(_HIDDEN_SHEET_NOTE.format(sheet.title))
    return document


def read_other_workbook(content: bytes) -> Document:
    """Read an xls, xlsb or ods workbook. These give no number formats."""
    document, is_ods = Document({}), b"opendocument" in content[:100]
    try:
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        for metadata in workbook.sheets_metadata:
            name = metadata.name
            if metadata.visible != python_calamine.SheetVisibleEnum.Visible:
                document.notes.append(_HIDDEN_SHEET_NOTE.format(name))
                continue
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
            last_row, last_column = sheet.end or (0, 0)
            enforce_limits(0, (last_row + 1) * (last_column + 1))
            grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            rows = _collect_rows(enumerate((list(map(_convert_value, cells)) for cells in grid), 1))
            merges = [] if is_ods else sheet.merged_cell_ranges
            _add_sheet(document, name, rows, [(a[1] + 1, a[0] + 1, b[1] + 1, b[0] + 1) for a, b in merges])
    except python_calamine.PasswordError:
        raise UnreadableFileError("is protected by a password. Save a copy without one") from None
    except python_calamine.CalamineError as error:
        raise UnreadableFileError(f"cannot be read as a workbook: {error}") from None
    if is_ods and re.search(rb'number-rows-spanned="(?!1")', ZipFile(io.BytesIO(content)).read("content.xml")):
        raise UnreadableFileError("has cells that are merged across rows. Save it as xlsx")
    return document


def _read_xlsx_sheet(sheet: Any, *, has_placeholders: bool) -> tuple[list[Row], list[CellRange]]:
    workbook, formats_by_style = sheet.parent, dict[int, str]()

    def convert_cell(cell: dict[str, Any]) -> str:
        value, style_id = cell["value"], cell["style_id"]
        if cell["is_formula"] and (value is None or (has_placeholders and value == 0)):
            return _UNCALCULATED
        if cell["data_type"] == "e":
            return ErrorCell(f"it has the error {value}")
        if isinstance(value, str):
            return str(unescape(value))
        if type(value) not in (int, float):
            return _convert_value(value)
        if style_id not in formats_by_style:
            formats_by_style[style_id] = ReadOnlyCell(sheet, 1, 1, None, style_id=style_id).number_format
        return NumberCell.from_number(value, _format_number(value, formats_by_style[style_id]))

    def iterate_rows(parser: WorkSheetParser) -> Iterator[tuple[int, list[str]]]:
        for number, cells in parser.parse():
            texts = {cell["column"]: text for cell in cells if (text := convert_cell(cell))}
            yield number, [texts.get(column, "") for column in range(1, max(texts, default=0) + 1)]

    with sheet._get_source() as source:
        parser = _FormulaAwareParser(
            source, sheet._shared_strings, True, workbook.epoch, workbook._date_formats, workbook._timedelta_formats
        )
        rows = _collect_rows(iterate_rows(parser))
    return rows, [cell_range.bounds for cell_range in parser.merged_cells.mergeCell] if parser.merged_cells else []


def _collect_rows(numbered_cells: Iterable[tuple[int, list[str]]]) -> list[Row]:
    rows, cell_count = [], 0
    for number, cells in numbered_cells:
        if any(cells):
            rows.append(Row(number, f"row {number}", cells))
            enforce_limits(len(rows), cell_count := cell_count + len(cells))
    return rows


def _add_sheet(document: Document, name: str, rows: list[Row], merged_ranges: list[CellRange]) -> None:
    """Add `rows` to `document`, with each merged range's value in all of its cells."""
    numbers, width = [row.number for row in rows], max((len(row.cells) for row in rows), default=0)
    filled_ranges, number_rows = [], []
    for first_column, first_row, last_column, last_row in merged_ranges:
        covered_rows = rows[bisect_left(numbers, first_row) : bisect_right(numbers, last_row)]
        first_cells = covered_rows[0].cells if covered_rows and covered_rows[0].number == first_row else []
        if len(first_cells) < first_column or not first_cells[first_column - 1]:
            continue
        # A value that is alone in its row is a title or a section's heading.
        if sum(map(bool, first_cells)) < 2:
            if last_column > first_column:
                first_cells[first_column - 1] = _HEADING
            continue
        last_column, value = min(last_column, width), first_cells[first_column - 1]  # noqa: PLW2901
        for row in covered_rows:
            row.cells.extend([""] * (last_column - len(row.cells)))
            row.cells[first_column - 1 : last_column] = [value] * (last_column - first_column + 1)
        filled_ranges.append(first_row)
        if isinstance(value, NumberCell):
            number_rows.append(first_row)
    if number_rows:
        document.warnings.append(
            f"“{name}” has numbers in merged cells, from row {min(number_rows)} on. Each cell that one covers gets "
            "the whole number, so a shared count would be counted more than once."
        )
    if filled_ranges:
        document.notes.append(
            f"Merged cells in “{name}”, from row {min(filled_ranges)} on, give their value to each cell they cover."
        )
    if rows:
        document.sheets[name] = rows


def _convert_value(value: object) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case bool():
            return str(value).lower()
        case int() | float():
            return NumberCell.from_number(value)
        case date() | time():
            return value.isoformat()
        case python_calamine.CellError():
            return ErrorCell(f"it has the error {value.value}")
    return str(value)


def _format_number(value: float, number_format: str) -> str:
    """Return `value` as the sheet shows it, if `number_format` only pads, rounds or adds text. Omit digit grouping."""
    if not (match := _SIMPLE_NUMBER_FORMAT.fullmatch(number_format)):
        # A spreadsheet shows 15 significant digits, which hides the error of a sum such as 0.1 + 0.2.
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    prefix, _, whole_digits, decimals, suffix = (re.sub(r'["\\]', "", part) for part in match.groups(""))
    rounded = Decimal(str(value)).quantize(Decimal(1).scaleb(-len(decimals)), ROUND_HALF_UP, Context(prec=400))
    return f"{prefix}{rounded:0{len(whole_digits) + len(decimals) + bool(decimals)}f}{suffix}".strip()
