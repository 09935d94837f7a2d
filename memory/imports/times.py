"""Read a column of dates and times. One order of day and month applies to the whole column."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo

lazy from dateutil import parser as date_parser

from memory.imports.options import ImportOptions, Question
from memory.services.schemas import to_ms

_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_TIME_ONLY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]\.?m\.?)?", re.IGNORECASE)
_TIME_RANGE = re.compile(r"(?<![T:\d])(\d\d?):\d\d ?[-–] ?(\d\d?):\d\d$")
_UNIX_TIME = re.compile(r"1\d{9}(\d{3})?")
_DOTTED_TIME = re.compile(r"(?<=\d{4} )(\d\d?)\.(\d\d)$")
# dateutil reads UTC+3 as POSIX does, with the sign inverted.
_ZONE_BEFORE_OFFSET = re.compile(r"(?:UTC|GMT)(?=[+-]\d)")
# A text lacks part of its date if these two defaults give different results.
_DEFAULT_DATES = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001


def _shows_order(first: int, second: int) -> bool:
    """Return whether the two numbers are a valid day and month in exactly one order."""
    month, day = sorted((first, second))
    return 0 < month <= 12 < day <= calendar.monthrange(2000, month)[1]


class TimeColumnParser:
    """Parses the distinct cells `texts` of the column `column_name`. `questions` are its unsettled ambiguities."""

    def __init__(self, column_name: str, texts: list[str], zone: tzinfo, options: ImportOptions) -> None:
        self.zone, self.date, self.questions = zone, options.date, list[Question]()
        self._cache: dict[str, int] = {}
        dates = [(match, int(match[1]), int(match[3])) for text in texts if (match := _YEAR_LAST.search(text))]
        orders = {first > 12 for _, first, second in dates if _shows_order(first, second)}
        if not orders and all(match[2] == "." for match, *_ in dates):
            # No country writes the month first with dots.
            orders = {True}
        if options.date_order:
            orders = {options.date_order == "day-first"}
        self.is_day_first = next(iter(orders)) if len(orders) == 1 else None
        ambiguous_dates = (match[0] for match, first, second in dates if first != second and max(first, second) <= 12)
        if self.is_day_first is None and (example := next(ambiguous_dates, None)):
            choices = {"day-first": "The day", "month-first": "The month"}
            self.questions.append(Question("date_order", f"In {column_name}, which is first in “{example}”?", choices))
        if self.date is None and (example := next(filter(_TIME_ONLY.fullmatch, texts), None)):
            self.questions.append(
                Question("date", f"In {column_name}, “{example}” has no date. Which day is it, as YYYY-MM-DD?", {})
            )

    def parse_time(self, text: str) -> int:
        """Return milliseconds since 1970. Raise ValueError with a phrase that completes a sentence about `text`."""
        if text not in self._cache:
            value = self._parse_datetime(text)
            self._cache[text] = to_ms(value if value.tzinfo else value.replace(tzinfo=self.zone))
        return self._cache[text]

    def _parse_datetime(self, text: str) -> datetime:
        if match := _UNIX_TIME.fullmatch(text):
            return datetime.fromtimestamp(int(text) / (1000 if match[1] else 1), UTC)
        if (match := _TIME_RANGE.search(text)) and int(match[2]) >= int(match[1]):
            raise ValueError("may be a range of times. Write one time, or an offset as in 09:00:00-10:00")
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        is_day_first = False
        if match := _YEAR_LAST.search(text):
            first, second = int(match[1]), int(match[3])
            if match[2] == "-" and len(match[4]) == 2:
                raise ValueError("could start or end with its year")
            is_day_first = first > 12 if self.is_day_first is None else self.is_day_first
            if (second if is_day_first else first) > 12:
                raise ValueError(f"is not a date with the {'day' if is_day_first else 'month'} first")
            text = text.replace(match[0], f"{first}/{second}/{match[4]}")
        text = _DOTTED_TIME.sub(r"\1:\2", _ZONE_BEFORE_OFFSET.sub("", text))
        defaults = [datetime.combine(self.date, time())] if self.date and _TIME_ONLY.fullmatch(text) else _DEFAULT_DATES
        try:
            values = {
                date_parser.parse(text, default=default, dayfirst=is_day_first, tzinfos=self._resolve_zone)
                for default in defaults
            }
        except ValueError, OverflowError:
            values = set()
        if len(values) != 1:
            raise ValueError("is not a full date and time, such as 2027-01-02 10:30 or 2027-01-02 10:30+02:00")
        return values.pop()

    def _resolve_zone(self, name: str | None, offset_seconds: int | None) -> tzinfo:
        """An abbreviation such as IST names several zones, so accept only an offset."""
        if offset_seconds is not None:
            return timezone(timedelta(seconds=offset_seconds))
        if name:
            raise ValueError(name)
        return self.zone
