"""Base schemas, field types and pagination shared by the services' inputs and responses."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
)

from memory.domain.errors import InvalidInputError
from memory.domain.names import MAX_NAME_LENGTH, require_printable
from memory.domain.values import Value
from memory.storage.batch import CommandResult

MAX_TEXT_LENGTH = 20_000
MAX_SEARCH_LENGTH = 500
MAX_VALUE_LENGTH = 65_536
MAX_PAGE_SIZE = 1000
UNSIGNED_INT_LIMIT = 2**53
MAX_WAIT_SECONDS = 60

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# An unescaped `+` in a query string is decoded as a space.
_SPACE_BEFORE_OFFSET = re.compile(r"(:[\d.]+) (?=\d\d:\d\d$)")
_LEAP_SECOND = re.compile(r"(?<=[T ]\d\d:\d\d:)60(\.\d+)?")
_DATE_TIME = WithJsonSchema({"type": "string", "format": "date-time"})


def to_datetime(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND


def to_ms(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


@lru_cache(maxsize=1024)
def format_rfc3339(ms: int) -> str:
    return to_datetime(ms).isoformat(timespec="milliseconds")


def _parse_rfc3339(text: str) -> datetime:
    """Parse `text`, treating a leap second as the last millisecond of its minute."""
    return datetime.fromisoformat(_LEAP_SECOND.sub("59.999", _SPACE_BEFORE_OFFSET.sub(r"\1+", text.upper())))


def _parse_time(raw_value: object, info: ValidationInfo) -> int:
    try:
        time = _parse_rfc3339(raw_value) if isinstance(raw_value, str) else raw_value
        if isinstance(time, datetime) and not time.tzinfo and (zone := (info.context or {}).get("zone")):
            time = time.replace(tzinfo=zone())
        if isinstance(time, datetime) and time.tzinfo:
            return to_ms(time.astimezone(UTC))
    except ValueError, OverflowError:
        pass
    raise ValueError("must be an RFC 3339 time with an offset, such as 2027-01-02T10:30:00+05:45")


def _require_non_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _parse_value(data: object) -> Value:
    value = Value.from_data(data)
    if len(value.json) > MAX_VALUE_LENGTH:
        raise ValueError(f"must be at most {MAX_VALUE_LENGTH:,} characters as JSON")
    return value


def _parse_object(data: object) -> Value:
    if not isinstance(data, dict):
        raise ValueError("must be a JSON object")
    return _parse_value(data)


Id = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(require_printable)]
InputValue = Annotated[Any, PlainValidator(_parse_value), WithJsonSchema({"description": "Any JSON value."})]
InputObject = Annotated[Any, PlainValidator(_parse_object), WithJsonSchema({"type": "object"})]
OutputTime = Annotated[int, PlainSerializer(format_rfc3339), _DATE_TIME]
"""Epoch milliseconds, serialised as RFC 3339."""
InputTime = Annotated[int, PlainValidator(_parse_time), _DATE_TIME]
UnsignedInt = Annotated[int, Field(ge=0, lt=UNSIGNED_INT_LIMIT)]
FreeText = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
SearchText = Annotated[str, Field(max_length=MAX_SEARCH_LENGTH)]
NonBlankText = Annotated[FreeText, AfterValidator(_require_non_blank)]


class InputSchema(BaseModel):
    """Base input schema. It rejects unknown fields, so a misspelt `derived_from` cannot silently lose provenance."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @classmethod
    def parse(cls, data: object, *, strict: bool = True, zone: Callable[[], tzinfo] | None = None) -> Self:
        """Validate `data` or raise InvalidInputError. A time without a UTC offset needs `zone`."""
        try:
            return cls.model_validate(data, strict=strict, context={"zone": zone})
        except ValidationError as error:
            raise InvalidInputError.from_pydantic(error.errors()) from None


class Paging(InputSchema):
    # Query string values are all strings, so allow coercion.
    model_config = ConfigDict(strict=False)

    limit: int = Field(default=100, ge=1, le=MAX_PAGE_SIZE)
    cursor: UnsignedInt = Field(default=0, description="The `next` of the page before.")


class Listing(Paging):
    newest_first: bool = False


class Waiting(InputSchema):
    model_config = ConfigDict(strict=False)

    wait: float = Field(default=0, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for news.")


class Page[T](BaseModel):
    items: list[T]
    next: str | None


def take_page[T](numbered_items: Iterable[tuple[int, T]], limit: int) -> tuple[list[T], str | None]:
    """Return the first `limit` items of ordered (cursor, item) pairs, and the next cursor if more remain."""
    entries = list(islice(numbered_items, limit + 1))
    return [item for _, item in entries[:limit]], str(entries[limit - 1][0]) if len(entries) > limit else None


class Written(BaseModel):
    seq: int
    at: OutputTime

    @classmethod
    def from_result(cls, result: CommandResult[Any], **fields: Any) -> Self:
        return cls(seq=result.seq, at=result.at, **fields)
