"""A lease on a subject, and the heartbeat that detects when it ends."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from cordon_client.errors import Fenced, Refused, Unreachable
from cordon_client.responses import Approval, Execution, LeaseTerms, Page
from cordon_client.sender import AsyncQueued
from cordon_client.serialization import Claims, FactReference, encode_body
from cordon_client.transport import HttpTransport

if TYPE_CHECKING:
    from cordon_client.client import AsyncCordon

POLL_INTERVAL_SECONDS = 2

logger = logging.getLogger("cordon_client")


class AsyncLease:
    """A granted lease. `fenced` is None until the lease is known to have ended, and then holds the reason."""

    def __init__(
        self, cordon: "AsyncCordon", lease_response: dict[str, Any], on_fenced: Callable[[Fenced], object] | None
    ) -> None:
        self.subject: str = lease_response["subject"]
        self.holder: str = lease_response["holder"]
        self.epoch: int = lease_response["epoch"]
        self.fenced: Fenced | None = None
        self._cordon, self._on_fenced = cordon, on_fenced

    def check(self) -> None:
        """Raise Fenced if the lease has ended. This makes no request, so call it before each step of the work."""
        if self.fenced:
            raise self.fenced

    async def report(
        self,
        claims: Claims = (),
        *,
        derived_from: Sequence[FactReference] = (),
        note: str | None = None,
        source: str | None = None,
        observed_at: datetime | None = None,
        id: str | None = None,
    ) -> AsyncQueued:
        """Report with this lease's epoch. Do so even when fenced: it overwrites nothing, and a person sees it."""
        return await self._cordon.report(
            self.subject,
            claims,
            derived_from=derived_from,
            note=note,
            source=source,
            observed_at=observed_at,
            id=id,
            epoch=self.epoch,
        )

    async def check_in(self, rest_until: datetime | None = None) -> None:
        """Record that a person has responded. Under `on_silence = "ask"`, automatic check-ins do not count."""
        request_id = uuid4().hex if rest_until else None
        await self._post("/leases/check-in", subject=self.subject, rest_until=rest_until, id=request_id)

    @asynccontextmanager
    async def execute(self, approval: Approval) -> AsyncIterator[Execution]:
        """Consume `approval`, and perform its action inside the block. On exit, report success, or failure if the block
        raises.

        If the block is interrupted or cancelled, the outcome becomes unknown, and a person is notified.
        """
        path = f"/approvals/{approval.id}"
        response = await self._post(f"{path}/execute", id=uuid4().hex, action=approval.action)
        try:
            yield Execution(approval.action, response["grant"], response["facts"])
        except Exception as error:
            # Send only the exception's type, because its message may contain a secret.
            await self._cordon.post_later(f"{path}/outcome", result="failed", note=type(error).__name__)
            raise
        await self._cordon.post_later(f"{path}/outcome", result="succeeded")

    async def run_heartbeat(self, transport: HttpTransport, terms: LeaseTerms) -> None:
        """Check in periodically and poll the lease, until fenced or cancelled. Polling is a read, so it appends no
        event.
        """
        # Use the wall clock, which, unlike the monotonic clock, advances while the machine is suspended.
        confirmed_at, check_in_interval = None, terms.amber_seconds / 3
        started_at = time.time()
        while not self.fenced:
            attempted_at = time.time()
            try:
                async with asyncio.timeout(max(check_in_interval, POLL_INTERVAL_SECONDS)):
                    if (
                        confirmed_at is None
                        or attempted_at - confirmed_at >= check_in_interval
                        or not await self._is_active(transport)
                    ):
                        heartbeat_body = encode_body({"subject": self.subject, "epoch": self.epoch, "automatic": True})
                        await transport.call("/leases/check-in", dict[str, Any], heartbeat_body)
                        confirmed_at = attempted_at
            except Refused as error:
                self._mark_fenced(error.problem)
            except (Unreachable, TimeoutError):
                if terms.on_silence == "expire" and time.time() - (confirmed_at or started_at) >= terms.red_seconds:
                    self._mark_fenced({"detail": "The lease has expired: Cordon was unreachable for `red_seconds`."})
            await asyncio.sleep(min(check_in_interval, POLL_INTERVAL_SECONDS))

    def mark_released(self) -> None:
        self.fenced = self.fenced or Fenced({"status": 409, "code": "fenced", "detail": "The lease has been released."})

    async def _is_active(self, transport: HttpTransport) -> bool:
        active_leases = await transport.call("/leases", Page[dict[str, Any]], subject=self.subject, holder=self.holder)
        return any(lease["epoch"] == self.epoch for lease in active_leases.items)

    async def _post(self, path: str, **body: Any) -> Any:
        try:
            return await self._cordon.post(path, epoch=self.epoch, **body)
        except Fenced as error:
            self._mark_fenced(error.problem)
            raise

    def _mark_fenced(self, problem: dict[str, Any]) -> None:
        if self.fenced:
            return
        self.fenced = Fenced(problem | {"status": 409, "code": "fenced"})
        if self._on_fenced:
            asyncio.get_running_loop().call_soon(self._on_fenced, self.fenced)
        else:
            logger.warning("The lease on %s has ended. %s", self.subject, problem["detail"])
