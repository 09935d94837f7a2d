"""Recognise the rows of a table that are totals of other rows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from memory.imports.readers.document import NumberCell, Row
from memory.services.value_parsing import parse_number

_TOTAL_LABEL = re.compile(r"(sum|(sub|grand[ _])?totals?):?", re.IGNORECASE)
_TOTAL_WORD = re.compile(r"\b(sum|(sub)?totals?|totale|summe|gesamt|toplam|yhteensä|итого|всего)\b", re.IGNORECASE)


def find_total_rows(rows: Sequence[Row], id_index: int | None) -> set[int]:
    """Return the numbers of the rows that are labelled only "Total", or that have such a word and the sum of the
    rows above them. The label is the id or, without one, any cell.
    """
    labels = [row.cells if id_index is None else row.cells[id_index : id_index + 1] for row in rows]
    candidates = {
        row.number: cells for row, cells in zip(rows, labels, strict=True) if _TOTAL_WORD.search(" ".join(cells))
    }
    if not candidates:
        return set()
    total_rows, sums, previous_sums = set(), defaultdict[int, float](float), dict[int, float]()
    earlier_sums = defaultdict[int, set[float]](set)
    for row in rows:
        numbers = {index: number for index, cell in enumerate(row.cells) if (number := _parse_cell(cell))}
        if (cells := candidates.get(row.number)) and (
            any(map(_TOTAL_LABEL.fullmatch, cells if id_index is not None else filter(None, cells[:2])))
            or any(round(sums[index] - number, 6) in earlier_sums[index] for index, number in numbers.items())
        ):
            total_rows.add(row.number)
            continue
        for index, number in numbers.items():
            # A total covers at least two rows, so `earlier_sums` lags by two.
            if index in previous_sums:
                earlier_sums[index].add(round(previous_sums[index], 6))
            previous_sums[index] = sums[index]
            sums[index] += number
    return total_rows


def _parse_cell(cell: str) -> float | None:
    with suppress(ValueError):
        return cell.value if isinstance(cell, NumberCell) else parse_number(cell, ".")
    return None
