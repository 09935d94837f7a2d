"""The HTTP protocol of a gated tool call: submit, wait, consume the approval, and withdraw or report the outcome."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import httpx

from cordon_client.errors import CordonError, Denied, Unreachable
from cordon_client.proposal import AsyncProposal
from cordon_client.responses import Approval, ToolCallAnswer
from cordon_client.sender import Sender
from cordon_client.serialization import encode_body, truncate_note
from cordon_client.transport import HttpTransport, retry_with_backoff

_ABANDONED_REASON = "The request was withdrawn."
_UNSENT_REQUEST_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class PendingApproval(CordonError):
    """A call that was submitted with `wait=False` needs a person's decision."""

    def __init__(self, approval: str) -> None:
        super().__init__(approval)
        self.approval = approval


@dataclass
class ToolCallChannel:
    """The parts of a client that its tool calls share. `loop` is set if the client runs on a background thread."""

    transport: HttpTransport
    sender: Sender
    enqueue: Callable[[str, dict[str, Any]], object]
    retry_seconds: float
    loop: asyncio.AbstractEventLoop | None = None
    waiting_calls: set["ToolCall"] = field(default_factory=set)

    async def abandon_waiting_calls(self) -> None:
        await asyncio.gather(*(call.abandon("The client was closed.") for call in self.waiting_calls))


class ToolCall:
    """One call. Its coroutines run on the client's event loop. With a `call_id`, a later process can resume it."""

    def __init__(
        self, channel: ToolCallChannel, tool: str, args: dict[str, Any], subject: str | None, call_id: str | None
    ) -> None:
        self._channel, self.tool, self.args = channel, tool, args
        self._body = encode_body({"id": call_id or uuid4().hex, "tool": tool, "args": args, "subject": subject})
        # Whether no earlier process can have consumed this call's approval.
        self._is_known_unused = call_id is None
        self._has_lost_response = False
        self._pending_approval: str | None = None
        self._consumed_approval: str | None = None
        self._request_task: asyncio.Task[ToolCallAnswer] | None = None
        self._poll_task: asyncio.Task[Approval] | None = None
        self._abandon_task: asyncio.Task[None] | None = None

    @property
    def is_abandoned(self) -> bool:
        return self._abandon_task is not None

    async def authorize(self, timeout: float, wait: bool) -> dict[str, Any]:
        """Return the approved arguments, or raise Denied. After any error but PendingApproval, call `abandon`."""
        self._channel.waiting_calls.add(self)
        try:
            answer = await self._wait_for_decision(timeout, wait)
        except PendingApproval:
            self._channel.waiting_calls.discard(self)
            raise
        except Denied:
            raise
        except Unreachable as error:
            raise Denied(self.tool, f"Cordon, which must allow it, is unreachable. {error}") from error
        except CordonError as error:
            raise Denied(self.tool, f"Cordon refused the request. {error}") from error
        if answer.decision != "allow" or answer.args is None:
            raise Denied(self.tool, answer.reason, answer.approval, answer.rule)
        if not self._consumed_approval:
            reason = "The same call was allowed earlier and may already have run. Check its effect before repeating it."
            raise Denied(self.tool, reason, answer.approval, answer.rule)
        self._channel.waiting_calls.discard(self)
        return answer.args

    async def report_outcome(self, failure: str | None) -> None:
        """Queue the outcome: `failed` with the note `failure`, or `succeeded` if it is None."""
        body = {"result": "succeeded"} if failure is None else {"result": "failed", "note": truncate_note(failure)}
        self._channel.enqueue(f"/approvals/{self._consumed_approval}/outcome", body)

    async def abandon(self, reason: str) -> None:
        """Withdraw the call or, if its approval is consumed, report that the tool did not run."""
        self._abandon_task = self._abandon_task or asyncio.create_task(self._release_approval(reason))
        await asyncio.shield(self._abandon_task)

    async def _wait_for_decision(self, timeout: float, wait: bool) -> ToolCallAnswer:
        # Poll the approval instead of passing `wait` to POST /tool-calls. A poll consumes nothing, so the approval
        # remains usable if this process is killed.
        deadline = time.monotonic() + timeout
        while (answer := await retry_with_backoff(self._submit, self._channel.retry_seconds)).decision == "pending":
            if wait:
                if await self._poll_approval(answer.approval, deadline - time.monotonic()):
                    continue
            elif time.time() - answer.at.timestamp() < timeout:
                raise PendingApproval(answer.approval)
            reason = f"Nobody decided within the timeout of {timeout:g} seconds, so the request was withdrawn."
            raise Denied(self.tool, reason, answer.approval, answer.rule)
        return answer

    async def _poll_approval(self, approval: str, timeout: float) -> bool:
        """Return whether `approval` was decided within `timeout` seconds. Raise Denied if the call is abandoned."""
        self._poll_task = asyncio.create_task(AsyncProposal(self._channel.transport, approval).wait(timeout))
        try:
            await asyncio.wait([self._poll_task])
        finally:
            self._poll_task.cancel()
        if self.is_abandoned:
            raise Denied(self.tool, _ABANDONED_REASON, approval)
        return self._poll_task.result().status != "pending"

    async def _submit(self) -> ToolCallAnswer:
        # Rules can read beliefs, so send the queued reports first.
        await self._channel.sender.drain()
        if not self.is_abandoned:
            # Shield the request: `abandon` needs its response to identify the approval.
            self._request_task = asyncio.create_task(self._post_call())
            answer = await asyncio.shield(self._request_task)
            if not self.is_abandoned:
                return answer
        raise Denied(self.tool, _ABANDONED_REASON)

    async def _post_call(self) -> ToolCallAnswer:
        try:
            answer = await self._channel.transport.call("/tool-calls", ToolCallAnswer, self._body)
        except Unreachable as error:
            self._has_lost_response |= not isinstance(error.__cause__, _UNSENT_REQUEST_ERRORS)
            raise
        self._pending_approval = answer.approval if answer.decision == "pending" else None
        if answer.decision == "pending":
            self._is_known_unused, self._has_lost_response = True, False
        elif answer.decision == "allow" and (
            not answer.duplicate or (self._has_lost_response and self._is_known_unused)
        ):
            self._consumed_approval = answer.approval
        return answer

    async def _release_approval(self, reason: str) -> None:
        if self._poll_task:
            self._poll_task.cancel()
        with suppress(CordonError):
            if self._request_task:
                await self._request_task
        if self._consumed_approval:
            await self.report_outcome(f"The tool did not run. {reason}")
        elif self._pending_approval:
            self._channel.enqueue(f"/approvals/{self._pending_approval}/withdraw", {"reason": truncate_note(reason)})
        if self._consumed_approval or self._pending_approval:
            with suppress(CordonError):
                await self._channel.sender.drain()
        self._channel.waiting_calls.discard(self)
