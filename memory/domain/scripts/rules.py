"""Commands for an exercise's simulated clock and script progress. A live tenant has neither."""

from typing import Any

from memory.domain.errors import ConflictError, DomainError
from memory.domain.scripts.changes import ClockAdvanced, PlaybackToggled, RadioToggled, ScriptLoaded, StepFinished
from memory.domain.scripts.records import ExerciseScript
from memory.domain.snapshot import Snapshot
from memory.domain.transaction import Transaction


class StepFinishedError(DomainError):
    """Another worker has finished the step. Not a `ConflictError`, since a step may catch those."""

    status = 409


def load_script(transaction: Transaction, name: str, setup: dict[str, Any]) -> None:
    require_exercise(transaction.snapshot)
    if transaction.snapshot.get_record(ExerciseScript):
        raise ConflictError("exists", "This exercise already has a script.")
    transaction.record_change(ScriptLoaded(name, setup))


def set_playing(transaction: Transaction, playing: bool) -> None:
    require_exercise(transaction.snapshot)
    if transaction.snapshot.require_record(ExerciseScript).playing != playing:
        transaction.record_change(PlaybackToggled(playing))


def advance_clock(transaction: Transaction, to: int) -> None:
    require_exercise(transaction.snapshot)
    if to > transaction.now:
        transaction.now = to
        transaction.record_change(ClockAdvanced(to))


def finish_step(transaction: Transaction, checks: tuple[tuple[str, bool], ...], journal: dict[str, Any]) -> None:
    require_exercise(transaction.snapshot)
    transaction.record_change(StepFinished(checks, journal))


def set_radio_state(transaction: Transaction, team: str, queued: list[dict[str, Any]] | None) -> None:
    require_exercise(transaction.snapshot)
    transaction.record_change(RadioToggled(team, queued))


def require_current_step(snapshot: Snapshot, step_index: int) -> None:
    """Raise `StepFinishedError` unless `step_index` is the current step. This fences a lagging worker."""
    if snapshot.require_record(ExerciseScript).step_index != step_index:
        raise StepFinishedError("step_over", "That step of the exercise has already been played.")


def require_exercise(snapshot: Snapshot) -> None:
    if snapshot.head.exercise_clock is None:
        raise ConflictError("not_an_exercise", "This is a live tenant, not an exercise.")
