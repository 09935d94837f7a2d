"""Changes that follow a clock setback, a restore or a redaction."""

from msgspec import field
from msgspec.structs import replace

from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.events import Change, Event, TextIndex
from memory.domain.leases.records import Lease, Subject
from memory.domain.records import ClockSetback, Restoration, TextRef
from memory.domain.roster.records import RollCall
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import OverdueLease, Rest, Source


class ClockSetBack(Change, frozen=True, tag="clock.set_back"):
    """The previous event has the time `previous_at`, which is later than the time of this one.

    In the listed records, timers that started after this event's time move back by the difference.
    """

    previous_at: int
    subjects: tuple[str, ...] = ()
    approvals: tuple[str, ...] = ()
    alerts: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        now, offset = event.at, self.previous_at - event.at

        def shift_time(time: int | None) -> int | None:
            return time and time - offset

        def shift_if_future[T: (int, int | None)](time: T) -> T:
            return time - offset if time is not None and time > now else time

        def shift_lease(lease: Lease) -> Lease:
            if (lease.rest_from or 0) > now:
                lease = replace(lease, rest_from=shift_time(lease.rest_from), rest_until=shift_time(lease.rest_until))
            times = {
                name: shift_if_future(getattr(lease, name)) for name in ("since", "last_contact_at", "wait_started_at")
            }
            return replace(lease, **times)

        def shift_agent(agent: Source) -> Source:
            if (rest := agent.rest) and rest.declared_at > now:
                agent = replace(agent, rest=Rest(rest.declared_at - offset, rest.until - offset))
            if lease := agent.overdue_lease:
                times = shift_if_future(lease.silent_since), shift_if_future(lease.ended_at)
                agent = replace(agent, overdue_lease=OverdueLease(lease.subject, *times))
            return replace(agent, last_contact_at=shift_if_future(agent.last_contact_at))

        head = snapshot.head
        snapshot.update_record(replace(head, setbacks=(*head.setbacks, ClockSetback(event.seq, now, self.previous_at))))
        for subject in snapshot.get_records(Subject, self.subjects):
            snapshot.update_record(replace(subject, leases=tuple(map(shift_lease, subject.leases))))
        for approval in snapshot.get_records(Approval, self.approvals):
            snapshot.update_record(
                replace(approval, expires_at=shift_time(approval.expires_at), due=shift_time(approval.due))
            )
        for alert in snapshot.get_records(Alert, self.alerts):
            snapshot.update_record(
                replace(
                    alert,
                    unattended_since=shift_if_future(alert.unattended_since),
                    snoozed_until=shift_time(alert.snoozed_until),
                )
            )
        for agent in snapshot.get_records(Source, self.agents):
            snapshot.update_record(shift_agent(agent))
        if roll_call := snapshot.get_record(RollCall):
            snapshot.update_record(replace(roll_call, at=shift_if_future(roll_call.at)))


class LogRestored(Change, frozen=True, tag="log.restored"):
    """The log was restored, and events after the previous one may be lost. Later epochs exceed `epoch_floor`.

    With `offsets_versions`, later versions do too: see `Head.get_version`.
    """

    epoch_floor: int = field(name="floor")
    offsets_versions: bool = field(name="lifts_versions", default=False)

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        new_restorations = (Restoration(event.seq, event.at, self.epoch_floor),) if self.offsets_versions else ()
        snapshot.update_record(
            replace(
                snapshot.head, epoch_floor=self.epoch_floor, restorations=snapshot.head.restorations + new_restorations
            )
        )


class TextsRedacted(Change, frozen=True, tag="log.redacted"):
    """A redaction, which explains why `texts` no longer match their digests.

    `replacements` has the new value of each. If it is empty, each text is only a placeholder. `count` excludes those of
    `texts` that are replacements from an earlier redaction.
    """

    texts: tuple[TextRef, ...]
    reason: TextIndex
    replacements: tuple[TextIndex, ...] = ()
    count: int | None = None
