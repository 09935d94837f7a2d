"""Export worker metrics through `/metrics`. Workers serve no HTTP, so they publish snapshots to the database."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import prometheus_client
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from memory.domain.errors import UnavailableError
from memory.storage import connection

PUBLISH_SECONDS = 5
MAX_AGE_MS = 60_000

_KEY = "cordon:worker-metrics"


class _Snapshot(msgspec.Struct):
    """One worker's metrics. `samples` maps a metric name to its (name, labels, value) samples."""

    at: int
    samples: dict[str, list[tuple[str, dict[str, str], float]]]


def run_metrics_publisher() -> None:
    worker = f"{socket.gethostname()}:{os.getpid()}"
    while True:
        samples = {
            metric.name: [sample[:3] for sample in metric.samples]
            for metric in prometheus_client.REGISTRY.collect()
            if metric.name.startswith("cordon_")
        }
        with suppress(UnavailableError):
            connection.execute_command(
                "HSET", _KEY, worker, msgspec.json.encode(_Snapshot(connection.get_server_time(), samples)).decode()
            )
            _read_snapshots()
        time.sleep(PUBLISH_SECONDS)


def render_metrics() -> bytes:
    """Return this process's metrics, and each live worker's with a `worker` label."""
    return prometheus_client.generate_latest(_MergingCollector())


class _MergingCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        snapshots: dict[str, _Snapshot] = {}
        with suppress(UnavailableError):
            snapshots = _read_snapshots()
        for metric in prometheus_client.REGISTRY.collect():
            for worker, snapshot in snapshots.items():
                for name, labels, value in snapshot.samples.get(metric.name, ()):
                    metric.add_sample(name, labels | {"worker": worker}, value)
            yield metric


def _read_snapshots() -> dict[str, _Snapshot]:
    """Return snapshots by worker, and delete those more than MAX_AGE_MS from the current time."""
    stored, now = connection.execute_command("HGETALL", _KEY), connection.get_server_time()
    snapshots = {worker: msgspec.json.decode(text, type=_Snapshot) for worker, text in stored.items()}
    for worker in [worker for worker, snapshot in snapshots.items() if abs(now - snapshot.at) > MAX_AGE_MS]:
        connection.execute_command("HDEL", _KEY, worker)
        del snapshots[worker]
    return snapshots
