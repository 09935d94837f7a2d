"""Changes to an exercise's clock and progress."""

from typing import Any

from msgspec.structs import replace

from memory.domain.events import Change, Event
from memory.domain.scripts.records import ExerciseScript
from memory.domain.snapshot import Snapshot


class ScriptLoaded(Change, frozen=True, tag="exercise.loaded"):
    name: str
    setup: dict[str, Any]

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.create_record(ExerciseScript(self.name, self.setup))


class PlaybackToggled(Change, frozen=True, tag="exercise.switched"):
    playing: bool

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.update_record(replace(snapshot.require_record(ExerciseScript), playing=self.playing))


class StepFinished(Change, frozen=True, tag="exercise.step_finished"):
    checks: tuple[tuple[str, bool], ...]
    journal: dict[str, Any]

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        script = snapshot.require_record(ExerciseScript)
        snapshot.update_record(
            replace(script, results=(*script.results, self.checks), journals=(*script.journals, self.journal))
        )


class ClockAdvanced(Change, frozen=True, tag="exercise.clock_advanced"):
    to: int

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.update_record(replace(snapshot.head, exercise_clock=self.to))


class RadioToggled(Change, frozen=True, tag="exercise.radio_switched"):
    """A team goes offline with the reports `queued` on its device or, if `queued` is None, comes back online."""

    team: str
    queued: list[dict[str, Any]] | None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        script = snapshot.require_record(ExerciseScript)
        queues = script.offline_queues | {self.team: self.queued}
        snapshot.update_record(
            replace(script, offline_queues={team: queued for team, queued in queues.items() if queued is not None})
        )
