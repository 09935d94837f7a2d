"""Sends the outbox's entries in order. An entry is removed only after a response, and the server ignores duplicates."""

import asyncio
import logging
import math
from contextlib import closing, suppress
from datetime import datetime
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from cordon_client.errors import CordonError, Refused, Unreachable, build_error
from cordon_client.outbox import Outbox, OutboxEntry
from cordon_client.responses import Me, Receipt
from cordon_client.transport import MAX_BACKOFF_SECONDS, HttpTransport, generate_backoff_delays, retry_with_backoff

REPORTS_PATH = "/reports"
MAX_BATCH_REPORTS = 250
# Small enough to upload over a slow connection before the request times out.
MAX_BATCH_BYTES = 128 * 1024
_INVALID_BODY_STATUSES = (413, 422)

logger = logging.getLogger("cordon_client")

Response = dict[str, Any] | Refused


def _format_owner(me: Me) -> str:
    return f"{me.name} of {me.tenant}"


class AsyncQueued:
    """A report that is stored on disk, and will be sent whether or not `wait` is called."""

    def __init__(self, sender: "Sender", entry: OutboxEntry) -> None:
        self._sender, self.entry = sender, entry
        self.response: Response | None = None

    async def wait(self, timeout: float = math.inf) -> Receipt:
        """Return the receipt. Raise Unreachable after `timeout` seconds, and Refused if the report is malformed."""
        if self.response is None:
            await self._sender.deliver(self.entry.row_id, timeout)
        if isinstance(self.response, Refused):
            raise self.response
        return msgspec.convert(self.response, Receipt)


class Sender:
    """Drains an outbox. `other_outboxes` maps token fingerprints to files. Those of this agent's earlier tokens are
    sent first.
    """

    def __init__(self, transport: HttpTransport, outbox: Outbox, other_outboxes: dict[str, Path]) -> None:
        self._transport, self._outbox, self._other_outboxes = transport, outbox, other_outboxes
        self._waiters: WeakValueDictionary[int, AsyncQueued] = WeakValueDictionary()
        self._send_lock, self._entry_added = asyncio.Lock(), asyncio.Event()
        self._is_owner_checked = False

    def enqueue(self, path: str, body: bytes) -> AsyncQueued:
        queued = AsyncQueued(self, self._outbox.add(path, body))
        self._waiters[queued.entry.row_id] = queued
        self._entry_added.set()
        return queued

    async def deliver(self, last_id: int, timeout: float) -> None:
        """Send the entries up to `last_id`, with retries. Raise Unreachable with the last cause after `timeout`
        seconds.
        """
        cause: Unreachable | str = "the request timed out"

        async def try_drain() -> None:
            nonlocal cause
            try:
                await self.drain(last_id)
            except Unreachable as error:
                cause = error
                raise

        with suppress(TimeoutError):
            async with asyncio.timeout(timeout if math.isfinite(timeout) else None):
                return await retry_with_backoff(try_drain)
        raise Unreachable(f"Not yet delivered, and kept in {self._outbox.path}: {cause}")

    async def drain(self, last_id: int | None = None) -> None:
        """Send the entries up to `last_id` (default: all), without retries."""
        last_id = last_id or self._outbox.get_last_id()
        if self._other_outboxes:
            async with self._send_lock:
                await self._drain_earlier_outboxes()
        while (first_entries := self._list_unacknowledged(1)) and first_entries[0].row_id <= last_id:
            async with self._send_lock:
                if entries := self._build_next_batch():
                    await self._check_owner()
                    await self._send(entries)

    async def run(self) -> None:
        """Send in the background, until cancelled."""
        delays, is_failing = generate_backoff_delays(), False
        while True:
            self._entry_added.clear()
            try:
                await self.drain()
            except CordonError as error:
                if not is_failing:
                    logger.warning("Reports are being kept in %s. %s", self._outbox.path, error)
                is_failing = True
                await asyncio.sleep(next(delays) if isinstance(error, Unreachable) else MAX_BACKOFF_SECONDS)
            else:
                delays, is_failing = generate_backoff_delays(), False
                await self._entry_added.wait()

    async def _drain_earlier_outboxes(self) -> None:
        """Send the outboxes of this agent's earlier tokens. Ask the server for those, because an agent's name can recur
        on another server.
        """
        if not self._other_outboxes:
            return
        owner = _format_owner(await self._transport.call("/me", Me))
        try:
            for fingerprint in (await self._transport.call("/me/tokens", dict[str, list[str]]))["fingerprints"]:
                if path := self._other_outboxes.get(fingerprint):
                    with closing(Outbox(path, fingerprint)) as outbox:
                        logger.warning(
                            "Sending %d writes that another token of %s left in %s.", len(outbox), owner, path
                        )
                        await Sender(self._transport, outbox, {}).drain()
                    del self._other_outboxes[fingerprint]
        except Refused as error:
            logger.warning("The writes that other tokens of %s left cannot be sent. %s", owner, error)
        for fingerprint, path in self._other_outboxes.items():
            with closing(Outbox(path, fingerprint)) as outbox:
                if outbox.get_owner() == owner:
                    logger.warning(
                        "%s holds unsent writes of %s. If they are for this server, pass it as `outbox`.", path, owner
                    )
        self._other_outboxes = {}

    def _list_unacknowledged(self, count: int) -> list[OutboxEntry]:
        """Return the first `count` entries with no response here, including those that another process has sent and
        removed.

        Resending such an entry fetches its response.
        """
        stored_entries = self._outbox.list_oldest(count)
        removed_ids = takewhile(lambda row_id: not stored_entries or row_id < stored_entries[0].row_id, self._waiters)
        return [*(queued.entry for row_id in removed_ids if (queued := self._waiters.get(row_id))), *stored_entries][
            :count
        ]

    def _build_next_batch(self) -> list[OutboxEntry]:
        entries = self._list_unacknowledged(MAX_BATCH_REPORTS)
        sizes = accumulate(len(entry.body) if entry.path == REPORTS_PATH else math.inf for entry in entries)
        return entries[: max(1, sum(size <= MAX_BATCH_BYTES for size in sizes))]

    async def _check_owner(self) -> None:
        if not self._is_owner_checked:
            current_agent = _format_owner(await self._transport.call("/me", Me))
            if (owner := self._outbox.claim_ownership(current_agent)) != current_agent:
                detail = f"{self._outbox.path} is the outbox of {owner}, so {current_agent} must not send from it."
                error = build_error({"status": 409, "code": "wrong_outbox", "detail": detail})
                # Reject this token's entries, or the file's owner would later send them under its own name.
                self._record_responses([(entry, error) for entry in self._outbox.list_for_current_token()])
                raise error
            self._is_owner_checked = True

    async def _send(self, entries: list[OutboxEntry]) -> None:
        try:
            responses = await self._post_entries(entries)
        except Refused as error:
            if error.status in _INVALID_BODY_STATUSES and entries[1:]:
                middle = len(entries) // 2
                await self._send(entries[:middle])
                await self._send(entries[middle:])
                return
            # A wrong token or URL can be corrected, so keep the entries queued.
            if error.status == 401 or (entries[0].path == REPORTS_PATH and error.status not in _INVALID_BODY_STATUSES):
                raise
            responses = [error]
        self._record_responses(list(zip(entries, responses, strict=True)))

    async def _post_entries(self, entries: list[OutboxEntry]) -> list[Response]:
        if not entries[1:]:
            return [await self._transport.call(entries[0].path, dict[str, Any], entries[0].body)]
        body = b'{"reports":[%s]}' % b",".join(entry.body for entry in entries)
        results = (await self._transport.call(f"{REPORTS_PATH}/batch", dict[str, list[dict[str, Any]]], body))[
            "results"
        ]
        return [build_error(result["error"]) if "error" in result else result for result in results]

    def _record_responses(self, completed: list[tuple[OutboxEntry, Response]]) -> None:
        # A release that is rejected as `fenced` is not an error: the lease has already ended.
        rejections = [
            (entry, response)
            for entry, response in completed
            if isinstance(response, Refused) and response.code != "fenced"
        ]
        server_times = [
            datetime.fromisoformat(response["at"]).timestamp()
            for _, response in completed
            if isinstance(response, dict) and response.get("duplicate") is False
        ]
        problems = [(entry, error.problem) for entry, error in rejections]
        self._outbox.remove_entries([entry for entry, _ in completed], problems, max(server_times, default=None))
        for _, error in rejections:
            logger.warning("Cordon refused a write, which is kept in %s. %s", self._outbox.path, error)
        for entry, response in completed:
            if queued := self._waiters.pop(entry.row_id, None):
                queued.response = response
