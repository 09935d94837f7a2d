"""MCP output schemas: operation results reduced to the fields and sizes that a model needs."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from memory.domain.alerts.records import AlertKind
from memory.domain.approvals.records import ApprovalStatus
from memory.domain.facts.records import FactStatus, RejectionReason
from memory.domain.policy import ApprovalKind
from memory.services.alerts import SilenceView
from memory.services.formatting import format_value
from memory.services.leases import LeaseView
from memory.services.lessons import Run
from memory.services.schemas import OutputTime

MAX_TEXT_LENGTH = 1000
MAX_LIST_ITEMS = 10


def _truncate_value(value: Any) -> Any:
    text = format_value(value)
    return value if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}… [cut from {len(text):,} characters]"


TruncatedValue = Annotated[
    Any, AfterValidator(_truncate_value), Field(description="If it ends in [cut from …], `why` has it whole.")
]
TruncatedText = Annotated[str | None, AfterValidator(_truncate_value)]
type Latest[T] = Annotated[list[T], AfterValidator(lambda items: items[-MAX_LIST_ITEMS:])]
type First[T] = Annotated[list[T], AfterValidator(lambda items: items[:MAX_LIST_ITEMS])]


class Belief(BaseModel):
    subject: str
    predicate: str
    value: TruncatedValue
    stale: bool
    grave: bool
    fact: str = Field(description="The id to cite in `derived_from` or `based_on`.")
    writer: str
    source: str
    effective_at: OutputTime
    approved_by: list[str]


class Fact(BaseModel):
    id: str
    subject: str
    predicate: str
    value: TruncatedValue
    status: FactStatus
    stale: bool
    reason: RejectionReason | None
    writer: str
    source: str
    effective_at: OutputTime
    received_at: OutputTime
    note: TruncatedText


class WholeFact(Fact):
    value: Any
    note: str | None


class Dispute(BaseModel):
    fact: Fact
    belief: Belief


class Lead(BaseModel):
    holder: str
    epoch: int
    since: OutputTime
    until: OutputTime | None


class Note(BaseModel):
    writer: str
    received_at: OutputTime
    note: TruncatedText


class Approval(BaseModel):
    id: str
    kind: ApprovalKind
    subject: str
    status: ApprovalStatus
    action: TruncatedValue
    edited_by: list[str]
    facts: Latest[str]
    predicate: str | None
    holder: str | None
    opened_at: OutputTime
    opened_by: str | None


class Alert(BaseModel):
    id: str
    kind: AlertKind
    about: str
    subject: str | None
    urgent: bool
    count: int
    facts: Latest[str]
    raised_at: OutputTime
    acknowledged_by: str | None
    teams: Latest[SilenceView]


class Turn(BaseModel):
    id: str
    session: str
    asker: str
    asked_at: OutputTime
    question: TruncatedText
    answer: str | None
    written_by: str | None
    out_of_date: bool
    changes: First[str]


class Lesson(BaseModel):
    key: str
    title: str
    advice: str
    run_count: int
    runs: First[Run] = Field(description="The latest.")


class Subject(BaseModel):
    subject: str
    leases: First[LeaseView]
    beliefs: First[Belief]
    more_beliefs: bool
