"""Compatibility with MCP clients: inlining JSON Schema references and decoding JSON-encoded arguments."""

from contextlib import suppress
from typing import Any

import pydantic_core

type Schema = dict[str, Any]


def inline_references(schema: Schema) -> Schema:
    """Replace each `$ref` with its definition. Some clients send an argument as a string if it has no `type`."""
    definitions = schema.get("$defs", {})

    def resolve_node(node: Any) -> Any:
        if isinstance(node, list):
            return [resolve_node(item) for item in node]
        if not isinstance(node, dict):
            return node
        definition = resolve_node(definitions[node["$ref"].removeprefix("#/$defs/")]) if "$ref" in node else {}
        return definition | {key: resolve_node(value) for key, value in node.items() if key not in ("$ref", "$defs")}

    inlined: Schema = resolve_node(schema)
    return inlined


def decode_json_strings(value: Any, schema: Schema) -> Any:
    """Decode each string in `value` for which `schema` requires an array or an object.

    A string that is not JSON is left for validation to reject. Where any type is allowed, a string is not decoded.
    """
    schema = next((option for option in schema.get("anyOf", ()) if option.get("type") != "null"), schema)
    if schema.get("type") not in ("array", "object"):
        return value
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", "null")):
        with suppress(ValueError):
            value = pydantic_core.from_json(value, allow_inf_nan=False)
    if isinstance(value, list):
        return [decode_json_strings(item, schema.get("items", {})) for item in value]
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        return {key: decode_json_strings(item, properties.get(key, {})) for key, item in value.items()}
    return value
