"""What a reader returns: rows of text cells, and shapes for the map."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

MAX_ROWS = 100_000
MAX_CELLS = 5_000_000
HEADER_SEARCH_ROWS = 30

type Feature = dict[str, Any]
"""A GeoJSON feature."""


class UnreadableFileError(Exception):
    """The message completes a sentence that starts with the file's name."""


class FileLimitError(Exception):
    """The message is a sentence that states the limit."""


class NumberCell(str):
    """A cell that the file stores as the number `value`. Its text is what the file's own program would show."""

    value: float

    @classmethod
    def from_number(cls, value: float, text: str | None = None) -> Self:
        cell = cls(text or (str(int(value)) if float(value).is_integer() else repr(value)))
        cell.value = value
        return cell


class ErrorCell(str):
    """A cell that has no usable value. Its text is the reason."""


class Row(NamedTuple):
    """`location` names the row for a person, as in "line 3"."""

    number: int
    location: str
    cells: list[str]


@dataclass
class Document:
    """The non-empty rows of each sheet. `columns` is set if the format names its fields, and so has no header row.

    `notes` say how the file was read. `omissions` name each record that could not become a row. `encoding_samples`
    are words that would look wrong if a legacy encoding was misdetected.
    """

    sheets: dict[str, list[Row]]
    columns: list[str] | None = None
    shapes: list[Feature] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)
    encoding_samples: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_delimited: bool = False
    is_comma_separated: bool = False
    is_osm: bool = False


def enforce_limits(row_count: int, cell_count: int, *, has_header: bool = True) -> None:
    """Raise FileLimitError for too many rows or cells. With `has_header`, allow for the rows above the data."""
    if row_count > MAX_ROWS + HEADER_SEARCH_ROWS * has_header:
        raise FileLimitError(f"A file may have at most {MAX_ROWS:,} rows.")
    if cell_count > MAX_CELLS:
        raise FileLimitError(f"A file may have at most {MAX_CELLS:,} cells.")
