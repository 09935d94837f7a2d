"""Reports the embedded database's progress while it loads its files."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from django.conf import settings
from redis import Redis, RedisError

REPORT_INTERVAL_SECONDS = 2


@contextmanager
def report_load_progress(print_message: Callable[[str], None]) -> Iterator[None]:
    """Call `print_message` every REPORT_INTERVAL_SECONDS until the block exits."""
    stop_event = Event()
    thread = Thread(target=_report_until_stopped, args=[print_message, stop_event], name="load-progress")
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def _report_until_stopped(print_message: Callable[[str], None], stop_event: Event) -> None:
    started_at, progress = time.monotonic(), ""
    with Redis.from_url(settings.FALKORDB_URL, socket_timeout=0.2, retry=None) as client:
        while not stop_event.wait(REPORT_INTERVAL_SECONDS):
            # The server does not reply while it builds a graph's indexes, so the previous figure is repeated.
            with suppress(RedisError):
                if (state := client.info("persistence"))["loading"]:
                    progress = (
                        f", {state['loading_loaded_perc']:.0f}% of {state['loading_total_bytes'] / 1e6:,.0f} MB read"
                    )
            print_message(f"Loading the database: {time.monotonic() - started_at:.0f} s{progress} ...")
