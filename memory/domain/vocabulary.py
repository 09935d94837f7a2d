"""The terms that a tenant's pages use. Source strings are written in the `field` vocabulary."""

import re
from functools import lru_cache
from typing import Literal

Vocabulary = Literal["field", "software"]

_SOFTWARE_TERMS = {
    "a team": "an agent",
    "team": "agent",
    "teams": "agents",
    "places": "subjects",
    "worksites": "tasks",
    "roll call": "liveness check",
}
_TERM_PATTERN = re.compile(rf"\b({'|'.join(_SOFTWARE_TERMS)})\b", re.IGNORECASE)


@lru_cache(maxsize=256)
def substitute_software_terms(text: str) -> str:
    """Replace each field term in `text`, preserving an initial capital."""
    return _TERM_PATTERN.sub(_get_replacement, text)


def _get_replacement(match: re.Match[str]) -> str:
    term = _SOFTWARE_TERMS[match[0].lower()]
    return term.capitalize() if match[0][0].isupper() else term
