"""Keeps a tenant's word index current. The worker does most of it, and a recall does whatever is left."""

import time
from collections.abc import Iterator, Sequence
from itertools import batched

from memory import locks
from memory.domain.values import join_key
from memory.services.caller import Caller
from memory.services.recall.documents import Document, build_entry, load_documents
from memory.storage.reader import Reader
from memory.storage.recall.derived_graph import IndexChangedError
from memory.storage.recall.entries import BELIEF_PREFIX, NOTE_PREFIX, Entry
from memory.storage.recall.word_index import WordIndex, WordIndexState
from memory.storage.tables import hash_name

INDEX_VERSION = 1
"""Increase this after a change to how entries are built. Every tenant's index is then rebuilt."""

ENTRIES_PER_BATCH = 250
MAX_CHARACTERS_PER_WRITE = 100_000
MIN_WINDOW_SIZE, MAX_WINDOW_SIZE = 250, 16_000
MAX_ENTRIES_PER_WINDOW = 4000
LOCK_TTL_SECONDS = 10
LOCK_POLL_SECONDS = 0.005


def is_index_usable(state: WordIndexState | None, reader: Reader) -> bool:
    """Return whether `state` describes an index of the graph that `reader` has read."""
    return state is not None and (state.instance_id, state.version) == (reader.instance_id, INDEX_VERSION)


def wait_for_word_index(caller: Caller, seq: int, timeout_seconds: float) -> None:
    """Return once the index covers the event `seq`, or after `timeout_seconds`. Do the work if nobody else is."""
    deadline, reader = time.monotonic() + timeout_seconds, caller.create_reader()
    reader.read()
    while update_word_index(caller, deadline - time.monotonic()) is None and time.monotonic() < deadline:
        time.sleep(LOCK_POLL_SECONDS)
        state = WordIndex(reader.graph).read_state()
        if state and is_index_usable(state, reader) and state.seq >= seq:
            return


def update_word_index(caller: Caller, timeout_seconds: float) -> bool | None:
    """Index changes for about `timeout_seconds`. Return whether none is left, or None if the lock is taken."""
    deadline = time.monotonic() + timeout_seconds
    with locks.hold_lock(f"word-index:{caller.graph}", LOCK_TTL_SECONDS) as lock:
        if not lock:
            return None
        for _ in _index_changes(caller):
            if time.monotonic() > deadline:
                return False
            locks.renew_lock(lock)
    return True


def _index_changes(caller: Caller) -> Iterator[None]:
    """Index the changes up to the log's current end, and yield after each batch but the last."""
    reader = caller.create_reader()
    index = WordIndex(reader.graph)
    # Read the state first, so that its seq exceeds the log's only if the log has lost events.
    state, end_seq, window_size = index.read_state(), reader.seq, MIN_WINDOW_SIZE
    if not (state and is_index_usable(state, reader) and state.seq <= end_seq):
        state = index.create(reader.instance_id, INDEX_VERSION)
    while state.seq < end_seq:
        reader, cursor = caller.create_reader(), (state.seq + 1, state.belief_number)
        rows = reader.list_changed_entries(range(state.seq + 1, state.seq + 1 + window_size), MAX_ENTRIES_PER_WINDOW)
        if rows is None:
            window_size = max(1, window_size // 16)
            continue
        last_seq = min(state.seq + window_size, reader.seq)
        # A belief that changes during the run moves to a later window, so continue until a window reaches the end.
        end_seq = reader.seq
        batches = list(batched((row for row in rows if row[:2] > cursor), ENTRIES_PER_BATCH, strict=False))
        for batch in batches[:-1]:
            state = _index_batch(caller, state, [key for _, _, key in batch], batch[-1][0] - 1, batch[-1][1])
            yield
        state = _index_batch(caller, state, [key for batch in batches[-1:] for _, _, key in batch], last_seq, -1)
        window_size = (
            min(window_size * 4, MAX_WINDOW_SIZE)
            if len(rows) < ENTRIES_PER_BATCH
            else min(window_size, MIN_WINDOW_SIZE)
        )
        if state.seq < end_seq:
            yield


def _index_batch(
    caller: Caller, state: WordIndexState, keys: list[str], seq: int, belief_number: int
) -> WordIndexState:
    """Index the entries `keys` and the notes that depend on them, and then move the cursor."""
    reader = caller.create_reader()
    index = WordIndex(reader.graph)
    documents = load_documents(reader, keys)
    note_keys = {_build_note_key(document) for document in documents.values() if document.fact.note is not None}
    if state.note_count and (belief_keys := [key[1:] for key in keys if key[0] == BELIEF_PREFIX]):
        note_keys.update(index.list_anchored_keys(belief_keys))
    entries = _build_entries(reader, keys, documents)
    for key_batch in batched(note_keys.difference(keys), ENTRIES_PER_BATCH, strict=False):
        entries += _build_entries(reader, key_batch, load_documents(reader, key_batch))
    if keys and not is_index_usable(state, reader):
        raise IndexChangedError
    *first_chunks, last_chunk = _split_entries(entries)
    for chunk in first_chunks:
        state = index.write_entries(state, chunk, state.seq, state.belief_number)
    return index.write_entries(state, last_chunk, seq, belief_number)


def _build_note_key(document: Document) -> str:
    return NOTE_PREFIX + hash_name(join_key(document.fact.writer, document.fact.report))


def _build_entries(reader: Reader, keys: Sequence[str], documents: dict[str, Document]) -> list[Entry]:
    return [build_entry(reader, documents[key]) if key in documents else Entry(key) for key in keys]


def _split_entries(entries: list[Entry]) -> list[list[Entry]]:
    """Split `entries` into at least one chunk of bounded size, because a write blocks the whole database."""
    chunks: list[list[Entry]] = [[]]
    character_count = 0
    for entry in entries:
        if character_count > MAX_CHARACTERS_PER_WRITE or len(chunks[-1]) >= 2 * ENTRIES_PER_BATCH:
            chunks.append([])
            character_count = 0
        chunks[-1].append(entry)
        character_count += len(entry.terms)
    return chunks
