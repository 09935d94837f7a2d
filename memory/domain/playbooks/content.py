"""The name and the value of a playbook's fact."""

from typing import Any, NamedTuple

from memory.domain.facts.records import build_slot_key
from memory.domain.names import MAX_NAME_LENGTH
from memory.domain.reserved_names import PLAYBOOK_PREDICATE, PLAYBOOK_SUBJECT_PREFIX
from memory.domain.values import Value, encode_canonical_json

MAX_PLAYBOOK_NAME_LENGTH = MAX_NAME_LENGTH - len(PLAYBOOK_SUBJECT_PREFIX)
MAX_PLAYBOOK_TEXT_LENGTH = 20_000
MAX_DESCRIPTION_LENGTH = 500


class PlaybookContent(NamedTuple):
    text: str
    description: str | None


def is_valid_playbook_name(name: str) -> bool:
    """Return whether `name` is trimmed, survives URL path normalization, and is not the path of another call."""
    return name == name.strip() and {"", ".", ".."}.isdisjoint(name.split("/")) and not name.endswith("/confirm")


def get_playbook_name(subject: str | None) -> str | None:
    """Return the name of the playbook that `subject` holds, or None if it is another kind of subject."""
    if subject is None or not subject.startswith(PLAYBOOK_SUBJECT_PREFIX):
        return None
    name = subject.removeprefix(PLAYBOOK_SUBJECT_PREFIX)
    return name if is_valid_playbook_name(name) else None


def build_playbook_slot(name: str) -> str:
    return build_slot_key(PLAYBOOK_SUBJECT_PREFIX + name, PLAYBOOK_PREDICATE, None)


def normalize_playbook_value(data: Any) -> Value | None:
    """Return `data` with LF line endings and without a blank `description`, or None if it is not a playbook."""
    if not isinstance(data, dict) or data.keys() - {"text", "description"}:
        return None
    text, description = data.get("text"), data.get("description")
    if not (isinstance(text, str) and text.strip() and len(text) <= MAX_PLAYBOOK_TEXT_LENGTH):
        return None
    if description is not None and not (isinstance(description, str) and len(description) <= MAX_DESCRIPTION_LENGTH):
        return None
    optional_fields = {"description": description} if description and description.strip() else {}
    return Value.from_data({"text": text.replace("\r\n", "\n"), **optional_fields})


def parse_playbook_value(data: Any) -> PlaybookContent:
    """Return the content of a stored value. If a redaction has replaced the key `text`, the text is the whole JSON."""
    if isinstance(data, dict) and isinstance(data.get("text"), str):
        return PlaybookContent(data["text"], data.get("description"))
    return PlaybookContent(encode_canonical_json(data).decode(), None)
