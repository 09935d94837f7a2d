"""Permanently remove a text. The graph is rebuilt from the redacted log, so no derived data remains."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from operator import eq
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, Field

from memory.domain.errors import ConflictError, InvalidInputError
from memory.domain.facts.changes import ReportReceived
from memory.domain.records import TextRef
from memory.domain.recovery import log_maintenance
from memory.domain.recovery.changes import TextsRedacted
from memory.domain.values import compute_digest
from memory.services.caller import ADMINS, Caller
from memory.services.formatting import format_value
from memory.services.graph_rebuild import EventStream, swap_in_shadow_graph
from memory.services.redactor import Redactor
from memory.services.schemas import InputSchema, NonBlankText
from memory.storage.engine import Graph
from memory.storage.event_log import StoredEvent, deserialize_event
from memory.storage.hash_chain import REDACTED_SALT, ChainVerifier, iter_stored_events
from memory.storage.shadow_graph import create_shadow_graph, delete_abandoned_shadows

MAX_LISTED = 100
EXCERPT_LENGTH = 300


class RedactionIn(InputSchema):
    text: Annotated[NonBlankText, Field(min_length=2)] = Field(
        description="It is removed, and the rest of a value stays."
    )
    reason: NonBlankText
    whole_words: bool = Field(default=True, description="False also removes it from inside longer words and numbers.")
    dry_run: bool = False
    fingerprint: str | None = Field(default=None, description="From a dry run. Refuse if the matching texts differ.")


class AffectedText(BaseModel):
    seq: int = Field(description="The first event that holds it.")
    before: str
    after: str


class RedactionAnswer(BaseModel):
    count: int = Field(description="The number of values, notes and reasons that contained the text.")
    events: list[int] = Field(description=f"The seqs of the first {MAX_LISTED} events that contained it.")
    fingerprint: str
    texts: list[AffectedText] = Field(description=f"In a dry run, excerpts of the first {MAX_LISTED} that differ.")
    inside_words: int = Field(description="The number of texts that keep it inside a longer word or number.")
    left_in_names: int = Field(description="Events that have it in a name, an id or a policy, which cannot be removed.")
    earlier_copies: int = Field(default=0, description="Graphs and archives from before a restore that go with it.")


def preview_redaction(caller: Caller, payload: RedactionIn) -> RedactionAnswer:
    caller.require_role(ADMINS)
    editor = _LogEditor(payload)
    if editor.redactor.has_match(payload.reason):
        raise InvalidInputError({"reason": "must not repeat the text, since it is kept"})
    for _ in editor.redact_events(iter_stored_events(Graph(caller.graph), 1, caller.create_reader().seq)):
        pass
    return editor.build_response()


def redact_text(caller: Caller, payload: RedactionIn, before_swap: Callable[[], None]) -> RedactionAnswer:
    """Redact `payload.text` and swap in the rebuilt graph. `before_swap` runs while the write lock is held."""
    caller.require_role(ADMINS)
    graph, editor = Graph(caller.graph), _LogEditor(payload)
    delete_abandoned_shadows(force_for=graph)
    with (
        create_shadow_graph(graph) as shadow,
        swap_in_shadow_graph(caller, shadow, ChainVerifier(), editor.redact_events),
    ):
        response = editor.build_response()
        if payload.fingerprint not in (None, response.fingerprint):
            raise ConflictError("changed", "The texts that hold it have changed since the preview.", changed="reach")
        before_swap()
        shadow_caller = replace(caller, graph=shadow.graph.name)
        shadow_caller.commit(log_maintenance.record_redaction, editor.replacements, response.count, payload.reason)
    delete_abandoned_shadows(force_for=graph)
    return response.model_copy(update={"texts": []})


class _LogEditor:
    """Redacts a stream of events and collects the counts and excerpts for the response."""

    def __init__(self, payload: RedactionIn) -> None:
        self.redactor = Redactor(payload.text, whole_words=payload.whole_words)
        self._substring_redactor = Redactor(payload.text, whole_words=False)
        self.replacements: dict[TextRef, Any] = {}
        self._counted_seqs: list[int] = []
        self._excerpts: dict[str, AffectedText] = {}
        self._inside_word_count = self._name_count = 0

    def redact_events(self, log: EventStream) -> Iterator[StoredEvent]:
        for stored_event in log:
            values = map(msgspec.json.decode, stored_event.texts)
            matches = {index: value for index, value in enumerate(values) if self._substring_redactor.has_match(value)}
            name_indexes, copy_indexes = _classify_texts(stored_event) if matches else (set(), set())
            is_in_link = any(self.redactor.has_match(matches.get(index)) for index in name_indexes)
            self._name_count += is_in_link or self._is_in_body(stored_event)
            texts, salts = list(stored_event.texts), list(stored_event.salts)
            for index, value in matches.items():
                if index in name_indexes:
                    continue
                edited = self.redactor.redact_value(value)
                if edited is not value:
                    texts[index], salts[index] = msgspec.json.encode(edited).decode(), REDACTED_SALT
                    self.replacements[stored_event.seq, index] = edited
                if index not in copy_indexes:
                    self._count_text(stored_event.seq, value, edited)
            yield stored_event._replace(texts=texts, salts=salts)

    def build_response(self) -> RedactionAnswer:
        return RedactionAnswer(
            count=len(self._counted_seqs),
            events=list(islice(dict.fromkeys(self._counted_seqs), MAX_LISTED)),
            fingerprint=compute_digest(str(list(self.replacements))),
            texts=list(self._excerpts.values()),
            inside_words=self._inside_word_count,
            left_in_names=self._name_count,
        )

    def _is_in_body(self, stored_event: StoredEvent) -> bool:
        return self._substring_redactor.has_match(stored_event.body) and self.redactor.has_match(
            msgspec.json.decode(stored_event.body)
        )

    def _count_text(self, seq: int, value: Any, edited: Any) -> None:
        self._inside_word_count += self._substring_redactor.has_match(edited)
        if edited is value:
            return
        self._counted_seqs.append(seq)
        if len(self._excerpts) < MAX_LISTED:
            texts = [format_value(value), format_value(edited)]
            common_prefix_length = sum(takewhile(bool, map(eq, texts[0], texts[1], strict=False)))
            start = max(0, common_prefix_length - EXCERPT_LENGTH // 3)
            before, after = ("…" * bool(start) + format_value(text[start:], EXCERPT_LENGTH) for text in texts)
            self._excerpts.setdefault(before, AffectedText(seq=seq, before=before, after=after))


def _classify_texts(stored_event: StoredEvent) -> tuple[set[int], set[int]]:
    """Return the indexes of texts that are subject names, and of replacement texts from an earlier redaction."""
    name_indexes, copy_indexes = set[int](), set[int]()
    for change in deserialize_event(stored_event).changes:
        if isinstance(change, ReportReceived):
            name_indexes.update(claim.value for claim in change.claims if claim.is_link)
        elif isinstance(change, TextsRedacted):
            copy_indexes.update(change.replacements)
    return name_indexes, copy_indexes
