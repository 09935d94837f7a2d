"""The gate that the decorator and every adapter use: context managers around the execution of one tool call."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio

from cordon_client.arguments import find_changed_names, serialize_arguments
from cordon_client.errors import Denied, describe_error
from cordon_client.interrupts import wait_for_result
from cordon_client.tool_call import PendingApproval, ToolCall, ToolCallChannel

T = TypeVar("T")

DEFAULT_TIMEOUT_SECONDS = 15 * 60

SubjectFunction = Callable[[str, dict[str, Any]], str | None]
"""Returns a call's subject, given the tool's name and its arguments in JSON types."""


@dataclass
class Permit:
    """An allowed call, with its approved `args` and the `submitted_args`.

    Set `failure` to an error message if the tool fails without raising an exception.
    """

    tool: str
    args: dict[str, Any]
    submitted_args: dict[str, Any]
    edited_names: set[str]
    failure: str | None = None

    def apply_edits(self, original: Mapping[str, Any], converted: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return `original` with each edited argument removed, or replaced from `converted` (default: `args`)."""
        converted = self.args if converted is None else converted
        unchanged = {name: value for name, value in original.items() if name not in self.edited_names}
        return unchanged | {name: value for name, value in converted.items() if name in self.edited_names}

    def require_lossless_edit(self, name: str, original: object, rebuild: Callable[[], object]) -> None:
        """Raise ValueError if rebuilding the edited container `name` would change a part that the reviewer left alone.

        `rebuild` converts the submitted argument back from JSON, which omits excluded fields and masks secrets.
        """
        if isinstance(self.submitted_args.get(name), dict | list) and rebuild() != original:
            raise ValueError(f"`{name}` cannot be edited, because its JSON form does not hold all of it.")

    def require_same_subject(self, old_subject: str | None, new_subject: str | None) -> None:
        if new_subject != old_subject:
            raise ValueError(f"It changes the subject to {new_subject}, and the rules were checked for {old_subject}.")

    def build_edit_denial(self, error: Exception) -> Denied:
        return Denied(self.tool, f"A reviewer edited its arguments, and the edit is invalid. {error}")


@dataclass(frozen=True)
class Gate:
    """`get_channel(is_blocking)` returns the channel of a client, with a background `loop` if `is_blocking`.

    Entering `authorize` or `authorize_blocking` yields a Permit, or raises Denied. With `wait=False`, it raises
    PendingApproval instead of waiting for a person. Exiting reports the outcome, unless the block was cancelled or
    interrupted: the tool's effect is then unknown.
    """

    get_channel: Callable[[bool], ToolCallChannel]
    subject: SubjectFunction | None = None
    timeout: float = DEFAULT_TIMEOUT_SECONDS

    @asynccontextmanager
    async def authorize(
        self, tool: str, arguments: Mapping[str, Any], *, call_id: str | None = None, wait: bool = True
    ) -> AsyncIterator[Permit]:
        channel = self.get_channel(False)
        call = self._create_call(channel, tool, arguments, call_id)
        try:
            permit = self._create_permit(call, arguments, await _run_async(channel, call.authorize(self.timeout, wait)))
        except BaseException as error:
            if _needs_abandoning(call, error):
                await _run_shielded(channel, call.abandon(_describe_abandonment(error)))
            raise
        try:
            yield permit
        except Exception as error:
            await _run_shielded(channel, call.report_outcome(describe_error(error)))
            raise
        await _run_shielded(channel, call.report_outcome(permit.failure))

    @contextmanager
    def authorize_blocking(
        self, tool: str, arguments: Mapping[str, Any], *, call_id: str | None = None, wait: bool = True
    ) -> Iterator[Permit]:
        channel = self.get_channel(True)
        call = self._create_call(channel, tool, arguments, call_id)
        try:
            permit = self._create_permit(call, arguments, _run_blocking(channel, call.authorize(self.timeout, wait)))
        except BaseException as error:
            if _needs_abandoning(call, error):
                _run_blocking(channel, call.abandon(_describe_abandonment(error)), is_cancellable=False)
            raise
        try:
            yield permit
        except Exception as error:
            _run_blocking(channel, call.report_outcome(describe_error(error)), is_cancellable=False)
            raise
        _run_blocking(channel, call.report_outcome(permit.failure), is_cancellable=False)

    def _create_call(
        self, channel: ToolCallChannel, tool: str, arguments: Mapping[str, Any], call_id: str | None
    ) -> ToolCall:
        try:
            args = serialize_arguments(arguments)
            return ToolCall(channel, tool, args, self.subject(tool, args) if self.subject else None, call_id)
        except Exception as error:
            raise Denied(tool, f"The request could not be built. {describe_error(error)}") from error

    def _create_permit(self, call: ToolCall, arguments: Mapping[str, Any], approved_args: dict[str, Any]) -> Permit:
        try:
            is_mutated = bool(find_changed_names(call.args, serialize_arguments(arguments)))
        except ValueError:
            is_mutated = True
        if is_mutated:
            raise Denied(call.tool, "Its arguments were mutated after it was submitted for approval.")
        permit = Permit(call.tool, approved_args, call.args, find_changed_names(call.args, approved_args))
        if permit.edited_names and self.subject:
            try:
                permit.require_same_subject(self.subject(call.tool, call.args), self.subject(call.tool, approved_args))
            except Exception as error:
                raise permit.build_edit_denial(error) from error
        return permit


def _needs_abandoning(call: ToolCall, error: BaseException) -> bool:
    return not (call.is_abandoned or isinstance(error, PendingApproval))


def _describe_abandonment(error: BaseException) -> str:
    return error.reason if isinstance(error, Denied) else "The agent cancelled the call."


async def _run_async(channel: ToolCallChannel, coroutine: Coroutine[Any, Any, T]) -> T:
    if channel.loop is None:
        return await coroutine
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, channel.loop))


async def _run_shielded(channel: ToolCallChannel, coroutine: Coroutine[Any, Any, None]) -> None:
    # A cancelled anyio scope interrupts every await inside it, whereas Task.cancel interrupts only one.
    with anyio.CancelScope(shield=True):
        await asyncio.shield(_run_async(channel, coroutine))


def _run_blocking(channel: ToolCallChannel, coroutine: Coroutine[Any, Any, T], *, is_cancellable: bool = True) -> T:
    assert channel.loop
    future = asyncio.run_coroutine_threadsafe(coroutine, channel.loop)
    if not is_cancellable:
        return future.result()
    try:
        return wait_for_result(future)
    finally:
        future.cancel()
