"""Ranks entries for a question: by BM25 and similarity, and then by their neighbours and links."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import nlargest

from memory.domain.reserved_names import DEFAULT_MEMORY_SUBJECT
from memory.services.recall.question import WeightedQuestion
from memory.storage.recall import entries
from memory.storage.recall.entries import Entry
from memory.storage.recall.vector_index import VectorMatch
from memory.storage.recall.word_index import Lookup
from memory.storage.tables import hash_name

BM25_K1, BM25_B = 0.9, 0.4
PHRASE_WEIGHT = 0.5
SIMILARITY_WEIGHT = 0.5
NEIGHBOUR_WEIGHTS_BY_DISTANCE = {1: 0.5, 2: 0.3}
SUBJECT_WEIGHT = 0.3
LINK_WEIGHT = 0.5
TITLE_BOOST = 0.5
PERIOD_BOOST, PERIOD_BASE_SCORE = 1.0, 0.1
# An event is often recorded some days after it happened.
LATE_RECORD_MS, LATE_RECORD_SHARE = 7 * 24 * 3_600_000, 0.7

MIN_SEED_COUNT, MAX_SEED_COUNT = 15, 100
SEED_SUBJECT_COUNT, LINKED_SUBJECT_COUNT = 3, 8
MATCHES_PER_SUBJECT = 15
MAX_SUBJECT_SEARCH_TERMS = 12

type EntryFetcher = Callable[[Lookup], Sequence[Entry]]

_DEFAULT_SUBJECT = hash_name(DEFAULT_MEMORY_SUBJECT)


class Ranker:
    """Collects the candidates of one question. `fetch_entries` returns entries as they were at the requested moment."""

    def __init__(self, question: WeightedQuestion, fetch_entries: EntryFetcher) -> None:
        self._question, self._fetch_entries = question, fetch_entries
        self._average_length = (
            question.state.total_length / question.state.entry_count if question.state.entry_count else 1
        )
        self._entries: dict[str, Entry] = {}
        self._word_scores: dict[str, float] = {}
        self._subject_name_scores: dict[str, float] = {}

    def rank_entries(
        self, extra_keys: Sequence[str], matches: Sequence[VectorMatch], limit: int
    ) -> list[tuple[str, float]]:
        """Return (key, score) pairs, best first. The entries `extra_keys` and `matches` are always candidates."""
        self._add_entries(self._question.build_lookup()._replace(keys=[*extra_keys, *(m.key for m in matches)]))
        seed_count = min(max(limit, MIN_SEED_COUNT), MAX_SEED_COUNT)
        direct_scores = self._compute_direct_scores(matches)
        seed_keys = nlargest(seed_count, direct_scores, key=lambda key: self._boost_score(key, direct_scores[key]))
        seeds = [self._entries[key] for key in seed_keys]
        seed_subjects = list(dict.fromkeys(s.subject for s in seeds if s.subject != _DEFAULT_SUBJECT))
        del seed_subjects[SEED_SUBJECT_COUNT:]
        self._add_entries(self._build_neighbour_lookup(seeds, seed_subjects))

        link_scores = self._compute_link_scores(self._compute_direct_scores(matches), seed_subjects)
        searches = [search for subject in link_scores for search in self._list_subject_searches(subject)]
        self._add_entries(Lookup(searches=searches, search_limit=MATCHES_PER_SUBJECT))

        scores = self._add_graph_scores(self._compute_direct_scores(matches), link_scores)
        best_score = max(scores.values(), default=0) or 1
        final_scores = [(key, self._boost_score(key, score / best_score)) for key, score in scores.items()]
        return sorted(
            ((key, score) for key, score in final_scores if score),
            key=lambda pair: (-pair[1], -self._entries[pair[0]].time, -self._entries[pair[0]].seq),
        )

    def _add_entries(self, lookup: Lookup) -> None:
        subject = self._question.question.subject
        for entry in self._fetch_entries(lookup):
            if entry.terms and entry.key not in self._entries and subject in (None, entry.subject):
                self._entries[entry.key] = entry
                self._word_scores[entry.key] = self._compute_word_score(entry, entry.terms)
                subject_terms = entry.titles[0] if entry.position and entry.titles else ""
                self._subject_name_scores[entry.key] = self._compute_word_score(entry, subject_terms)

    def _compute_word_score(self, entry: Entry, counted_terms: str) -> float:
        """Return the BM25 score of `entry` for those terms of the question that are among `counted_terms`."""
        weights = self._question.term_weights
        if not (shared_terms := weights.keys() & counted_terms.split()):
            return 0
        terms, score = entry.terms.split(), 0.0
        saturation = BM25_K1 * (1 - BM25_B + BM25_B * len(terms) / self._average_length)
        for term in shared_terms:
            frequency = terms.count(term)
            score += weights[term] * frequency * (BM25_K1 + 1) / (frequency + saturation)
        if len(shared_terms) > 1:
            text = f" {counted_terms} "
            score += PHRASE_WEIGHT * sum(w for phrase, w in self._question.phrase_weights.items() if phrase in text)
        return score

    def _compute_direct_scores(self, matches: Sequence[VectorMatch]) -> dict[str, float]:
        """Return the sum of each entry's word score and similarity, both scaled to the range of the candidates."""
        best_score = max(self._word_scores.values(), default=0) or 1
        scores = {key: score / best_score for key, score in self._word_scores.items()}
        if matches and matches[0].similarity > 0:
            floor = max(matches[-1].similarity, 0) if matches[-1].similarity < matches[0].similarity else 0
            for key, value, similarity in matches:
                if key in scores and self._entries[key].value == value and similarity > floor:
                    scores[key] += SIMILARITY_WEIGHT * (similarity - floor) / (matches[0].similarity - floor)
        return scores

    def _boost_score(self, key: str, score: float) -> float:
        """Raise `score` if the question names the entry's time or one of its titles."""
        entry, question = self._entries[key], self._question.question
        if (period := question.period) and period.start <= entry.time < period.stop + LATE_RECORD_MS:
            share = 1 if entry.time < period.stop else LATE_RECORD_SHARE
            score = (score + PERIOD_BASE_SCORE * share) * (1 + PERIOD_BOOST * share)
        if not score:
            return 0
        title_share = 0.0
        for title in map(str.split, entry.titles):
            title_share = max(title_share, len(question.term_weights.keys() & title) / len(title))
        return score * (1 + TITLE_BOOST * title_share)

    def _build_neighbour_lookup(self, seeds: Iterable[Entry], subjects: Sequence[str]) -> Lookup:
        positions = {
            entries.format_position(seed.subject, seed.position + offset)
            for seed in seeds
            if seed.position
            for distance in NEIGHBOUR_WEIGHTS_BY_DISTANCE
            for offset in (-distance, distance)
        }
        positions -= {entries.format_position(e.subject, e.position) for e in self._entries.values() if e.position}
        searches = [search for subject in subjects for search in self._list_subject_searches(subject)[1:]]
        if not self._question.question.subject:
            searches += [*map(entries.format_outgoing_tag, subjects), *map(entries.format_incoming_tag, subjects)]
        return Lookup(positions=positions, searches=searches, search_limit=MATCHES_PER_SUBJECT)

    def _list_subject_searches(self, subject: str) -> list[str]:
        """Return a search for any entry of `subject` and, if a term is indexed, one for those that match a term."""
        tag, terms = entries.format_subject_tag(subject), self._question.indexed_terms[:MAX_SUBJECT_SEARCH_TERMS]
        return [tag, f"{tag} ({'|'.join(terms)})"] if terms else [tag]

    def _compute_link_scores(self, scores: dict[str, float], seed_subjects: Sequence[str]) -> dict[str, float]:
        """Score each subject that is one link from `seed_subjects`, by how well the linking belief matches."""
        link_scores = defaultdict[str, float](float)
        for entry, subject in self._iterate_links(seed_subjects):
            link_scores[subject] = max(link_scores[subject], scores[entry.key])
        best_subjects = nlargest(LINKED_SUBJECT_COUNT, link_scores, key=link_scores.__getitem__)
        return {subject: link_scores[subject] for subject in best_subjects if link_scores[subject]}

    def _iterate_links(self, subjects: Sequence[str]) -> Iterator[tuple[Entry, str]]:
        """Yield each belief that links one of `subjects` to another subject, with that subject."""
        for entry in self._entries.values():
            for target in entry.targets:
                if entry.subject in subjects and target != entry.subject:
                    yield entry, target
                elif target in subjects and entry.subject not in subjects:
                    yield entry, entry.subject

    def _add_graph_scores(self, scores: dict[str, float], link_scores: dict[str, float]) -> dict[str, float]:
        best_word_score = max(self._word_scores.values(), default=0) or 1
        # Every memory of a subject matches its name, so that part of a score says nothing about a neighbour.
        scores_by_position = {
            (entry.subject, entry.position): scores[key] - self._subject_name_scores[key] / best_word_score
            for key, entry in self._entries.items()
            if entry.position
        }
        totals, best_by_subject = {}, defaultdict[str, float](float)
        for key, entry in self._entries.items():
            total, subject = scores[key], entry.subject
            if position := entry.position:
                for distance, weight in NEIGHBOUR_WEIGHTS_BY_DISTANCE.items():
                    before = scores_by_position.get((subject, position - distance), 0)
                    after = scores_by_position.get((subject, position + distance), 0)
                    total += weight * max(before, after)
            best_by_subject[subject] = max(best_by_subject[subject], total)
            totals[key] = total
        for key, total in totals.items():
            subject = self._entries[key].subject
            # Memories without a subject are unrelated to each other.
            subject_score = total if subject == _DEFAULT_SUBJECT else best_by_subject[subject]
            link_score = LINK_WEIGHT * link_scores.get(subject, 0)
            totals[key] = total + SUBJECT_WEIGHT * subject_score + link_score if total else link_score / 2
        return totals
