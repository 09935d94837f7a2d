"""Start a Cordon instance with `up`, and inspect its database, memory use and archive."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import redis

from tests.support.api_client import ApiClient
from tests.support.instance import CordonInstance, wait_until

# Rate limiting still runs, but with limits that a single benchmark token cannot reach.
RATE_LIMITS = {"CORDON_TOKEN_RATE": "1e6", "CORDON_TENANT_RATE": "1e6"}


@contextmanager
def start_server(**environment: str) -> Iterator[CordonInstance]:
    with (
        tempfile.TemporaryDirectory() as directory,
        CordonInstance(Path(directory), "--no-demo", **RATE_LIMITS, **environment) as instance,
    ):
        yield instance


def get_engine_socket(instance: CordonInstance) -> str:
    return str(instance.directory / "data" / "engine.sock")


def connect_database(instance: CordonInstance) -> redis.Redis:
    return redis.Redis(
        unix_socket_path=get_engine_socket(instance), socket_timeout=600, decode_responses=True, protocol=2
    )


def get_resident_mb(pid: int) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024


def list_child_pids(pid: int) -> list[int]:
    return list(map(int, subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False).stdout.split()))


def wait_until_indexed(reader: ApiClient) -> None:
    """Wait until recall covers every fact, by meaning too if there is an embedding model."""
    while reader.get_json("/recall", q="test")["warnings"]:
        time.sleep(1)


def wait_until_archived(instance: CordonInstance, reader: ApiClient, slug: str) -> None:
    """Wait until the latest event is archived, so that archiving does not overlap the next measurement."""
    segment_pattern = f"{slug}.*/*-{reader.get_json('/me')['seq']:012}-????????.jsonl"
    wait_until(lambda: any((instance.directory / "data" / "archive").glob(segment_pattern)), 600)
