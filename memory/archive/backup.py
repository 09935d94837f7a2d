"""Online backup of the accounts database, every log and the generated secret key."""

import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction

from memory.accounts import signing_keys
from memory.archive import disk, log_shipping
from memory.archive.segment_store import BLOCK_SIZE, SegmentStore
from memory.domain.errors import TooManyRequestsError
from memory.storage.engine import Graph
from memory.storage.shadow_graph import detect_replacement

MAX_ATTEMPTS = 5


def write_backup(directory: Path) -> dict[str, int]:
    """Fill `directory` as a data directory with no `graph/`, and return the seq of each log by tenant."""
    signing_keys.register_local_keys()
    # Copy the accounts first, so that no cursor in them is ahead of the logs, and every tenant in them gets a log.
    _copy_accounts(directory)
    generated_key = settings.DATA_DIR / "secret-key"
    if generated_key.exists():
        disk.write_atomically(directory / generated_key.name, [generated_key.read_bytes()])
    storage = disk.SyncedStorage(directory / "archive")
    return {
        caller.tenant: _copy_log(SegmentStore(caller.graph, storage)) for caller in log_shipping.list_system_callers()
    }


def _copy_accounts(directory: Path) -> None:
    if connection.vendor == "sqlite":
        with closing(sqlite3.connect(path := directory / "accounts.sqlite3")) as target:
            connection.ensure_connection()
            connection.connection.backup(target)
    else:
        path = directory / "accounts.json"
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            excluded = ["contenttypes", "auth.permission", "sessions"]
            call_command("dumpdata", exclude=excluded, natural_foreign=True, output=path, verbosity=0)
    disk.sync_path(path)
    disk.sync_path(directory)


def _copy_log(store: SegmentStore) -> int:
    graph = Graph(store.graph)
    for attempt in count(1):
        try:
            with detect_replacement(graph):
                end_seq = graph.read().head.seq
                for first_seq in range(1, end_seq + 1, BLOCK_SIZE):
                    store.copy_events(first_seq, end_seq)
            break
        except TooManyRequestsError:
            if attempt == MAX_ATTEMPTS:
                raise
            store.clear()
    return end_seq
