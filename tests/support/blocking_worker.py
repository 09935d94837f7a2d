"""The production worker with one more task, which occupies a thread until the test releases it."""

import time

import redis
from django.conf import settings

from cordonsite.celery import app
from cordonsite.worker import run_worker


@app.task(name="block_thread")
def block_thread(queue, index):
    with redis.Redis.from_url(settings.REDIS_URL) as client:
        client.hincrby("test:started", queue)
        while not client.exists("test:released"):
            time.sleep(0.2)
        client.hincrby("test:finished", queue)


if __name__ == "__main__":
    run_worker()
