"""The base classes of records, and the singleton records of a tenant."""

from msgspec import Struct, field

type TextRef = tuple[int, int]
"""The location of a user's text: an event's seq, and an index into its texts. `Snapshot.load_texts` reads it."""


SINGLETON_KEY = "only"
"""The key of a record type that has one instance per tenant."""


class FrozenStruct(Struct, frozen=True, omit_defaults=True, gc=False):
    """The base of records and changes. They are immutable, so a rollback only has to restore the old objects."""


class Record(FrozenStruct, frozen=True):
    """Stored state: one node of the graph. Records are created and updated, but never deleted."""

    @property
    def key(self) -> str:
        """What identifies this record among those of its type."""
        raise NotImplementedError(f"{type(self).__name__} needs a `key` property, or SingletonRecord as its base")


class SingletonRecord(Record, frozen=True):
    """A record of which a tenant has at most one."""

    @property
    def key(self) -> str:
        return SINGLETON_KEY


MAX_CLOCK_LAG_MS = 2000
"""If the clock is behind the log by at most this much, the tenant's time freezes. Otherwise it is set back."""


class ClockSetback(FrozenStruct, frozen=True):
    """At the event `seq`, the time went back from `previous_at` to `at`."""

    seq: int
    at: int
    previous_at: int


class Restoration(FrozenStruct, frozen=True):
    """From the event `seq` on, the log may reuse the seqs of events that were lost."""

    seq: int
    at: int
    epoch_floor: int = field(name="floor")

    @property
    def version_offset(self) -> int:
        # `epoch_floor` is a time in milliseconds, and no log grows by 1,000 events in one millisecond.
        return self.epoch_floor * 1000


PLAIN_SEQ_DELAY_MS = 24 * 3_600_000
"""How long after a restore a plain seq is refused as a version, since it may have been read in the lost tail."""


class Head(SingletonRecord, frozen=True):
    """The position of the log's last event, and the counters that supply each record's `n`.

    `fact_count` numbers facts, and `item_count` all other ordered records. `exercise_clock` is set only in an exercise,
    which has a simulated time. New epochs exceed `epoch_floor`, which a restore raises. `withdrawal_seq` is the last
    event that withdrew or restored a subject.
    """

    seq: int = 0
    at: int = 0
    hash: str = ""
    fact_count: int = field(name="facts", default=0)
    item_count: int = field(name="items", default=0)
    exercise_clock: int | None = field(name="clock", default=None)
    epoch_floor: int = field(name="floor", default=0)
    setbacks: tuple[ClockSetback, ...] = ()
    restorations: tuple[Restoration, ...] = ()
    withdrawal_seq: int = 0

    def get_version(self, seq: int) -> int:
        """Return an identifier of the event `seq` that is unique across restores. With no restore, it is `seq`."""
        return seq + max(
            (restoration.version_offset for restoration in self.restorations if restoration.seq <= seq), default=0
        )

    def get_surviving_seq(self, version: int) -> int:
        """Return the seq of `version` or, if a restore lost that event, the last seq before the loss."""
        offset = max(
            (restoration.version_offset for restoration in self.restorations if restoration.version_offset <= version),
            default=0,
        )
        return min(
            [
                version - offset,
                *(restoration.seq - 1 for restoration in self.restorations if restoration.version_offset > offset),
            ]
        )

    def get_read_seq(self, version: int, now: int) -> int:
        """Return the seq at which a person read something, or 0 if they may have read events that a restore lost."""
        if self.get_version(seq := self.get_surviving_seq(version)) == version:
            return seq
        return version if now > self.restorations[-1].at + PLAIN_SEQ_DELAY_MS else 0

    def get_time(self, wall_clock: int) -> int:
        """Return the tenant's time when the server's clock reads `wall_clock`."""
        if self.exercise_clock is not None:
            return max(self.at, self.exercise_clock)
        return wall_clock if wall_clock < self.at - MAX_CLOCK_LAG_MS else max(self.at, wall_clock)

    def get_max_effective_time(self, now: int) -> int:
        """Return a time that no stored fact's effective time exceeds. After a setback, it is later than `now`."""
        return max([now, self.at, *(setback.previous_at for setback in self.setbacks)])


class PolicyRecord(SingletonRecord, frozen=True):
    """The current policy. `seqs` are the events that have set a policy."""

    toml: str = ""
    seqs: tuple[int, ...] = ()
