"""Converts text to full-text index tokens, none of which FalkorDB can parse as query syntax."""

from collections.abc import Iterator
from functools import lru_cache
from unicodedata import normalize

import regex

from memory.domain.values import compute_digest

MAX_TOKEN_LENGTH = 40

_UNSPACED_SCRIPTS = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = r"\p{L}\p{M}\p{N}"
SPACED_SCRIPT_CHARACTER = f"[[{_LETTERS}]--[{_UNSPACED_SCRIPTS}]]"
"""Matches a letter or digit of a script that separates words with spaces. It requires `regex.V1`."""
_TOKEN_PATTERN = regex.compile(
    rf"([[{_LETTERS}]&&[{_UNSPACED_SCRIPTS}]]+)|({SPACED_SCRIPT_CHARACTER}+|\p{{Extended_Pictographic}})", regex.V1
)
# Joiners, variation selectors and similar code points, and the accents that people omit when they search.
_IGNORED_PATTERN = regex.compile(r"\p{Default_Ignorable_Code_Point}|(?<=[\p{Latin}\p{Greek}]\p{Mn}*)\p{Mn}")


def tokenize_value(value: object) -> str:
    """Return the space-separated tokens of the JSON `value`, including its keys."""
    if isinstance(value, str):
        return _tokenize_cached(value) if len(value) <= MAX_TOKEN_LENGTH else _tokenize_text(value)
    if isinstance(value, (list, tuple, dict)):
        return " ".join(filter(None, map(tokenize_value, value.items() if isinstance(value, dict) else value)))
    return "" if value is None else tokenize_value(str(value))


def _tokenize_text(text: str) -> str:
    normalized = remove_accents(normalize("NFKD", text).casefold())
    return " ".join(map(encode_token, dict.fromkeys(split_tokens(normalized))))


_tokenize_cached = lru_cache(maxsize=50_000)(_tokenize_text)


def remove_accents(text: str) -> str:
    return text if text.isascii() else normalize("NFC", _IGNORED_PATTERN.sub("", normalize("NFKD", text)))


def split_tokens(text: str) -> Iterator[str]:
    for unspaced, word in _TOKEN_PATTERN.findall(text):
        if word:
            yield word
        # For scripts without word separators, index unigrams and bigrams.
        yield from (unspaced[start : start + size] for size in (1, 2) for start in range(len(unspaced)))


def encode_token(word: str) -> str:
    # FalkorDB stems English. Hash other tokens so that it cannot split or normalize them.
    return word if word.isascii() and len(word) <= MAX_TOKEN_LENGTH else f"0{compute_digest(word)[:12]}0"
