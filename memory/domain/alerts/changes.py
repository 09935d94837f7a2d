"""Changes to alerts."""

from msgspec.structs import replace

from memory.domain.alerts.records import Alert, AlertGroup, AlertKind
from memory.domain.approvals.records import Closure, DecisionIndexEntry
from memory.domain.events import Change, Event, TextIndex, allocate_item_number
from memory.domain.evidence import Evidence
from memory.domain.facts.records import Fact
from memory.domain.snapshot import Snapshot
from memory.domain.values import compute_digest

# A value evicted from `Alert.value_digests` counts as new again, which errs towards notifying.
MAX_VALUE_DIGESTS = 20


class AlertRaised(Change, frozen=True, tag="alert.raised"):
    id: str
    kind: AlertKind
    urgent: bool
    subject: str | None = None
    team: str | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        number = allocate_item_number(snapshot)
        alert = Alert(self.id, number, self.kind, self.urgent, event.seq, event.at, self.subject, self.team)
        snapshot.create_record(alert)
        group = snapshot.get_record(AlertGroup, alert.group_key) or AlertGroup(alert.group_key)
        snapshot.upsert_record(replace(group, alert=alert.id))


class EvidenceAdded(Change, frozen=True, tag="alert.evidence_added"):
    alert: str
    fact: str | None = None
    note: TextIndex | None = None
    team: str | None = None
    subject: str | None = None
    approval: str | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        alert = snapshot.require_record(Alert, self.alert)
        evidence_fields = (self.fact, self.note, self.team, self.subject, self.approval)
        snapshot.create_record(Evidence(alert.id, alert.evidence_count, event.seq, event.at, *evidence_fields))
        alert = replace(alert, evidence_count=alert.evidence_count + 1)
        value_digest = self._compute_value_digest(snapshot, event)
        if value_digest not in alert.value_digests:
            alert = _mark_changed(
                replace(alert, value_digests=(*alert.value_digests, value_digest)[-MAX_VALUE_DIGESTS:]), event
            )
        snapshot.update_record(alert)

    def _compute_value_digest(self, snapshot: Snapshot, event: Event) -> str:
        if self.approval:
            return compute_digest(f"{self.approval} {event.seq}")
        if self.fact:
            note_key = "" if self.note is None else event.texts[self.note].key
            return compute_digest(snapshot.require_record(Fact, self.fact).dispute_key + note_key)
        if self.note is not None:
            return event.texts[self.note].key
        # The seq is included so that a repeated silence of the same team counts as a new value.
        return compute_digest(f"{self.team} {event.seq}")


class AlertRenewed(Change, frozen=True, tag="alert.renewed"):
    """A value that the alert already lists has occurred again, and counts as new."""

    alert: str

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.update_record(_mark_changed(snapshot.require_record(Alert, self.alert), event))


def _mark_changed(alert: Alert, event: Event) -> Alert:
    unattended_since = min(alert.unattended_since or event.at, event.at)
    return replace(
        alert, changed_seq=event.seq, acknowledged_by=None, snoozed_until=None, unattended_since=unattended_since
    )


class AlertAcknowledged(Change, frozen=True, tag="alert.acknowledged"):
    alert: str

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        snapshot.update_record(
            replace(snapshot.require_record(Alert, self.alert), acknowledged_by=event.actor.name, unattended_since=None)
        )


class AlertSnoozed(Change, frozen=True, tag="alert.snoozed"):
    alert: str
    until: int

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        alert = snapshot.require_record(Alert, self.alert)
        snapshot.update_record(
            replace(alert, snoozed_until=self.until, unattended_since=alert.unattended_since and self.until)
        )


class AlertResolved(Change, frozen=True, tag="alert.resolved"):
    alert: str
    version: int
    outcome: TextIndex

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        alert = snapshot.require_record(Alert, self.alert)
        snapshot.update_record(
            replace(alert, closure=Closure(event.seq, event.at, event.actor.name, self.outcome, self.version))
        )
        snapshot.create_record(DecisionIndexEntry(allocate_item_number(snapshot), alert.id))
        snapshot.update_record(replace(snapshot.require_record(AlertGroup, alert.group_key), alert=None))


class AlertActionRefused(Change, frozen=True, tag="alert.action_refused"):
    alert: str
    version: int
    code: str
    outcome: TextIndex | None = None
