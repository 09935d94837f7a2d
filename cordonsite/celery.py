"""The Celery application."""

import json
import os
from contextlib import suppress
from typing import Any

from celery import Celery, Task, signals
from redis import RedisError

from memory.locks import get_redis_client

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cordonsite.settings")

MAX_COMPARED_MESSAGES = 50


class CoalescingTask(Task):  # type: ignore[type-arg]
    """A task that is not enqueued while an identical call is among the newest messages of its queue.

    Every task reads the current state, so the waiting call does the work of both. This bounds a queue that no worker
    serves. Celery's `expires` would not, and it compares the sender's clock with the worker's.
    """

    def apply_async(self, args: Any = None, kwargs: Any = None, *positional: Any, **options: Any) -> Any:
        call = repr((self.name, list(args or ()), kwargs or {}))
        queue = self.app.conf.task_routes[self.name]["queue"]
        # Leave a connection error to the publisher, which retries.
        with suppress(RedisError):
            messages = get_redis_client().lrange(queue, 0, MAX_COMPARED_MESSAGES - 1)
            if any(json.loads(message)["headers"].get("call") == call for message in messages):
                return None
        options["headers"] = options.get("headers", {}) | {"call": call}
        return super().apply_async(args, kwargs, *positional, **options)


app: Celery[Any] = Celery("cordon", task_cls=CoalescingTask)
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


@signals.setup_logging.connect
def _disable_celery_logging(**_: object) -> None:
    """Keep Django's LOGGING: Celery configures no logging if this signal has a receiver."""
