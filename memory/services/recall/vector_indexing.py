"""Embeds the entries of a tenant's word index. Only the worker does this."""

import time
from collections.abc import Sequence

from memory import locks
from memory.services.caller import Caller
from memory.services.recall.documents import Document, build_entry, load_documents
from memory.services.recall.embedding_model import (
    BATCH_TIMEOUT_SECONDS,
    EmbeddingError,
    EmbeddingModel,
    is_input_error,
)
from memory.services.recall.word_indexing import is_index_usable
from memory.storage.recall.derived_graph import IndexChangedError
from memory.storage.recall.vector_index import Vector, VectorIndex, VectorIndexState
from memory.storage.recall.word_index import WordIndex, WordIndexState

ENTRIES_PER_BATCH = 32


def is_vector_index_usable(state: VectorIndexState, word_state: WordIndexState, model: EmbeddingModel) -> bool:
    return (state.word_index_id, state.model) == (word_state.id, model.name)


def update_vector_index(caller: Caller, model: EmbeddingModel, timeout_seconds: float) -> bool:
    """Embed entries for about `timeout_seconds`, and return whether none is left."""
    deadline, reader = time.monotonic() + timeout_seconds, caller.create_reader()
    word_state, index = WordIndex(reader.graph).read_state(), VectorIndex(reader.graph)
    if word_state is None:
        return not reader.head.fact_count
    with locks.hold_lock(f"vector-index:{caller.graph}", BATCH_TIMEOUT_SECONDS) as lock:
        if not lock:
            return False
        state = index.read_state()
        if not (state and is_vector_index_usable(state, word_state, model)) or state.has_excess_tombstones:
            state = index.create(word_state, model.name, len(model.embed_documents(["test"])[0]))
        while state.last_number < word_state.last_number:
            if time.monotonic() > deadline:
                return False
            locks.renew_lock(lock)
            state = _embed_batch(caller, model, state, word_state)
    return word_state.seq >= reader.seq


def _embed_batch(
    caller: Caller, model: EmbeddingModel, state: VectorIndexState, word_state: WordIndexState
) -> VectorIndexState:
    reader, last_number = caller.create_reader(), min(state.last_number + ENTRIES_PER_BATCH, word_state.last_number)
    index = VectorIndex(reader.graph)
    entries = WordIndex(reader.graph).list_entries_by_number(range(state.last_number + 1, last_number + 1))
    embedded_values = index.read_values([entry.key for entry in entries])
    changed_keys = [entry.key for entry in entries if embedded_values.get(entry.key, "") != entry.value]
    documents = list(load_documents(reader, changed_keys).values())
    if changed_keys and not is_index_usable(word_state, reader):
        raise IndexChangedError
    vectors = _embed_documents(model, documents)
    if dimensions := {len(vector) for vector in vectors if vector} - {state.dimensions}:
        # The server has put another model behind the same name.
        return index.create(word_state, model.name, dimensions.pop())
    return index.write_vectors(
        state,
        [key for key in changed_keys if key in embedded_values],
        [
            (build_entry(reader, document), vector)
            for document, vector in zip(documents, vectors, strict=True)
            if vector
        ],
        last_number,
    )


def _embed_documents(model: EmbeddingModel, documents: Sequence[Document]) -> Sequence[Vector | None]:
    """Return the vector of each document, or None if the model refuses its text. One text must not block the rest."""
    texts = ["\n".join(filter(None, [document.heading, document.text])) for document in documents]
    try:
        return model.embed_documents(texts) if texts else []
    except EmbeddingError as error:
        if not is_input_error(error):
            raise
    # This raises if the server refuses every input.
    model.embed_documents(["test"])
    return [_embed_unless_refused(model, text) for text in texts]


def _embed_unless_refused(model: EmbeddingModel, text: str) -> Vector | None:
    try:
        return model.embed_documents([text])[0]
    except EmbeddingError as error:
        if not is_input_error(error):
            raise
    return None
