"""Match the words of a question to predicates and values, regardless of English word forms."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from memory.assistant import english_parsing
from memory.domain.policy import Policy
from memory.services.formatting import format_value

MAX_MATCHED_VALUE_LENGTH = 1000

# Grammatical words, and the words with which one asks about any memory. They select no predicate or value.
_STOP_WORDS_TEXT = """
    a about all also am an and any anybody anyone anything are as at be because been being but by ca can come could did
    do does else everything for from get give go going got had has have here how i if in into is it its just let many
    may me much my no nobody not now of on one or our please right show should so some somebody someone something still
    than that the their them then there these they this those to us very was we were what when where whether which who
    whom whose why will with wo would yet you your
    belief beliefs believe believed believes claim claims conclude concluded conclusion conclusions count current
    currently describe explain fact facts far happened happening know known last latest list need needs number people
    person report reported reports said say says situation subject subjects summarise summarize summary tell think
    thinks thought thing things today value
"""
STOP_WORDS = frozenset(_STOP_WORDS_TEXT.split())

# Each pattern removes one suffix, and leaves enough letters to keep unrelated words apart.
_SUFFIX = re.compile(
    r"(?:(?<=\w{2})(?:ing|ed|e)|(?<=\w{3})(?:ship|ment|ness|ity|ous|enc|er|s|[iy])|(?<=\w{3}t)ion|(?<=\w\w(\w))\1)$"
)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PLACEHOLDER = re.compile(r"\{.*?\}")


class PredicateMatch(NamedTuple):
    """The `predicates` that `words` name. `alternatives` are those among them that the same words name in part.

    `is_by_name` is false if `words` matched only choices or alarm texts.
    """

    predicates: list[str]
    words: set[str]
    alternatives: list[str]
    is_by_name: bool


class _Candidate(NamedTuple):
    predicate: str
    words: frozenset[str]
    rank: int


_BY_VALUE, _BY_PART, _BY_WHOLE, _BY_EXACT_NAME = range(4)


@lru_cache(maxsize=10_000)
def stem_word(word: str) -> str:
    """Return a stem that the usual forms of `word` share, such as "own" for "owns", "owned" and "owner"."""
    while word.isalpha() and (stem := _SUFFIX.sub("", word)) != word:
        word = stem
    return word


def extract_stems(text: str) -> set[str]:
    words = english_parsing.split_words(_CAMEL_CASE_BOUNDARY.sub(" ", text))
    return {stem_word(word) for word in words if word not in STOP_WORDS}


def select_words(words: Iterable[str], text: str) -> frozenset[str]:
    """Return those of `words` that occur in `text` in some form."""
    text_stems = extract_stems(text)
    return frozenset(word for word in words if (stems := extract_stems(word)) and stems <= text_stems)


def match_predicates(words: Sequence[str], predicates: Iterable[str], policy: Policy) -> PredicateMatch:
    """Return the `predicates` that `words` name. Each loses to one that matches more words, or matches better."""
    candidates = [_match_predicate(words, predicate, policy) for predicate in dict.fromkeys(predicates)]
    candidates = [candidate for candidate in candidates if candidate.words]
    best = [
        candidate
        for candidate in candidates
        if not any(
            candidate.words < other.words or (candidate.words == other.words and candidate.rank < other.rank)
            for other in candidates
        )
    ]
    return PredicateMatch(
        [candidate.predicate for candidate in best],
        {word for candidate in best for word in candidate.words},
        [
            candidate.predicate
            for candidate in best
            if candidate.rank < _BY_WHOLE and sum(candidate.words == other.words for other in best) > 1
        ],
        any(candidate.rank > _BY_VALUE for candidate in best),
    )


def match_values(words: Iterable[str], facts: Sequence[dict[str, Any]]) -> tuple[list[dict[str, Any]], set[str]]:
    """Return the `facts` whose values contain the most of `words`, and those words. Without a match, both are empty."""
    matches = [select_words(words, format_value(fact["value"], MAX_MATCHED_VALUE_LENGTH)) for fact in facts]
    best_count = max([1, *map(len, matches)])
    best = [(fact, match) for fact, match in zip(facts, matches, strict=True) if len(match) == best_count]
    return [fact for fact, _ in best], {word for _, match in best for word in match}


def select_choice_words(words: Iterable[str], predicate: str, policy: Policy) -> frozenset[str]:
    """Return those of `words` that name one of the predicate's choices."""
    predicate_policy = policy.get_predicate_policy(predicate)
    return select_words(words, " ".join(predicate_policy.choices)) if predicate_policy else frozenset()


def _match_predicate(words: Sequence[str], predicate: str, policy: Policy) -> _Candidate:
    """Match `words` to the predicate's name and label or, failing those, to its choices and its alarm text."""
    label, predicate_policy = policy.get_label(predicate), policy.get_predicate_policy(predicate)
    exact_words = frozenset(word for word in words if word.casefold() == predicate.casefold())
    if matched_words := exact_words | select_words(words, f"{predicate} {label}"):
        stems = extract_stems(" ".join(matched_words))
        is_whole = any(set() < extract_stems(name) <= stems for name in (predicate, label))
        return _Candidate(
            predicate, matched_words, _BY_EXACT_NAME if exact_words else _BY_WHOLE if is_whole else _BY_PART
        )
    alarm = _PLACEHOLDER.sub(" ", predicate_policy.alarm or "") if predicate_policy else ""
    return _Candidate(predicate, select_choice_words(words, predicate, policy) | select_words(words, alarm), _BY_VALUE)
