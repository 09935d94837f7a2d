"""Digests of tool results, which show whether a repeated call returns what an answer's author saw."""

import json
from typing import Any

from memory.assistant.grounding import has_time
from memory.domain.values import compute_digest

# They can change with every event, and an answer cannot quote them.
_POSITION_FIELDS = frozenset({"seq", "version", "score", "warnings"})
# They change with every check-in, so they count only for an answer that quotes a time.
_CONTACT_FIELDS = frozenset({"last_contact", "last_heard"})
# A digest of users' text would survive its redaction. The id of the record that holds the text identifies it instead.
_USER_TEXT_FIELDS = frozenset({"value", "note", "reason", "action", "account", "text"})


def compute_result_digest(result: dict[str, Any] | None, answer: str) -> str:
    """Return a digest of every field of `result` that `answer` could rely on. `result` is None for "not found"."""
    ignored_fields = _POSITION_FIELDS | _USER_TEXT_FIELDS | (frozenset() if has_time(answer) else _CONTACT_FIELDS)
    return compute_digest(json.dumps(_remove_fields(result, ignored_fields), sort_keys=True))


def _remove_fields(data: Any, names: frozenset[str]) -> Any:
    if isinstance(data, dict):
        return {name: _remove_fields(value, names) for name, value in data.items() if name not in names}
    return [_remove_fields(item, names) for item in data] if isinstance(data, list) else data
