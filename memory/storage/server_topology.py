"""Routes a key to its server: a standalone server, the primary that Sentinel reports, or a cluster node."""

import re
import threading
import time
from contextlib import suppress
from itertools import count
from typing import Any

import redis
from falkordb import FalkorDB
from falkordb.cluster import Is_Cluster
from falkordb.sentinel import Is_Sentinel, Sentinel_Master
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import RedisClusterException
from redis.retry import Retry

TOPOLOGY_REFRESH_SECONDS = 1

_connection_numbers = count(1)
_latest_connection = [0]


def get_connection_number() -> int:
    """Return a number that changes whenever this process connects to a server."""
    return _latest_connection[0]


class ServerTopology:
    """Discovers the deployment from the first of `urls` that responds."""

    def __init__(self, urls: list[str], timeout: int) -> None:
        self._cluster: Any = None
        self._replica_counts = dict[str, int]()
        options: dict[str, Any] = {"protocol": 2, "decode_responses": True, "retry": Retry(NoBackoff(), 0)}
        options |= {"socket_timeout": timeout, "socket_connect_timeout": 2, "max_connections": 2000}
        options |= {"redis_connect_func": _count_connection}
        url, seed, self.mode = _connect_first_reachable([re.sub(r"^falkor", "redis", url) for url in urls], options)
        if self.mode == "cluster":
            # For a cluster, `FalkorDB.from_url` drops TLS and the timeouts, and fails without credentials.
            self._cluster = redis.RedisCluster.from_url(url, require_full_coverage=False, **options)
        elif self.mode == "sentinel":
            self._sentinels, self._service_name, self._primary = _connect_sentinels(seed, url, options)
        else:
            self._primary = FalkorDB.from_url(url, **options).connection
        self.is_configuration_hidden = _is_configuration_hidden(self.get_client_for_key(""))
        if self.mode != "standalone":
            threading.Thread(target=self._watch_replicas, name="replicas", daemon=True).start()

    def get_replica_count(self, key: str) -> int:
        """Count every replica that a failover could promote, whether or not it is reachable."""
        if self.mode == "standalone":
            return 0
        primary = self._cluster.get_node_from_key(key).name if self._cluster else self._service_name
        if primary not in self._replica_counts:
            self._refresh_replica_count(primary)
        return self._replica_counts[primary]

    def get_client_for_key(self, key: str) -> Any:
        cluster = self._cluster
        return cluster.get_redis_connection(cluster.get_node_from_key(key)) if cluster else self._primary

    def list_primaries(self) -> list[Any]:
        cluster = self._cluster
        return list(map(cluster.get_redis_connection, cluster.get_primaries())) if cluster else [self._primary]

    def refresh_topology(self) -> None:
        """Reload the cluster's slot map after a failure. A Sentinel connection does this automatically."""
        if self._cluster:
            with suppress(redis.RedisError, RedisClusterException):
                self._cluster.nodes_manager.initialize()

    def _watch_replicas(self) -> None:
        while True:
            time.sleep(TOPOLOGY_REFRESH_SECONDS)
            for primary in list(self._replica_counts):
                # On failure, keep the previous count.
                with suppress(redis.RedisError):
                    self._refresh_replica_count(primary)

    def _refresh_replica_count(self, primary: str) -> None:
        """`primary` is a cluster node's name, or the name of the Sentinels' service."""
        if not self._cluster:
            self._replica_counts[primary] = max(1, len(self._fetch_sentinel_replicas()))
        elif node := self._cluster.get_node(node_name=primary):
            nodes = self._cluster.get_redis_connection(node).cluster("NODES").values()
            [primary_id] = (node["node_id"] for node in nodes if "myself" in node["flags"])
            # A new replica is flagged as one before its `master_id` is known.
            replicas = [node for node in nodes if "slave" in node["flags"] and node["master_id"] in (primary_id, "-")]
            self._replica_counts[primary] = len(replicas)

    def _fetch_sentinel_replicas(self) -> list[Any]:
        for sentinel in self._sentinels.sentinels:
            with suppress(redis.RedisError):
                return list(sentinel.sentinel_slaves(self._service_name))
        raise redis.ConnectionError("No Sentinel is reachable.")


def _count_connection(connection: Any) -> None:
    connection.on_connect()
    _latest_connection[0] = next(_connection_numbers)


def _is_configuration_hidden(server: Any) -> bool:
    try:
        return not server.config_get("appendfsync")
    except redis.ResponseError:
        return True


def _connect_first_reachable(urls: list[str], options: dict[str, Any]) -> tuple[str, Any, str]:
    url, *remaining_urls = urls
    client: Any = redis.Redis.from_url(url, **options)
    try:
        return url, client, "cluster" if Is_Cluster(client) else "sentinel" if Is_Sentinel(client) else "standalone"
    except redis.ConnectionError, redis.TimeoutError:
        if not remaining_urls:
            raise
        return _connect_first_reachable(remaining_urls, options)


def _connect_sentinels(sentinel: Any, url: str, options: dict[str, Any]) -> tuple[Any, str, Any]:
    """Return the Sentinels, the name of their service, and a client of its primary."""
    url_options = parse_url(url)  # type: ignore[no-untyped-call]
    options = options | {
        "username": url_options.get("username"),
        "password": url_options.get("password"),
        "ssl": url.startswith("rediss:"),
        **{name: value for name, value in url_options.items() if name.startswith("ssl_")},
    }
    service_names = list(sentinel.sentinel_masters())
    if len(service_names) != 1:
        raise redis.ConnectionError(f"Sentinel must monitor exactly one primary, not {len(service_names)}.")
    peer_addresses = [(peer["ip"], peer["port"]) for peer in sentinel.sentinel_sentinels(service_names[0])]
    addresses = [(url_options["host"], url_options.get("port", 6379)), *peer_addresses]
    # The package's `Sentinel_Conn` knows only one Sentinel, and gives it neither a timeout nor the `ssl_` options.
    sentinels: Any = redis.Sentinel(addresses, sentinel_kwargs=options | {"socket_timeout": 1}, **options)
    return sentinels, service_names[0], Sentinel_Master(sentinels, service_names[0], options["ssl"])
