"""The entries of the word index, and the tags by which they are found."""

import msgspec

from memory.domain.facts.records import Belief, Receipt
from memory.storage.tables import hash_name

BELIEF_PREFIX, NOTE_PREFIX = "b", "n"
BUCKET_SIZES = (16, 512)
"""An entry is tagged with the range of each size that holds its `number`, because a search cannot sort."""


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The indexed form of one belief or note. With no `terms`, it is vacant: nothing is believed under its key.

    `subject` and `targets` are digests of subject names. `terms` are in the order of the text. Each of `titles` is the
    terms of a name that the text is about. `value` is the key of the text, which has been current from the event `seq`.
    `anchor` is set for a note: the node key of a belief whose change can end it.

    The index assigns `number`, which increases with every write, and `position`: that of a memory in its subject.
    """

    key: str
    subject: str = ""
    terms: str = ""
    titles: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    value: str = ""
    seq: int = 0
    time: int = 0
    anchor: str = ""
    is_sequential: bool = False
    position: int = 0
    number: int = 0

    @property
    def counted_tokens(self) -> set[str]:
        """The tokens whose number of entries the index stores."""
        return {*self.terms.split(), format_subject_tag(self.subject)} if self.terms else set()

    @property
    def length(self) -> int:
        return len(self.terms.split())

    def build_search_text(self) -> str:
        if not self.terms:
            return ""
        tags = [format_bucket_tag(size, self.number // size) for size in BUCKET_SIZES]
        tags += map(format_incoming_tag, self.targets)
        tags += [format_outgoing_tag(self.subject)] if self.targets else []
        tags += [format_anchor_tag(self.anchor)] if self.anchor else []
        return " ".join([*self.counted_tokens, *tags])


def build_entry_key(record: Belief | Receipt) -> str:
    return (BELIEF_PREFIX if isinstance(record, Belief) else NOTE_PREFIX) + hash_name(record.key)


def format_position(subject: str, position: int) -> str:
    return f"{subject}_{position}"


# No term contains an underscore, so a question cannot match a tag.


def format_subject_tag(subject: str) -> str:
    return f"s_{subject}"


def format_outgoing_tag(subject: str) -> str:
    return f"o_{subject}"


def format_incoming_tag(subject: str) -> str:
    return f"i_{subject}"


def format_anchor_tag(belief_key: str) -> str:
    return f"a_{belief_key}"


def format_bucket_tag(size: int, bucket: int) -> str:
    return f"r_{size}_{bucket}"
