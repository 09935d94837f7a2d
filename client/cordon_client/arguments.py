"""Conversion of a tool's arguments to JSON for the rules and reviewers, and of edited arguments back to objects."""

import json
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import msgspec

from cordon_client.serialization import encode_body


def serialize_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy of `arguments` in JSON types. Raise ValueError, naming the argument, if there is none."""
    serialized: dict[str, Any] = {}
    for name, value in arguments.items():
        try:
            serialized |= json.loads(encode_body({"args": {name: _convert_to_builtins(value)}}))["args"]
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"The argument `{name}` cannot be converted to JSON: {error}") from error
    return serialized


def find_changed_names(before: Mapping[str, Any], after: Mapping[str, Any]) -> set[str]:
    """Return the keys that were added, removed or changed. Compare JSON text, because `True == 1` in Python."""
    return (before.keys() ^ after.keys()) | {
        name
        for name in before.keys() & after.keys()
        if json.dumps(before[name], sort_keys=True) != json.dumps(after[name], sort_keys=True)
    }


def deserialize_argument(value: Any, annotation: Any) -> Any:
    """Convert the JSON `value` to the type `annotation`. Raise ValueError or TypeError if it does not match."""
    return msgspec.convert(value, annotation, str_keys=True, dec_hook=_decode_custom_type)


def _convert_to_builtins(value: Any) -> Any:
    return msgspec.to_builtins(value, str_keys=True, enc_hook=_encode_custom_type)


def _encode_custom_type(value: Any) -> Any:
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if type(value).__module__.startswith("pydantic"):
        # URLs and secrets. A secret's string form is masked.
        return str(value)
    raise TypeError(f"its type {type(value).__name__} is not supported")


def _decode_custom_type(annotation: Any, value: Any) -> Any:
    if hasattr(annotation, "model_validate_json"):
        return annotation.model_validate_json(json.dumps(value))
    if issubclass(annotation, PurePath) or annotation.__module__.startswith("pydantic"):
        return annotation(value)
    # msgspec checks that the result is an instance of `annotation`.
    return value
