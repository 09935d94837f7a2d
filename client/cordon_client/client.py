"""The async client, which the blocking client wraps."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar
from urllib.parse import quote
from uuid import uuid4

import msgspec

from cordon_client.decorator import GateClient
from cordon_client.errors import CordonError, Fenced, Refused, Unreachable, describe_error
from cordon_client.graph import BeliefChange, Follow, SubjectMatch, SubjectMatchPage, serialize_steps
from cordon_client.lease import AsyncLease
from cordon_client.outbox import Outbox, compute_fingerprint, find_unsent_outboxes, get_default_path
from cordon_client.proposal import AsyncProposal
from cordon_client.responses import (
    Belief,
    Event,
    Me,
    Memory,
    Page,
    Playbook,
    PlaybookDraft,
    RecalledItem,
    RecallResponse,
)
from cordon_client.sender import REPORTS_PATH, AsyncQueued, Sender
from cordon_client.serialization import (
    Claims,
    FactReference,
    encode_body,
    get_fact_ids,
    serialize_claims,
    truncate_note,
)
from cordon_client.task import AsyncTask, poll_for_task
from cordon_client.tool_call import ToolCallChannel
from cordon_client.transport import MAX_POLL_SECONDS, HttpTransport, retry_with_backoff

if TYPE_CHECKING:
    from cordon_client.blocking import Cordon

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8000"
PAGE_SIZE = 1000

logger = logging.getLogger("cordon_client")


class AsyncCordon(GateClient):
    """The async client. Use it in `async with`. `url` and `token` default to CORDON_URL and CORDON_TOKEN.

    A call that needs a response first sends the queued writes, and is retried for `patience` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        outbox: str | Path | None = None,
        patience: float = 10,
    ) -> None:
        token = (token or os.environ.get("CORDON_TOKEN", "")).strip()
        if not token:
            raise ValueError("`token` is required: pass it, or set CORDON_TOKEN")
        self._transport = HttpTransport(url or os.environ.get("CORDON_URL") or DEFAULT_URL, token, patience)
        self._outbox = Outbox(
            Path(outbox).expanduser() if outbox else get_default_path(token), compute_fingerprint(token)
        )
        self._sender = Sender(self._transport, self._outbox, find_unsent_outboxes(self._outbox.path))
        self._sender_task: asyncio.Task[None] | None = None
        self._leased_subjects: set[str] = set()
        self.url, self.patience = self._transport.url, patience
        self._channel = ToolCallChannel(self._transport, self._sender, self._enqueue, patience)
        self._token = token
        self._blocking_client: Cordon | None = None
        self._blocking_client_lock = Lock()

    async def __aenter__(self) -> Self:
        self._start_sender()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Send the queued writes if the server is reachable. The rest are sent when this outbox is next opened."""
        try:
            if self._blocking_client:
                await asyncio.to_thread(self._blocking_client.close)
            await self._channel.abandon_waiting_calls()
            await self._sender.drain()
        except CordonError as error:
            logger.warning("%d writes are kept in %s for next time. %s", len(self._outbox), self._outbox.path, error)
        finally:
            if self._sender_task:
                self._sender_task.cancel()
                await asyncio.wait([self._sender_task])
            await self._transport.close()
            self._outbox.close()

    def _get_channel(self, is_blocking: bool) -> ToolCallChannel:
        if not is_blocking:
            return self._channel
        # A synchronous function may block this client's event loop, so it needs a client on another thread.
        from cordon_client.blocking import Cordon

        with self._blocking_client_lock:
            if self._blocking_client is None:
                self._blocking_client = Cordon(self.url, self._token, outbox=self._outbox.path, patience=self.patience)
        return self._blocking_client._get_channel(is_blocking)

    # Queued writes

    async def report(
        self,
        subject: str,
        claims: Claims = (),
        *,
        derived_from: Sequence[FactReference] = (),
        note: str | None = None,
        source: str | None = None,
        observed_at: datetime | None = None,
        id: str | None = None,
        epoch: int | None = None,
    ) -> AsyncQueued:
        """Queue a report, and return once it is on disk. `claims` maps predicates to values, or lists Claims."""
        if id and not observed_at:
            raise ValueError("`id` requires `observed_at`, or a repeat would get a new time and not be a duplicate")
        body = {
            "id": id or uuid4().hex,
            "subject": subject,
            "claims": serialize_claims(claims, derived_from),
            "note": note,
            "source": source,
            "observed_at": observed_at or self._outbox.get_timestamp(),
            "epoch": epoch,
        }
        return self._enqueue(REPORTS_PATH, body)

    async def post_later(self, path: str, /, **body: Any) -> None:
        """Queue a POST of `body` to `path`. The request must be idempotent."""
        self._enqueue(path, body)

    async def flush(self, timeout: float = float("inf")) -> None:
        """Wait until the server has responded to every queued write, or raise Unreachable after `timeout` seconds."""
        await self._sender.deliver(self._outbox.get_last_id(), timeout)

    async def queued(self) -> int:
        """Return the number of writes in the outbox."""
        return len(self._outbox)

    async def refused(self) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """Return the body and the problem details of each queued write that the server rejected."""
        return self._outbox.list_rejected()

    # Leases, tasks and proposals

    @asynccontextmanager
    async def lease(
        self,
        subject: str,
        *,
        role: Literal["lead", "support"] = "lead",
        on_fenced: Callable[[Fenced], object] | None = None,
        reopen: bool = False,
    ) -> AsyncIterator[AsyncLease]:
        """Hold a lease on `subject` during the block, or raise Held. The release is queued after the lease's reports.

        A finished subject raises Finished, unless `reopen` is true.
        """
        if subject in self._leased_subjects:
            raise CordonError(f"This client already holds a lease on {subject}. Leases cannot be nested.")
        async with AsyncExitStack() as exit_stack:
            self._leased_subjects.add(subject)
            exit_stack.callback(self._leased_subjects.discard, subject)
            terms = (await self.me()).lease_terms
            acquire_task = asyncio.create_task(self.post("/leases", subject=subject, role=role, reopen=reopen or None))
            exit_stack.push_async_callback(self._release, acquire_task)
            # Shield the request: if it were cancelled, the lease could be granted and never released.
            lease = AsyncLease(self, await asyncio.shield(acquire_task), on_fenced)
            exit_stack.callback(lease.mark_released)
            exit_stack.callback(asyncio.create_task(lease.run_heartbeat(self._transport, terms)).cancel)
            yield lease

    async def _release(self, acquire_task: asyncio.Task[dict[str, Any]]) -> None:
        with suppress(CordonError):
            lease_response = await acquire_task
            self._enqueue("/leases/release", {"subject": lease_response["subject"], "epoch": lease_response["epoch"]})
            await self._sender.drain()

    @asynccontextmanager
    async def claim_task(
        self,
        where: Mapping[str, Any] | None = None,
        *,
        wait: float = 0,
        on_fenced: Callable[[Fenced], object] | None = None,
    ) -> AsyncIterator[AsyncTask | None]:
        """Lease the best open task whose beliefs match `where`, or yield None if there is none within `wait` seconds.

        A normal exit finishes the task, or raises Fenced if the lease was lost. An exception releases the task.
        """
        me, where = await self.me(), dict(where or {})
        claim = await poll_for_task(self._transport, self._sender, where, wait, self.patience)
        if claim.subject is None:
            yield None
            return
        task = AsyncTask(self, claim, me.name, on_fenced)
        lease_fields = {"subject": task.subject, "epoch": task.epoch}
        try:
            with ExitStack() as exit_stack:
                self._leased_subjects.add(task.subject)
                exit_stack.callback(self._leased_subjects.discard, task.subject)
                exit_stack.callback(asyncio.create_task(task.run_heartbeat(self._transport, me.lease_terms)).cancel)
                yield task
        except BaseException as error:
            self._enqueue("/leases/release", lease_fields | {"note": truncate_note(describe_error(error))})
            with suppress(CordonError):
                await self._sender.drain()
            raise
        else:
            await self._finish_task(task, self._enqueue("/tasks/finish", lease_fields | {"where": where}))
        finally:
            task.mark_released()

    async def _finish_task(self, task: AsyncTask, queued_finish: AsyncQueued) -> None:
        try:
            await self._sender.deliver(queued_finish.entry.row_id, max(self.patience, 1))
        except Unreachable as error:
            task.check()
            logger.warning("The task %s will be finished when Cordon is reachable. %s", task.subject, error)
        if isinstance(queued_finish.response, Refused):
            raise queued_finish.response

    async def propose(
        self,
        subject: str,
        action: dict[str, Any],
        *,
        based_on: Sequence[FactReference] = (),
        claims: Claims = (),
        retracts: Sequence[FactReference] = (),
        note: str | None = None,
        id: str | None = None,
        executor: str | None = None,
    ) -> AsyncProposal:
        """Request a person's approval of `action`. A repeat with the same `id` and content is the same proposal.

        `executor` names the only agent that may execute it.
        """
        response = await self.post(
            "/proposals",
            id=id or uuid4().hex,
            subject=subject,
            action=action,
            based_on=get_fact_ids(based_on),
            claims=serialize_claims(claims),
            retracts=get_fact_ids(retracts),
            note=note,
            executor=executor,
        )
        return self.proposal(response["approval"])

    def proposal(self, id: str) -> AsyncProposal:
        """Return a handle to the existing proposal `id`, which another process may have created."""
        return AsyncProposal(self._transport, id, self.patience)

    async def fetch_evidence(self, approval_id: str) -> bytes:
        """Return the signed evidence document of an approval as JSON, to store or to pass to `verify_evidence`."""
        return bytes(await self._call(f"/approvals/{quote(approval_id, safe='')}/evidence", msgspec.Raw))

    async def retract(self, fact: FactReference, reason: str) -> None:
        await self.post(f"/facts/{quote(get_fact_ids([fact])[0])}/retract", reason=reason)

    # Memories

    async def remember(
        self,
        text: str,
        subject: str | None = None,
        *,
        key: str | None = None,
        derived_from: Sequence[FactReference] = (),
        source: str | None = None,
        observed_at: datetime | None = None,
        id: str | None = None,
    ) -> Memory:
        """Store a sentence. One with a `key` replaces the subject's earlier memory with that key."""
        body = {"id": id or uuid4().hex, "text": text, "subject": subject, "key": key, "source": source}
        provenance = {"observed_at": observed_at, "derived_from": get_fact_ids(derived_from)}
        return await self._call("/memories", Memory, encode_body(body | provenance))

    async def recall(
        self,
        question: str,
        subject: str | None = None,
        *,
        limit: int | None = None,
        max_tokens: int | None = None,
        known_at: datetime | None = None,
        valid_at: datetime | None = None,
    ) -> list[RecalledItem]:
        """Return what is believed about `question`, best first. Log a warning if the server could not cover it all."""
        query = {"limit": limit, "max_tokens": max_tokens, "known_at": known_at, "valid_at": valid_at}
        response = await self._call("/recall", RecallResponse, q=question, subject=subject, **query)
        for warning in response.warnings:
            logger.warning("%s", warning)
        return response.items

    # Reads

    async def me(self) -> Me:
        return await self._call("/me", Me)

    async def beliefs(
        self,
        subject: str | None = None,
        predicate: str | None = None,
        *,
        known_at: datetime | None = None,
        valid_at: datetime | None = None,
    ) -> list[Belief]:
        return await self._fetch_all_beliefs(
            "/beliefs", subject=subject, predicate=predicate, known_at=known_at, valid_at=valid_at
        )

    async def search(self, words: str) -> list[Belief]:
        return await self._fetch_all_beliefs("/search", q=words)

    async def query_subjects(
        self,
        start: str | Sequence[str] | None = None,
        *,
        where: Mapping[str, Any] | None = None,
        follow: Sequence[str | Follow | Mapping[str, Any]] = (),
        at_seq: int | None = None,
        known_at: datetime | None = None,
        valid_at: datetime | None = None,
    ) -> list[SubjectMatch]:
        """Follow believed links from `start`. `where` filters the results or, with no `start`, selects it."""
        body = {
            "start": start if start is None or isinstance(start, str) else list(start),
            "where": dict(where or {}),
            "follow": serialize_steps(follow),
            "at_seq": at_seq,
            "known_at": known_at,
            "valid_at": valid_at,
        }
        matches: list[SubjectMatch] = []
        while True:
            page = await self._call("/subjects/query", SubjectMatchPage, encode_body(body))
            matches += page.build_matches()
            if page.next is None:
                return matches
            body["cursor"] = page.next

    async def changes(
        self,
        subject: str | None = None,
        predicate: str | None = None,
        *,
        after: int | None = None,
        since: datetime | None = None,
    ) -> list[BeliefChange]:
        """Return the changes of believed values after the seq `after` or from the time `since`, oldest first."""
        return await self._fetch_all_items(
            "/changes", Page[BeliefChange], subject=subject, predicate=predicate, after=after, since=since
        )

    async def events(self, after: int = 0) -> AsyncIterator[Event]:
        """Yield the events after seq `after` indefinitely, retrying through outages, with no gaps or duplicates.

        Raise Refused with the code `log_behind` if a restore has lost an event that was already yielded.
        """
        position: dict[str, Any] = {"after": after}
        while True:
            fetch_page = partial(self._transport.call, "/events", Page[Event], **position, wait=MAX_POLL_SECONDS)
            for event in (await retry_with_backoff(fetch_page)).items:
                yield event
                position = {"after": event.seq, "prev": event.hash}

    # Playbooks

    async def draft_playbook(
        self, name: str, text: str, *, description: str | None = None, derived_from: Sequence[FactReference] = ()
    ) -> PlaybookDraft:
        """Request a person's approval of a new version of the playbook `name`. A repeat is the same draft."""
        body = {"name": name, "text": text, "description": description, "derived_from": get_fact_ids(derived_from)}
        return await self._call("/playbooks", PlaybookDraft, encode_body(body))

    async def playbook(
        self, name: str, *, known_at: datetime | None = None, valid_at: datetime | None = None
    ) -> Playbook:
        """Return the approved version of `name`. Raise Refused with the code `not_found` if it has none."""
        return await self._call(f"/playbooks/{quote(name, safe='')}", Playbook, known_at=known_at, valid_at=valid_at)

    async def playbooks(self, *, known_at: datetime | None = None, valid_at: datetime | None = None) -> list[Playbook]:
        return await self._fetch_all_items("/playbooks", Page[Playbook], known_at=known_at, valid_at=valid_at)

    # The rest of the HTTP API

    async def get(self, path: str, /, **query: Any) -> dict[str, Any]:
        return await self._call(path, dict[str, Any], **query)

    async def post(self, path: str, /, **body: Any) -> dict[str, Any]:
        return await self._call(path, dict[str, Any], encode_body(body))

    async def _fetch_all_beliefs(self, path: str, **query: Any) -> list[Belief]:
        return await self._fetch_all_items(path, Page[Belief], **query)

    async def _fetch_all_items(self, path: str, page_type: type[Page[T]], **query: Any) -> list[T]:
        page = await self._call(path, page_type, limit=PAGE_SIZE, **query)
        items = page.items
        while page.next:
            page = await self._call(path, page_type, limit=PAGE_SIZE, cursor=page.next, **query)
            items += page.items
        return items

    async def _call(self, path: str, response_type: type[T], body: bytes | None = None, /, **query: Any) -> T:
        async def try_call() -> T:
            await self._sender.drain()
            return await self._transport.call(path, response_type, body, **query)

        return await retry_with_backoff(try_call, self.patience)

    def _enqueue(self, path: str, body: dict[str, Any]) -> AsyncQueued:
        self._start_sender()
        return self._sender.enqueue(path, encode_body(body))

    def _start_sender(self) -> None:
        if self._sender_task is None or self._sender_task.done():
            self._sender_task = asyncio.create_task(self._sender.run())
