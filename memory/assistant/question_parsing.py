"""Split a question into the names, time and words that the rule-based assistant matches."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from memory.assistant.grounding import ID_PATTERN
from memory.assistant.tool_client import ToolClient

_CLOCK_TIME = re.compile(r"\b([01]?\d|2[0-3]):([0-5]\d)\b(?! ?[apAP]\.?[mM]\b)")
_UNSUPPORTED_TIME = re.compile(
    r"\b(?:yesterday|(?:\w+ \w+ )?ago|last (?:night|week)|earlier|[\d:]+ ?[ap]\.?m)\b", re.IGNORECASE
)
_CONTRACTION = re.compile(r"(?:n['’]t|['’](?:s|re|ve|d|ll|m))\b", re.IGNORECASE)
_WORD = re.compile(r"\w+(?:[-.:/]\w+)*")


@dataclass(frozen=True)
class ParsedQuestion:
    """`words` are the question's distinct words, without subject names, ids and times."""

    subject: str | None
    has_other_subjects: bool
    sources: list[str]
    fact_id: str | None
    as_of: datetime | None
    has_unsupported_time: bool
    words: list[str]

    def has_word(self, *words: str) -> bool:
        return any(word.casefold() in words for word in self.words)


def parse_question(tool_client: ToolClient, text: str, default_subject: str | None, now: datetime) -> ParsedQuestion:
    """Parse `text`. A time such as 13:55 means its latest occurrence up to `now`, in the time zone of `now`."""
    mentions = tool_client.call_tool("names", text=text)
    subjects: list[str] = []
    remainder = ID_PATTERN.sub(" ", text)
    for names in mentions["subjects"]:
        # Longer names come first, so a name that occurs only inside another has no match left.
        pattern = "|".join(r"\s+".join(map(re.escape, name.split())) for name in sorted(names, key=len, reverse=True))
        remainder, match_count = re.subn(rf"(?<![\w-])(?:{pattern})(?![\w-])", " ", remainder, flags=re.IGNORECASE)
        if match_count or not subjects:
            subjects.append(names[0])
    remainder, unsupported_time_count = _UNSUPPORTED_TIME.subn(" ", remainder)
    return ParsedQuestion(
        subject=next(iter(subjects), default_subject),
        has_other_subjects=len(subjects) > 1,
        sources=[name for name in mentions["sources"] if name not in subjects],
        fact_id=next((id_ for id_ in ID_PATTERN.findall(text) if id_.startswith("f")), None),
        as_of=_parse_time(remainder, now),
        has_unsupported_time=unsupported_time_count > 0,
        words=list(dict.fromkeys(_WORD.findall(_CONTRACTION.sub(" ", _CLOCK_TIME.sub(" ", remainder))))),
    )


def _parse_time(text: str, now: datetime) -> datetime | None:
    if match := _CLOCK_TIME.search(text):
        time = now.replace(hour=int(match[1]), minute=int(match[2]), second=0, microsecond=0)
        return time if time <= now else time - timedelta(days=1)
    return None
