"""Changes that coordinators record: calls, pauses, roll calls and shifts."""

from msgspec.structs import replace

from memory.domain.events import Change, Event, TextIndex, index_operator_event
from memory.domain.roster.records import RollCall
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import AgentNote, Source

MAX_STORED_CALLS = 10


class CallLogged(Change, frozen=True, tag="agent.called"):
    """An unanswered attempt to contact `agent`."""

    agent: str
    note: TextIndex | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        agent, call = (
            snapshot.require_record(Source, self.agent),
            AgentNote(event.seq, event.at, event.actor.name, self.note),
        )
        snapshot.update_record(replace(agent, calls=(*agent.calls, call)[-MAX_STORED_CALLS:]))


class AgentPaused(Change, frozen=True, tag="agent.paused"):
    agent: str
    reason: TextIndex | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        pause = AgentNote(event.seq, event.at, event.actor.name, self.reason)
        snapshot.update_record(replace(snapshot.require_record(Source, self.agent), paused=pause))


class AgentResumed(Change, frozen=True, tag="agent.resumed"):
    agent: str

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.update_record(replace(snapshot.require_record(Source, self.agent), paused=None))


class RollCalled(Change, frozen=True, tag="roll.called"):
    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.upsert_record(RollCall(event.at, event.actor.name))


class ShiftTaken(Change, frozen=True, tag="shift.taken"):
    """The actor starts a shift, having read the brief as of the seq `version`."""

    version: int

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        index_operator_event(snapshot, event, "shift")
