"""The record of an offer to hand a lease over."""

from memory.domain.leases.records import Subject
from memory.domain.records import Record


class Handover(Record, frozen=True):
    """An offer of the lead lease. Its packet holds the beliefs as of `seq`."""

    id: str
    subject: str
    holder: str
    epoch: int
    to: str
    open_items: tuple[str, ...]
    digest: str
    seq: int
    at: int
    note: int | None = None
    new_epoch: int | None = None

    @property
    def key(self) -> str:
        return self.id

    def is_current(self, subject: Subject) -> bool:
        return subject.handover == self.id and subject.lead is not None and subject.lead.epoch == self.epoch
