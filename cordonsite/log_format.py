"""Format each log record as one line of JSON, without tokens or user text.

Exception messages and libraries' log arguments may contain either, so only exception types and stack frames are logged.
"""

import logging
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

# Loggers whose arguments are safe to interpolate. `py` is Python's warnings, which describe code.
_TRUSTED_LOGGERS = {"cordonsite", "exercises", "approvals", "memory", "py"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "logger": record.name,
            "message": _format_message(record),
        }
        if route := getattr(getattr(getattr(record, "request", None), "resolver_match", None), "route", None):
            line["route"] = route
        if record.exc_info:
            line["errors"] = list(_describe_exception_chain(record.exc_info[1]))
        return msgspec.json.encode(line).decode()


def _format_message(record: logging.LogRecord) -> str:
    if record.name.partition(".")[0] in _TRUSTED_LOGGERS:
        return record.getMessage()
    # Django's security loggers put request data in the message itself. The logger name gives the cause.
    return "A request was refused." if record.name.startswith("django.security") else str(record.msg)


def _describe_exception_chain(error: BaseException | None) -> Iterator[dict[str, object]]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        frames = [
            f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)
        ]
        yield {"type": f"{type(error).__module__}.{type(error).__qualname__}", "stack": frames}
        error = error.__cause__ or error.__context__
