"""The worker's share of indexing. Each function returns whether the tenant has work left."""

from memory.services.caller import Caller
from memory.services.recall.embedding_model import get_embedding_model
from memory.services.recall.vector_indexing import update_vector_index
from memory.services.recall.word_indexing import update_word_index
from memory.storage.recall.word_index import WordIndex

MIN_PREINDEXED_FACTS = 2000
"""A smaller tenant is indexed by its first recall, in under a second, and costs no memory until then."""

QUIET_MS = 1000
BUSY_SLICE_SECONDS, QUIET_SLICE_SECONDS, EMBEDDING_SLICE_SECONDS = 0.1, 0.9, 1.5


def index_words(caller: Caller) -> bool:
    reader = caller.create_reader()
    state = WordIndex(reader.graph).read_state()
    if state is None and reader.head.fact_count < (1 if get_embedding_model() else MIN_PREINDEXED_FACTS):
        return False
    if state and (state.seq, state.instance_id) == (reader.seq, reader.instance_id):
        return False
    # During a burst of writes, leave the database to the writers.
    is_busy = reader.now - reader.head.at < QUIET_MS
    return not update_word_index(caller, BUSY_SLICE_SECONDS if is_busy else QUIET_SLICE_SECONDS)


def index_vectors(caller: Caller) -> bool:
    model = get_embedding_model()
    return model is not None and not update_vector_index(caller, model, EMBEDDING_SLICE_SECONDS)
