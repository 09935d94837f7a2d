"""The worker process: one Celery consumer and thread pool for each queue in WORKER_QUEUES.

A consumer prefetches for all of its queues together, so with a single consumer one blocked queue would stall the
others.
"""

import os
import signal
from threading import Thread
from typing import Any

from celery import bootsteps
from celery.app.trace import setup_worker_optimizations
from celery.worker import WorkController, state
from django.conf import settings
from kombu.asynchronous import set_event_loop

from cordonsite.celery import app
from memory.services import metrics


class _SelectQueue(bootsteps.StartStopStep):
    """Subscribe a consumer to its own queue. Celery's `queues` option applies to every consumer of the app."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, parent: Any) -> None:
        queue = parent.app.amqp.queues[parent.controller.options["queue_name"]]
        parent.task_consumer = parent.app.amqp.TaskConsumer(
            parent.connection, queues=[queue], on_decode_error=parent.on_decode_error
        )


def run_worker() -> None:
    """Serve every queue until SIGTERM or SIGINT, then wait for the running tasks."""
    os.environ["CELERY_SKIP_CHECKS"] = "1"
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, _request_shutdown)
    app.steps["consumer"].add(_SelectQueue)
    app.loader.init_worker()
    setup_worker_optimizations(app)
    threads = [
        Thread(target=_run_controller, args=[_create_controller(queue_name, thread_count)], name=queue_name)
        for queue_name, thread_count in settings.WORKER_QUEUES.items()
    ]
    Thread(target=metrics.run_metrics_publisher, name="metrics", daemon=True).start()
    # It uses models, which exist only once the loader has set Django up.
    from approvals.notifications.slack.sockets import run_slack_sockets

    Thread(target=run_slack_sockets, name="slack", daemon=True).start()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _create_controller(queue_name: str, thread_count: int) -> WorkController:
    # A controller reuses the global event loop if there is one, and threads cannot share an event loop.
    set_event_loop(None)
    standalone_options: dict[str, Any] = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    return WorkController(app, pool="threads", concurrency=thread_count, queue_name=queue_name, **standalone_options)


def _run_controller(controller: WorkController) -> None:
    try:
        controller.start()
    finally:
        if state.should_stop is None:
            # The consumer has failed. Exit without waiting for other queues' tasks, so that the process is restarted.
            os._exit(1)


def _request_shutdown(*_: object) -> None:
    # Every consumer's event loop polls this exit code.
    state.should_stop = 0  # type: ignore[assignment]


if __name__ == "__main__":
    run_worker()
