"""The arguments and results of `query_subjects` and `changes`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from msgspec import Struct

from cordon_client.responses import Belief


@dataclass(frozen=True)
class Follow:
    """A step along `predicate`: from value to subject with `reverse`, and for one hop or more with `repeat`."""

    predicate: str
    reverse: bool = False
    repeat: bool = False


class _SubjectMatchFields(Struct, frozen=True):
    subject: str
    is_subject: bool
    path: list[str]
    matched: list[str]
    stale: bool


class SubjectMatch(_SubjectMatchFields, frozen=True):
    """`path` and `matched` are fact ids. `facts` has the beliefs of `matched` and then those of `path`."""

    facts: list[Belief]


class SubjectMatchPage(Struct, frozen=True):
    items: list[_SubjectMatchFields]
    next: str | None
    facts: list[Belief]

    def build_matches(self) -> list[SubjectMatch]:
        beliefs = {belief.fact: belief for belief in self.facts}
        return [
            SubjectMatch(
                item.subject,
                item.is_subject,
                item.path,
                item.matched,
                item.stale,
                [beliefs[fact_id] for fact_id in (*item.matched, *item.path)],
            )
            for item in self.items
        ]


class BeliefChange(Struct, frozen=True):
    """`before` or `after` is None if nothing was believed."""

    subject: str
    predicate: str
    before: Any
    after: Any
    seq: int
    at: datetime
    before_fact: str | None
    after_fact: str | None
    writer: str | None
    cause: str
    actor: str


def serialize_steps(steps: Sequence[str | Follow | Mapping[str, Any]]) -> list[dict[str, Any]]:
    if isinstance(steps, str):
        raise TypeError("`follow` must be a list of steps, not a single predicate")
    return [
        {"predicate": step} if isinstance(step, str) else asdict(step) if isinstance(step, Follow) else dict(step)
        for step in steps
    ]
