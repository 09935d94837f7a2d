"""Expiring locks and throttles between processes. They are in the Redis server of the cache and the task queues."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from django.conf import settings
from redis import Redis
from redis.exceptions import LockNotOwnedError
from redis.lock import Lock


@cache
def get_redis_client() -> Redis:
    return Redis.from_url(settings.REDIS_URL)


def format_lock_key(name: str) -> str:
    return f"cordon:lock:{name}"


def acquire_lock(name: str, ttl_seconds: float, wait_seconds: float = 0) -> Lock | None:
    """Return the lock `name`, or None if it is still taken after `wait_seconds`. It expires after `ttl_seconds`."""
    client, key, ttl_ms = get_redis_client(), format_lock_key(name), int(ttl_seconds * 1000)
    # Redis stores an expiry as a wall-clock time, so a longer TTL means that its clock has been set back.
    if client.pttl(key) > ttl_ms:
        client.pexpire(key, ttl_ms)
    lock = Lock(client, key, timeout=ttl_seconds, sleep=0.05, blocking_timeout=wait_seconds)
    return lock if lock.acquire() else None


def renew_lock(lock: Lock) -> None:
    """Reset the TTL of `lock`, unless it has expired. Its owner may continue: all locked work tolerates an overlap."""
    with suppress(LockNotOwnedError):
        lock.reacquire()


def release_lock(lock: Lock) -> None:
    with suppress(LockNotOwnedError):
        lock.release()


@contextmanager
def hold_lock(name: str, ttl_seconds: float, wait_seconds: float = 0) -> Iterator[Lock | None]:
    """Yield the result of `acquire_lock`, and release the lock when the block exits."""
    lock = acquire_lock(name, ttl_seconds, wait_seconds)
    try:
        yield lock
    finally:
        if lock:
            release_lock(lock)


def pass_throttle(name: str, interval_seconds: float) -> bool:
    """Return True at most once in `interval_seconds` for each `name`. A throttle is a lock that is left to expire."""
    return acquire_lock(name, interval_seconds) is not None


def reset_throttle(name: str) -> None:
    get_redis_client().delete(format_lock_key(name))
