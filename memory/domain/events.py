"""The event type, and the base class and helpers of its changes."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from memory.domain.leases.records import Subject
from memory.domain.records import FrozenStruct
from memory.domain.reserved_names import is_reserved_subject
from memory.domain.roster.records import OperatorEventIndex
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.values import Value

type TextIndex = int
"""An index into `Event.texts`."""


class Actor(FrozenStruct, frozen=True):
    """`channel` is set if a person acted through a chat service, as "slack:" and the channel's id."""

    kind: Literal["agent", "person", "system"]
    name: str
    channel: str | None = None


SYSTEM_ACTOR = Actor("system", "system")


class Change(FrozenStruct, frozen=True, tag_field="change"):
    """One state change within an event."""

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        """Update the records in `snapshot`. The default does nothing, for changes that are only logged."""


class Event(Struct):
    """The changes that one actor made at one time. The tag of the first is the event's `kind`."""

    seq: int
    at: int
    actor: Actor
    subject: str | None = None
    changes: list[Change] = field(default_factory=list)
    texts: list[Value] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return str(self.changes[0].__struct_config__.tag)

    def advance_head(self, snapshot: Snapshot) -> None:
        snapshot.update_record(replace(snapshot.head, seq=self.seq, at=self.at))


def get_or_create_record[R: (Subject, Source)](snapshot: Snapshot, record_type: type[R], name: str) -> R:
    """Return the subject or source `name`, creating it on first use. Using a withdrawn subject restores it."""
    record = snapshot.get_record(record_type, name)
    if record is None:
        record = record_type(name, allocate_item_number(snapshot), snapshot.head.seq)
        if isinstance(record, Subject) and is_reserved_subject(name):
            record = replace(record, withdrawal_seqs=(record.seq,))
        snapshot.create_record(record)
    elif isinstance(record, Subject) and record.is_withdrawn:
        set_subject_withdrawn(snapshot, record, is_withdrawn=False)
        return snapshot.require_record(record_type, name)
    return record


def create_unlisted_subject(snapshot: Snapshot, name: str) -> None:
    """Create the subject `name` if there is none. It is not listed, as a task or otherwise, until it gets work."""
    if snapshot.get_record(Subject, name) is None:
        seq = snapshot.head.seq
        snapshot.create_record(Subject(name, allocate_item_number(snapshot), seq, withdrawal_seqs=(seq,)))


def set_subject_withdrawn(snapshot: Snapshot, subject: Subject, *, is_withdrawn: bool) -> None:
    if subject.is_withdrawn != is_withdrawn and not is_reserved_subject(subject.name):
        head = snapshot.head
        snapshot.update_record(replace(subject, withdrawal_seqs=(*subject.withdrawal_seqs, head.seq)))
        if head.withdrawal_seq != head.seq:
            snapshot.update_record(replace(head, withdrawal_seq=head.seq))


def index_operator_event(snapshot: Snapshot, event: Event, kind: Literal["entry", "shift"]) -> None:
    """Create the index entry of a person's `event`, unless an earlier change of that event has created it."""
    entry = OperatorEventIndex(event.seq, event.actor.name, kind)
    if not snapshot.records.get((OperatorEventIndex, entry.key)):
        snapshot.create_record(entry)


def allocate_item_number(snapshot: Snapshot) -> int:
    head = snapshot.head
    snapshot.update_record(replace(head, item_count=head.item_count + 1))
    return head.item_count + 1
