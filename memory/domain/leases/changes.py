"""Changes to leases and to their holders' last contact times."""

from typing import Any

from msgspec import field
from msgspec.structs import replace

from memory.domain.events import Change, Event, TextIndex, get_or_create_record, index_operator_event
from memory.domain.leases.records import (
    Lease,
    LeaseEnding,
    LeaseHistory,
    LeaseRole,
    Subject,
    Welfare,
    build_lease_history_key,
)
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import OverdueLease, Rest, Source

MAX_REST_KEYS = 8


class LeaseGranted(Change, frozen=True, tag="lease.granted"):
    """A new lease. `alias` is the name in the request, if that differs from `subject`.

    `is_follow_up` is true if the subject's work was already finished, and `is_claimed` if it came from the queue.
    """

    subject: str
    holder: str
    role: LeaseRole
    epoch: int
    alias: str | None = None
    is_follow_up: bool = field(name="follow_up", default=False)
    is_claimed: bool = False

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        subject = get_or_create_record(snapshot, Subject, self.subject)
        alias_epochs = ((self.alias, self.epoch),) if self.alias else ()
        is_self_assigned = event.actor.kind == "agent" and event.actor.name == self.holder
        lease = Lease(
            self.holder,
            self.role,
            self.epoch,
            event.at,
            event.at,
            alias_epochs=alias_epochs,
            acknowledged=is_self_assigned,
            is_follow_up=self.is_follow_up,
            is_claimed=self.is_claimed,
        )
        snapshot.update_record(replace(subject, epoch=max(subject.epoch, self.epoch), leases=(*subject.leases, lease)))
        if self.role == "lead":
            snapshot.create_record(
                LeaseHistory(
                    self.subject, self.epoch, subject.epoch, self.holder, event.at, event.actor.name, event.seq
                )
            )


class LeaseEnded(Change, frozen=True, tag="lease.ended"):
    """`silent_since` is set if the holder stays overdue or missing after the lease."""

    subject: str
    holder: str
    epoch: int
    ending: LeaseEnding
    approval: str | None = None
    silent_since: int | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        if self.silent_since is not None:
            overdue_lease = OverdueLease(self.subject, self.silent_since, event.at)
            snapshot.update_record(replace(snapshot.require_record(Source, self.holder), overdue_lease=overdue_lease))
        subject = snapshot.require_record(Subject, self.subject)
        snapshot.update_record(
            replace(subject, leases=tuple(lease for lease in subject.leases if lease.holder != self.holder))
        )
        if self.epoch:
            lease_history = replace(
                snapshot.require_record(LeaseHistory, build_lease_history_key(self.subject, self.epoch)),
                ended_seq=event.seq,
            )
            snapshot.update_record(
                replace(
                    lease_history, until=event.at, ending=self.ending, ended_by=event.actor.name, approval=self.approval
                )
            )


class AttemptCounted(Change, frozen=True, tag="task.attempt_counted"):
    """Sets the count of failed attempts at a claimed task. `note` says why the last one failed."""

    subject: str
    failure_count: int = 0
    note: TextIndex | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        subject = snapshot.require_record(Subject, self.subject)
        snapshot.update_record(replace(subject, failed_attempt_count=self.failure_count))


class CheckedIn(Change, frozen=True, tag="agent.checked_in"):
    """An agent's check-in or heartbeat.

    `subject` is set if it counted for a lease, and `sent_at` if its delivery was delayed. `rest_key` is set if it
    declares a rest, and not if a heartbeat only preserves one. A rest without `subject` is stored on the agent.
    """

    agent: str
    subject: str | None = None
    rest_until: int | None = None
    sent_at: int | None = field(name="made", default=None)
    rest_key: str | None = None
    note: TextIndex | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        agent, contact_at = (
            snapshot.require_record(Source, self.agent),
            event.at if self.sent_at is None else self.sent_at,
        )
        if self.rest_until and not self.subject:
            agent = replace(agent, rest=Rest(contact_at, self.rest_until))
        snapshot.update_record(replace(agent, last_contact_at=max(agent.last_contact_at or 0, contact_at)))
        if event.actor.kind == "person":
            index_operator_event(snapshot, event, "entry")
        if self.subject:
            update_lease(
                snapshot,
                self.subject,
                self.agent,
                last_contact_at=contact_at,
                rest_until=self.rest_until,
                acknowledged=True,
            )
        if (
            self.subject
            and self.rest_key
            and (lease := snapshot.require_record(Subject, self.subject).find_lease(self.agent))
        ):
            rest_keys = (*lease.rest_keys, self.rest_key)[-MAX_REST_KEYS:]
            update_lease(snapshot, self.subject, self.agent, rest_from=contact_at, rest_keys=rest_keys)


class RestEnded(Change, frozen=True, tag="lease.rest_ended"):
    """The holder made a report after it had declared the rest."""

    subject: str
    holder: str

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        update_lease(snapshot, self.subject, self.holder, rest_until=None)


class ContactRecorded(Change, frozen=True, tag="lease.heard"):
    """A report from the holder counts as contact at the time `at`."""

    subject: str
    holder: str
    at: int

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        update_lease(snapshot, self.subject, self.holder, last_contact_at=self.at, acknowledged=True)


class WelfareChanged(Change, frozen=True, tag="lease.welfare_changed"):
    subject: str
    holder: str
    welfare: Welfare

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        update_lease(snapshot, self.subject, self.holder, welfare=self.welfare, wait_started_at=None)
        lead = snapshot.require_record(Subject, self.subject).lead
        if lead and lead.holder == self.holder:
            lease_history = snapshot.require_record(LeaseHistory, build_lease_history_key(self.subject, lead.epoch))
            snapshot.update_record(
                replace(
                    lease_history,
                    welfare_changes=(*lease_history.welfare_changes, (event.seq, self.welfare, lead.last_contact_at)),
                )
            )


class WaitRestarted(Change, frozen=True, tag="lease.wait_restarted"):
    """The timeout of a red lease restarts, and must elapse in full before the next alert or reassignment request."""

    subject: str
    holder: str

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        update_lease(snapshot, self.subject, self.holder, wait_started_at=event.at)


class WorkStatusChanged(Change, frozen=True, tag="work.marked"):
    """A terminal value has started (`finished`) or stopped (`reopened`) being believed for these subjects."""

    finished: tuple[str, ...] = ()
    reopened: tuple[str, ...] = ()

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        for names, finished in ((self.finished, True), (self.reopened, False)):
            for subject in snapshot.get_records(Subject, names):
                leases = tuple(replace(lease, is_follow_up=False) for lease in subject.leases)
                snapshot.update_record(replace(subject, finished=finished, leases=leases))


def update_lease(snapshot: Snapshot, subject_name: str, holder: str, **fields: Any) -> None:
    subject = snapshot.require_record(Subject, subject_name)
    leases = tuple(replace(lease, **fields) if lease.holder == holder else lease for lease in subject.leases)
    snapshot.update_record(replace(subject, leases=leases))
