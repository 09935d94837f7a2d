"""Records of subjects and their leases."""

from bisect import bisect_right
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from memory.domain.records import FrozenStruct, Head, Record
from memory.domain.values import join_key

LeaseRole = Literal["lead", "support"]
Welfare = Literal["green", "amber", "red"]
LeaseEnding = Literal["released", "finished", "expired", "reassigned", "upgraded", "revoked", "handed_over", "merged"]

# No lead lease has this epoch, so an external system cannot mistake a support team for the lead.
SUPPORT_EPOCH = 0


class Lease(FrozenStruct, frozen=True):
    """An agent's hold on a subject. `welfare` is the last logged state.

    A red lease alerts again one timeout after `wait_started_at`. `alias_epochs` has the (subject, epoch) pairs that it
    had before merges moved it. A lease that someone else granted becomes `acknowledged` at its holder's first contact.
    The current rest was declared at `rest_from`, and `rest_keys` identifies the latest declarations, for detecting a
    duplicate delivery. `is_follow_up` is true from a grant on finished work until that work is reopened. `is_claimed`
    if it came from the work queue.
    """

    holder: str
    role: LeaseRole
    epoch: int
    since: int
    last_contact_at: int = field(name="heard")
    rest_until: int | None = None
    welfare: Welfare = "green"
    wait_started_at: int | None = field(name="wait_from", default=None)
    alias_epochs: tuple[tuple[str, int], ...] = field(name="earlier", default=())
    acknowledged: bool = True
    rest_from: int | None = None
    rest_keys: tuple[str, ...] = ()
    is_follow_up: bool = field(name="follow_up", default=False)
    is_claimed: bool = False

    def is_held_by(self, agent: str, subject: str, epoch: int | None) -> bool:
        return agent == self.holder and (epoch == self.epoch or (subject, epoch) in self.alias_epochs)

    @property
    def silent_since(self) -> int:
        return max(self.last_contact_at, self.rest_until or 0)


class Subject(Record, frozen=True):
    """A subject, created at the event `seq`. `epoch` is the highest granted so far.

    `pending_reassignment` is an approval id, and `handover` the id of the latest offer. `epoch_floor` is the highest
    epoch of any subject that it has been merged with. `withdrawal_seqs` are the events that withdrew and restored it,
    alternately.
    """

    name: str
    n: int = 0
    seq: int = 0
    epoch: int = 0
    leases: tuple[Lease, ...] = ()
    pending_reassignment: str | None = field(name="reassign", default=None)
    handover: str | None = None
    epoch_floor: int = field(name="floor", default=0)
    finished: bool = False
    merged: bool = False
    withdrawal_seqs: tuple[int, ...] = ()
    failed_attempt_count: int = 0

    @property
    def key(self) -> str:
        return self.name

    @property
    def lead(self) -> Lease | None:
        return next((lease for lease in self.leases if lease.role == "lead"), None)

    @property
    def is_withdrawn(self) -> bool:
        return len(self.withdrawal_seqs) % 2 == 1

    @property
    def is_free(self) -> bool:
        return not (self.lead or self.finished or self.merged or self.is_withdrawn)

    def is_listed_at(self, seq: int) -> bool:
        """Return whether the subject existed and was not withdrawn at `seq`."""
        return self.seq <= seq and bisect_right(self.withdrawal_seqs, seq) % 2 == 0

    def get_next_epoch(self, role: LeaseRole, head: Head) -> int:
        return max(self.epoch, self.epoch_floor, head.epoch_floor) + 1 if role == "lead" else SUPPORT_EPOCH

    def find_lease(self, holder: str) -> Lease | None:
        return next((lease for lease in self.leases if lease.holder == holder), None)


class LeaseHistory(Record, frozen=True):
    """The history of one lead lease. Each entry of `welfare_changes` is (seq, welfare, last contact time)."""

    subject: str
    epoch: int
    previous_epoch: int = field(name="previous")
    holder: str
    since: int
    granted_by: str
    seq: int
    ended_seq: int | None = None
    until: int | None = None
    ending: LeaseEnding | None = None
    ended_by: str | None = None
    approval: str | None = None
    welfare_changes: tuple[tuple[int, Welfare, int], ...] = field(name="colours", default=())

    @property
    def key(self) -> str:
        return build_lease_history_key(self.subject, self.epoch)

    def as_of(self, seq: int) -> LeaseHistory:
        if self.ended_seq is None or self.ended_seq <= seq:
            return self
        return replace(self, ended_seq=None, until=None, ending=None, ended_by=None, approval=None)


def build_lease_history_key(subject: str, epoch: int | None) -> str:
    return join_key(subject, str(epoch))
