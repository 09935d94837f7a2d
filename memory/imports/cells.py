"""Convert the cells of one column to claims."""

import re
from collections.abc import Iterable, Iterator

from memory.domain.facts.report_payload import Claim
from memory.domain.values import Value
from memory.imports.columns import PLACE_TARGET, ColumnMapping, is_missing_value
from memory.imports.options import ImportOptions, Question
from memory.imports.readers.document import ErrorCell, NumberCell
from memory.services.formatting import format_value
from memory.services.value_parsing import (
    is_ambiguous_number,
    list_decimal_marks,
    parse_number,
    parse_value,
    split_values,
)

COORDINATE_LIMITS = {"lat": 90, "lon": 180}

_MARKS_BY_OPTION = {"point": ".", "comma": ","}
_SPREADSHEET_ERROR = re.compile(r"#(REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|CALC!|#+)")
_PLACE = re.compile(r"\[?(-?\d+(?:\.\d+)?)(?:, *| +)(-?\d+(?:\.\d+)?)(?: -?[\d.]+){0,2}\]?")


def validate_cell(cell: str) -> None:
    """Raise ValueError if `cell` holds a spreadsheet's error in place of a value."""
    if isinstance(cell, ErrorCell):
        raise ValueError(cell)
    if cell.startswith("#") and _SPREADSHEET_ERROR.fullmatch(cell):
        raise ValueError(f"it has the error {cell}")


def infer_decimal_mark(columns: Iterable[ColumnMapping]) -> str | None:
    """Return the decimal mark, if the cells of `columns` that can be read in only one way agree on it."""
    marks = {
        cell_marks[0]
        for column in columns
        for text in _iterate_number_texts(column)
        if len(cell_marks := list_decimal_marks(text, is_integer=column.rule.type == "integer")) == 1
    }
    return marks.pop() if len(marks) == 1 else None


def _iterate_number_texts(column: ColumnMapping) -> Iterator[str]:
    if column.rule.type in ("integer", "number", "json"):
        for cell in column.values:
            if type(cell) is str and ("." in cell or "," in cell):
                yield from split_values(column.rule, cell)


class ClaimColumnParser:
    """Parses the cells of `column`. `file_mark` is the decimal mark that the rest of the file implies, if any."""

    def __init__(self, column: ColumnMapping, file_mark: str | None, options: ImportOptions) -> None:
        self.column, self.questions = column, list[Question]()
        self._cache: dict[tuple[str, float | None], list[Claim]] = {}
        chosen_mark = _MARKS_BY_OPTION.get(options.decimal_mark or "")
        self.decimal_mark = chosen_mark or infer_decimal_mark([column]) or file_mark
        is_undecided = self.decimal_mark is None and column.target not in COORDINATE_LIMITS
        if is_undecided and (example := next(filter(is_ambiguous_number, _iterate_number_texts(column)), None)):
            choices = {name: f"{parse_number(example, mark)}" for name, mark in _MARKS_BY_OPTION.items()}
            self.questions.append(Question("decimal_mark", f"In {column.name}, what is “{example}”?", choices))

    def parse_cell(self, cell: str) -> list[Claim]:
        """Return the claims of `cell`. Raise ValueError with the reason if it has an invalid value."""
        validate_cell(cell)
        key = cell, cell.value if isinstance(cell, NumberCell) else None
        if key not in self._cache:
            self._cache[key] = list(self._iterate_claims(self.column.value_mapping.get(cell) or cell))
        return self._cache[key]

    def _iterate_claims(self, cell: str) -> Iterator[Claim]:
        rule, target = self.column.rule, self.column.target or ""
        if is_missing_value(cell):
            return
        if target == PLACE_TARGET:
            if not (match := _PLACE.fullmatch(cell)):
                raise ValueError(f"“{format_value(str(cell), 40)}” is not a latitude and a longitude")
            for name, text in zip(COORDINATE_LIMITS, match.groups(), strict=True):
                yield _validate_claim(name, text, Value.from_data(parse_number(text, ".")))
        elif isinstance(cell, NumberCell) and rule.type in ("integer", "number", "json") and not rule.aliases:
            value = rule.normalize_value(Value.from_data(_round_number(cell.value)))
            # For a number that does not fit, `parse_value` raises the error.
            yield _validate_claim(target, cell, value or parse_value(rule, str(cell.value), "."))
        else:
            # A coordinate never has a thousands separator.
            mark = ("," if "," in cell else ".") if target in COORDINATE_LIMITS else self.decimal_mark
            for text in split_values(rule, str(cell)):
                yield _validate_claim(
                    target, text, parse_value(rule, text, "." if isinstance(cell, NumberCell) else mark)
                )


def _round_number(number: float) -> float:
    """Round to the 15 significant digits that a spreadsheet shows, and return a whole number as an integer."""
    number = number if isinstance(number, int) else float(f"{number:.15g}")
    return int(number) if float(number).is_integer() else number


def _validate_claim(predicate: str, text: str, value: Value) -> Claim:
    limit = COORDINATE_LIMITS.get(predicate)
    if limit and not (type(value.data) in (int, float) and abs(value.data) <= limit):
        raise ValueError(f"“{format_value(str(text), 40)}” is not in degrees (WGS 84)")
    return Claim(predicate, value)
