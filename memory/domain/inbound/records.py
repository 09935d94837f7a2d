"""Records of the alerts received from monitoring systems."""

from memory.domain.records import Record
from memory.domain.values import join_key


class InboundAlert(Record, frozen=True):
    """One alert as one feed last reported it. `alert` is a digest of its labels.

    `starts_at` and `changed_at` are by the sender's clock, and `received_at` by the server's. `fact` is its claim.
    """

    writer: str
    alert: str
    is_firing: bool
    starts_at: int
    changed_at: int
    received_at: int
    fact: str

    @property
    def key(self) -> str:
        return join_key(self.writer, self.alert)


class InboundSlot(Record, frozen=True):
    """The alerts that map to one predicate of one subject.

    `firing` maps each unresolved alert to its latest fact. `changed_at` is the time of the latest change of any.
    """

    slot: str
    changed_at: int
    firing: dict[str, str] = {}

    @property
    def key(self) -> str:
        return self.slot
