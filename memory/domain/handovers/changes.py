"""Changes to handovers, which transfer a subject's lead lease to another agent."""

from msgspec.structs import replace

from memory.domain.events import Change, Event, TextIndex
from memory.domain.handovers.records import Handover
from memory.domain.leases.records import Subject
from memory.domain.snapshot import Snapshot


class HandoverOffered(Change, frozen=True, tag="handover.offered"):
    id: str
    subject: str
    holder: str
    epoch: int
    to: str
    open_items: tuple[str, ...]
    digest: str
    note: TextIndex | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        offer_fields = (self.id, self.subject, self.holder, self.epoch, self.to, self.open_items, self.digest)
        snapshot.create_record(Handover(*offer_fields, event.seq, event.at, self.note))
        snapshot.update_record(replace(snapshot.require_record(Subject, self.subject), handover=self.id))


class HandoverAccepted(Change, frozen=True, tag="handover.accepted"):
    """The receiver is granted the lead at `epoch` later in the same event."""

    handover: str
    epoch: int

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.update_record(replace(snapshot.require_record(Handover, self.handover), new_epoch=self.epoch))


class ReadBackRefused(Change, frozen=True, tag="handover.read_back_refused"):
    handover: str
    code: str
    fields: tuple[str, ...] = ()
