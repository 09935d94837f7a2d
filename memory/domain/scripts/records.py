"""The record of an exercise's progress."""

from typing import Any

from msgspec import field

from memory.domain.records import (
    SingletonRecord,
)


class ExerciseScript(SingletonRecord, frozen=True):
    """The progress of an exercise.

    For each finished step, `results` has its checks and `journals` the values that it saved. `offline_queues` maps each
    offline team to its queued reports.
    """

    name: str
    setup: dict[str, Any]
    playing: bool = False
    results: tuple[tuple[tuple[str, bool], ...], ...] = ()
    journals: tuple[dict[str, Any], ...] = ()
    offline_queues: dict[str, Any] = field(name="cut_off", default={})

    @property
    def step_index(self) -> int:
        return len(self.results)
