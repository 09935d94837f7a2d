"""Cursors that consist of an event and a position that is relative to it."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from memory.domain.errors import ConflictError
from memory.storage.reader import Reader

FIRST_PAGE = "0"

LogCursor = Annotated[
    str,
    Field(pattern=r"^(0|[0-9]{1,16}[a-z][0-9]{1,15})$", description="The `next` of the page before."),
    # Other lists have integer cursors that start at 0.
    BeforeValidator(lambda cursor: FIRST_PAGE if cursor in (0, None) else cursor),
]


def format_cursor(reader: Reader, seq: int, kind: str, position: int) -> str:
    """`kind` is one letter, which says what `position` counts."""
    return f"{reader.head.get_version(seq)}{kind}{position}"


def parse_cursor(reader: Reader, cursor: str) -> tuple[int, str, int]:
    """Return the seq, kind and position of a `cursor` other than FIRST_PAGE. Raise ConflictError if its event is not
    in the log.
    """
    kind = cursor.strip("0123456789")
    version, position = map(int, cursor.split(kind))
    seq = reader.head.get_surviving_seq(version)
    if seq > reader.seq or reader.head.get_version(seq) != version:
        raise ConflictError("log_behind", "The log no longer has the event that `cursor` refers to.", seq=reader.seq)
    return seq, kind, position
