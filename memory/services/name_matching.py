"""Match a name that a person typed to the name of an existing team or subject."""

import re
from collections import defaultdict
from collections.abc import Iterable

from memory.domain.leases.records import Subject
from memory.storage.reader import Reader

_PUNCTUATION = re.compile(r"[\W_]")


class NameIndex:
    """A case-insensitive index of `names`."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names_by_key: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._names_by_key[name.casefold()].append(name)

    def list_case_matches(self, text: str) -> list[str]:
        """Return only `text` if it is a name, or else the names that differ from it only in case."""
        names = self._names_by_key.get(text.casefold(), [])
        return [text] if text in names else sorted(names)

    def list_matches(self, text: str) -> list[str]:
        """Like `list_case_matches`, but also ignore the punctuation of names if `text` is alphanumeric."""
        case_matches, text_key = self.list_case_matches(text), text.casefold()
        if text in case_matches or not text.isalnum():
            return case_matches
        return sorted(
            name for key, names in self._names_by_key.items() if _PUNCTUATION.sub("", key) == text_key for name in names
        )


def contains_text(name: str, folded_text: str) -> bool:
    """Return whether `name` contains the casefolded search text, ignoring punctuation if that is alphanumeric."""
    name = name.casefold()
    return folded_text in name or (folded_text.isalnum() and folded_text in _PUNCTUATION.sub("", name))


def load_subject_index(reader: Reader) -> NameIndex:
    return NameIndex(reader.list_subject_names())


def list_subject_matches(reader: Reader, text: str) -> list[str]:
    """Return the subject names, including aliases, that `text` may mean. An exact name costs one key lookup."""
    return [text] if reader.get_record(Subject, text) else load_subject_index(reader).list_matches(text)
