"""Records of roll calls, and the index of what each operator did."""

from typing import Literal

from memory.domain.records import Record, SingletonRecord


class RollCall(SingletonRecord, frozen=True):
    """The latest roll call. An agent has answered if it has made contact since `at`."""

    at: int
    by: str


class OperatorEventIndex(Record, frozen=True):
    """An index entry for a person's manual entry or shift start at the seq `n`, which avoids scanning the log."""

    n: int
    person: str
    kind: Literal["entry", "shift"]

    @property
    def key(self) -> str:
        return str(self.n)
