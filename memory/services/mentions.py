"""Find the subjects and sources that a question names."""

from pydantic import BaseModel, Field

from memory.domain.leases.records import Subject
from memory.domain.sources.records import Source
from memory.services.caller import Caller
from memory.services.schemas import FreeText, InputSchema


class MentionQuery(InputSchema):
    text: FreeText


class Mentions(BaseModel):
    subjects: list[list[str]] = Field(description="The names of each subject, with its canonical name first.")
    sources: list[str]


def find_mentions(caller: Caller, query: MentionQuery) -> Mentions:
    subjects, sources = _find_mentioned_names(caller, query.text)
    aliases = caller.create_reader().aliases
    return Mentions(subjects=[list(aliases.list_equivalent_names(name)) for name in subjects], sources=sources)


def _find_mentioned_names(caller: Caller, text: str) -> tuple[list[str], list[str]]:
    """Return the subject names and source names that occur in `text`, those with the most words first."""
    words = [word.strip(".,;:!?()[]\"'“”‘’").removesuffix("'s").removesuffix("’s") for word in text.split()[:100]]
    phrases = (
        " ".join(words[start : start + length]) for length in (4, 3, 2, 1) for start in range(len(words) - length + 1)
    )
    names = dict.fromkeys(variant for phrase in phrases for variant in (phrase, phrase.upper(), phrase.lower()))
    reader = caller.create_reader()
    subjects = [reader.aliases.resolve_name(subject.name) for subject in reader.get_records(Subject, names)]
    return list(dict.fromkeys(subjects)), [source.name for source in reader.get_records(Source, names)]
