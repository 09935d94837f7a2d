"""Draft and confirm playbooks, and read their approved versions."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from memory.domain.approvals.records import Approval
from memory.domain.approvals.requests import list_evidence_facts
from memory.domain.errors import NotFoundError
from memory.domain.facts.records import Belief, Fact, FactStatus
from memory.domain.names import normalize_name
from memory.domain.playbooks import rules as playbook_rules
from memory.domain.playbooks.content import (
    MAX_DESCRIPTION_LENGTH,
    MAX_PLAYBOOK_NAME_LENGTH,
    build_playbook_slot,
    get_playbook_name,
    is_valid_playbook_name,
    parse_playbook_value,
)
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.services.beliefs import list_leading_facts
from memory.services.caller import COORDINATORS, WRITERS, Caller
from memory.services.reports import MAX_CITATIONS
from memory.services.routes import route
from memory.services.schemas import (
    MAX_PAGE_SIZE,
    Id,
    InputSchema,
    NonBlankText,
    OutputTime,
    Page,
    Paging,
    UnsignedInt,
    Written,
    take_page,
)
from memory.services.temporal_queries import BitemporalQuery
from memory.storage.batch import CommandResult
from memory.storage.reader import Reader


def _normalize_playbook_name(text: str) -> str:
    name = normalize_name(text)
    if not is_valid_playbook_name(name):
        raise ValueError("must not have a part between slashes that is empty, `.` or `..`, or end in /confirm")
    return name


PlaybookName = Annotated[
    str, Field(min_length=1, max_length=MAX_PLAYBOOK_NAME_LENGTH), AfterValidator(_normalize_playbook_name)
]


class PlaybookNameIn(InputSchema):
    name: PlaybookName


class PlaybookIn(PlaybookNameIn):
    text: NonBlankText = Field(description="The procedure, in Markdown.")
    description: str | None = Field(default=None, max_length=MAX_DESCRIPTION_LENGTH, description="When to use it.")
    derived_from: list[Id] = Field(
        default_factory=list, max_length=MAX_CITATIONS, description="Ids of the facts that it relies on."
    )


class ConfirmationIn(InputSchema):
    version: UnsignedInt = Field(description="The `version` of the alert, or of `GET /me`, when the person read it.")


class PlaybookQuery(BitemporalQuery, Paging):
    pass


class DraftAnswer(Written):
    fact: str
    approval: str | None
    status: FactStatus = Field(description="`quarantined` while it waits for a person, and `active` once approved.")
    duplicate: bool


class PlaybookSummary(BaseModel):
    name: str
    description: str | None
    fact: str
    approved_by: list[str]
    stale: bool = Field(description="A fact that it cites has changed since it was drafted.")


class PlaybookView(PlaybookSummary):
    text: str
    derived_from: list[str]
    writer: str
    effective_at: OutputTime


@route("POST /playbooks", tag="work")
def draft_playbook(caller: Caller, payload: PlaybookIn) -> DraftAnswer:
    """Draft a version of a playbook. It waits for approval while the approved one stands. Sending it again is safe."""
    caller.require_role(WRITERS)
    content = {"text": payload.text, "description": payload.description}
    return _build_draft_answer(
        caller, caller.commit(playbook_rules.draft_playbook, payload.name, content, tuple(payload.derived_from))
    )


@route("POST /playbooks/{path:name}/confirm", tag="inbox")
def confirm_playbook(caller: Caller, name: str, payload: ConfirmationIn) -> DraftAnswer:
    """Confirm that a stale playbook still holds. Its text becomes a new version that cites the current beliefs."""
    caller.require_role(COORDINATORS)
    return _build_draft_answer(
        caller, caller.commit(playbook_rules.confirm_playbook, _parse_name(name), payload.version)
    )


@route("GET /playbooks", tag="knowledge")
def list_playbooks(caller: Caller, query: PlaybookQuery) -> Page[PlaybookView]:
    """List the approved version of each playbook that has one."""
    reader = query.create_reader(caller)
    chunks = reader.scan_records(Belief, query.cursor, query.limit + 1, topic=PLAYBOOK_PREDICATE)
    facts, cursor = take_page(
        (pair for chunk in chunks for pair in list_leading_facts(reader, chunk, query.valid_at)), query.limit
    )
    return Page(items=build_playbook_views(reader, facts), next=cursor)


@route("GET /playbooks/{path:name}", tag="knowledge")
def get_playbook(caller: Caller, name: str, query: BitemporalQuery) -> PlaybookView:
    """Get the approved version of a playbook. 404 means that it has none, or that it was withdrawn or retired."""
    reader = query.create_reader(caller)
    beliefs = reader.get_records(Belief, [build_playbook_slot(_parse_name(name))])
    if views := build_playbook_views(reader, [fact for _, fact in list_leading_facts(reader, beliefs, query.valid_at)]):
        return views[0]
    raise NotFoundError("approved playbook")


def build_playbook_views(reader: Reader, versions: Sequence[Fact]) -> list[PlaybookView]:
    texts = reader.load_texts((fact.seq, fact.text) for fact in versions)
    return [
        PlaybookView(
            **parse_playbook_value(texts[fact.seq, fact.text])._asdict(),
            name=get_playbook_name(fact.subject) or fact.subject,
            fact=fact.id,
            approved_by=fact.approved_by,
            stale=fact.is_stale,
            derived_from=list(fact.cites),
            writer=fact.writer,
            effective_at=fact.effective_at,
        )
        for fact in versions
    ]


def _parse_name(name: str) -> str:
    return PlaybookNameIn.parse({"name": name}).name


def _build_draft_answer(caller: Caller, result: CommandResult[playbook_rules.DraftResult]) -> DraftAnswer:
    fact, status, approval_id, is_duplicate = result.value
    approval_id = approval_id or _find_last_approval_id(caller.create_reader(), fact)
    return DraftAnswer.from_result(result, fact=fact.id, approval=approval_id, status=status, duplicate=is_duplicate)


def _find_last_approval_id(reader: Reader, fact: Fact) -> str | None:
    for chunk in reader.scan_records(Approval, 0, MAX_PAGE_SIZE, newest_first=True, subject=fact.subject):
        for approval in chunk:
            if approval.dispute == fact.dispute_key and any(
                evidence.id == fact.id for evidence in list_evidence_facts(reader, approval)
            ):
                return approval.id
    return None
