"""Finds and ranks the entries for a question, at the moment of a reader."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from memory.domain.errors import UnavailableError
from memory.services.caller import Caller
from memory.services.recall.documents import build_entry, load_documents
from memory.services.recall.embedding_model import EmbeddingError, EmbeddingModel, get_embedding_model
from memory.services.recall.question import Question, WeightedQuestion
from memory.services.recall.ranking import Ranker
from memory.services.recall.vector_indexing import is_vector_index_usable
from memory.services.recall.word_indexing import is_index_usable, wait_for_word_index
from memory.services.schemas import to_datetime
from memory.storage.reader import Reader
from memory.storage.recall.derived_graph import IndexChangedError
from memory.storage.recall.entries import Entry
from memory.storage.recall.vector_index import VectorIndex, VectorMatch
from memory.storage.recall.word_index import Lookup, WordIndex, WordIndexState
from memory.storage.tables import hash_name

INDEXING_TIMEOUT_SECONDS = 5
MAX_AWAITED_EVENTS = 100_000
NEAREST_COUNT = 100


class Retrieval:
    """One question's search. After `rank_keys`, `warnings` says what the search could not cover."""

    def __init__(self, caller: Caller, reader: Reader, valid_at: int | None) -> None:
        self._caller, self._reader, self._valid_at = caller, reader, valid_at
        self._word_index = WordIndex(reader.graph)
        self._is_past = reader.is_historical or valid_at is not None
        self.warnings: list[str] = []
        self.is_by_meaning = False

    def rank_keys(self, text: str, subject: str | None, limit: int) -> list[tuple[str, float]]:
        """Return (entry key, score) pairs, best first. An entry may have stopped being true."""
        reader = self._reader
        now = to_datetime(reader.now).astimezone(reader.policy.time_zone)
        question = Question.parse(text, now, subject and hash_name(reader.aliases.resolve_name(subject)))
        weighted_question = self._weigh_question(question)
        model = get_embedding_model()
        matches = self._find_similar(model, text, question.subject, weighted_question.state) if model else []
        past_keys = reader.search_past_entries(weighted_question.list_past_searches()) if self._is_past else []
        fetch_entries = self._fetch_past_entries if self._is_past else self._word_index.fetch_entries
        return Ranker(weighted_question, fetch_entries).rank_entries(past_keys, matches, limit)

    def _weigh_question(self, question: Question) -> WeightedQuestion:
        """Read the counts of the question's terms, after indexing any writes that the index lacks."""
        reader, tokens, indexed_seq = self._reader, [*question.term_weights, *question.subject_tags], 0
        with suppress(IndexChangedError):
            state, counts = self._word_index.read_counts(tokens)
            if is_index_usable(state, reader) and (indexed_seq := state.seq) >= reader.seq:
                return WeightedQuestion(question, state, counts)
        # If the database refuses writes, the index is still good for what it has.
        with suppress(UnavailableError):
            is_reachable = reader.seq - indexed_seq <= MAX_AWAITED_EVENTS
            wait_for_word_index(self._caller, reader.seq, INDEXING_TIMEOUT_SECONDS if is_reachable else 0)
        state, counts = self._word_index.read_counts(tokens)
        if state.seq < reader.seq:
            self.warnings.append(
                f"The index has reached event {state.seq:,} of {reader.seq:,}, so later facts may be missing. "
                "Ask again soon."
            )
        return WeightedQuestion(question, state, counts)

    def _find_similar(
        self, model: EmbeddingModel, text: str, subject: str | None, word_state: WordIndexState
    ) -> list[VectorMatch]:
        index, reason = VectorIndex(self._reader.graph), "its vectors are not ready"
        try:
            vector, state = model.embed_question(text), index.read_state()
            if state and is_vector_index_usable(state, word_state, model) and len(vector) == state.dimensions:
                matches, self.is_by_meaning = index.find_nearest(state, vector, NEAREST_COUNT, subject), True
                if state.last_number < word_state.last_number:
                    self.warnings.append("The newest facts are not embedded yet, so they were matched by words only.")
                return matches
        except EmbeddingError as error:
            reason = str(error)
        except IndexChangedError:
            pass
        self.warnings.append(f"This was matched by words only. The embedding model was not used: {reason}.")
        return []

    def _fetch_past_entries(self, lookup: Lookup) -> Sequence[Entry]:
        """Fetch entries, and rebuild from the tenant's graph those that may have differed at the requested moment."""
        reader, valid_at = self._reader, self._valid_at
        entries = {key: Entry(key) for key in lookup.keys} | {e.key: e for e in self._word_index.fetch_entries(lookup)}
        changed_keys = [
            key
            for key, entry in entries.items()
            if not entry.terms or entry.seq > reader.seq or (valid_at is not None and entry.time > valid_at)
        ]
        documents = load_documents(reader, changed_keys, valid_at)
        for key in changed_keys:
            entry = build_entry(reader, documents[key]) if key in documents else Entry(key)
            entries[key] = replace(entry, position=entries[key].position)
        return list(entries.values())
