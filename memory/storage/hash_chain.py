"""Verifies that a log is complete and unaltered."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import zip_longest

import msgspec

from memory.domain.errors import ConflictError
from memory.domain.records import TextRef
from memory.domain.recovery.changes import ClockSetBack, TextsRedacted
from memory.domain.values import REDACTED_PATTERN, compute_digest
from memory.storage.engine import Graph
from memory.storage.event_log import (
    StoredEvent,
    decode_body,
    deserialize_event,
    find_event_seqs,
    read_events,
    read_events_by_seq,
)

EVENT_BATCH_SIZE = 500
FIRST_BATCH_SIZE = 32
MAX_BATCH_LENGTH = 1_000_000
REDACTED_SALT = "-"
"""Placeholder salt for a redacted text. The original is deleted so that the digest cannot be brute-forced."""


_SETBACK_TAG = ClockSetBack.__struct_config__.tag
_REDACTION_FRAGMENT = f'"change":"{TextsRedacted.__struct_config__.tag}"'


class BrokenLogError(ConflictError):
    def __init__(self, seq: int, reason: str) -> None:
        super().__init__("broken_log", f"Event {seq} {reason}.", seq=seq)


class ChainVerifier:
    """Verifies a log incrementally from its first event, over any number of `verify_events` calls."""

    def __init__(self) -> None:
        self.seq, self.at, self.hash = 0, 0, ""
        # The texts that no longer match their digests, and the replacements that the log's redactions specify.
        self._redacted_texts: dict[TextRef, str] = {}
        self._replacements: dict[TextRef, str] = {}

    def verify_events(self, stored_events: Iterable[StoredEvent]) -> Iterator[StoredEvent]:
        """Yield each of `stored_events` after verifying it. Raise BrokenLogError at the first invalid one."""
        for stored_event in stored_events:
            self._verify_event(stored_event)
            self.seq, self.at, self.hash = stored_event.seq, stored_event.at, stored_event.hash
            yield stored_event

    def verify_end(self, expected_seq: int | None = None) -> None:
        """Raise BrokenLogError if the log ends before `expected_seq`, or its redacted texts disagree with its
        redactions.
        """
        if expected_seq is not None and self.seq < expected_seq:
            raise BrokenLogError(self.seq + 1, "is missing")
        if unexplained_refs := self._redacted_texts.keys() - self._replacements.keys():
            raise BrokenLogError(min(unexplained_refs)[0], "has a redacted text but no matching redaction event")
        if outdated_refs := self.find_outdated_texts():
            raise BrokenLogError(min(outdated_refs)[0], "has a text that differs from its redaction's replacement")

    def find_outdated_texts(self) -> list[TextRef]:
        """Return the refs of the texts that differ from their latest redaction's replacement."""
        return [ref for ref, text in self._replacements.items() if self._redacted_texts.get(ref) != text]

    def apply_redactions(self, stored_events: Iterable[StoredEvent]) -> Iterator[StoredEvent]:
        """Yield `stored_events`, which this verifier has already read, with the latest replacement for each redacted
        text.
        """
        for stored_event in stored_events:
            texts, salts = list(stored_event.texts), list(stored_event.salts)
            for index in range(len(texts)):
                if replacement := self._replacements.get((stored_event.seq, index)):
                    texts[index], salts[index] = replacement, REDACTED_SALT
            yield stored_event._replace(texts=texts, salts=salts)

    def _verify_event(self, stored_event: StoredEvent) -> None:
        seq = self.seq + 1
        if stored_event.seq != seq:
            raise BrokenLogError(seq, f"is missing or out of order: found event {stored_event.seq} instead")
        if sha256(stored_event.body.encode()).hexdigest() != stored_event.hash:
            raise BrokenLogError(seq, "does not match its hash")
        body = decode_body(stored_event.body)
        if (body.seq, body.prev, body.at) != (seq, self.hash, stored_event.at) or (
            body.at < self.at and body.kind != _SETBACK_TAG
        ):
            raise BrokenLogError(seq, "has an invalid seq, previous hash or time")
        if not len(body.texts) == len(stored_event.texts) == len(stored_event.salts):
            raise BrokenLogError(seq, "has unequal numbers of digests, texts and salts")
        for text_index, (expected_digest, text, salt) in enumerate(
            zip(body.texts, stored_event.texts, stored_event.salts, strict=True)
        ):
            if salt == REDACTED_SALT and REDACTED_PATTERN.search(text):
                self._redacted_texts[seq, text_index] = text
            elif compute_digest(salt + text) != expected_digest:
                raise BrokenLogError(seq, "has a text that was altered")
        for change in _list_redactions(stored_event):
            for ref, index in zip_longest(change.texts, change.replacements):
                if index is not None:
                    self._replacements[ref] = stored_event.texts[index]
                elif REDACTED_PATTERN.fullmatch(self._redacted_texts.get(ref, "")[1:-1]):
                    self._replacements[ref] = self._redacted_texts[ref]


def verify_range(stored_events: Sequence[StoredEvent], first_seq: int, last_seq: int) -> None:
    """Verify events `first_seq` to `last_seq`, as far as is possible without the rest of the log."""
    verifier = ChainVerifier()
    verifier.seq = first_seq - 1
    with suppress(msgspec.DecodeError):
        verifier.hash = decode_body(stored_events[0].body).prev if stored_events else ""
    if sum(1 for _ in verifier.verify_events(stored_events)) <= last_seq - first_seq:
        raise BrokenLogError(verifier.seq + 1, "is missing")


def list_redacted_texts(graph: Graph, first_seq: int, last_seq: int) -> list[TextRef]:
    """Return the refs of the texts that events `first_seq` to `last_seq` redacted."""
    seqs = find_event_seqs(graph, first_seq, last_seq, [_REDACTION_FRAGMENT], max(1, last_seq - first_seq + 1))
    return [
        ref
        for stored_event in read_events_by_seq(graph, seqs)
        for change in _list_redactions(stored_event)
        for ref in change.texts
    ]


def _list_redactions(stored_event: StoredEvent) -> list[TextsRedacted]:
    if _REDACTION_FRAGMENT not in stored_event.body:
        return []
    return [change for change in deserialize_event(stored_event).changes if isinstance(change, TextsRedacted)]


def iter_stored_events(graph: Graph, first_seq: int, last_seq: int) -> Iterator[StoredEvent]:
    """Yield the events of the range. Each query's count adapts to the length of the previous one's events."""
    batch_size = FIRST_BATCH_SIZE
    while first_seq <= last_seq:
        stored_events = read_events(graph, first_seq, min(first_seq + batch_size - 1, last_seq))
        yield from stored_events
        first_seq += batch_size
        fitting_count = batch_size * MAX_BATCH_LENGTH // (1 + sum(event.length for event in stored_events))
        batch_size = max(1, min(fitting_count, 4 * batch_size, EVENT_BATCH_SIZE))
