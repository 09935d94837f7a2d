"""A blocking wait that Ctrl-C ends on any thread."""

import sys
import threading
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

CHECK_INTERVAL_SECONDS = 0.1


def wait_for_result(future: Future[T]) -> T:
    """Return the result of `future`. Raise KeyboardInterrupt if the main thread starts to handle one.

    Python raises it only in the main thread. Frameworks run tools in a thread pool, which the main thread then joins,
    so without this check the process would hang, and would run the tool if it were approved later.
    """
    earlier_interrupt = _get_main_thread_interrupt()
    while True:
        is_done = bool(wait([future], CHECK_INTERVAL_SECONDS).done) or future.cancelled()
        if _get_main_thread_interrupt() not in (None, earlier_interrupt):
            raise KeyboardInterrupt
        if is_done:
            return future.result()


def _get_main_thread_interrupt() -> KeyboardInterrupt | None:
    handled: Any = sys._current_exceptions().get(threading.main_thread().ident or 0)
    # Python 3.11 returns the tuple of `sys.exc_info`.
    error = handled[1] if isinstance(handled, tuple) else handled
    return error if isinstance(error, KeyboardInterrupt) else None
