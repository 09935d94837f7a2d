"""Play stories. The step index is stored in the tenant's event log, so any process can resume a run."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from exercises.catalogue import NEIGHBOUR_STORIES, STORIES
from exercises.exercise_context import COORDINATOR_NAME, ExerciseContext, get_neighbour_caller, parse_day_time
from exercises.journal import Choice, Journal
from exercises.story import Check, Scorecard, Setup, Step, Story
from memory.accounts import organisations
from memory.accounts.models import Organisation, generate_graph_name
from memory.archive import log_shipping
from memory.assistant import llm
from memory.domain.errors import ConflictError, ForbiddenError, NotFoundError
from memory.domain.scripts.records import ExerciseScript
from memory.domain.scripts.rules import StepFinishedError
from memory.services import exercise, tenants
from memory.services.caller import COORDINATORS, Caller
from memory.services.routes import route
from memory.services.schemas import OutputTime, to_datetime


class ExerciseCheckView(BaseModel):
    text: str
    holds: bool


class StepView(BaseModel):
    time: str
    narration: str
    link: str | None = Field(description="A page that shows the outcome, relative to the tenant's address.")
    checks: list[ExerciseCheckView]
    written_by: list[str] = Field(description="The script, plain rules, or a model.")
    choices: list[Choice]


class Progress(BaseModel):
    name: str
    now: OutputTime
    playing: bool
    finished: bool
    follows: bool = Field(description="It keeps time with another tenant's exercise, and has no controls.")
    waiting_for: str | None
    waiting_on: str | None = Field(description="The page on which to do that.")
    total_steps: int
    steps: list[StepView]


def create_run(slug: str, story: Story, setup: Setup) -> Caller:
    """Create the graphs for a run dated today, positioned before the first step. Return the coordinator's caller."""
    coordinator = Caller(slug, generate_graph_name(slug), COORDINATOR_NAME, "admin")
    setup = setup | {"day": datetime.now(UTC).date().isoformat()}
    for caller, tenant_story in list_story_tenants(coordinator, story):
        policy = tenants.PolicyIn(toml=tenants.read_built_in_policy(tenant_story.policy))
        tenants.create_tenant_graph(caller, policy, clock=parse_day_time(setup["day"], tenant_story.steps[0].time))
        exercise.load_script(caller, tenant_story.name, setup)
    return coordinator


def list_story_tenants(caller: Caller, story: Story) -> list[tuple[Caller, Story]]:
    """Return a (caller, story) pair for `story`, and one for its neighbour if it has one."""
    return [(caller, story), *([(get_neighbour_caller(caller), story.neighbour)] if story.neighbour else [])]


def delete_run(caller: Caller, story: Story) -> None:
    for tenant_caller, _ in list_story_tenants(caller, story):
        exercise.delete_exercise(tenant_caller)
        log_shipping.delete_archive(tenant_caller.graph)


@route("GET /exercise", tag="exercise", operation_id="get_exercise")
def get_progress(caller: Caller) -> Progress:
    """Get the steps played so far, with their checks. Returns 409 `not_an_exercise` in a live tenant."""
    script = exercise.get_script(caller)
    story, context, step = _get_story(script), _build_context(caller, script), _get_next_step(script)
    pending_action = (
        step.operator_action if step and step.operator_action and not step.operator_action.is_done(context) else None
    )
    return Progress(
        name=story.name,
        now=context.now,
        playing=script.playing and step is not None,
        finished=step is None,
        follows=story.name in NEIGHBOUR_STORIES,
        waiting_for=pending_action.prompt if pending_action else None,
        waiting_on=pending_action.link if pending_action else None,
        total_steps=len(story.steps),
        steps=[
            StepView(
                time=played_step.time,
                narration=_get_narration(played_step, checks, Journal(**journal)),
                link=played_step.link,
                checks=[ExerciseCheckView(text=text, holds=passed) for text, passed in checks],
                written_by=journal["authors"] or ["the script"],
                choices=journal["choices"],
            )
            for played_step, checks, journal in zip(story.steps, script.results, script.journals, strict=False)
        ],
    )


@route("GET /exercise/scorecard", tag="exercise")
def get_scorecard(caller: Caller) -> Scorecard:
    """Get the scorecard. Returns 404 if the story has none or has not finished."""
    if scorecard := build_scorecard(caller):
        return scorecard
    raise NotFoundError("scorecard")


def build_scorecard(caller: Caller) -> Scorecard | None:
    """Return the scorecard, or None if the story has none or has not finished."""
    script = exercise.get_script(caller)
    scorecard_builder = _get_story(script).build_scorecard
    return (
        scorecard_builder(_build_context(caller, script))
        if scorecard_builder and _get_next_step(script) is None
        else None
    )


def play_step(caller: Caller, *, simulate_operator: bool = False, with_model: bool = True) -> None:
    """Play the next step. If another worker finishes it first, this worker's remaining writes are rejected."""
    caller.require_role(COORDINATORS)
    script = exercise.get_script(caller)
    context, step = _build_context(caller, script, with_model), _get_next_step(script)
    if step is None:
        raise ConflictError("finished", "The exercise is over. Restart it to play again.")
    if step.operator_action and simulate_operator:
        step.operator_action.simulate(context)
    if step.operator_action and not step.operator_action.is_done(context):
        raise ConflictError("waiting", f"The exercise is waiting for a person. {step.operator_action.prompt}")
    with suppress(StepFinishedError):
        _get_story(script).advance_time(context, step.time)
        checks = _run_step(step, context)
        exercise.finish_step(context.coordinator, checks, context.journal.model_dump())
    if _get_story(script).neighbour:
        _sync_neighbour(get_neighbour_caller(caller), step.time)


def advance_idle_time(caller: Caller, minutes: int) -> None:
    """Advance the clock by `minutes`. Allowed only after the story ends, because its steps control the clock."""
    caller.require_role(COORDINATORS)
    script = exercise.get_script(caller)
    context = _build_context(caller, script)
    if _get_next_step(script) or (until := context.now + minutes * 60_000) > context.parse_time("23:59"):
        raise ConflictError("not_idle", "The clock can be advanced only after the story ends, and not past 23:59.")
    _get_story(script).advance_time(context, f"{to_datetime(until):%H:%M}")


def distil_finished_run(caller: Caller, organisation: Organisation) -> None:
    """Distil lessons from the run into `organisation`, if the run has finished."""
    script = exercise.get_script(caller)
    if _get_next_step(script) is None:
        name = f"{_get_story(script).title}, {script.setup['day']}"
        organisations.record_run_lessons(caller, organisation, name, exercise=True)


def _run_step(step: Step, context: ExerciseContext) -> list[Check]:
    try:
        return list(step.play(context))
    except (ForbiddenError, ConflictError, NotFoundError) as error:
        # A user may have revoked an agent or a fact that the step needs. Record a failed check and continue.
        return [Check(f"The step could be played. {error.detail}", passed=False)]


def _get_narration(step: Step, checks: Iterable[tuple[str, bool]], journal: Journal) -> str:
    narration = journal.narration or step.narration
    if all(passed for _, passed in checks):
        return narration
    return f"This did not go as scripted. The script was: “{narration}”"


def _sync_neighbour(neighbour: Caller, time: str) -> None:
    while (step := _get_next_step(exercise.get_script(neighbour))) and step.time <= time:
        play_step(neighbour, with_model=False)


def _get_story(script: ExerciseScript) -> Story:
    return (STORIES | NEIGHBOUR_STORIES)[script.name]


def _build_context(caller: Caller, script: ExerciseScript, with_model: bool = False) -> ExerciseContext:
    model_runner = llm.run_model if with_model else llm.create_null_runner()
    return ExerciseContext(
        replace(caller, name=COORDINATOR_NAME, role="admin", step=script.step_index), script.setup, model_runner
    )


def _get_next_step(script: ExerciseScript) -> Step | None:
    steps = _get_story(script).steps
    return steps[script.step_index] if script.step_index < len(steps) else None
