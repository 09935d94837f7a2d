"""Meters the cost of a request's queries, so that an expensive or abandoned read can be stopped between two of them.

A cost is the length of the reply, plus a fixed amount for each query and each row. Decoding and presenting a cost of
25,000 takes about a millisecond.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

QUERY_COST = 5000
ROW_COST = 200

_meter = ContextVar[Callable[[int], None] | None]("meter", default=None)


class ReadInterrupted(BaseException):
    """Stops a read. It is not an Exception, so that no handler can cache or return a partial result."""


@contextmanager
def use_meter(meter: Callable[[int], None] | None) -> Iterator[None]:
    """Call `meter` with the cost of each query in the block. It may raise ReadInterrupted."""
    reset_token = _meter.set(meter)
    try:
        yield
    finally:
        _meter.reset(reset_token)


def limit_cost(max_cost: int) -> AbstractContextManager[None]:
    """Raise ReadInterrupted in the block once its queries have cost more than `max_cost`."""
    remaining_cost = max_cost

    def deduct_cost(cost: int) -> None:
        nonlocal remaining_cost
        remaining_cost -= cost
        if remaining_cost < 0:
            raise ReadInterrupted

    return use_meter(deduct_cost)


@contextmanager
def suspend_meter() -> Iterator[None]:
    """Exempt the block from metering. For work that later requests reuse, such as filling a cache."""
    with use_meter(None):
        yield


def charge_query(rows: Sequence[Sequence[object]]) -> None:
    if meter := _meter.get():
        text_length = sum(len(cell) for row in rows for cell in row if isinstance(cell, str))
        meter(QUERY_COST + ROW_COST * len(rows) + text_length)
