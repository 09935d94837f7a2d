"""Word a domain error for the console, with the labels of its forms in place of the API's field names."""

import re

from memory.domain.errors import DomainError, InvalidInputError
from memory.domain.policy import Policy

# A field that is not listed is shown with spaces for its underscores. An empty label omits the prefix.
_FIELD_LABELS = {
    "actor": "By",
    "agent": "Team",
    "assign_to": "Give it to",
    "at_seq": "Event number",
    "body": "",
    "cursor": "Page",
    "escalate_after_seconds": "When",
    "into": "Subject",
    "involving": "Team or person",
    "known_at": "As the memory knew it at",
    "on_behalf_of": "Team",
    "person": "Username",
    "q": "Words to find",
    "rest_minutes": "Resting for",
    "rest_until": "Resting for",
    "since": "From",
    "toml": "Policy",
    "until": "To",
    "valid_at": "Counting only what was observed by",
}
_MESSAGE_REPLACEMENTS = {
    r"^Field required$": "must be filled in",
    r"^Input should be a valid integer.*": "must be a whole number",
    r"^Input should be a (valid|finite) number.*": "must be a number",
    r"^Input should be less than or equal to (.*)": r"must be \1 or less",
    r"^Input should be greater than or equal to (.*)": r"must be \1 or more",
    r"^(Input|String|List) should": "must",
    r"^must be an RFC 3339 time.*": "must be a date and time",
}


def describe_error(error: DomainError, policy: Policy | None = None) -> str:
    """Describe `error`. Field labels are in the vocabulary of `policy`, if it is given."""
    if not isinstance(error, InvalidInputError):
        return error.detail
    return " ".join(_describe_field_error(field, message, policy) for field, message in error.field_errors.items())


def _describe_field_error(field: str, message: str, policy: Policy | None) -> str:
    for pattern, replacement in _MESSAGE_REPLACEMENTS.items():
        message = re.sub(pattern, replacement, message)
    message = re.sub(r"`([a-z_]+)`", lambda match: f"“{_get_field_label(match[1], policy)}”", message).removesuffix(".")
    label = _get_field_label(field, policy)
    return f"{label}: {message}." if label else f"{message[:1].upper()}{message[1:]}."


def _get_field_label(field: str, policy: Policy | None) -> str:
    """Return the label of `field`. A policy key or a file name is returned unchanged, as the user wrote it."""
    if field in _FIELD_LABELS:
        return policy.apply_vocabulary(_FIELD_LABELS[field]) if policy else _FIELD_LABELS[field]
    if match := re.match(r"claims\.(\d+)", field):
        return f"Claim {int(match[1]) + 1}"
    if field in Policy.model_fields or not re.fullmatch(r"[a-z_ ]+", field):
        return field
    return field.replace("_", " ").capitalize()
