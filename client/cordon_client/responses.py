"""The server's response types. Its OpenAPI document describes each field."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    next: str | None


class LeaseTerms(Struct, frozen=True):
    on_silence: str
    amber_seconds: float
    red_seconds: float


class Me(Struct, frozen=True):
    tenant: str
    name: str
    role: str | None
    seq: int
    lease_terms: LeaseTerms


class Fact(Struct, frozen=True):
    """The stored result of a claim. It is believed only if `status` is `active`."""

    id: str
    status: str
    reason: str | None


class Receipt(Struct, frozen=True):
    seq: int
    at: datetime
    duplicate: bool
    id_reused: bool
    facts: list[Fact]


class Belief(Struct, frozen=True):
    subject: str
    predicate: str
    value: Any
    stale: bool
    fact: str
    writer: str
    source: str
    effective_at: datetime
    approved_by: list[str] = []


class Playbook(Struct, frozen=True):
    """An approved version. It is `stale` if a fact in `derived_from` has changed."""

    name: str
    text: str
    description: str | None
    fact: str
    approved_by: list[str]
    stale: bool
    derived_from: list[str]
    writer: str
    effective_at: datetime


class PlaybookDraft(Struct, frozen=True):
    """`status` is `quarantined` while the draft waits for a person, and `active` once it is approved."""

    fact: str
    approval: str | None
    status: str
    duplicate: bool


class Memory(Struct, frozen=True):
    """A stored memory. It is recalled only while it is `active`."""

    fact: str
    status: str
    reason: str | None
    seq: int


class RecalledItem(Struct, frozen=True):
    fact: str
    kind: str
    subject: str
    text: str
    score: float
    stale: bool
    disputed: bool
    approved_by: list[str]
    writer: str
    source: str
    effective_at: datetime


class RecallResponse(Struct, frozen=True):
    items: list[RecalledItem]
    warnings: list[str]


class Review(Struct, frozen=True):
    """A person's vote, edit or rejection. `counts` is false for a vote that was replaced, cancelled or outvoted."""

    by: str
    decision: str
    reason: str | None
    counts: bool


class Approval(Struct, frozen=True):
    """`action` is what may be executed: the reviewer's edit, if there is one."""

    id: str
    subject: str
    status: str
    action: Any
    votes: list[str]
    reason: str | None
    void_cause: str | None
    outcome: str | None
    reviews: tuple[Review, ...] = ()

    @property
    def approved(self) -> bool:
        return self.status == "approved"


class Execution(Struct, frozen=True):
    action: dict[str, Any]
    grant: str
    facts: list[str]


class Grant(Struct, frozen=True, rename={"approval": "jti", "expires": "exp"}):
    """`rule` names the rule that allowed the action. It is None if people approved it."""

    approval: str
    tenant: str
    subject: str
    action: dict[str, Any]
    approvers: list[str]
    executor: str
    epoch: int
    expires: int
    rule: str | None = None


class ToolCallAnswer(Struct, frozen=True):
    at: datetime
    decision: str
    args: dict[str, Any] | None
    reason: str
    rule: str | None
    approval: str
    duplicate: bool


class TaskClaim(Struct, frozen=True):
    subject: str | None
    epoch: int | None
    beliefs: list[Belief]


class Event(Struct, frozen=True):
    seq: int
    at: datetime
    kind: str
    actor: str
    subject: str | None
    hash: str
    prev: str
    changes: list[dict[str, Any]]
    texts: list[Any]
