"""Locks and throttles between processes, and the declaration of each task's queue."""

from secrets import token_hex

import pytest

from cordonsite.celery import app
from memory import locks


@pytest.fixture
def lock_name(server_url):
    return token_hex(8)


def test_a_lock_excludes_others_until_its_block_raises(lock_name):
    def raise_with_lock():
        with locks.hold_lock(lock_name, 60):
            assert locks.acquire_lock(lock_name, 60) is None
            raise ValueError("expected")

    with pytest.raises(ValueError, match="expected"):
        raise_with_lock()
    assert locks.acquire_lock(lock_name, 60)


@pytest.mark.parametrize("operation", [locks.release_lock, locks.renew_lock])
def test_an_expired_owner_cannot_change_the_next_owners_lock(lock_name, operation):
    client, key = locks.get_redis_client(), locks.format_lock_key(lock_name)
    expired_lock = locks.acquire_lock(lock_name, 10)
    client.delete(key)
    locks.acquire_lock(lock_name, 600)
    operation(expired_lock)
    assert client.ttl(key) > 10


def test_a_clock_setback_extends_a_throttle_by_at_most_its_interval(lock_name):
    client, key = locks.get_redis_client(), locks.format_lock_key(lock_name)
    assert locks.pass_throttle(lock_name, 60)
    client.expire(key, 3600)
    assert not locks.pass_throttle(lock_name, 60)
    assert 0 < client.ttl(key) <= 60


def test_every_task_is_routed_to_a_queue_that_the_worker_serves(settings):
    app.loader.import_default_modules()
    assert {name for name in app.tasks if not name.startswith("celery.")} == set(settings.CELERY_TASK_ROUTES)
    routed_queues = {route["queue"] for route in settings.CELERY_TASK_ROUTES.values()}
    # The worker serves `embeddings` only with a model. The dispatcher selects `urgent-notifications` per delivery.
    assert routed_queues - set(settings.WORKER_QUEUES) == (set() if settings.EMBEDDING_MODEL else {"embeddings"})
    assert set(settings.WORKER_QUEUES) - routed_queues == {"urgent-notifications"}
