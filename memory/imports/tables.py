"""Find the table in a document: its sheet, its header row and its data rows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from unicodedata import normalize

from memory.imports.header_names import count_known_headers
from memory.imports.options import ImportOptions, Question
from memory.imports.readers.document import HEADER_SEARCH_ROWS, Document, Row, UnreadableFileError, enforce_limits

MAX_LISTED_ROWS = 5

_INVISIBLE_CHARACTERS = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.,:/ T-]*")
# HXL is the Humanitarian Exchange Language.
_HXL_TAG = re.compile(r"(#[a-z][\w +]*)?")


@dataclass
class Table:
    """`header_row` is None if the format names its fields. `misplaced_rows` gives, by row number, why a row's cells
    are not under their headers.
    """

    columns: list[str]
    rows: list[Row]
    header_row: int | None = None
    notes: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    misplaced_rows: dict[int, str] = field(default_factory=dict)

    def list_cells(self, index: int) -> list[str]:
        return [row.cells[index] if index < len(row.cells) else "" for row in self.rows]


def find_table(document: Document, known_headers: Collection[str], options: ImportOptions) -> Table:
    if document.columns is not None:
        table = Table(list(map(_clean_cell, document.columns)), [_clean_row(row) for row in document.sheets[""]])
        enforce_limits(len(table.rows), 0, has_header=False)
        return table
    table = Table([], [])
    raw_rows = _choose_sheet(document, known_headers, options, table)
    rows = [row for row in map(_clean_row, raw_rows) if row.cells]
    if not rows:
        raise UnreadableFileError("is empty")
    if options.header_row is None:
        header_index = _find_header_index(rows[:HEADER_SEARCH_ROWS], known_headers)
    elif (header_index := next((i for i, row in enumerate(rows) if row.number == options.header_row), -1)) < 0:
        raise UnreadableFileError(f"has no header in row {options.header_row}, which is empty or past the end")
    header, extra_header_rows = rows[header_index], list[Row]()
    table.columns, table.header_row = header.cells, header.number
    table.misplaced_rows = _find_other_tables(header, rows[header_index + 1 :])
    for row in rows[header_index + 1 :]:
        is_hxl = not table.rows and all(map(_HXL_TAG.fullmatch, row.cells))
        (extra_header_rows if is_hxl or row.cells == header.cells else table.rows).append(row)
    enforce_limits(len(table.rows), 0, has_header=False)
    if document.is_delimited:
        _check_row_widths(table, {row.number: len(row.cells) for row in raw_rows})
    if header_index:
        table.notes.append(f"Skipped above the header: {_format_locations(rows[:header_index])}.")
    if extra_header_rows:
        table.notes.append(f"Skipped as HXL tags or a repeated header: {_format_locations(extra_header_rows)}.")
    if options.header_row is None and _has_number(header) and count_known_headers(header.cells, known_headers) < 2:
        text = f"{header.location.capitalize()} has numbers or dates, like data. If the file has no header, add one."
        table.questions.append(Question("header_row", text, {str(header.number): "It is the header"}))
    return table


def format_list(texts: Iterable[str], count: int) -> str:
    """Join the first `MAX_LISTED_ROWS` of the `count` `texts`."""
    return ", ".join(islice(texts, MAX_LISTED_ROWS)) + f" and {count - MAX_LISTED_ROWS:,} more" * (
        count > MAX_LISTED_ROWS
    )


def _find_other_tables(header: Row, rows: Sequence[Row]) -> dict[int, str]:
    """Return a reason for each row from a different header on, until `header` is repeated."""
    names, reasons, reason = set(header.cells) - {""}, {}, None
    for row in rows:
        if len(names.intersection(row.cells)) > 1 and not _has_number(row):
            reason = None if row.cells == header.cells else f"{row.location} starts a table with other columns"
        if reason:
            reasons[row.number] = reason
    return reasons


def _check_row_widths(table: Table, widths: dict[int, int]) -> None:
    """Handle rows that are wider than the header. `widths` count each row's cells with the empty ones at its end."""
    header_width = widths[table.header_row or 0]
    wide_rows = [row for row in table.rows if widths[row.number] > header_width]
    if len(wide_rows) * 2 <= len(table.rows):
        reason = "it has more cells than the header and the other rows, so its values may be under the wrong columns"
        table.misplaced_rows |= {row.number: reason for row in wide_rows if len(row.cells) <= len(table.columns)}
    elif all(
        (widths[row.number], row.cells[0]) == (header_width + 1, str(number))
        for number, row in enumerate(table.rows, 1)
    ):
        # R writes no header cell for its row numbers.
        if any(len(row.cells) > header_width for row in wide_rows):
            table.columns = ["", *table.columns]
        else:
            reason = "it has one cell more than the header, which may be a row number or an empty last cell"
            table.misplaced_rows |= dict.fromkeys((row.number for row in wide_rows), reason)


def _choose_sheet(
    document: Document, known_headers: Collection[str], options: ImportOptions, table: Table
) -> list[Row]:
    """Return the rows of the sheet to read, and add to `table` a note or a question about the others."""
    sheets, name = document.sheets, options.sheet
    if name is not None and name not in sheets:
        raise UnreadableFileError(
            f"has no sheet “{name}” with cells. It has: {', '.join(filter(None, sheets)) or 'none'}"
        )
    if name is None:
        candidates = [
            name
            for name, rows in sheets.items()
            if any(count_known_headers(row.cells, known_headers) > 1 for row in rows[:HEADER_SEARCH_ROWS])
        ]
        candidates = candidates or [name for name, rows in sheets.items() if any(row.cells[1:] for row in rows)]
        candidates = candidates or list(sheets)
        name = next(iter(candidates), "")
        if candidates[1:]:
            text = "The workbook has several tables. Which one is this import?"
            table.questions.append(Question("sheet", text, {name: name for name in sheets}))
    if other_names := [other_name for other_name in sheets if other_name != name]:
        table.notes.append(f"Read the sheet “{name}”, and not: {', '.join(other_names)}.")
    return sheets.get(name, [])


def _find_header_index(rows: Sequence[Row], known_headers: Collection[str]) -> int:
    """Return the index of the first row that spans the table, unless it is not shaped like a header and a later one is.

    A row of data can hold a known header's name, so such names alone never move the header down.
    """
    width = max(Counter(len(row.cells) for row in rows).items(), key=lambda item: (item[0] > 1, item[1], item[0]))[0]
    known_counts = [count_known_headers(row.cells, known_headers) for row in rows]

    def is_title(index: int) -> bool:
        cells = rows[index].cells
        label_count = len(set(filter(None, cells)))
        is_short = (label_count == 1 and len(cells) < width) or label_count * 2 < width or cells[0].startswith("# ")
        return is_short and known_counts[index] < min(label_count, 2)

    first_index = next((index for index in range(len(rows)) if not is_title(index)), 0)
    best_index = max(range(first_index, len(rows)), key=lambda i: (not _has_number(rows[i]), known_counts[i], -i))
    best_row = rows[best_index]
    is_wider = len(best_row.cells) == width > len(rows[first_index].cells)
    if not (known_counts[best_index] > known_counts[first_index] or is_wider) or _has_number(best_row):
        return first_index

    def is_complete_header(index: int) -> bool:
        """An index column, as pandas and R write it, has no name."""
        row, labels = rows[index], rows[index].cells[not rows[index].cells[0] :]
        is_adjacent = best_row.number - row.number == best_index - index
        has_labels = all(labels) and len(set(labels)) == len(labels) and not any(cell.endswith(":") for cell in labels)
        return has_labels and not _has_number(row) and len(row.cells) >= len(best_row.cells) and is_adjacent

    is_preamble = known_counts[best_index] > known_counts[first_index] or not known_counts[first_index]
    return (
        best_index if is_preamble and not any(map(is_complete_header, range(first_index, best_index))) else first_index
    )


def _has_number(row: Row) -> bool:
    return any(map(_NUMBER_OR_DATE.fullmatch, row.cells))


def _clean_row(row: Row) -> Row:
    cells = list(map(_clean_cell, row.cells))
    while cells and not cells[-1]:
        cells.pop()
    return Row(row.number, row.location, cells)


def _clean_cell(cell: str) -> str:
    if type(cell) is not str:
        return cell
    return cell.strip() if cell.isascii() else normalize("NFC", cell).translate(_INVISIBLE_CHARACTERS).strip()


def _format_locations(rows: Sequence[Row]) -> str:
    return format_list((row.location for row in rows), len(rows))
