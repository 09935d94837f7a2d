"""Name the subject or team of each row."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

from memory.domain.names import normalize_name
from memory.domain.values import Value
from memory.imports.cells import validate_cell
from memory.imports.columns import ID_TARGET, ColumnMapping, is_missing_value
from memory.imports.header_names import normalize_header
from memory.imports.options import Question
from memory.imports.plan import ImportPlan
from memory.imports.readers.document import NumberCell
from memory.imports.tables import Table, format_list
from memory.services.name_matching import NameIndex
from memory.services.value_parsing import parse_number

_FOOTNOTE = re.compile(r".*:|\w+: .*|\(.*\)|\W+")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+")


class RowNamer:
    """Names rows. Ids that differ only in case, within the file or from `existing_names`, raise a question."""

    def __init__(self, plan: ImportPlan, table: Table, existing_names: Iterable[str]) -> None:
        self.plan, self.existing_names = plan, NameIndex(existing_names)
        self.id_column = next((column for column in plan.columns if column.target == ID_TARGET), None)
        self._first_spellings: dict[str, str] = {}
        self._variants: dict[str, str] = {}
        self._max_space_count = max((row.cells[0].count(" ") for row in table.rows if row.cells[1:]), default=math.inf)

    def is_caption(self, cells: list[str]) -> bool:
        """Return whether `cells` are a footnote or a heading: one cell that is unlike other rows' first."""
        if len(cells) != 1 or not (text := cells[0]):
            return False
        return text.count(" ") > self._max_space_count or bool(_FOOTNOTE.fullmatch(text))

    def get_name(self, cells: list[str]) -> str:
        """Return the name for `cells`, which has one per column. Raise ValueError with the reason if it has none."""
        if self.id_column is None:
            return f"row-{_hash_row(self.plan.columns, cells)[:12]}"
        if not (text := cells[self.id_column.index]):
            raise ValueError("its id is empty")
        # NA is also a region's code.
        if is_missing_value(text) and text != "NA":
            raise ValueError(f"its id is “{text}”, which names nothing")
        try:
            validate_cell(text)
            name = normalize_name(str(text))
        except ValueError as error:
            raise ValueError(f"its id is unusable: {error}") from None
        if _ROUNDED_NUMBER.fullmatch(name):
            raise ValueError(f"its id {name} is a long number that a spreadsheet has rounded")
        matches = self.existing_names.list_case_matches(name)
        spelling = matches[0] if matches else self._first_spellings.setdefault(name.casefold(), name)
        if spelling == name or self.plan.options.case_variants == "distinct":
            return name
        self._variants[name] = spelling
        return spelling

    def list_questions(self) -> list[Question]:
        if not self._variants or self.plan.options.case_variants:
            return []
        pairs = format_list((f"“{name}” and “{other}”" for name, other in self._variants.items()), len(self._variants))
        choices = {"same": "The same", "distinct": "Different"}
        return [Question("case_variants", f"These names differ only in case: {pairs}. Are they the same?", choices)]


def normalize_cell(cell: str) -> object:
    """Return a form of `cell` that does not depend on how a number or white space was saved."""
    if isinstance(cell, NumberCell):
        return cell.value
    with suppress(ValueError):
        if (number := parse_number(cell, "," if "," in cell else ".")) is not None:
            return number
    return re.sub(r"\s+", " ", cell.casefold())


def _hash_row(columns: list[ColumnMapping], cells: list[str]) -> str:
    pairs = zip(columns, cells, strict=True)
    return Value.from_data(
        {normalize_header(column.header): normalize_cell(cell) for column, cell in pairs if cell}
    ).key
