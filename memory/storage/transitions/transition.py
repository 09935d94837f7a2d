"""What both sources of leader changes return."""

from typing import NamedTuple

MAX_OFFSET = 10**9
"""The offset that follows every transition of an event."""


class Position(NamedTuple):
    """A point in the order of transitions. `offset` orders those of one event. Its meaning depends on the source."""

    seq: int
    offset: int

    @property
    def next_seq(self) -> int:
        """The seq of the first event that can have a transition after this position."""
        return max(1, self.seq + (self.offset == MAX_OFFSET))


class Transition(NamedTuple):
    """One event's change of a slot's leader, as fact ids. The value may be the same."""

    position: Position
    subject: str
    old_fact: str | None
    new_fact: str | None


class TransitionBatch(NamedTuple):
    """All the transitions that follow the previous batch, up to and including `end`. There may be none."""

    transitions: list[Transition]
    end: Position
