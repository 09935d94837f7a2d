"""Loads what is true under each entry key from the tenant's graph. No index decides whether something is recalled."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from memory.domain.facts.records import Belief, Fact, Receipt
from memory.domain.names import normalize_name
from memory.domain.playbooks.content import get_playbook_name, parse_playbook_value
from memory.domain.reserved_names import (
    PLAYBOOK_PREDICATE,
    get_memory_key,
    is_memory_predicate,
    is_reserved_subject,
)
from memory.domain.values import compute_digest
from memory.services.beliefs import list_leading_facts, rewind_beliefs
from memory.services.formatting import format_value
from memory.services.recall.terms import extract_terms
from memory.storage.reader import Reader
from memory.storage.recall.entries import BELIEF_PREFIX, NOTE_PREFIX, Entry, build_entry_key
from memory.storage.tables import hash_name

MAX_TERMS_PER_ENTRY = 4000
MAX_TARGETS_PER_ENTRY = 20

type DocumentKind = Literal["memory", "belief", "note", "playbook"]

_LEADING_LABEL = re.compile(r"((?:[^\s:]{1,40} ){0,2}[^\s:]{1,40}): ")


class Document(NamedTuple):
    """A belief, with its leading `fact`, or a note, with a believed `fact` of its report.

    `heading` is what names the text apart from its subject: a memory's key, or a playbook's name and description.
    `since` is the seq from which it has been current. `is_partly_superseded` and `is_admitted` describe the other facts
    of a note's report.
    """

    key: str
    kind: DocumentKind
    fact: Fact
    value: Any
    text: str
    since: int
    heading: str = ""
    is_partly_superseded: bool = False
    is_admitted: bool = True

    @property
    def subject_text(self) -> str:
        subject = self.fact.canonical_subject
        return "" if is_reserved_subject(subject) else subject


def load_documents(reader: Reader, keys: Collection[str], valid_at: int | None = None) -> dict[str, Document]:
    """Map each of `keys` that has a document at the reader's seq and `valid_at` to that document."""
    belief_keys, note_keys = ([key[1:] for key in keys if key[0] == prefix] for prefix in (BELIEF_PREFIX, NOTE_PREFIX))
    documents = [
        *(_load_beliefs(reader, belief_keys, valid_at) if belief_keys else ()),
        *(_load_notes(reader, note_keys, valid_at) if note_keys else ()),
    ]
    return {document.key: document for document in documents}


def build_entry(reader: Reader, document: Document) -> Entry:
    fact, subject_terms = document.fact, extract_terms(document.subject_text)
    # The text of a belief starts with its subject.
    names = "" if document.kind == "belief" else f"{document.subject_text} {document.heading}"
    terms = extract_terms(f"{names} {document.text}")
    if document.kind == "belief":
        terms += [term for term in extract_terms(fact.predicate) if term not in terms]
    label = _LEADING_LABEL.match(document.text) if document.kind in ("memory", "note") else None
    titles = [subject_terms, extract_terms(label[1] if label else document.heading.partition("\n")[0])]
    return Entry(
        key=document.key,
        subject=hash_name(fact.canonical_subject),
        terms=" ".join(terms[:MAX_TERMS_PER_ENTRY]),
        titles=tuple(" ".join(title) for title in titles if title),
        targets=tuple(_iterate_targets(reader, document.value)) if document.kind == "belief" else (),
        value=compute_digest(document.key) if document.kind == "note" else fact.value,
        seq=document.since,
        time=fact.effective_at,
        anchor=hash_name(fact.slot) if document.kind == "note" else "",
        is_sequential=document.kind == "memory" and bool(document.subject_text),
    )


def _iterate_targets(reader: Reader, value: object) -> Iterator[str]:
    """Yield the digest of each name in `value`. It links to a subject if there is one of that name."""
    for item in value[:MAX_TARGETS_PER_ENTRY] if isinstance(value, list) else [value]:
        if isinstance(item, str):
            with suppress(ValueError):
                yield compute_digest(reader.aliases.resolve_name(normalize_name(item)))


def _load_beliefs(reader: Reader, keys: list[str], valid_at: int | None) -> Iterable[Document]:
    leaders = [fact for _, fact in list_leading_facts(reader, reader.load_by_node_keys(Belief, keys), valid_at)]
    values = reader.load_texts((fact.seq, fact.text) for fact in leaders)
    return [_build_belief_document(reader, fact, values[fact.seq, fact.text]) for fact in leaders]


def _build_belief_document(reader: Reader, fact: Fact, value: Any) -> Document:
    belief, subject = reader.require_record(Belief, fact.slot), fact.canonical_subject
    key = build_entry_key(belief)
    if is_memory_predicate(fact.predicate) and isinstance(value, str):
        return Document(key, "memory", fact, value, value, belief.value_since, get_memory_key(fact.predicate) or "")
    if fact.predicate == PLAYBOOK_PREDICATE and (name := get_playbook_name(subject)):
        text, description = parse_playbook_value(value)
        return Document(key, "playbook", fact, value, text, belief.value_since, f"{name}\n{description or ''}")
    # The label of a predicate under a wildcard pattern omits the prefix, which a reader needs here.
    label = reader.policy.get_label(fact.predicate) if ":" not in fact.predicate else fact.predicate
    return Document(key, "belief", fact, value, f"{subject} {label}: {format_value(value)}", belief.value_since)


def _load_notes(reader: Reader, keys: list[str], valid_at: int | None) -> Iterator[Document]:
    """Yield a document for each note that has a fact whose value is believed, and has been since the note arrived."""
    receipts = [receipt for receipt in reader.load_by_node_keys(Receipt, keys) if receipt.note is not None]
    all_facts = reader.get_records(Fact, [fact_id for receipt in receipts for fact_id, _, _ in receipt.facts])
    stored_beliefs = reader.get_records(Belief, {fact.slot for fact in all_facts})
    beliefs = {belief.key: belief for belief in rewind_beliefs(reader, stored_beliefs, valid_at)}
    texts = reader.load_texts((receipt.seq, receipt.note or 0) for receipt in receipts)

    def is_current(fact: Fact) -> bool:
        belief = beliefs.get(fact.slot)
        if belief is None or belief.value != fact.value or (valid_at is not None and fact.effective_at > valid_at):
            return False
        # `value_since` is current state. If it is after the reader's seq, the past value's start is unknown.
        return belief.fact == fact.id or not fact.seq < belief.value_since <= reader.seq

    for receipt in receipts:
        facts = reader.get_records(Fact, [fact_id for fact_id, _, _ in receipt.facts])
        if current_facts := list(filter(is_current, facts)):
            note = texts[receipt.seq, receipt.note or 0]
            yield Document(
                key=build_entry_key(receipt),
                kind="note",
                fact=current_facts[0],
                value=note,
                text=format_value(note),
                since=receipt.seq,
                is_partly_superseded=len(current_facts) < len(facts),
                is_admitted=all(fact.eligibility == "eligible" for fact in facts),
            )
