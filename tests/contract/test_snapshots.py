"""Snapshots of the names that users' programs and stored data depend on.

A failure here means a change to a public or stored format. If it is intended and compatible, run with
UPDATE_SNAPSHOTS=1 and commit the result. Descriptions and summaries are prose, and are not part of a snapshot.
"""

import json
import os
from pathlib import Path

import msgspec
import pytest
from msgspec import inspect

from memory.api.mcp.tool_registry import _TOOLS
from memory.api.urls import api
from memory.domain.events import Change
from memory.domain.records import Head
from memory.storage.tables import TABLES

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"


def strip_prose(node):
    if isinstance(node, dict):
        return {
            key: strip_prose(value)
            for key, value in node.items()
            if not (key in ("description", "summary") and isinstance(value, str))
        }
    return [strip_prose(item) for item in node] if isinstance(node, list) else node


def describe_type(info):
    """Return the JSON shape of a msgspec type, with stored names only."""
    match info:
        case inspect.StructType():
            fields = {field.encode_name: describe_field(field) for field in info.fields}
            return list(fields.values()) if info.array_like else fields
        case inspect.NamedTupleType():
            return [describe_field(field) for field in info.fields]
        case inspect.UnionType():
            return {"any of": [describe_type(member) for member in info.types]}
        case inspect.LiteralType():
            return {"one of": sorted(info.values)}
        case inspect.TupleType():
            return [describe_type(item) for item in info.item_types]
        case inspect.CollectionType():
            return {"list of": describe_type(info.item_type)}
        case inspect.DictType():
            return {"map of": describe_type(info.value_type)}
    return type(info).__name__.removesuffix("Type").lower()


def describe_field(field):
    shape = describe_type(field.type)
    if field.required:
        return shape
    default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return {"type": shape, "default": msgspec.to_builtins(default)}


def list_subclasses(base):
    return [subclass for child in base.__subclasses__() for subclass in (child, *list_subclasses(child))]


def build_openapi_snapshot():
    return strip_prose(api.get_openapi_schema(path_prefix="/api/v1/"))


def build_mcp_snapshot():
    return {
        tool.name: {
            "roles": sorted(tool.roles),
            "destructive": tool.destructive,
            "input": strip_prose(tool.input_schema),
            "output": strip_prose(tool.output_schema),
        }
        for tool in _TOOLS
    }


def build_change_snapshot():
    tagged = [change for change in list_subclasses(Change) if "." in str(change.__struct_config__.tag)]
    return {change.__struct_config__.tag: describe_type(inspect.type_info(change)) for change in tagged}


def build_graph_snapshot():
    labels = {record: table.label for record, table in TABLES.items()}
    return {"Head": {"doc": describe_type(inspect.type_info(Head))}} | {
        table.label: {
            "doc": describe_type(inspect.type_info(record)),
            "properties": table.property_names,
            "indexed": [column.name for column in table.columns if column.indexed],
            "edges": [f"{labels[edge.start]} {edge.name} {labels[edge.end]}" for edge in table.edges]
            + [f"{anchor.name} {labels[anchor.other_type]}" for anchor in table.anchors or ()],
        }
        for record, table in TABLES.items()
    }


SNAPSHOT_BUILDERS = {
    "openapi": build_openapi_snapshot,
    "mcp_tools": build_mcp_snapshot,
    "changes": build_change_snapshot,
    "graph": build_graph_snapshot,
}


@pytest.mark.parametrize("name", SNAPSHOT_BUILDERS)
def test_public_format_matches_its_snapshot(name):
    path = SNAPSHOT_DIRECTORY / f"{name}.json"
    actual = json.loads(json.dumps(SNAPSHOT_BUILDERS[name]()))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(json.dumps(actual, indent=1, sort_keys=True, ensure_ascii=False) + "\n")
    assert actual == json.loads(path.read_text()), "If the change is intended, run with UPDATE_SNAPSHOTS=1"
