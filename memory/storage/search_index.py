"""Builds the full-text index entry of a fact or note: its tokens, and bucket tags that give its position.

The index cannot sort, so a common token is searched for in a few buckets of record numbers at a time. A record is
tagged with the bucket of its own number, and with the buckets of the beliefs that it affects.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import msgspec

from memory.domain.facts.records import Belief, Fact, Receipt
from memory.domain.records import Record
from memory.storage.tokenizer import tokenize_value

BUCKET_SIZE = 128

type TagKind = Literal["own", "belief"]


def format_bucket_tag(tag_kind: TagKind, number: int) -> str:
    # No token contains an underscore, so a search text cannot match a tag.
    return f"{tag_kind[0]}_{number // BUCKET_SIZE}"


class SearchTextBuilder:
    """Builds the index entries for one commit, from its events' `texts` and its `changed_records`."""

    def __init__(self, texts: Mapping[int, Sequence[str]], changed_records: Iterable[Record]) -> None:
        self._texts = texts
        self._facts: dict[str, Fact] = {}
        self._belief_numbers: dict[str, int] = {}
        for record in changed_records:
            if isinstance(record, Fact):
                self._facts[record.id] = record
            elif isinstance(record, Belief):
                self._belief_numbers[record.key] = record.n

    def build_for_fact(self, fact: Fact) -> str:
        return self._build_search_text(fact, [fact.subject, fact.predicate], fact.text, [fact])

    def build_for_note(self, receipt: Receipt) -> str | None:
        if receipt.note is None:
            return None
        return self._build_search_text(
            receipt, [receipt.subject], receipt.note, [self._facts[id_] for id_, _, _ in receipt.facts]
        )

    def _build_search_text(self, record: Fact | Receipt, names: list[str], text_index: int, facts: list[Fact]) -> str:
        tokens = tokenize_value([*names, msgspec.json.decode(self._texts[record.seq][text_index])])
        # Use the slot at arrival. The current slot depends on which later events share the commit, and that differs in
        # a replay.
        belief_numbers = [
            self._belief_numbers[fact.as_of(fact.seq).slot] for fact in facts if fact.admission != "refused"
        ]
        return " ".join(
            [
                tokens,
                format_bucket_tag("own", record.n),
                *dict.fromkeys(format_bucket_tag("belief", n) for n in belief_numbers),
            ]
        )
