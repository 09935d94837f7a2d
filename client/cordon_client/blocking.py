"""The blocking client. It runs the async client on a background thread, which also renews leases."""

import asyncio
import atexit
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal

from cordon_client.client import AsyncCordon
from cordon_client.decorator import GateClient
from cordon_client.errors import Fenced
from cordon_client.lease import AsyncLease
from cordon_client.proposal import AsyncProposal
from cordon_client.responses import Belief, Event
from cordon_client.sender import AsyncQueued
from cordon_client.task import AsyncTask
from cordon_client.tool_call import ToolCallChannel

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


class _Wrapper(Generic[T]):
    def __init__(self, inner: T, portal: BlockingPortal) -> None:
        self._inner, self._portal = inner, portal


Wrap = Callable[[T, BlockingPortal], R]


def _return_unwrapped(inner: T, portal: BlockingPortal) -> T:
    return inner


def _make_blocking_wrapped(
    method: Callable[Concatenate[Any, P], Awaitable[T]], wrap: Wrap[T, R]
) -> Callable[Concatenate[Any, P], R]:
    """Convert the async `method` to a blocking one that returns `wrap(result, portal)`."""

    @wraps(method)
    def call_blocking(self: _Wrapper[Any], /, *args: P.args, **kwargs: P.kwargs) -> R:
        future = self._portal.start_task_soon(partial(method, self._inner, *args, **kwargs))
        try:
            return wrap(future.result(), self._portal)
        finally:
            # Cancel the task, so that Ctrl-C does not leave a long poll running on the background thread.
            future.cancel()

    return call_blocking


def _make_blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    return _make_blocking_wrapped(method, _return_unwrapped)


def _make_blocking_context(
    method: Callable[Concatenate[Any, P], AbstractAsyncContextManager[T]], wrap: Wrap[T, R]
) -> Callable[Concatenate[Any, P], AbstractContextManager[R]]:
    @contextmanager
    @wraps(method)
    def open_context(self: _Wrapper[Any], /, *args: P.args, **kwargs: P.kwargs) -> Iterator[R]:
        with self._portal.wrap_async_context_manager(method(self._inner, *args, **kwargs)) as inner:
            yield wrap(inner, self._portal)

    return open_context


class Queued(_Wrapper[AsyncQueued]):
    wait = _make_blocking(AsyncQueued.wait)


class Proposal(_Wrapper[AsyncProposal]):
    wait = _make_blocking(AsyncProposal.wait)
    withdraw = _make_blocking(AsyncProposal.withdraw)

    @property
    def id(self) -> str:
        return self._inner.id


class Lease(_Wrapper[AsyncLease]):
    report = _make_blocking_wrapped(AsyncLease.report, Queued)
    check_in = _make_blocking(AsyncLease.check_in)
    execute = _make_blocking_context(AsyncLease.execute, _return_unwrapped)

    @property
    def subject(self) -> str:
        return self._inner.subject

    @property
    def epoch(self) -> int:
        return self._inner.epoch

    @property
    def fenced(self) -> Fenced | None:
        return self._inner.fenced

    def check(self) -> None:
        self._inner.check()


class Task(Lease):
    def __init__(self, inner: AsyncTask, portal: BlockingPortal) -> None:
        super().__init__(inner, portal)
        self.beliefs: list[Belief] = inner.beliefs


class Cordon(_Wrapper[AsyncCordon], GateClient):
    """The blocking form of AsyncCordon. It is thread-safe. Without `with`, it is closed when the program exits."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        outbox: str | Path | None = None,
        patience: float = 10,
    ) -> None:
        inner = AsyncCordon(url, token, outbox=outbox, patience=patience)
        self._exit_stack = ExitStack()
        super().__init__(inner, self._exit_stack.enter_context(start_blocking_portal()))
        self._exit_stack.callback(self._portal.call, self._portal.stop, True)
        self._exit_stack.enter_context(self._portal.wrap_async_context_manager(inner))
        inner._channel.loop = self._portal.call(asyncio.get_running_loop)
        self.url = inner.url
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._exit_stack.close()

    report = _make_blocking_wrapped(AsyncCordon.report, Queued)
    post_later = _make_blocking(AsyncCordon.post_later)
    flush = _make_blocking(AsyncCordon.flush)
    queued = _make_blocking(AsyncCordon.queued)
    refused = _make_blocking(AsyncCordon.refused)
    lease = _make_blocking_context(AsyncCordon.lease, Lease)
    propose = _make_blocking_wrapped(AsyncCordon.propose, Proposal)
    fetch_evidence = _make_blocking(AsyncCordon.fetch_evidence)
    retract = _make_blocking(AsyncCordon.retract)
    remember = _make_blocking(AsyncCordon.remember)
    recall = _make_blocking(AsyncCordon.recall)
    me = _make_blocking(AsyncCordon.me)
    beliefs = _make_blocking(AsyncCordon.beliefs)
    search = _make_blocking(AsyncCordon.search)
    query_subjects = _make_blocking(AsyncCordon.query_subjects)
    changes = _make_blocking(AsyncCordon.changes)
    draft_playbook = _make_blocking(AsyncCordon.draft_playbook)
    playbook = _make_blocking(AsyncCordon.playbook)
    playbooks = _make_blocking(AsyncCordon.playbooks)
    get = _make_blocking(AsyncCordon.get)
    post = _make_blocking(AsyncCordon.post)

    @contextmanager
    def claim_task(
        self,
        where: Mapping[str, Any] | None = None,
        *,
        wait: float = 0,
        on_fenced: Callable[[Fenced], object] | None = None,
    ) -> Iterator[Task | None]:
        """The blocking form of `AsyncCordon.claim_task`."""
        manager = self._inner.claim_task(where, wait=wait, on_fenced=on_fenced)
        # Not `wrap_async_context_manager`: after Ctrl-C it would go on waiting, and hold the next task indefinitely.
        future = self._portal.start_task_soon(manager.__aenter__)
        try:
            task = future.result()
        finally:
            future.cancel()
        try:
            yield Task(task, self._portal) if task else None
        except BaseException as error:
            self._portal.call(manager.__aexit__, type(error), error, error.__traceback__)
            raise
        self._portal.call(manager.__aexit__, None, None, None)

    def _get_channel(self, is_blocking: bool) -> ToolCallChannel:
        return self._inner._channel

    def proposal(self, id: str) -> Proposal:
        return Proposal(self._inner.proposal(id), self._portal)

    def events(self, after: int = 0) -> Iterator[Event]:
        event_iterator = self._inner.events(after)
        while True:
            yield self._portal.call(event_iterator.__anext__)
