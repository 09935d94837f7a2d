"""What the user decides about an import, and the questions that an ambiguous file raises."""

import datetime
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field, field_validator

from memory.services.schemas import InputSchema

type ImportKind = Literal["subjects", "teams", "map"]

COLUMN_NAME_PREFIX = "name:"


class ImportOptions(InputSchema):
    """None leaves an option to be inferred from the file.

    `columns` and `values` are keyed by a column's index, or by its name after `COLUMN_NAME_PREFIX`. An empty target
    skips the column.
    """

    model_config = ConfigDict(strict=False)

    kind: ImportKind | None = None
    encoding: str | None = Field(default=None, max_length=30)
    sheet: str | None = None
    header_row: int | None = Field(default=None, ge=1)
    columns: dict[str, str] = {}
    values: dict[str, dict[str, str]] = {}
    decimal_mark: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    date: datetime.date | None = None
    case_variants: Literal["same", "distinct"] | None = None
    overwrite: bool = False

    @field_validator("date", mode="before")
    @classmethod
    def _parse_date(cls, value: object) -> object:
        try:
            return datetime.date.fromisoformat(value.strip()) if isinstance(value, str) else value
        except ValueError:
            raise ValueError("must be written as YYYY-MM-DD") from None


class Question(NamedTuple):
    """An ambiguity that the option named `option` settles. `choices` maps values to labels, and is empty for a date."""

    option: str
    text: str
    choices: dict[str, str]
