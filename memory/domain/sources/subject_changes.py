"""Changes that withdraw the subjects of a revoked import, and restore them."""

from memory.domain.events import Change, Event, set_subject_withdrawn
from memory.domain.leases.records import Subject
from memory.domain.snapshot import Snapshot


class SubjectsWithdrawn(Change, frozen=True, tag="subjects.withdrawn"):
    subjects: tuple[str, ...]

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        for subject in snapshot.get_records(Subject, self.subjects):
            set_subject_withdrawn(snapshot, subject, is_withdrawn=True)


class SubjectsRestored(Change, frozen=True, tag="subjects.restored"):
    subjects: tuple[str, ...]

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        for subject in snapshot.get_records(Subject, self.subjects):
            set_subject_withdrawn(snapshot, subject, is_withdrawn=False)
