"""Submit and execute LLM jobs (observations and turns).

A job is stored first. A worker then executes it, or the submitting call does if no model is configured.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from secrets import token_hex
from typing import Annotated, Literal

from pydantic import Field, model_validator

from memory.assistant import crew, extraction, llm, question_answering
from memory.domain.errors import DomainError
from memory.domain.llm_jobs.records import Authorship, ChatTurn, LlmJob, Observation
from memory.domain.llm_jobs.rules import ExtractionResult, TurnResult
from memory.domain.names import Name
from memory.services import observations, sessions
from memory.services.caller import Caller
from memory.services.routes import route
from memory.services.schemas import Id, InputSchema, NonBlankText

MAX_HISTORY_TURNS = 3

Question = Annotated[NonBlankText, Field(max_length=2000)]

log = logging.getLogger(__name__)

_ROLE_BY_TASK: dict[str, crew.CrewRole] = {"investigate": "investigator", "update": "comms"}


class ObservationAnswer(observations.ObservationView):
    duplicate: bool


class QuestionIn(InputSchema):
    question: Question
    session: Id | None = Field(default=None, description="An earlier answer's. Without it, a new session begins.")


class CrewObservationIn(InputSchema):
    agent: Literal["triage", "investigator"]
    subject: Name
    source: Name
    text: NonBlankText


class CrewTaskIn(InputSchema):
    task: Literal["investigate", "update", "answer"]
    subject: Name
    question: Question | None = None

    @model_validator(mode="after")
    def _validate_question(self) -> CrewTaskIn:
        if (self.task == "answer") != (self.question is not None):
            raise ValueError("`question` is required if `task` is `answer`, and not allowed otherwise")
        return self


@route("POST /observations", tag="models", operation_id="observe")
def submit_observation(caller: Caller, payload: observations.ObservationIn) -> ObservationAnswer:
    """Store a text for a model to convert into a report. If no model does, it becomes a note for a person to read."""
    observation, duplicate = observations.create_observation(caller, payload)
    _complete_if_no_model(caller, observation)
    return ObservationAnswer(**dict(observations.get_observation(caller, observation.id)), duplicate=duplicate)


@route("POST /crew/observations", tag="models", operation_id="have_crew_observe")
def submit_crew_observation(caller: Caller, payload: CrewObservationIn) -> ObservationAnswer:
    """As a coordinator, submit a text to Triage or the Investigator for claim extraction."""
    crew.ensure_agent_registered(caller, payload.agent)
    observation_fields = payload.model_dump(exclude={"agent"}) | {
        "id": token_hex(8),
        "on_behalf_of": crew.get_agent_name(payload.agent),
    }
    return submit_observation(caller, observations.ObservationIn.parse(observation_fields))


@route("POST /assistant", tag="models", operation_id="ask")
def submit_question(caller: Caller, payload: QuestionIn) -> sessions.TurnView:
    """As a coordinator, ask a question. If the returned turn is pending, wait with `GET /turns/{id}?wait=60`."""
    return _start_turn(caller, sessions.create_turn(caller, "ask", payload.question, None, payload.session))


@route("POST /crew/tasks", tag="models", operation_id="ask_crew")
def submit_crew_task(caller: Caller, payload: CrewTaskIn) -> sessions.TurnView:
    """As a coordinator, have the Investigator review a subject, or have Comms write an update or answer a question."""
    crew.ensure_agent_registered(caller, _ROLE_BY_TASK.get(payload.task, "comms"))
    return _start_turn(caller, sessions.create_turn(caller, payload.task, payload.question, payload.subject, None))


def execute_job(caller: Caller, job: LlmJob, run_model: llm.ModelRunner) -> None:
    """Execute `job` and record its result. Concurrent runs are safe: only the first result is recorded."""
    if isinstance(job, Observation):
        _complete_observation(caller, job, lambda text: extraction.extract_claims(caller, job.subject, text, run_model))
        return
    try:
        answer = _answer_turn(caller, job, run_model)
    except DomainError as error:
        if error.status >= 429:
            raise
        answer = TurnResult(f"That could not be done. {error.detail}", Authorship())
    sessions.answer_turn(caller, job, answer)


def complete_without_model(caller: Caller, job: LlmJob, fallback_reason: str | None) -> None:
    """Complete `job` with the rule-based fallback, recording `fallback_reason`.

    An unexpected exception in a turn is recorded as its answer, so that one failing job cannot block the queue.
    """
    if isinstance(job, Observation):
        _complete_observation(caller, job, lambda _: ExtractionResult(Authorship(fallback_reason=fallback_reason)))
        return
    try:
        execute_job(caller, job, llm.create_null_runner(fallback_reason or ""))
    except DomainError:
        raise
    except Exception:
        log.exception("Turn %s could not be answered", job.id)
        sessions.answer_turn(
            caller, job, TurnResult("The server met a fault of its own. Ask another way.", Authorship())
        )


def _complete_observation(caller: Caller, job: Observation, extract_claims: Callable[[str], ExtractionResult]) -> None:
    text = observations.get_observation(caller, job.id).text
    observations.complete_observation(caller, job, text, extract_claims(text))


def _answer_turn(caller: Caller, turn: ChatTurn, run_model: llm.ModelRunner) -> TurnResult:
    if role := _ROLE_BY_TASK.get(turn.task):
        assert turn.subject
        handler = crew.investigate_subject if role == "investigator" else crew.write_update
        return handler(replace(caller, name=crew.get_agent_name(role), role="agent"), turn.subject, run_model)
    history_query = sessions.TurnQuery(session=turn.session, cursor=turn.n, newest_first=True, limit=MAX_HISTORY_TURNS)
    previous_turns = [view for view in sessions.list_turns(caller, history_query).items if view.answer]
    return question_answering.answer_question(
        caller, sessions.get_turn(caller, turn.id).question or "", turn.subject, previous_turns, run_model, turn.at
    )


def _start_turn(caller: Caller, turn: ChatTurn) -> sessions.TurnView:
    _complete_if_no_model(caller, turn)
    return sessions.get_turn(caller, turn.id)


def _complete_if_no_model(caller: Caller, job: LlmJob) -> None:
    if not (llm.is_configured() or job.author):
        complete_without_model(caller, job, None)
