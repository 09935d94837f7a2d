"""Defers full garbage collections, each of which holds the GIL for a time proportional to the number of objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

_THRESHOLD_INCREMENT = 1_000_000

_lock = Lock()


@contextmanager
def defer_full_collections() -> Iterator[None]:
    """Collect only the young generations during a block that loads many records. Blocks may overlap."""
    _adjust_full_threshold(_THRESHOLD_INCREMENT)
    try:
        yield
    finally:
        _adjust_full_threshold(-_THRESHOLD_INCREMENT)


def _adjust_full_threshold(difference: int) -> None:
    with _lock:
        young_threshold, middle_threshold, full_threshold = gc.get_threshold()
        gc.set_threshold(young_threshold, middle_threshold, full_threshold + difference)
