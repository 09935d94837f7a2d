"""Present an action's JSON as labelled fields, compare two versions of it, and apply edits to its fields."""

import json
from collections.abc import Iterator, Mapping
from copy import deepcopy
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

import regex

from memory.services.formatting import format_json

# In one line, a long run of blanks could wrap like a line break.
_LONG_GAP = regex.compile(r"[ \t]{8}")
# Cyrillic and Greek have letters that look like Latin ones.
_MIXED_ALPHABETS = regex.compile(r"\p{Latin}[\p{Cyrillic}\p{Greek}]|[\p{Cyrillic}\p{Greek}]\p{Latin}")

type FieldPath = tuple[str | int, ...]
type LineChange = Literal["same", "removed", "added"]


class ActionField(NamedTuple):
    """A leaf of an action. With `is_plain_text`, `text` is the string itself. Otherwise it is JSON."""

    path: FieldPath
    text: str
    is_plain_text: bool

    @property
    def label(self) -> str:
        return " › ".join(_format_path_part(part) for part in self.path)

    @property
    def form_name(self) -> str:
        return f"field:{json.dumps(self.path)}"


class FieldDiff(NamedTuple):
    label: str
    lines: list[tuple[LineChange, str]]

    @property
    def is_changed(self) -> bool:
        return any(change != "same" for change, _ in self.lines)

    @property
    def has_mixed_alphabets(self) -> bool:
        return any(map(_MIXED_ALPHABETS.search, [self.label, *(line for _, line in self.lines)]))


def list_action_fields(action: Mapping[str, Any]) -> list[ActionField]:
    return [field for name, value in action.items() for field in _iterate_fields((name,), value)]


def summarize_action(action: Mapping[str, Any]) -> str:
    match action:
        case {"tool": str(tool), "args": dict(args)} if len(action) == 2 and _is_plain_text(tool):
            return f"{tool}({summarize_action(args) if args else ''})"
    return " ".join(" · ".join(f"{field.label}: {field.text}" for field in list_action_fields(action)).split()) or "{}"


def summarize_arguments(action: Mapping[str, Any]) -> str:
    """Summarize the `args` of a tool call's `action`, for a line that already names the tool."""
    arguments = action.get("args")
    return "no arguments" if arguments == {} else summarize_action(arguments if isinstance(arguments, dict) else action)


def compare_actions(old_action: Mapping[str, Any], new_action: Mapping[str, Any]) -> list[FieldDiff]:
    """Return a line-by-line comparison of each field that either action has."""
    old_fields, new_fields = ({f.path: f for f in list_action_fields(action)} for action in (old_action, new_action))
    return [
        FieldDiff(field.label, compare_lines(_list_lines(old_fields.get(path)), _list_lines(new_fields.get(path))))
        for path, field in (old_fields | new_fields).items()
    ]


def replace_fields(action: dict[str, Any], values: Mapping[FieldPath, Any]) -> dict[str, Any]:
    edited_action = deepcopy(action)
    for path, value in values.items():
        parent: Any = edited_action
        for part in path[:-1]:
            parent = parent[part]
        parent[path[-1]] = value
    return edited_action


def _iterate_fields(path: FieldPath, value: Any) -> Iterator[ActionField]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _iterate_fields((*path, name), item)
    elif isinstance(value, list) and any(isinstance(item, dict | list) or "\n" in str(item) for item in value):
        for index, item in enumerate(value):
            yield from _iterate_fields((*path, index), item)
    elif isinstance(value, str) and _is_plain_text(value):
        yield ActionField(path, value, is_plain_text=True)
    else:
        yield ActionField(path, format_json(value, None), is_plain_text=False)


def _is_plain_text(text: str) -> bool:
    """Return whether `text` can be shown unquoted, with no hidden character and no resemblance to another value."""
    if not text.strip() or not text.replace("\n", "").replace("\t", "").isprintable():
        return False
    if "\n" not in text and (text != text.strip() or _LONG_GAP.search(text)):
        return False
    try:
        json.loads(text)
    except ValueError, RecursionError:
        return True
    return False


def _format_path_part(part: str | int) -> str:
    if isinstance(part, int):
        return str(part + 1)
    return part if _is_plain_text(part) and not {"›", "\n"} & set(part) else format_json(part, None)


def _list_lines(field: ActionField | None) -> list[str]:
    return field.text.split("\n") if field else []


def compare_lines(old_lines: list[str], new_lines: list[str]) -> list[tuple[LineChange, str]]:
    lines: list[tuple[LineChange, str]] = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        if tag == "equal":
            lines += (("same", line) for line in new_lines[new_start:new_end])
        else:
            lines += (("removed", line) for line in old_lines[old_start:old_end])
            lines += (("added", line) for line in new_lines[new_start:new_end])
    return lines
