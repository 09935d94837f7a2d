"""The MCP tool type: an operation with a description, JSON Schemas and a bounded result size."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from memory.api.mcp.json_schemas import decode_json_strings, inline_references
from memory.services.caller import Caller, Role
from memory.services.schemas import InputSchema

MAX_RESULT_LENGTH = 40_000
DEFAULT_LIMIT = 25
ALL_ROLES: frozenset[Role] = frozenset(get_args(Role.__value__))


class _UntitledSchemaGenerator(GenerateJsonSchema):
    """Omits field titles, which repeat the field names and cost the model tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@dataclass(frozen=True)
class Tool:
    """An MCP tool.

    `handler` takes the caller and an `input_model` instance, and returns any object with the fields of `output_model`.
    `hidden_fields` are omitted from the input schema. `wait_hook` is awaited before `handler`, without occupying a
    thread.
    """

    name: str
    description: str
    input_model: type[InputSchema]
    output_model: type[BaseModel]
    handler: Callable[[Caller, Any], Any]
    roles: frozenset[Role] = ALL_ROLES
    hidden_fields: tuple[str, ...] = ()
    wait_hook: Callable[[Caller, Any], Awaitable[None]] | None = None
    destructive: bool = False

    @property
    def read_only(self) -> bool:
        return self.roles == ALL_ROLES

    @cached_property
    def default_limit(self) -> int:
        return int(min(self.input_model.model_fields["limit"].default, DEFAULT_LIMIT))

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        schema = inline_references(self.input_model.model_json_schema(schema_generator=_UntitledSchemaGenerator))
        fields = {name: field for name, field in schema["properties"].items() if name not in self.hidden_fields}
        if "limit" in fields:
            fields["limit"]["default"] = self.default_limit
        return {key: schema[key] for key in schema.keys() - {"title", "description"}} | {"properties": fields}

    @cached_property
    def output_schema(self) -> dict[str, Any]:
        return self.output_model.model_json_schema(mode="serialization", schema_generator=_UntitledSchemaGenerator)

    def call_sync(self, caller: Caller, arguments: dict[str, Any]) -> str:
        """Run the tool and return JSON. Retry a page that exceeds `MAX_RESULT_LENGTH` with a lower `limit`."""
        caller.require_role(self.roles)
        arguments = decode_json_strings(arguments, self.input_schema)
        is_paginated = "limit" in self.input_model.model_fields
        parsed_arguments: Any = self.input_model.parse(
            {"limit": self.default_limit} | arguments if is_paginated else arguments, strict=False
        )
        while True:
            result = self.output_model.model_validate(
                self.handler(caller, parsed_arguments), from_attributes=True
            ).model_dump_json()
            if len(result) <= MAX_RESULT_LENGTH or not is_paginated or parsed_arguments.limit == 1:
                return result
            reduced_limit = min(parsed_arguments.limit // 2, parsed_arguments.limit * MAX_RESULT_LENGTH // len(result))
            parsed_arguments = parsed_arguments.model_copy(update={"limit": max(1, reduced_limit)})
