"""Finds the period that an English question names, such as "on 8 May 2023", "in May 2023" or "last week"."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

from dateutil.relativedelta import relativedelta

from memory.services.schemas import to_ms

type Unit = Literal["day", "week", "month", "year"]

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "(?P<month>" + "|".join(f"{name}|{name[:3]}" for name in _MONTH_NAMES) + ")"
_DAY, _YEAR = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?", r"(?P<year>(?:19|20)\d\d)"
_DATE_PATTERNS = [
    re.compile(rf"\b{pattern}\b", re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}-(?P<month>\d\d)(?:-(?P<day>\d\d))?",
        rf"{_DAY} (?:of )?{_MONTH}(?:,? {_YEAR})?",
        rf"{_MONTH} {_DAY}(?:,? {_YEAR})?",
        rf"{_MONTH},? (?:of )?{_YEAR}",
        rf"(?:in|during) {_MONTH}",
        rf"(?:in|during|of) {_YEAR}",
    )
]
_RELATIVE_PATTERN = re.compile(
    r"\b(?:today|yesterday|(?:this|last) (?:week|month|year)|(?P<count>\d{1,3}) (?:day|week|month|year)s? ago)\b",
    re.IGNORECASE,
)
_UNITS: dict[Unit, relativedelta] = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}


class ParsedPeriod(NamedTuple):
    """`times` are in milliseconds. `remainder` is the question without a relative period, such as "today"."""

    times: range
    remainder: str


def parse_period(question: str, now: datetime) -> ParsedPeriod:
    """Return the period in `question`, in the time zone of `now`. Its `times` are empty if there is none."""
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    for pattern in _DATE_PATTERNS:
        if match := pattern.search(question):
            # The parts may not form a date, as in "31 June".
            with suppress(ValueError):
                return ParsedPeriod(_resolve_date(match.groupdict(), today), question)
    if match := _RELATIVE_PATTERN.search(question):
        phrase = match[0].lower()
        unit = next(unit for unit in _UNITS if unit in phrase)
        units_back = int(match["count"] or phrase.startswith(("yesterday", "last")))
        starts = {
            "day": today,
            "week": today - _UNITS["day"] * today.weekday(),
            "month": today.replace(day=1),
            "year": today.replace(month=1, day=1),
        }
        times = _build_range(starts[unit] - _UNITS[unit] * units_back, unit)
        return ParsedPeriod(times, question.replace(match[0], " "))
    return ParsedPeriod(range(0), question)


def _resolve_date(parts: dict[str, str | None], today: datetime) -> range:
    """Return the times of the day, month or year in `parts`. Without a year, use the latest one that is not future."""
    year, month, day = parts.get("year"), parts.get("month"), parts.get("day")
    month_text = (month or "1").lower()
    month_number = int(month_text) if month_text.isdigit() else [n[:3] for n in _MONTH_NAMES].index(month_text[:3]) + 1
    start = today.replace(year=int(year or today.year), month=month_number, day=int(day or 1))
    if not year and start > today:
        start -= _UNITS["year"]
    return _build_range(start, "day" if day else "month" if month else "year")


def _build_range(start: datetime, unit: Unit) -> range:
    return range(to_ms(start), to_ms(start + _UNITS[unit]))
