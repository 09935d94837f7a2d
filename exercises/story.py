"""The types that define a story."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from exercises.exercise_context import ExerciseContext

type Setup = dict[str, Any]


class Check(NamedTuple):
    text: str
    passed: bool


@dataclass(frozen=True)
class OperatorAction:
    """An action that a live exercise waits for a user to take. Only headless runs call `simulate` instead."""

    prompt: str
    is_done: Callable[[ExerciseContext], bool]
    simulate: Callable[[ExerciseContext], object]
    link: str = ""


@dataclass(frozen=True)
class Step:
    """One step of a story.

    `play` performs it and yields checks read from the graph. It may be interrupted and run again. The checks must cover
    whatever `narration` states, because it is shown as fact only if they all pass. `link` is a tenant page that shows
    the outcome. In a headless run, `new_process` starts a new process for this and later steps, to show that agents
    keep no state outside the memory.
    """

    time: str
    narration: str
    play: Callable[[ExerciseContext], Iterable[Check]]
    operator_action: OperatorAction | None = None
    link: str | None = None
    new_process: bool = False


class Answer(BaseModel):
    text: str
    right: bool


class ScoreRow(BaseModel):
    question: str
    answers: list[Answer]


class Scorecard(BaseModel):
    title: str
    caveat: str
    columns: list[str]
    rows: list[ScoreRow]

    @property
    def totals(self) -> list[int]:
        return [sum(row.answers[index].right for row in self.rows) for index in range(len(self.columns))]


@dataclass(frozen=True)
class StoryOptions:
    map_path: Path | None = None
    team_count: int | None = None
    swarm: bool = False


@dataclass(frozen=True)
class Story:
    """The definition of an exercise.

    The demo starts after `opening_step_count` steps. `build_setup` generates the scenario, if any, and `advance_time`
    moves the clock to each step's time. `neighbour` plays in its own tenant, synchronised with this story.
    """

    name: str
    title: str
    policy: str
    steps: list[Step]
    opening_step_count: int = 0
    build_setup: Callable[[StoryOptions], Setup] = lambda options: {}
    advance_time: Callable[[ExerciseContext, str], None] = lambda context, until: context.advance_clock(
        context.parse_time(until)
    )
    neighbour: Story | None = None
    build_scorecard: Callable[[ExerciseContext], Scorecard] | None = None
