"""The arguments of one call of a decorated function: those that Cordon sees, and those that the function receives."""

import inspect
import sys
from collections.abc import Callable, Collection
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from cordon_client.arguments import deserialize_argument
from cordon_client.gate import Permit

_JSON_TYPES = (type(None), bool, int, float, str, list, dict)


def read_signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # An annotation may name a type that is imported only under TYPE_CHECKING.
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


class BoundCall:
    """`arguments` has every argument by name, with defaults applied and the items of `**kwargs` at the top level."""

    def __init__(
        self,
        function: Callable[..., Any],
        bound: inspect.BoundArguments,
        excluded: Collection[str],
        get_subject: Callable[..., str | None],
    ) -> None:
        bound.apply_defaults()
        self._function, self._signature, self._excluded = function, bound.signature, excluded
        parameters = bound.signature.parameters.values()
        self._named_parameters = {p.name: p for p in parameters if p.kind is not p.VAR_KEYWORD}
        self._keyword_parameter = next((p for p in parameters if p.kind is p.VAR_KEYWORD), None)
        extra_keywords = bound.arguments[self._keyword_parameter.name] if self._keyword_parameter else {}
        self.arguments = dict(**{name: bound.arguments[name] for name in self._named_parameters}, **extra_keywords)
        self.visible_arguments = {name: value for name, value in self.arguments.items() if name not in excluded}
        self._get_subject, self.subject = get_subject, get_subject(**self.arguments)

    def invoke(self, permit: Permit) -> Any:
        """Call the function with the approved arguments. Raise Denied if an edit does not match its signature."""
        try:
            edits = {name: self._convert_edit(name, permit) for name in permit.edited_names & {*permit.args}}
            bound = self._bind_arguments(permit.apply_edits(self.arguments, edits))
            if permit.edited_names:
                edited_call = BoundCall(self._function, bound, self._excluded, self._get_subject)
                permit.require_same_subject(self.subject, edited_call.subject)
        except (TypeError, ValueError, LookupError) as error:
            raise permit.build_edit_denial(error) from error
        return self._function(*bound.args, **bound.kwargs)

    def _convert_edit(self, name: str, permit: Permit) -> Any:
        parameter = self._named_parameters.get(name, self._keyword_parameter)
        if parameter is None or name in self._excluded:
            raise ValueError(f"`{name}` is not an editable argument.")
        try:
            original = self.arguments.get(name)
            convert = partial(deserialize_argument, annotation=self._resolve_type(parameter, original))
            permit.require_lossless_edit(name, original, lambda: convert(permit.submitted_args[name]))
            return convert(permit.args[name])
        except (TypeError, ValueError) as error:
            raise ValueError(f"`{name}`: {error}") from error

    def _resolve_type(self, parameter: inspect.Parameter, original: Any) -> Any:
        """Return the annotation of `parameter` or, if it has no resolvable one, the type of `original`."""
        is_variadic = parameter.kind is parameter.VAR_POSITIONAL
        if parameter.annotation is not parameter.empty:
            holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
            namespace = getattr(inspect.unwrap(self._function), "__globals__", {})
            try:
                annotation = get_type_hints(holder, namespace)["value"]
            except NameError:
                pass
            else:
                return tuple[annotation, ...] if is_variadic else annotation  # type: ignore[valid-type]
        return Any if type(original) in _JSON_TYPES else type(original)

    def _bind_arguments(self, arguments: dict[str, Any]) -> inspect.BoundArguments:
        bound = self._signature.bind_partial()
        for name, parameter in self._named_parameters.items():
            if name in arguments:
                bound.arguments[name] = arguments.pop(name)
            elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
                raise ValueError(f"`{name}` is required.")
        if self._keyword_parameter:
            bound.arguments[self._keyword_parameter.name] = arguments
        bound.apply_defaults()
        return bound
