"""The connection to FalkorDB. Nothing here retries, because only the caller knows whether a write is idempotent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import falkordb
import redis
from django.conf import settings
from redis import exceptions

from memory.domain.errors import UnavailableError
from memory.storage import disk_space
from memory.storage.server_topology import ServerTopology

TIMEOUT_SECONDS = 20

_OUTAGE_ERRORS = (
    *(redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.OutOfMemoryError),
    *(exceptions.AskError, exceptions.ClusterDownError, exceptions.TryAgainError, exceptions.RedisClusterException),
)
_TRANSIENT_ERROR_MESSAGES = {
    "MISCONF": "The database cannot write to its disk. It is safe to send this again.",
    "Max pending queries": "The database is too busy. It is safe to send this again.",
    "NOREPLICAS": "The database has too few replicas. It is safe to send this again.",
    "UNBLOCKED": "The database has changed its primary. It is safe to send this again.",
}


class GraphMissingError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("This tenant's graph is missing from the database.")


def execute_command(*arguments: str | int, key: str | None = None) -> Any:
    """Run a Redis command on the server that holds `key`, which defaults to `arguments[1]`."""
    with _use_topology() as topology:
        return topology.get_client_for_key(key or str(arguments[1] if arguments[1:] else "")).execute_command(
            *arguments
        )


def execute_transaction(key: str, *commands: Sequence[str | int]) -> list[Any]:
    """Run `commands`, which must all use `key`, in MULTI/EXEC. Never pass graph queries: a transaction bypasses their
    queue.
    """
    with _use_topology() as topology, topology.get_client_for_key(key).pipeline() as transaction:
        for arguments in commands:
            transaction.execute_command(*arguments)
        return list(transaction.execute())


def get_server_time() -> int:
    """Return the Redis server's time in milliseconds."""
    seconds, microseconds = execute_command("TIME")
    return int(seconds * 1000 + microseconds // 1000)


def execute_on_primaries(*arguments: str) -> list[Any]:
    with _use_topology() as topology:
        # `FalkorDB.list_graphs` and its configuration methods fail on a cluster, so address each node.
        return [server.execute_command(*arguments) for server in topology.list_primaries()]


@contextmanager
def use_graph_client(graph: str) -> Iterator[falkordb.Graph]:
    """Yield the `falkordb` package's client for `graph`. Its writes do not wait for confirmation."""
    with _use_topology() as topology:
        yield falkordb.Graph(topology.get_client_for_key(graph), graph)


def execute_query(
    command_name: str, graph: str, query: str, timeout: int, while_waiting: Callable[[], None] | None, confirm: bool
) -> Any:
    """Run `query` on `graph`, and call `while_waiting` before reading the reply. If `confirm`, wait until it is
    durable.
    """
    with _use_topology(timeout) as topology:
        # `falkordb.Graph.query` can neither work while it waits nor send WAIT on the same connection.
        pool = topology.get_client_for_key(graph).connection_pool
        connection = pool.get_connection()
        try:
            connection.send_command(command_name, graph, query)
            if while_waiting:
                while_waiting()
            reply = connection.read_response()
            # WAIT and WAITAOF cover only writes on the same connection.
            if confirm and (replica_count := _get_replica_count(topology, graph)):
                connection.send_command("WAIT", replica_count, timeout * 100)
                if connection.read_response() < replica_count:
                    raise UnavailableError(
                        "A replica of the database has not confirmed this. It is safe to send it again."
                    )
            if confirm and topology.is_configuration_hidden:
                connection.send_command("WAITAOF", 1, 0, timeout * 500)
                if not connection.read_response()[0]:
                    raise UnavailableError("The database has not synced this to its disk. It is safe to send it again.")
            return reply
        except BaseException:
            # Otherwise the connection's next user could receive this reply.
            connection.disconnect()
            raise
        finally:
            pool.release(connection)


def needs_confirmation(graph: str) -> bool:
    """Return whether a write that is already readable may not be durable yet."""
    with _use_topology() as topology:
        return _get_replica_count(topology, graph) > 0 or topology.is_configuration_hidden


def is_accepting_writes() -> bool:
    """Return False while the embedded server's writes are disabled for lack of disk space."""
    return (
        settings.ENGINE_SOCKET is None
        or execute_command("ACL", "DRYRUN", "default", "GRAPH.QUERY", "graph", "") == "OK"
    )


def is_standalone() -> bool:
    with _use_topology() as topology:
        return topology.mode == "standalone"


def _get_replica_count(topology: ServerTopology, graph: str) -> int:
    return int(topology.get_replica_count(graph) if settings.FALKORDB_REPLICAS is None else settings.FALKORDB_REPLICAS)


@cache
def _get_topology(urls: str, timeout: int) -> ServerTopology:
    return ServerTopology(urls.split(), timeout)


@contextmanager
def _use_topology(timeout: int = TIMEOUT_SECONDS) -> Iterator[ServerTopology]:
    """Yield the server topology, and convert transient Redis errors in the block to UnavailableError."""
    topology = None
    try:
        yield (topology := _get_topology(settings.FALKORDB_URL, timeout))
    except _OUTAGE_ERRORS as error:
        if topology:
            topology.refresh_topology()
        if disk_space.get_shortfall_bytes():
            raise UnavailableError(f"The database cannot be reached. {disk_space.describe_shortage()}") from error
        raise UnavailableError from error
    except redis.ResponseError as error:
        if isinstance(error, exceptions.NoPermissionError) and settings.ENGINE_SOCKET:
            raise UnavailableError(f"{disk_space.describe_shortage()} It is safe to send this again.") from error
        if "empty key" in str(error):
            raise GraphMissingError from error
        for prefix, detail in _TRANSIENT_ERROR_MESSAGES.items():
            if str(error).startswith(prefix):
                raise UnavailableError(detail) from error
        raise
