"""Read CSV and other delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from memory.imports.header_names import count_known_headers
from memory.imports.readers.document import HEADER_SEARCH_ROWS, Document, Row, UnreadableFileError, enforce_limits

DELIMITERS = ",;\t|"

# Spreadsheets keep a cell as text when it is written ="007", or '=x.
_TEXT_ESCAPE = re.compile(r'="(.*)"|\'([=+@-].*)', re.DOTALL)


def read_delimited(text: str, known_headers: Collection[str]) -> Document:
    # Python's csv module writes \r\r\n on Windows if the file is opened in text mode. DOS ends a file with Ctrl-Z.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    delimiter = max(DELIMITERS, key=lambda delimiter: _score_delimiter(text, delimiter, known_headers))
    try:
        rows, cell_count = _read_rows(text, delimiter)
    except UnreadableFileError:
        # People type a space after a closing quotation mark, which the csv module rejects.
        rows, cell_count = _read_rows(re.sub(rf'(?<!")" +(?={re.escape(delimiter)}|\n|\Z)', '"', text), delimiter)
    if "'" in text or '="' in text:
        rows = [row._replace(cells=list(map(_unescape_cell, row.cells))) for row in rows]
    return Document({"": rows}, is_delimited=True, is_comma_separated=delimiter == "," and cell_count > len(rows))


def _read_rows(text: str, delimiter: str) -> tuple[list[Row], int]:
    """Return the rows, and the count of their cells."""
    rows, cell_count = [], 0
    for row in _iterate_rows(text, delimiter):
        rows.append(row)
        enforce_limits(len(rows), cell_count := cell_count + len(row.cells))
    return rows, cell_count


def _iterate_rows(text: str, delimiter: str, *, strict: bool = True) -> Iterator[Row]:
    reader, line_number = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            if any(cells):
                yield Row(line_number, f"line {line_number}", cells)
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise UnreadableFileError(
            f"has a stray or unclosed quotation mark from line {line_number} on ({error})"
        ) from None


def _score_delimiter(text: str, delimiter: str, known_headers: Collection[str]) -> tuple[int, int, int]:
    """Prefer the delimiter that reveals known headers, and then the one that gives the most rows of equal width."""
    rows: list[list[str]] = []
    with suppress(UnreadableFileError):
        rows += (
            row.cells for row in islice(_iterate_rows(text[:1_000_000], delimiter, strict=False), HEADER_SEARCH_ROWS)
        )
    widths = Counter(len(cells) for cells in rows)
    row_count, width = max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
    return max((count_known_headers(cells, known_headers) for cells in rows), default=0), row_count, width


def _unescape_cell(cell: str) -> str:
    match = _TEXT_ESCAPE.fullmatch(cell)
    return cell if match is None else match[1] or match[2] or ""
