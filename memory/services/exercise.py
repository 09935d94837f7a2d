"""Control an exercise tenant's simulated clock and script progress."""

from collections.abc import Iterable
from typing import Any

from memory.domain.errors import ConflictError
from memory.domain.scripts import rules as script_rules
from memory.domain.scripts.records import ExerciseScript
from memory.services.caller import ADMINS, COORDINATORS, Caller


def load_script(caller: Caller, name: str, setup: dict[str, Any]) -> None:
    caller.require_role(ADMINS)
    caller.commit(script_rules.load_script, name, setup)


def get_script(caller: Caller) -> ExerciseScript:
    if script_record := caller.create_reader().get_record(ExerciseScript):
        return script_record
    raise ConflictError("not_an_exercise", "This is a live tenant, not an exercise.")


def set_playing(caller: Caller, *, playing: bool) -> None:
    caller.require_role(COORDINATORS)
    caller.commit(script_rules.set_playing, playing)


def advance_clock(caller: Caller, target_ms: int) -> None:
    caller.require_role(COORDINATORS)
    caller.commit(script_rules.advance_clock, target_ms)


def finish_step(caller: Caller, checks: Iterable[tuple[str, bool]], journal: dict[str, Any]) -> None:
    caller.require_role(COORDINATORS)
    caller.commit(script_rules.finish_step, tuple(checks), journal)


def set_radio_queue(caller: Caller, team: str, queued: list[dict[str, Any]] | None) -> None:
    caller.require_role(COORDINATORS)
    caller.commit(script_rules.set_radio_state, team, queued)


def delete_exercise(caller: Caller) -> None:
    """Delete an exercise's graph. A live tenant's graph cannot be deleted."""
    caller.require_role(COORDINATORS)
    reader = caller.create_reader()
    script_rules.require_exercise(reader)
    reader.graph.delete()
