"""A queue of unacknowledged writes, in a SQLite file that several processes may share."""

import json
import sqlite3
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_state_path

_MAX_SCHEMA_ATTEMPTS = 20
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS owner (only INTEGER PRIMARY KEY, name TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS waiting (n INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT, body BLOB, token TEXT);
    CREATE TABLE IF NOT EXISTS clock (only INTEGER PRIMARY KEY, latest REAL NOT NULL);
    CREATE TABLE IF NOT EXISTS refused (n INTEGER PRIMARY KEY, body BLOB NOT NULL, problem TEXT NOT NULL);
"""


class OutboxEntry(NamedTuple):
    row_id: int
    path: str
    body: bytes


def get_default_path(token: str) -> Path:
    """Return a path that depends only on `token`, so that it is unchanged when the server's URL changes."""
    return user_state_path("cordon") / f"outbox-{compute_fingerprint(token)}.sqlite3"


def find_unsent_outboxes(current_path: Path) -> dict[str, Path]:
    """Return the other tokens' default outboxes that hold unsent writes, by the fingerprint of the token."""
    paths = {}
    for path in user_state_path("cordon").glob("outbox-*.sqlite3"):
        # A file that cannot be read must not stop this client from sending.
        with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=30)) as database:
            if path != current_path and database.execute("SELECT 1 FROM waiting LIMIT 1").fetchone():
                paths[path.stem.removeprefix("outbox-")] = path
    return paths


def compute_fingerprint(token: str) -> str:
    return sha256(token.encode()).hexdigest()[:16]


def _create_schema(database: sqlite3.Connection) -> None:
    # If several processes switch a new file to WAL mode at once, SQLite returns SQLITE_BUSY without waiting.
    for remaining_attempts in reversed(range(_MAX_SCHEMA_ATTEMPTS)):
        try:
            database.executescript(_SCHEMA)
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or not remaining_attempts:
                raise
        time.sleep(0.05)


class Outbox:
    def __init__(self, path: Path, token_fingerprint: str) -> None:
        self.path, self._token_fingerprint = path, token_fingerprint
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        self._db = sqlite3.connect(path, timeout=30, check_same_thread=False)
        _create_schema(self._db)

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM waiting").fetchone()[0])

    def claim_ownership(self, claimant: str) -> str:
        """Make `claimant` the file's owner if it has none, and return the owner."""
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO owner VALUES (1, ?)", [claimant])
        return self.get_owner() or claimant

    def get_owner(self) -> str | None:
        return next((str(name) for [name] in self._db.execute("SELECT name FROM owner").fetchall()), None)

    def get_timestamp(self) -> datetime:
        """Return a non-decreasing current time, so that a new report outranks an old one if the clock is set back."""
        latest = self._db.execute("SELECT coalesce(max(latest), 0) FROM clock").fetchone()[0]
        return datetime.fromtimestamp(max(latest, time.time()), UTC)

    def add(self, path: str, body: bytes) -> OutboxEntry:
        with self._db:
            self._db.execute("REPLACE INTO clock VALUES (1, ?)", [self.get_timestamp().timestamp()])
            cursor = self._db.execute(
                "INSERT INTO waiting VALUES (NULL, ?, ?, ?)", [path, body, self._token_fingerprint]
            )
        assert cursor.lastrowid
        return OutboxEntry(cursor.lastrowid, path, body)

    def list_oldest(self, count: int) -> list[OutboxEntry]:
        return self._select_entries("ORDER BY n LIMIT ?", count)

    def list_for_current_token(self) -> list[OutboxEntry]:
        """Return the entries that were queued with this token."""
        return self._select_entries("WHERE token = ?", self._token_fingerprint)

    def get_last_id(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(n), 0) FROM waiting").fetchone()[0])

    def remove_entries(
        self,
        entries: list[OutboxEntry],
        rejections: list[tuple[OutboxEntry, dict[str, Any]]],
        server_time: float | None,
    ) -> None:
        """Remove `entries` and store `rejections`. `server_time` is the latest time that any sent report can take
        effect at.
        """
        with self._db:
            rejected_rows = [(entry.row_id, entry.body, json.dumps(problem)) for entry, problem in rejections]
            self._db.executemany("INSERT OR IGNORE INTO refused VALUES (?, ?, ?)", rejected_rows)
            self._db.executemany("DELETE FROM waiting WHERE n = ?", [[entry.row_id] for entry in entries])
            if server_time is not None and not self.get_last_id():
                # Otherwise a clock that was once far ahead would set the timestamp of every later report.
                self._db.execute("UPDATE clock SET latest = min(latest, ?)", [server_time])

    def list_rejected(self) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        rows = self._db.execute("SELECT body, problem FROM refused ORDER BY n")
        return [(json.loads(body), json.loads(problem)) for body, problem in rows]

    def _select_entries(self, clause: str, argument: object) -> list[OutboxEntry]:
        return [
            OutboxEntry(*row) for row in self._db.execute(f"SELECT n, path, body FROM waiting {clause}", [argument])
        ]

    def close(self) -> None:
        self._db.close()
