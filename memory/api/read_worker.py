"""The main module of a read process. Its argument is the file descriptor of its connection to the web process.

Each (function, args) message gets a (result, error) reply. SIGUSR1 interrupts the read at its next query.
"""

import gc
import os
import pickle
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import django
from django.db import close_old_connections

lazy from memory.api.serialization import to_domain_error
lazy from memory.domain.errors import UnavailableError
lazy from memory.read_budget import ReadInterrupted, use_meter

NICENESS = 5


def serve_reads(connection: Connection[Any, Any]) -> None:
    signals: list[int] = []
    signal.signal(signal.SIGUSR1, lambda number, _: signals.append(number))

    def check_for_interrupt(_: int) -> None:
        # During a read, the connection becomes readable only if the web process exits.
        if signals or connection.poll():
            raise ReadInterrupted

    while True:
        request = connection.recv_bytes()
        signals.clear()
        try:
            function, args = pickle.loads(request)
            with use_meter(check_for_interrupt):
                connection.send((function(*args), None))
        except ReadInterrupted:
            connection.send((None, UnavailableError("This read was interrupted. It is safe to send it again.")))
        except Exception as error:
            connection.send((None, to_domain_error(error)))
        finally:
            close_old_connections()


if __name__ == "__main__":
    os.nice(NICENESS)
    # Reads allocate many objects, and almost no cycles.
    gc.set_threshold(100_000)
    django.setup()
    with suppress(EOFError, ConnectionError):
        serve_reads(Connection(int(sys.argv[1])))
