"""English patterns and number parsing for validating model output.

Hedges in other languages are detected only if the model flags them.
"""

import math
import re
from collections.abc import Iterator

_ZERO_TO_TWENTY = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_TENS = "thirty forty fifty sixty seventy eighty ninety"
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 1_000_000}

NUMBER_WORDS: dict[str, float] = {
    **{word: n for n, word in enumerate(_ZERO_TO_TWENTY.split())},
    **{word: n * 10 for n, word in enumerate(_TENS.split(), 3)},
    **_SCALES,
}
NON_NUMERIC_ONE = re.compile(r"\b(?:no|this|that|the|which|each|any|new|another)[ -]one\b|\bone of\b", re.IGNORECASE)
ARTICLE = re.compile(r"^(?:a|an|the) ", re.IGNORECASE)
ZERO_QUANTIFIER = re.compile(r"\b(?:no|none|nobody|nothing|nil)\b", re.IGNORECASE)
NEGATION = re.compile(r"\b(?:no|not|never|neither|nor|cannot|without|ruled out|false)\b|n['’]t\b", re.IGNORECASE)
HEDGE = re.compile(
    r"\b(?:maybe|may|might|could|perhaps|possibl[ey]|probabl[ey]|(?:un)?likely|apparently|reportedly|allegedly|"
    r"seems?|appears?|suspect(?:s|ed)?|thinks?|believes?|guess|unsure|unclear|unconfirmed|unknown|yet|or|approx\w*|about|around|rumou?r(?:s|ed)?|"
    r"if)\b|\?",
    re.IGNORECASE,
)

# Words that are not treated as names when capitalized or hyphenated.
_COMMON_WORDS_TEXT = """
    a about acknowledge action after again alert alerts all already also although an and another any approval
    approvals approve are as ask at back based because before belief beliefs believed both but by call can check claim
    claims confirmed consider contact critical currently decide did do does done due each either every everything
    evidence fact facts finally first follow for from further go grave has have he held her here his how however i if
    in inbox instead is it items its last later latest lead lease let live look low meanwhile more most neither next
    no nobody non none not note nothing now of off on once only open or other others otherwise our out over overall
    pending people please promote re read reason reassign reject report reports resolve review right second see send
    she should since so some someone something source start status still subject summary take team teams that the
    their then there therefore these they third this those though to today trust unconfirmed under unknown until up
    update urgent use utc waiting was we were what when where whether which while who why with without yes yet you
    your
    according additionally anything around between high importantly priority recently regarding
"""
COMMON_WORDS = frozenset(_COMMON_WORDS_TEXT.split())

_NUMBER_WORD = f"(?:{'|'.join(NUMBER_WORDS)})\\b"
_SCALE = f"(?:{'|'.join(_SCALES)})\\b"
_NUMERAL = r"(?<![\w.,-])-?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?!\w|[-.,]\w)"
_UNITS = "(?:one|two|three|four|five|six|seven|eight|nine)\\b"
_SMALL_NUMBER = rf"(?:\b(?:twenty|{_TENS.replace(' ', '|')})[ -]{_UNITS}|\b{_NUMBER_WORD})"
_NUMBER = re.compile(rf"(?:{_NUMERAL}|{_SMALL_NUMBER})(?: {_SCALE}(?:(?: and)? {_SMALL_NUMBER})?)*", re.IGNORECASE)
_PLURAL_SCALE = re.compile(f"\\b(?:{'|'.join(_SCALES)})s\\b", re.IGNORECASE)
# `re.IGNORECASE` matches these characters as "i", but `casefold` does not convert them to "i".
_TURKISH_I_TO_ASCII = str.maketrans("İı", "Ii")
_WORD = re.compile(r"[^\W_]+")


def split_words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def parse_numbers(text: str) -> set[float]:
    return {number for number, _ in iter_numbers_with_spans(text)}


def iter_numbers_with_spans(text: str) -> Iterator[tuple[float, tuple[int, int]]]:
    """Yield the value and span of each standalone number in `text`, written in digits or words.

    The 5 in "C-5" is skipped. A plural scale such as "hundreds" yields NaN.
    """
    text = NON_NUMERIC_ONE.sub(lambda idiom: " " * len(idiom[0]), text.translate(_TURKISH_I_TO_ASCII))
    for match in _NUMBER.finditer(text):
        total = group_value = 0.0
        for word in re.findall(r"-?[\d.,]+|[a-z]+", match[0].casefold()):
            if word in _SCALES:
                group_value = (group_value or 1) * _SCALES[word]
                if _SCALES[word] >= 1000:
                    total, group_value = total + group_value, 0
            elif word != "and":
                group_value += NUMBER_WORDS[word] if word in NUMBER_WORDS else float(word.replace(",", ""))
        yield total + group_value, match.span()
    yield from ((math.nan, match.span()) for match in _PLURAL_SCALE.finditer(text))
