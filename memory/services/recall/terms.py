"""Converts text to the terms that recall matches: stemmed words, without stop words."""

from collections.abc import Iterator
from functools import lru_cache

import regex
from Stemmer import Stemmer

from memory.storage.tokenizer import encode_token, remove_accents, split_tokens

STOP_WORDS = frozenset(
    """a about am an and any are as at be been being both but by could d did do does doing done for from had has have
    having he her him his how i if in into is it its ll m me might my of on or our re s she should so some t than that
    the their them then there these they this those to ve was we were what when where which who whom whose why with
    would you your""".split()  # noqa: SIM905
)

# A stemmer handles only regular inflection. Each group is a base form, followed by its irregular forms.
_IRREGULAR_GROUPS = """begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    child children, choose chose chosen, come came, draw drew drawn, drive drove driven, eat ate eaten,
    fall fell fallen, feel felt, find found, fly flew flown, forget forgot forgotten, freeze froze frozen,
    get got gotten, give gave given, go went gone goes, grow grew grown, hear heard, hold held, keep kept,
    know knew known, lead led, leave left, lose lost, make made, man men, meet met, pay paid, person people, run ran,
    say said, see saw seen, sell sold, send sent, sing sang sung, speak spoke spoken, spend spent, steal stole stolen,
    take took taken, teach taught, tell told, think thought, win won, woman women, write wrote written"""
_BASE_FORMS = {form: base for base, *forms in map(str.split, _IRREGULAR_GROUPS.split(",")) for form in forms}
_LANGUAGES_BY_SCRIPT = {
    regex.compile(pattern): language
    for pattern, language in {
        r"[a-z]+": "english",
        r"\p{Cyrillic}+": "russian",
        r"\p{Greek}+": "greek",
        r"\p{scx=Arabic}+": "arabic",
        r"\p{Devanagari}+": "hindi",
    }.items()
}
# Inside an identifier, as in PaymentService and ERR4012.
_PART_BOUNDARY = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{L}{2})(?=\d{3})")
_AGENT_SUFFIX = "er"


def extract_terms(text: str) -> list[str]:
    """Return the terms of `text` in order, with repeats. Each is safe to use in a full-text query."""
    return [term for word in iterate_words(text) for term in _convert_word(word)]


def iterate_words(text: str) -> Iterator[str]:
    """Yield the words of `text`. A stop word counts only in capitals, as in "plan A" or "IT"."""
    for word in split_tokens(remove_accents(text)):
        if word.casefold() not in STOP_WORDS or (word.isupper() and word != "I"):
            yield word


def list_related_terms(term: str) -> list[str]:
    """Return terms that a stemmer keeps apart from `term`, such as "owner" for "own"."""
    if not (term.isalpha() and len(term) >= 3):
        return []
    return [term.removesuffix(_AGENT_SUFFIX) if term.endswith(_AGENT_SUFFIX) and term[4:] else term + _AGENT_SUFFIX]


@lru_cache(maxsize=100_000)
def _convert_word(word: str) -> tuple[str, ...]:
    parts = _PART_BOUNDARY.split(word)
    return tuple(encode_token(_stem_word(part.casefold())) for part in ([word, *parts] if parts[1:] else parts))


def _stem_word(word: str) -> str:
    word = _BASE_FORMS.get(word, word)
    language = next((language for pattern, language in _LANGUAGES_BY_SCRIPT.items() if pattern.fullmatch(word)), None)
    # A Stemmer is not thread-safe, and is cheap to create without a cache.
    return (language and Stemmer(language, 0).stemWord(word)) or word
