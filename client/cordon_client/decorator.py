"""The `gate` decorator of both clients."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from contextlib import ExitStack, aclosing, suppress
from functools import partial, wraps
from string import Formatter
from typing import Any, TypeVar, cast, overload

from cordon_client.bound_call import BoundCall, read_signature
from cordon_client.gate import DEFAULT_TIMEOUT_SECONDS, Gate
from cordon_client.tool_call import ToolCallChannel

F = TypeVar("F", bound=Callable[..., Any])

Subject = str | Callable[..., str | None] | None


class GateClient(ABC):
    """The base class of `Cordon` and `AsyncCordon`."""

    @abstractmethod
    def _get_channel(self, is_blocking: bool) -> ToolCallChannel: ...

    @overload
    def gate(self, function: F, /) -> F: ...

    @overload
    def gate(
        self,
        /,
        *,
        subject: Subject = None,
        timeout: float = ...,
        name: str | None = None,
        exclude: Collection[str] = (),
    ) -> Callable[[F], F]: ...

    def gate(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        subject: Subject = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        name: str | None = None,
        exclude: Collection[str] = (),
    ) -> Any:
        """Decorate a function so that it runs only if a rule or a person allows it, and otherwise raises Denied.

        `subject` is a format string over the arguments, or a callable that receives them as keywords. `timeout` is the
        number of seconds to wait for a person. `name` is the tool's name, by default the function's. `exclude` lists
        the parameters that are not sent to Cordon.
        """
        decorate = partial(self._wrap_function, subject=subject, timeout=timeout, name=name, exclude=exclude)
        return decorate if function is None else decorate(function)

    def _wrap_function(
        self, function: F, subject: Subject, timeout: float, name: str | None, exclude: Collection[str]
    ) -> F:
        signature = read_signature(function)
        tool = name or getattr(function, "__name__", None)
        if not tool:
            raise TypeError(f"{function!r} has no `__name__`, so `name` is required")
        _validate_parameter_names(tool, signature, subject, exclude)
        excluded = {*exclude, *({"self", "cls"} & set(list(signature.parameters)[:1]))}

        def prepare_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Gate, BoundCall]:
            get_subject = subject.format if isinstance(subject, str) else subject or (lambda **_: None)
            call = BoundCall(function, signature.bind(*args, **kwargs), excluded, get_subject)
            return Gate(self._get_channel, lambda *_: call.subject, timeout), call

        def call_blocking(*args: Any, **kwargs: Any) -> Any:
            gate, call = prepare_call(args, kwargs)
            with ExitStack() as stack:
                result = call.invoke(stack.enter_context(gate.authorize_blocking(tool, call.visible_arguments)))
                # A synchronous decorator around an async function returns a coroutine that has not run yet.
                return _await_in_context(stack.pop_all(), result) if inspect.iscoroutine(result) else result

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            gate, call = prepare_call(args, kwargs)
            async with gate.authorize(tool, call.visible_arguments) as permit:
                return await call.invoke(permit)

        # A consumer that stops iterating early raises GeneratorExit, which counts as a success.
        def iterate_blocking(*args: Any, **kwargs: Any) -> Iterator[Any]:
            gate, call = prepare_call(args, kwargs)
            with gate.authorize_blocking(tool, call.visible_arguments) as permit, suppress(GeneratorExit):
                yield from call.invoke(permit)

        async def iterate_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            gate, call = prepare_call(args, kwargs)
            async with gate.authorize(tool, call.visible_arguments) as permit, aclosing(call.invoke(permit)) as items:
                with suppress(GeneratorExit):
                    async for item in items:
                        yield item

        wrapper: Callable[..., Any] = call_blocking
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
            wrapper = call_async
        elif inspect.isasyncgenfunction(function):
            wrapper = iterate_async
        elif inspect.isgeneratorfunction(function):
            wrapper = iterate_blocking
        return cast(F, wraps(function)(wrapper))


async def _await_in_context(context: ExitStack, coroutine: Awaitable[Any]) -> Any:
    with context:
        return await coroutine


def _validate_parameter_names(
    tool: str, signature: inspect.Signature, subject: Subject, exclude: Collection[str]
) -> None:
    """Reject a misspelt name when the function is decorated. One in `exclude` would send a secret to Cordon."""
    if isinstance(exclude, str):
        raise TypeError("`exclude` must be a list of parameter names, not a string")
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            if parameter.name in exclude:
                raise ValueError(f"`exclude` must name the keywords in **{parameter.name} individually")
            return
    fields = [field for _, field, _, _ in Formatter().parse(subject if isinstance(subject, str) else "")]
    names = {*exclude, *(re.split(r"[.\[]", field)[0] for field in fields if field is not None)}
    if unknown_names := sorted(names - signature.parameters.keys()):
        raise ValueError(f"`subject` or `exclude` names {unknown_names}, which are not parameters of {tool}")
