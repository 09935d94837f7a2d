"""Convert the preview's form to import options."""

from typing import Any

from django.http import QueryDict

from memory.imports.options import ImportOptions

INFERRED_TARGET = ":inferred"
"""The value of a column's select element while the user has not changed it."""


def format_layout(options: ImportOptions, detected_header_row: object) -> str:
    """Return the options that determine which columns the form has, as the value of its `layout` field."""
    return repr([options.kind, options.sheet, str(options.header_row or detected_header_row or "")])


def parse_options(form: QueryDict) -> ImportOptions:
    """Ignore the form's column mapping if it was made for another layout."""
    # A question and a setting can have the same name.
    fields: dict[str, Any] = {
        name: value
        for name, values in form.lists()
        for value in reversed(values)
        if value and name in ImportOptions.model_fields
    }
    options = ImportOptions.parse(fields, strict=False)
    if form.get("layout") == format_layout(options, form.get("detected_header_row")):
        for name, choice in form.items():
            match name.split(":", 2):
                case ["column", column_index] if choice != INFERRED_TARGET:
                    options.columns[column_index] = str(choice)
                case ["value", column_index, text] if choice and _has_same_target(form, column_index):
                    options.values.setdefault(column_index, {})[text] = str(choice)
    return options


def _has_same_target(form: QueryDict, column_index: str) -> bool:
    """Return whether the column still has the target whose choices the form offered."""
    return form.get(f"column:{column_index}") in (INFERRED_TARGET, form.get(f"target:{column_index}"))
