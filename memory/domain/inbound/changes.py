"""Changes to the state of monitoring systems' alerts."""

from memory.domain.events import Change, Event
from memory.domain.inbound.records import InboundAlert, InboundSlot
from memory.domain.snapshot import Snapshot


class InboundAlertChanged(Change, frozen=True, tag="inbound.alert_changed"):
    state: InboundAlert

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.upsert_record(self.state)


class InboundSlotChanged(Change, frozen=True, tag="inbound.slot_changed"):
    """An alert of the slot changes state. `fact` is the claim that `alert` is firing, or None if it has resolved."""

    slot: str
    alert: str
    changed_at: int
    fact: str | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        previous = snapshot.get_record(InboundSlot, self.slot) or InboundSlot(self.slot, self.changed_at)
        firing = previous.firing.copy()
        firing.pop(self.alert, None)
        if self.fact:
            firing[self.alert] = self.fact
        snapshot.upsert_record(InboundSlot(self.slot, max(previous.changed_at, self.changed_at), firing))
