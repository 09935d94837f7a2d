"""Parse values that people enter in forms and spreadsheets."""

import re
from typing import Any

from memory.domain.predicate_policy import PredicatePolicy
from memory.domain.values import Value
from memory.services.formatting import format_value

_PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_GROUPED_NUMBER = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<group>[., '’])\d{3}(?:(?P=group)\d{3})*(?P<fraction>(?!(?P=group))[.,]\d+)?"
)
_LOSSLESS_NUMBER = re.compile(
    r"[-\u2212]?(?:(?:0|[1-9]\d{0,14})(?:[.,]\d+)?|[1-9]\d{0,2}([., ])\d{3}(?:\1\d{3}){0,2}(?!\1)[.,]\d+)"
)
_BOOLEANS = dict.fromkeys(("yes", "true", "y", "1"), True) | dict.fromkeys(("no", "false", "n", "0"), False)
_TYPE_DESCRIPTIONS = {"integer": "a whole number", "number": "a number", "boolean": "yes or no"}


def split_values(rule: PredicatePolicy, text: str) -> list[str]:
    """Return the non-blank values in `text`. Semicolons separate them if the predicate `rule` is many-valued."""
    return list(filter(None, map(str.strip, text.split(";") if rule.many else [text])))


def parse_value(rule: PredicatePolicy, text: str, decimal_mark: str | None = None) -> Value:
    """Parse `text` as a value of the predicate `rule`. Raise ValueError with a user-facing message."""
    value = rule.normalize_value(Value.from_data(text)) if rule.type != "json" or rule.aliases else None
    if value is None or (rule.type == "json" and value.data == text):
        value = rule.normalize_value(Value.from_data(_coerce_text(rule, text, decimal_mark)))
    if value is None:
        expected = f"one of {', '.join(rule.choices)}" if rule.choices else _TYPE_DESCRIPTIONS.get(rule.type, "a name")
        limits = "".join(
            f" {word} {bound:,.10g}" for word, bound in (("from", rule.min), ("up to", rule.max)) if bound is not None
        )
        raise ValueError(f"“{format_value(text, 60)}” is not {expected}{limits}")
    return value


def parse_number(text: str, decimal_mark: str | None = None) -> float | None:
    """Parse `text` as a number, or return None. Ambiguous text such as 1,234 requires `decimal_mark`."""
    text = re.sub(r"[\u00a0\u202f]", " ", text).replace("\u2212", "-")
    grouped, plain = _GROUPED_NUMBER.fullmatch(text), _PLAIN_NUMBER.fullmatch(text)
    if decimal_mark is None and is_ambiguous_number(text):
        raise ValueError(f"“{text}” could have a decimal mark or a thousands mark: write it another way")
    if grouped and not (plain and grouped["group"] == decimal_mark):
        text = text.replace(grouped["group"], "")
    elif not plain:
        return None
    if text.isdecimal():
        return int(text)
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else number


def is_ambiguous_number(text: str) -> bool:
    """Return whether the point or comma of `text` could be a decimal mark or a thousands separator, as in 1,234."""
    return bool(_GROUPED_NUMBER.fullmatch(text) and _PLAIN_NUMBER.fullmatch(text))


def list_decimal_marks(text: str, *, is_integer: bool) -> list[str]:
    """Return the decimal marks under which `text` is a number or, with `is_integer`, a whole number."""
    grouped, marks = _GROUPED_NUMBER.fullmatch(text), []
    for mark, other_mark in (".,", ",."):
        is_grouped = grouped and grouped["group"] != mark and (grouped["fraction"] or mark).startswith(mark)
        is_plain = _PLAIN_NUMBER.fullmatch(text) and other_mark not in text
        if (is_grouped or is_plain) and not (is_integer and isinstance(parse_number(text, mark), float)):
            marks.append(mark)
    return marks


def _coerce_text(rule: PredicatePolicy, text: str, decimal_mark: str | None) -> Any:
    if rule.type == "boolean":
        return _BOOLEANS.get(text.casefold())
    # For the `json` type, text such as 007 or +358401234567 stays a string.
    if rule.type in ("integer", "number") or (rule.type == "json" and _LOSSLESS_NUMBER.fullmatch(text)):
        return parse_number(text, decimal_mark)
    return text
