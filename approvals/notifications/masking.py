"""Masks values that look like secrets, before they leave the server in a notification.

Every pattern here must take linear time, because a match holds the worker's interpreter lock.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MASK = "••••••"
MAX_TRACKED_SECRETS = 200

_SECRET_KEY = re.compile(
    r"\b(?:pass|pwd|pw|[a-z]{0,20}(?:password|passwd|passphrase|passcode|secret|credential|token)s?|jwt|bearer|auth|"
    r"authorization|cookies?|signature|sig|otp|pin|cvv|cvc|ssn|dsn|connection string|card number|"
    r"(?:api|access|private|signing|encryption|ssh|license|licence|master|account|session) ?keys?)\b"
)
# A key that describes a secret, or has "token" in another sense.
_HARMLESS_KEY = re.compile(
    r" (?:count|id|name|type|length|limit|ttl|expiry|at|file|required|enabled|method|mode|policy|usage)$"
    r"|\b(?:page|pagination|continuation|next|max|input|output|total|prompt|completion) tokens?$"
)
_WORD_BOUNDARY = re.compile(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_FLAG_OR_KEY = re.compile(r"[\w.-]{1,60}")
# A name, and what leads to its value: `a=`, `"a": `, `<a>`, `A '`, `--a ` or `a_b `.
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]{1,60}+)(\\{0,7}["']?[ \t]{0,3}[=:][ \t]{0,3}|>| (?=["'])| )""")
_VALUE_PATTERNS = {
    "header": re.compile(r"""[^\n"']+"""),
    "element": re.compile(r"[^<]+"),
    "other": re.compile(r"""[|>]-?(?:\n[ \t]+[^\n]*)+|"[^"]*"|'[^']*'|\\+"[^"]*"|[^\s&,;"']+"""),
}
_INLINE_CREDENTIAL = re.compile(
    r"(?<=\bBearer )[\w.~+/=-]{8,}|(?<=://)[^\s/@:]{0,200}+:[^\s/@]{1,200}+(?=@)|(?<= -u )[^\s:]{0,200}+:\S+"
)


@lru_cache(maxsize=10_000)
def is_secret_key(name: str) -> bool:
    words = _WORD_BOUNDARY.sub(" ", name).lower().strip()
    return bool(_SECRET_KEY.search(words)) and not _HARMLESS_KEY.search(words)


class SecretMasker:
    """Masks one item. To also mask copies of its secrets, mask it, call `track_copies`, and mask it again."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._copy_pattern: re.Pattern[str] | None = None
        self.mask_count = 0

    def track_copies(self) -> bool:
        """From now on, mask each secret seen so far wherever it occurs. Return whether there is any."""
        if self._secrets:
            alternatives = map(re.escape, sorted(self._secrets, key=len, reverse=True))
            is_trackable = len(self._secrets) <= MAX_TRACKED_SECRETS
            self._copy_pattern = re.compile("|".join(alternatives) if is_trackable else r"\S{4,}")
        return bool(self._secrets)

    def mask_value(self, value: Any, key: str = "") -> Any:
        """Return the JSON `value` of `key`, with everything under a secret-looking key replaced."""
        if value in (None, "") or isinstance(value, bool):
            return value
        if is_secret_key(key[:200]):
            return self._record_secret(value)
        if isinstance(value, dict):
            # A pair such as {"name": "DB_PASSWORD", "value": …} has its key in a sibling.
            pair_key = str(value.get("name") or value.get("key") or "")
            return {
                self.mask_copies(name): self.mask_value(item, pair_key if name == "value" else name)
                for name, item in value.items()
            }
        if isinstance(value, list):
            # So do ["Authorization", …] and ["mysql", "--password", …].
            keys = [item if isinstance(item, str) and _FLAG_OR_KEY.fullmatch(item) else "" for item in value]
            is_pair = len(value) == 2
            return [
                self.mask_value(item, previous_key if is_pair or previous_key.startswith("-") else "")
                for item, previous_key in zip(value, ["", *keys], strict=False)
            ]
        if isinstance(value, str):
            return self.mask_text(value)
        return self._record_secret(value) if self._copy_pattern and str(value) in self._secrets else value

    def mask_text(self, text: str) -> str:
        text = "".join(self._iterate_masked_parts(text))
        return self.mask_copies(_INLINE_CREDENTIAL.sub(lambda match: self._record_secret(match[0]), text))

    def mask_copies(self, text: str) -> str:
        masked_text, count = self._copy_pattern.subn(MASK, text) if self._copy_pattern else (text, 0)
        self.mask_count += count
        return masked_text

    def _iterate_masked_parts(self, text: str) -> Iterator[str]:
        position = 0
        for match in _ASSIGNMENT.finditer(text):
            name, separator = match.groups()
            if match.start() < position or not is_secret_key(name):
                continue
            # In prose, a space follows any word.
            if separator == " " and not ({"-", "_"} & set(name) or text.startswith(('"', "'"), match.end())):
                continue
            is_header = name.lower().endswith(("authorization", "cookie")) and separator.strip() == ":"
            kind = "header" if is_header else "element" if separator == ">" else "other"
            if value := _VALUE_PATTERNS[kind].match(text, match.end()):
                yield from (text[position : match.end()], self._record_secret(value[0].strip("\\\"'")))
                position = value.end()
        yield text[position:]

    def _record_secret(self, value: Any) -> str:
        self.mask_count += 1
        if not self._copy_pattern:
            self._secrets.update(filter(_is_distinctive, _iterate_leaves(value)))
        return MASK


def _iterate_leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_leaves(item)
    else:
        # The last word, as of "Bearer …", can be repeated alone.
        yield from (str(value), *str(value).split()[-1:])


def _is_distinctive(text: str) -> bool:
    """Return whether `text` is unlikely to occur by chance, as a short word or a small number would."""
    return len(text) >= (8 if text.isalpha() else 6 if text.isdigit() else 5)
