"""Claiming a task from the work queue."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cordon_client.errors import Fenced
from cordon_client.lease import AsyncLease
from cordon_client.responses import Belief, TaskClaim
from cordon_client.sender import Sender
from cordon_client.serialization import encode_body
from cordon_client.transport import MAX_POLL_SECONDS, HttpTransport, retry_with_backoff

if TYPE_CHECKING:
    from cordon_client.client import AsyncCordon


class AsyncTask(AsyncLease):
    """The lease on a claimed task. `beliefs` are the task's beliefs at the time of the claim."""

    def __init__(
        self, cordon: "AsyncCordon", claim: TaskClaim, holder: str, on_fenced: Callable[[Fenced], object] | None
    ) -> None:
        super().__init__(cordon, {"subject": claim.subject, "epoch": claim.epoch, "holder": holder}, on_fenced)
        self.beliefs: list[Belief] = claim.beliefs


async def poll_for_task(
    transport: HttpTransport, sender: Sender, where: dict[str, Any], wait: float, retry_seconds: float
) -> TaskClaim:
    """Claim a task, waiting up to `wait` seconds for one. The result's `subject` is None if there is none."""
    deadline = time.monotonic() + wait

    async def post_claim() -> TaskClaim:
        await sender.drain()
        poll_seconds = min(max(0, deadline - time.monotonic()), MAX_POLL_SECONDS)
        body = encode_body({"where": where, "wait": poll_seconds})
        return await transport.call("/tasks/claim", TaskClaim, body, poll_seconds)

    while True:
        claim = await retry_with_backoff(post_claim, max(deadline - time.monotonic(), retry_seconds))
        if claim.subject or time.monotonic() >= deadline:
            return claim
