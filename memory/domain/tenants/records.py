"""The record that makes logging an access change idempotent."""

from memory.domain.records import Record


class AccessEntry(Record, frozen=True):
    """Marks an access change as logged, so that a retry adds no event."""

    id: str

    @property
    def key(self) -> str:
        return self.id
