"""Changes that merge subjects or undo a merge."""

from msgspec import field
from msgspec.structs import replace

from memory.domain.events import Change, Event, set_subject_withdrawn
from memory.domain.facts.changes import add_fact_to_slot
from memory.domain.facts.records import Fact, StatusChange
from memory.domain.leases.changes import LeaseEnded, LeaseGranted, update_lease
from memory.domain.leases.records import Subject
from memory.domain.merges.records import Aliases, Merge
from memory.domain.snapshot import Snapshot

_REPLACED_LEASE_FIELDS = ("holder", "role", "epoch", "alias_epochs")


class SubjectsMerged(Change, frozen=True, tag="subjects.merged"):
    alias: str
    into: str

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.update_record(
            Aliases.from_history((*snapshot.aliases.history, Merge(self.alias, self.into, event.seq)))
        )
        for subject in snapshot.get_records(Subject, (self.alias, self.into)):
            set_subject_withdrawn(snapshot, subject, is_withdrawn=False)
        snapshot.update_record(replace(snapshot.require_record(Subject, self.alias), merged=True))
        _propagate_epoch_floor(snapshot, self.alias, self.into)


class MergeUndone(Change, frozen=True, tag="subjects.separated"):
    alias: str

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        aliases = snapshot.aliases
        _propagate_epoch_floor(snapshot, aliases.resolve_name(self.alias), self.alias)
        history = (
            replace(merge, until=event.seq) if (merge.alias, merge.until) == (self.alias, None) else merge
            for merge in aliases.history
        )
        snapshot.update_record(Aliases.from_history(tuple(history)))
        snapshot.update_record(replace(snapshot.require_record(Subject, self.alias), merged=False))


def _propagate_epoch_floor(snapshot: Snapshot, source_name: str, target_name: str) -> None:
    """Raise the target's `epoch_floor` to the source's epochs, so that epochs increase under every alias."""
    source, target = snapshot.require_record(Subject, source_name), snapshot.require_record(Subject, target_name)
    snapshot.update_record(replace(target, epoch_floor=max(target.epoch_floor, source.epoch_floor, source.epoch)))


class FactsMoved(Change, frozen=True, tag="facts.moved"):
    """The facts move to the slots of `canonical_subject`. Their `subject` field is unchanged."""

    facts: tuple[str, ...]
    canonical_subject: str = field(name="home")

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        for fact in snapshot.get_records(Fact, self.facts):
            moved_fact = fact.add_status_change(StatusChange(event.seq, "moved", self.canonical_subject))
            snapshot.update_record(moved_fact)
            add_fact_to_slot(snapshot, moved_fact)


class LeaseMoved(Change, frozen=True, tag="lease.moved"):
    """A lease moves from `source` to `target`. It keeps its welfare, and its previous name and epoch stay valid."""

    holder: str
    source: str
    target: str
    epoch: int

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        old_lease = snapshot.require_record(Subject, self.source).find_lease(self.holder)
        assert old_lease
        LeaseEnded(self.source, self.holder, old_lease.epoch, "merged").apply(snapshot, event)
        LeaseGranted(self.target, self.holder, old_lease.role, self.epoch).apply(snapshot, event)
        copied_fields = {
            name: getattr(old_lease, name) for name in old_lease.__struct_fields__ if name not in _REPLACED_LEASE_FIELDS
        }
        update_lease(
            snapshot,
            self.target,
            self.holder,
            alias_epochs=(*old_lease.alias_epochs, (self.source, old_lease.epoch)),
            **copied_fields,
        )
