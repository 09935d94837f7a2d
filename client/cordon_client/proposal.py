"""A proposed action that awaits a person's decision."""

import math
import time
from functools import partial
from urllib.parse import quote

from cordon_client.responses import Approval
from cordon_client.serialization import encode_body
from cordon_client.transport import MAX_POLL_SECONDS, HttpTransport, retry_with_backoff


class AsyncProposal:
    def __init__(self, transport: HttpTransport, approval_id: str, retry_seconds: float = 0) -> None:
        self._transport, self.id, self._retry_seconds = transport, approval_id, retry_seconds

    async def withdraw(self, reason: str | None = None) -> Approval:
        """Void the proposal, even if it is approved. Raise Refused with the code `used` if it has been executed."""
        path, body = f"/approvals/{quote(self.id)}/withdraw", encode_body({"reason": reason})
        return await retry_with_backoff(partial(self._transport.call, path, Approval, body), self._retry_seconds)

    async def wait(self, timeout: float = math.inf) -> Approval:
        """Wait for the decision, retrying through outages.

        After `timeout` seconds, return the pending approval or, if it cannot be read, raise Unreachable.
        """
        deadline = time.monotonic() + timeout
        while True:
            remaining_seconds = max(0, deadline - time.monotonic())
            fetch_approval = partial(
                self._transport.call,
                f"/approvals/{quote(self.id)}",
                Approval,
                wait=min(remaining_seconds, MAX_POLL_SECONDS),
            )
            approval = await retry_with_backoff(fetch_approval, remaining_seconds)
            if approval.status != "pending" or time.monotonic() >= deadline:
                return approval
