"""Records of sources: agents, people, feeds and imports."""

from typing import Literal

from msgspec import field

from memory.domain.records import FrozenStruct, Record


class Revocation(FrozenStruct, frozen=True):
    """The revocation of a source. It covers what was received at or after `since`, or everything if that is None."""

    seq: int
    at: int
    by: str
    reason: int
    since: int | None = None


class AgentNote(FrozenStruct, frozen=True):
    """A call or pause that a person recorded for an agent. `text` is an index into the texts of the event `seq`."""

    seq: int
    at: int
    by: str
    text: int | None = None


class OverdueLease(FrozenStruct, frozen=True):
    """A lease on `subject` that ended while its holder was overdue."""

    subject: str
    silent_since: int
    ended_at: int


class Rest(FrozenStruct, frozen=True):
    declared_at: int
    until: int


class Source(Record, frozen=True):
    """An agent, a person who has reported, an imported file, or a feed that a report named.

    `fact_count` counts the facts that it wrote or supplied, and `unadmitted_count` those that were not admitted.
    `overdue_lease` stays after the agent is heard again, so read it with `find_team_silence`. `rest` is the latest rest
    that it declared while it held no lease.
    """

    name: str
    n: int = 0
    seq: int = 0
    kind: Literal["agent", "person", "feed", "import"] = "feed"
    role: str | None = None
    trust: float | None = None
    last_contact_at: int | None = field(name="heard", default=None)
    fact_count: int = field(name="facts", default=0)
    unadmitted_count: int = field(name="held_back", default=0)
    revocation: Revocation | None = None
    paused: AgentNote | None = None
    calls: tuple[AgentNote, ...] = ()
    overdue_lease: OverdueLease | None = None
    rest: Rest | None = None

    @property
    def key(self) -> str:
        return self.name

    def get_rest_end(self, now: int) -> int | None:
        """Return the end of `rest`, or None if that has passed or later contact has ended the rest."""
        rest = self.rest
        return rest.until if rest and rest.until > now and (self.last_contact_at or 0) <= rest.declared_at else None

    def is_revoked_at(self, received_at: int) -> bool:
        """Return whether the source's revocation covers something received at `received_at`."""
        revocation = self.revocation
        return revocation is not None and (revocation.since is None or received_at >= revocation.since)
