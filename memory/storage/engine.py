"""Graph queries, and administration of the FalkorDB server."""

import time
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

import msgspec
import redis

from memory import read_budget
from memory.domain.errors import UnavailableError
from memory.domain.records import SINGLETON_KEY, Head
from memory.storage import connection, job_schedule, metrics
from memory.storage.connection import TIMEOUT_SECONDS, execute_command

LARGE_QUERY_LENGTH = 2_000_000
"""A query with at least this many characters gets a 30 times longer timeout, because a retry would only delay it."""

CHUNK_POLL_SECONDS = 0.05
STALLED_COMMIT_SECONDS = 2

_REQUIRED_CONFIG = {
    "RESULTSET_SIZE": -1,
    "TIMEOUT": 0,
    "TIMEOUT_DEFAULT": 0,
    "TIMEOUT_MAX": 0,
    "appendonly": "yes",
    "appendfsync": "always",
    "maxmemory-policy": "noeviction",
}

type Parameters = Mapping[str, object]


def build_concat_expression(*expressions: str, separator: str = " ") -> str:
    """Return a Cypher expression that joins `expressions` with `separator`.

    Never concatenate with +: FalkorDB 4.16 overflows its buffer when the left operand or the result is 512 bytes long.
    """
    return f"string.join([{', '.join(f'toString({expression})' for expression in expressions)}], '{separator}')"


MATCH_HEAD = f"MATCH (h:Head {{key: '{SINGLETON_KEY}'}})"
_HEAD_FIELDS = build_concat_expression(
    "h.doc",
    "timestamp()",
    "h.turn",
    "h.turn_until",
    "h.made",
    "h.settings_stamp",
    "coalesce(h.inbox_stamp, 0)",
    "h.steps_left",
    "coalesce(h.previous, 'null')",
    separator=",",
)
_READ_HEAD = f"{MATCH_HEAD} WITH {_HEAD_FIELDS} AS doc"
_decode_head = msgspec.json.Decoder(tuple[Head, int, int, int, int, int, int, int, Head | None]).decode


def format_hash_tag(graph: str) -> str:
    """Return the Redis Cluster hash tag that puts a key in the same slot as `graph`, which RENAME requires."""
    return f"{{{graph}}}"


def rewrite_aof() -> bool:
    """Rewrite every primary's append-only file, and return whether that succeeded. A hosted server may forbid it."""

    def wait_for_rewrite() -> list[dict[str, Any]]:
        while True:
            states = connection.execute_on_primaries("INFO", "persistence")
            if not any(state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"] for state in states):
                return states
            time.sleep(0.02)

    try:
        # A rewrite that is already in progress may include deleted data, so wait for it and start another.
        wait_for_rewrite()
        connection.execute_on_primaries("BGREWRITEAOF")
        return all(state["aof_last_bgrewrite_status"] == "ok" for state in wait_for_rewrite())
    except redis.ResponseError:
        return False


@contextmanager
def rewrite_aof_on_error() -> Iterator[None]:
    """If a write in the block fails, rewrite the append-only file so that no part of that write is replayed."""
    try:
        yield
    except redis.ResponseError:
        with suppress(UnavailableError):
            rewrite_aof()
        raise


def list_unsafe_settings() -> list[str]:
    """Describe each server setting that could truncate or abort a query, or lose an acknowledged write."""
    configs = list(map(dict, connection.execute_on_primaries("GRAPH.CONFIG", "GET", "*")))
    with suppress(redis.ResponseError):
        configs += connection.execute_on_primaries("CONFIG GET", "appendfsync")
    # A host that hides its configuration still reports these in INFO. Each write then waits for WAITAOF.
    for state in connection.execute_on_primaries("INFO"):
        appendonly = {0: "no", 1: "yes"}.get(state.get("aof_enabled"), "hidden")
        configs.append({"appendonly": appendonly, "maxmemory-policy": state.get("maxmemory_policy", "hidden")})
    mismatches = (
        (name, config[name])
        for config in configs
        for name in _REQUIRED_CONFIG
        if config.get(name, _REQUIRED_CONFIG[name]) != _REQUIRED_CONFIG[name]
    )
    problems = [f"{name} is {value} and must be {_REQUIRED_CONFIG[name]}" for name, value in dict.fromkeys(mismatches)]
    if not any("appendfsync" in config for config in configs):
        try:
            connection.execute_on_primaries("WAITAOF", "0", "0", "1")
        except redis.ResponseError:
            problems.append("it hides appendfsync and refuses WAITAOF, so no write can be confirmed on its disk")
    return problems


def format_query(query: str, parameters: Parameters | None) -> str:
    # Cypher parses JSON lists, integers and strings, except for \u escapes. Those never occur, because each string here
    # is a digest, a name or itself JSON. This is much faster than the FalkorDB client's encoder.
    header = " ".join(f"{name}={msgspec.json.encode(value).decode()}" for name, value in (parameters or {}).items())
    return f"CYPHER {header} {query}" if header else query


_read_timeout = ContextVar[float]("read_timeout", default=TIMEOUT_SECONDS)


@contextmanager
def use_short_read_timeout() -> Iterator[None]:
    """Make reads fail fast on a tenant whose chunked commit is in progress. For jobs that loop over many tenants."""
    reset_token = _read_timeout.set(CHUNK_POLL_SECONDS)
    try:
        yield
    finally:
        _read_timeout.reset(reset_token)


def encode_chunk(query: str, parameters: Parameters) -> str:
    """Encode a statement as a chunk. It is compressed because storing the chunks also blocks the server."""
    return b64encode(zlib.compress(format_query(query, parameters).encode(), level=1)).decode()


class ReadResult(NamedTuple):
    """The result of one atomic read: the head, the server's clock, the write lock's ticket (0 if free) and each query's
    rows.

    `instance_id` changes when a rebuild, restore or redaction replaces the graph. `settings_stamp` changes whenever the
    policy or the aliases do, and `inbox_stamp` whenever an approval or an alert does. `is_commit_pending` means
    that `head` is from before a chunked commit, of which the rows may include a part.
    """

    head: Head
    clock: int
    lock_ticket: int
    instance_id: int
    settings_stamp: int
    inbox_stamp: int
    docs_by_query: list[list[str]]
    is_commit_pending: bool


class DerivedNames(NamedTuple):
    """The names of the graphs that hold a tenant's recall indexes."""

    words: str
    vectors: str


class Graph:
    """A handle to the FalkorDB graph called `name`."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def derived_names(self) -> DerivedNames:
        return DerivedNames(*(f"{kind}:{format_hash_tag(self.name)}" for kind in DerivedNames._fields))

    def read(
        self, queries: Sequence[str] = (), parameters: Parameters | None = None, *, can_rewind: bool = False
    ) -> ReadResult:
        """Run `queries` as one query. Each must bind a string to `doc`.

        During a chunked commit, wait for its chunks, unless the caller `can_rewind` those that have been applied.
        """
        query = " UNION ALL ".join(
            f"{subquery} RETURN {index} AS part, doc" for index, subquery in enumerate([_READ_HEAD, *queries])
        )
        docs_by_query: list[list[str]] = [[] for _ in range(len(queries) + 1)]
        for index, doc in self.query_rows(query, parameters):
            docs_by_query[index].append(doc)
        if not docs_by_query[0]:
            raise connection.GraphMissingError
        head, clock, lock_ticket, lock_expires_at, instance_id, settings_stamp, inbox_stamp, chunk_count, previous = (
            _decode_head(f"[{docs_by_query[0][0]}]")
        )
        # Background jobs wait even then, so that they finish a commit whose process has died.
        is_background_job = _read_timeout.get() == CHUNK_POLL_SECONDS
        previous_head = previous if can_rewind else None
        if chunk_count and queries and (is_background_job or not previous_head):
            self._wait_for_chunks()
            return self.read(queries, parameters, can_rewind=can_rewind)
        return ReadResult(
            previous_head or head,
            clock,
            lock_ticket if lock_expires_at > clock else 0,
            instance_id,
            settings_stamp,
            inbox_stamp,
            docs_by_query[1:],
            previous_head is not None,
        )

    def query_rows(self, query: str, parameters: Parameters | None = None) -> list[list[Any]]:
        return self._run_query("GRAPH.RO_QUERY", query, parameters, None, False)

    def write(
        self,
        query: str,
        parameters: Parameters | None = None,
        while_waiting: Callable[[], None] | None = None,
        *,
        confirm: bool = True,
    ) -> list[list[Any]]:
        """Run a write query. It must not be able to fail: FalkorDB 4.16 can corrupt its files during a rollback."""
        with rewrite_aof_on_error():
            return self._run_query("GRAPH.QUERY", query, parameters, while_waiting, confirm)

    def apply_pending_chunks(self) -> None:
        """Finish a chunked commit. Any process may call this at any time: each chunk's guard passes only once."""
        while rows := self.query_rows(f"{MATCH_HEAD} WHERE h.steps_left > 0 RETURN h.hash, h.steps[-h.steps_left]"):
            [[head_hash, chunk]] = rows
            # A staged chunk is stored as the expression that reads it, which is not valid Base64.
            if chunk.startswith("h."):
                query = f"{MATCH_HEAD} WHERE h.hash = $hash AND h.steps_left > 0 RETURN {chunk}"
                if not (rows := self.query_rows(query, {"hash": head_hash})):
                    continue
                [[chunk]] = rows
            # A replica that has the commit also has its chunks. Skip confirmation, so that the commit can be finished
            # while a replica is down.
            self.write(zlib.decompress(b64decode(chunk)).decode(), confirm=False)

    def exists(self) -> bool:
        return bool(execute_command("EXISTS", self.name))

    def has_head(self) -> bool:
        """Return whether the graph is initialized. A write that arrives just after a deletion creates a graph with no
        head.
        """
        return self.exists() and bool(self.query_rows(f"{MATCH_HEAD} RETURN 1"))

    def delete(self) -> None:
        """Delete the graph, and the graphs that were derived from it."""
        for name in (self.name, *self.derived_names):
            if Graph(name).exists():
                execute_command("GRAPH.DELETE", name)

    def _wait_for_chunks(self) -> None:
        """Wait while the committer makes progress, because chunks are large to send. Apply them here if it stalls."""
        started_at = progressed_at = time.monotonic()
        previous_progress = None
        while progress := self.query_rows(f"{MATCH_HEAD} WHERE h.steps_left > 0 RETURN h.hash, h.steps_left"):
            now = time.monotonic()
            if progress != previous_progress:
                previous_progress, progressed_at = progress, now
            if now - progressed_at > STALLED_COMMIT_SECONDS:
                self.apply_pending_chunks()
            elif progressed_at - started_at > _read_timeout.get():
                raise UnavailableError("A large change to this tenant is being stored. It is safe to send this again.")
            time.sleep(CHUNK_POLL_SECONDS)

    def _run_query(
        self,
        command_name: str,
        query: str,
        parameters: Parameters | None,
        while_waiting: Callable[[], None] | None,
        confirm: bool,
    ) -> list[list[Any]]:
        query, sent_at = format_query(query, parameters), time.perf_counter()
        try:
            reply = connection.execute_query(
                command_name,
                self.name,
                query,
                TIMEOUT_SECONDS * (1 if len(query) < LARGE_QUERY_LENGTH else 30),
                while_waiting,
                confirm,
            )
        except connection.GraphMissingError:
            # Schedule the worker, which restores the graph.
            job_schedule.mark_tenant_active(self.name)
            raise
        # The last statistic in a reply ends with "… 0.25 milliseconds".
        metrics.record_query_duration(
            command_name == "GRAPH.QUERY", float(reply[-1][-1].split()[-2]) / 1000, time.perf_counter() - sent_at
        )
        rows = list(reply[1]) if len(reply) == 3 else []
        if command_name == "GRAPH.RO_QUERY":
            read_budget.charge_query(rows)
        return rows
