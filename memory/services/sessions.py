"""Store and read the turns of assistant and crew sessions, and flag answers that are out of date."""

from collections.abc import Sequence
from typing import Literal, Protocol

from django.conf import settings
from django.utils.module_loading import import_string
from pydantic import BaseModel, Field

from memory.domain.errors import NotFoundError
from memory.domain.llm_jobs import rules as llm_job_rules
from memory.domain.llm_jobs.records import ChatTurn, TurnTask
from memory.services.caller import COORDINATORS, Caller
from memory.services.formatting import format_author
from memory.services.routes import route
from memory.services.schemas import Id, Listing, OutputTime, Page, take_page
from memory.storage.reader import Reader


class AnswerChecker(Protocol):
    """The interface of `settings.ANSWER_CHECKER`, which needs the assistant and so belongs to a higher layer."""

    def list_changes(self, turn: ChatTurn) -> list[str]: ...


class TurnQuery(Listing):
    session: Id | None = Field(default=None, description="Without it, the first turn of each session.")
    crew: bool | None = Field(default=None, description="Only the incident crew's, or only the assistant's.")


class CitationView(BaseModel):
    kind: Literal["fact", "approval", "alert", "lead", "subject", "inbox"]
    id: str


class TurnView(BaseModel):
    id: str
    session: str
    task: TurnTask
    asker: str
    subject: str | None
    question: str | None
    asked_at: OutputTime
    status: Literal["pending", "answered"]
    answer: str | None
    answered_at: OutputTime | None
    model: str | None = Field(description="Null where plain rules wrote the answer.")
    written_by: str | None
    cites: list[CitationView]
    out_of_date: bool
    changes: list[str] = Field(description="How the answer is out of date.")


def create_turn(
    caller: Caller, task: TurnTask, question: str | None, subject: str | None, session: str | None
) -> ChatTurn:
    caller.require_role(COORDINATORS)
    return caller.commit(llm_job_rules.create_turn, task, question, subject, session).value


def answer_turn(caller: Caller, turn: ChatTurn, result: llm_job_rules.TurnResult) -> None:
    Caller(caller.tenant, caller.graph).commit(llm_job_rules.complete_turn, turn.id, result)


@route("GET /turns/{id}", tag="models", long_poll=True)
def get_turn(caller: Caller, turn_id: str) -> TurnView:
    """Get a turn. With `wait`, the response is returned as soon as the turn has an answer."""
    reader = caller.create_reader()
    if views := _build_views(caller, reader, reader.get_records(ChatTurn, [turn_id])):
        return views[0]
    raise NotFoundError("turn")


@route("GET /turns", tag="models")
def list_turns(caller: Caller, query: TurnQuery) -> Page[TurnView]:
    """List the turns of one `session` or, if it is omitted, the first turn of each session."""
    reader = caller.create_reader()
    crew = None if query.crew is None else int(query.crew)
    filters = {"session": query.session, "opens": None if query.session else 1, "crew": crew}
    chunks = reader.scan_records(ChatTurn, query.cursor, query.limit + 1, newest_first=query.newest_first, **filters)
    turns, cursor = take_page(((turn.n, turn) for chunk in chunks for turn in chunk), query.limit)
    return Page(items=_build_views(caller, reader, turns), next=cursor)


def _build_views(caller: Caller, reader: Reader, turns: Sequence[ChatTurn]) -> list[TurnView]:
    questions = {turn.id: (turn.seq, turn.question) for turn in turns if turn.question is not None}
    texts = reader.load_texts([*questions.values(), *(turn.answer for turn in turns if turn.answer)])
    checker: AnswerChecker = import_string(settings.ANSWER_CHECKER)(caller, turns)
    return [
        TurnView(
            id=turn.id,
            session=turn.session,
            task=turn.task,
            asker=turn.asker,
            subject=turn.subject,
            question=texts[questions[turn.id]] if turn.id in questions else None,
            asked_at=turn.at,
            status="answered" if turn.author else "pending",
            answer=texts[turn.answer] if turn.answer else None,
            answered_at=turn.answered_at,
            model=turn.author.model if turn.author else None,
            written_by=format_author(turn.author) if turn.author else None,
            cites=[CitationView(kind=citation.kind, id=citation.id) for citation in turn.cites],
            changes=(descriptions := checker.list_changes(turn)),
            out_of_date=bool(descriptions),
        )
        for turn in turns
    ]
