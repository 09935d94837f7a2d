"""The play, pause, step and restart controls, shared by the page and the API."""

from typing import Literal

from exercises import demo, runner, tasks
from memory.accounts import tokens
from memory.assistant import llm
from memory.domain.errors import ConflictError
from memory.services import exercise
from memory.services.caller import COORDINATORS, Caller
from memory.services.routes import route

Control = Literal["play", "pause", "step", "restart"]


@route("POST /exercise/{control}", tag="exercise", operation_id="operate_exercise")
def apply_control(caller: Caller, control: Control) -> runner.Progress:
    """Play, pause, step or restart the exercise. Requires a coordinator. `step` returns 409 `waiting` if a person must
    decide first.
    """
    caller.require_role(COORDINATORS)
    progress = runner.get_progress(caller)
    if progress.follows:
        raise ConflictError("follows", "This tenant keeps time with another exercise. Use that one's controls.")
    if control == "restart":
        caller = demo.restart_exercise(caller)
        tokens.clear_cache()
    elif control == "step" and llm.is_configured() and not (progress.waiting_for or progress.finished):
        tasks.play_step.delay(caller.tenant)
    elif control == "step":
        runner.play_step(caller)
    else:
        exercise.set_playing(caller, playing=control == "play")
    return runner.get_progress(caller)
