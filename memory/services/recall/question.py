"""A question as recall matches it, and the searches that find its candidates at a bounded cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import combinations, pairwise
from math import log, prod

from memory.services.recall.periods import parse_period
from memory.services.recall.terms import extract_terms, iterate_words, list_related_terms
from memory.storage.recall import entries
from memory.storage.recall.word_index import Lookup, WordIndexState
from memory.storage.tokenizer import tokenize_value

RELATED_TERM_WEIGHT = 0.5
MAX_RARE_MATCHES = 200
MATCHES_PER_SEARCH = 40
MAX_COMBINED_TERMS = 5
MAX_CONJUNCTIONS = 5
MAX_POSTINGS_READ = 100_000
RECENT_MATCH_COUNT, MAX_RECENT_BUCKETS = 20, 32
MAX_PAST_SEARCHES = 6


@dataclass(frozen=True)
class Question:
    """`text` has no relative period. `subject` is the digest of the only subject to search, if there is one."""

    text: str
    period: range
    subject: str | None

    @classmethod
    def parse(cls, text: str, now: datetime, subject: str | None) -> Question:
        period, remainder = parse_period(text, now)
        return cls(remainder, period, subject)

    @cached_property
    def terms(self) -> list[str]:
        return extract_terms(self.text)

    @cached_property
    def term_weights(self) -> dict[str, float]:
        related_terms = (related for term in self.terms for related in list_related_terms(term))
        return dict.fromkeys(related_terms, RELATED_TERM_WEIGHT) | dict.fromkeys(self.terms, 1.0)

    @property
    def subject_tags(self) -> list[str]:
        return [entries.format_subject_tag(self.subject)] if self.subject else []


@dataclass(frozen=True)
class WeightedQuestion:
    """A question with the `counts` of the entries that have each of its terms and its subject tag."""

    question: Question
    state: WordIndexState
    counts: dict[str, int]

    @cached_property
    def term_weights(self) -> dict[str, float]:
        """Each term's weight times its inverse document frequency."""
        entry_count = self.state.entry_count
        return {
            term: weight * log(1 + (entry_count - (count := self.counts.get(term, 0)) + 0.5) / (count + 0.5))
            for term, weight in self.question.term_weights.items()
        }

    @cached_property
    def phrase_weights(self) -> dict[str, float]:
        """The weight of each pair of consecutive terms. A key has spaces around it, so that it matches whole terms."""
        weights = self.term_weights
        return {f" {a} {b} ": min(weights[a], weights[b]) for a, b in pairwise(self.question.terms)}

    @cached_property
    def indexed_terms(self) -> list[str]:
        """The terms that some entry has, rarest first."""
        return sorted(filter(self.counts.get, self.question.term_weights), key=self.counts.__getitem__)

    def build_lookup(self) -> Lookup:
        """Look up every entry with one of the rarest terms, and a sample of those with several common terms."""
        rare_terms, match_count = [], 0.0
        for term in self.indexed_terms:
            if (match_count := match_count + self._estimate_matches([term])) > MAX_RARE_MATCHES:
                break
            rare_terms.append(term)
        tags = self.question.subject_tags
        # A subject's share of a term is only an estimate, but a small subject cannot exceed the limit.
        if tags and self.counts.get(tags[0], 0) <= MAX_RARE_MATCHES:
            return Lookup(wide_search=tags[0], wide_limit=MAX_RARE_MATCHES)
        common_terms = [term for term in self.indexed_terms[len(rare_terms) :] if term in self.question.terms]
        return Lookup(
            wide_search=" ".join([f"({'|'.join(rare_terms)})", *tags]) if rare_terms else "",
            period=self.question.period,
            wide_limit=MAX_RARE_MATCHES,
            searches=[" ".join([*tokens, *tags]) for tokens in self._iterate_conjunctions(common_terms)],
            search_limit=MATCHES_PER_SEARCH,
        )

    def list_past_searches(self) -> list[str]:
        """Return searches of the tenant's own full-text index, which has superseded facts and unstemmed words."""
        words = sorted(
            dict.fromkeys(iterate_words(self.question.text)),
            key=lambda word: self.counts.get(extract_terms(word)[0], 0),
        )
        tokens = [token for word in words if (token := tokenize_value(word))][:MAX_PAST_SEARCHES]
        return [*tokens, *(f"{a} {b}" for a, b in combinations(tokens[:4], 2))]

    def _iterate_conjunctions(self, common_terms: list[str]) -> Iterator[list[str]]:
        terms = common_terms[:MAX_COMBINED_TERMS]
        subsets = [list(subset) for size in range(1, len(terms) + 1) for subset in combinations(terms, size)]
        subsets.sort(key=lambda subset: -sum(self.term_weights[term] for term in subset))
        selected: list[list[str]] = []
        postings_read = 0.0
        # Prefer the widest subsets that still fit the limit, then the narrowest of those that exceed it.
        for subset in sorted(subsets, key=lambda subset: not self._is_widest_complete(subset)):
            match_count = self._estimate_matches(subset)
            cost = sum(self.counts[term] for term in subset) * min(1, MATCHES_PER_SEARCH / max(match_count, 1))
            if len(selected) < MAX_CONJUNCTIONS and (not selected or postings_read + cost <= MAX_POSTINGS_READ):
                selected.append(subset)
                postings_read += cost
        yield from selected
        if selected and (match_count := self._estimate_matches(selected[0])) > MATCHES_PER_SEARCH:
            # The index returns its oldest matches first, so also search the newest entries.
            yield [*selected[0], self._build_recency_filter(match_count)]

    def _build_recency_filter(self, match_count: float) -> str:
        """Return a filter for the newest entries, among which one search can return all of their share of matches."""
        window_size = int(self.state.entry_count * RECENT_MATCH_COUNT / match_count)
        small_size, large_size = entries.BUCKET_SIZES
        size = small_size if window_size <= small_size * MAX_RECENT_BUCKETS else large_size
        last_bucket = self.state.last_number // size
        buckets = range(max(last_bucket - min(window_size // size, MAX_RECENT_BUCKETS), 0), last_bucket + 1)
        return f"({'|'.join(entries.format_bucket_tag(size, bucket) for bucket in buckets)})"

    def _is_widest_complete(self, terms: list[str]) -> bool:
        """Return whether one search is expected to return all entries with `terms`, but not if a term is dropped."""
        widest_subset = sorted(terms, key=self.counts.__getitem__)[:-1]
        return self._estimate_matches(terms) <= MATCHES_PER_SEARCH < self._estimate_matches(widest_subset)

    def _estimate_matches(self, terms: list[str]) -> float:
        """Return the number of entries that would have all `terms` and the subject tag, if they were independent."""
        entry_count = max(self.state.entry_count, 1)
        return entry_count * prod(
            self.counts.get(token, 0) / entry_count for token in [*terms, *self.question.subject_tags]
        )
