"""Receiving a monitoring alert. Senders repeat, retry and reorder deliveries, and give them no id."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from memory.domain.alerts import rules as alert_rules
from memory.domain.events import Actor
from memory.domain.facts import reports
from memory.domain.facts.ingestion import build_submission, list_rejected_claims
from memory.domain.facts.records import Belief, Fact, Receipt, build_slot_key
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.facts.status_changes import FactRetracted
from memory.domain.inbound.changes import InboundAlertChanged, InboundSlotChanged
from memory.domain.inbound.records import InboundAlert, InboundSlot
from memory.domain.policy import Policy
from memory.domain.propagation import propagate_changes
from memory.domain.snapshot import RecordRef, Snapshot
from memory.domain.sources.records import Source
from memory.domain.transaction import Transaction
from memory.domain.values import Value, compute_digest, join_key

RETRY_WINDOW_MS = 5 * 60_000
"""Alertmanager retries a delivery until its next `group_interval`, of which this is the default."""

FIRING, RESOLVED = Value.from_data("firing"), Value.from_data("resolved")


class AlertDelivery(Struct, frozen=True):
    """`alert` is a digest of the labels. `ends_at` is None if the alert is firing, or the sender gave no valid time."""

    alert: str
    subject: str
    predicate: str
    is_firing: bool
    starts_at: int
    ends_at: int | None
    has_valid_time: bool
    note: str

    @property
    def slot(self) -> str:
        return build_slot_key(self.subject, self.predicate, None)


def list_prefetch_refs(policy: Policy, actor: Actor, delivery: AlertDelivery) -> Iterator[RecordRef]:
    """Yield the records that `receive_alert` is likely to read."""
    report = _build_report(delivery, _get_stated_time(delivery))
    yield from reports.list_prefetch_refs(policy, actor, report)
    yield from ((Fact, fact_id) for fact_id in build_submission(actor.name, report).fact_ids)
    yield from ((InboundAlert, join_key(actor.name, delivery.alert)), (InboundSlot, delivery.slot))


def receive_alert(transaction: Transaction, delivery: AlertDelivery) -> tuple[Receipt, bool]:
    """Return the receipt of the delivery's report, and whether it is a duplicate."""
    state = transaction.snapshot.get_record(InboundAlert, join_key(transaction.actor.name, delivery.alert))
    stated_at = _get_stated_time(delivery)
    if state is None or (delivery.starts_at > state.starts_at and delivery.is_firing):
        return _receive_change(transaction, delivery, state, stated_at)
    if not delivery.is_firing:
        if delivery.ends_at is None and state.is_firing and delivery.starts_at == state.starts_at:
            stated_at = state.changed_at + 1
        if stated_at > state.changed_at:
            if state.is_firing and delivery.starts_at < state.starts_at:
                return _receive_ambiguous_resolution(transaction, delivery, stated_at)
            return _receive_change(transaction, delivery, state, stated_at)
    elif not state.is_firing:
        # Firing with a `startsAt` that has already resolved: a late retry, or an alert that expired and fired again.
        if transaction.now - state.received_at > RETRY_WINDOW_MS:
            return _receive_change(transaction, delivery, state, state.changed_at + 1)
        if delivery.starts_at == state.starts_at:
            return _receive_ambiguous_firing(transaction, delivery, state)
    elif _should_record_repeat(transaction, delivery, state):
        return _receive_change(transaction, delivery, state, state.changed_at + 1)
    return _receive_outdated_delivery(transaction, delivery, stated_at)


def _receive_change(
    transaction: Transaction, delivery: AlertDelivery, state: InboundAlert | None, stated_at: int
) -> tuple[Receipt, bool]:
    """Record the alert's new state. The claim states whether any alert of its slot is firing."""
    snapshot = transaction.snapshot
    slots = snapshot.get_records(
        InboundSlot,
        [
            build_slot_key(name, delivery.predicate, None)
            for name in snapshot.aliases.list_equivalent_names(delivery.subject)
        ],
    )
    report = _build_report(delivery, stated_at)
    if delivery.has_valid_time:
        # Not before the slot's last change, or another alert's change would outrank this one.
        report = replace(report, observed_at=max([stated_at, *(slot.changed_at for slot in slots)]))
    if not delivery.is_firing and _has_other_firing_alert(snapshot, slots, delivery.alert):
        explanation = f"This alert has resolved, but another that maps to {delivery.predicate} is still firing."
        report = _add_explanation(replace(report, claims=(Claim(delivery.predicate, FIRING),)), explanation)
    receipt, is_duplicate = reports.receive_report(transaction, report)
    if is_duplicate:
        return receipt, True
    starts_at = max(delivery.starts_at, state.starts_at) if state else delivery.starts_at
    changed_at = max(stated_at, state.changed_at) if state else stated_at
    fact = snapshot.require_record(Fact, receipt.facts[0][0])
    state_fields = delivery.is_firing, starts_at, changed_at, transaction.now, fact.id
    transaction.record_change(InboundAlertChanged(InboundAlert(transaction.actor.name, delivery.alert, *state_fields)))
    if fact.eligibility == "eligible":
        if not delivery.is_firing:
            _retract_ambiguous_firing(transaction, delivery)
        firing_fact = fact.id if delivery.is_firing else None
        transaction.record_change(InboundSlotChanged(delivery.slot, delivery.alert, fact.effective_at, firing_fact))
        if delivery.is_firing:
            alert_rules.raise_recurrence_alert(transaction, fact)
    return receipt, False


def _should_record_repeat(transaction: Transaction, delivery: AlertDelivery, state: InboundAlert) -> bool:
    """Return whether a repeated firing needs a new claim: its last fact is not eligible, and a new one would be."""
    snapshot = transaction.snapshot
    if snapshot.require_record(Fact, state.fact).eligibility == "eligible":
        return False
    feed = snapshot.require_record(Source, state.writer)
    return not (feed.revocation or any(list_rejected_claims(snapshot, feed, _build_report(delivery, state.changed_at))))


def _receive_ambiguous_resolution(
    transaction: Transaction, delivery: AlertDelivery, stated_at: int
) -> tuple[Receipt, bool]:
    """Submit a hedged claim, which is quarantined. Two senders of one alert can disagree about its start."""
    report = replace(_build_report(delivery, stated_at), claims=(Claim(delivery.predicate, RESOLVED, hedged=True),))
    explanation = "An earlier firing of this alert has resolved. The later one may still be firing."
    return reports.receive_report(transaction, _add_explanation(report, explanation))


def _receive_ambiguous_firing(
    transaction: Transaction, delivery: AlertDelivery, state: InboundAlert
) -> tuple[Receipt, bool]:
    """Submit a hedged claim, which is quarantined. The sender's next repeat after RETRY_WINDOW_MS is believed."""
    report = _build_report(delivery, state.changed_at + 1)
    report = replace(report, id=f"{report.id}-hedged", claims=(Claim(delivery.predicate, FIRING, hedged=True),))
    explanation = "It fired again just after it resolved, with the same start. It may be firing, or be a late retry."
    receipt, is_duplicate = reports.receive_report(transaction, _add_explanation(report, explanation))
    if not is_duplicate and (fact := transaction.snapshot.require_record(Fact, receipt.facts[0][0])).reason == "hedged":
        transaction.record_change(InboundSlotChanged(delivery.slot, delivery.alert, fact.effective_at, fact.id))
        alert_rules.raise_recurrence_alert(transaction, fact)
    return receipt, is_duplicate


def _receive_outdated_delivery(
    transaction: Transaction, delivery: AlertDelivery, stated_at: int
) -> tuple[Receipt, bool]:
    """Treat a repeat as a duplicate, and store an out-of-order first delivery with a rank below the belief."""
    snapshot = transaction.snapshot
    belief = snapshot.get_record(
        Belief, build_slot_key(snapshot.aliases.resolve_name(delivery.subject), delivery.predicate, None)
    )
    observed_at = min(stated_at, belief.rank[0] - 1) if belief and belief.rank else stated_at
    return reports.receive_report(transaction, replace(_build_report(delivery, stated_at), observed_at=observed_at))


def _retract_ambiguous_firing(transaction: Transaction, delivery: AlertDelivery) -> None:
    """Retract the quarantined firing claim of a resolved alert, since promoting it would replace the newer state."""
    snapshot = transaction.snapshot
    slot = snapshot.get_record(InboundSlot, delivery.slot)
    fact = snapshot.get_record(Fact, slot.firing[delivery.alert]) if slot and delivery.alert in slot.firing else None
    if fact and fact.eligibility == "quarantined" and fact.writer == transaction.actor.name:
        transaction.record_change(
            FactRetracted(fact.id, transaction.store_text(Value.from_data("The alert has resolved since.")))
        )
        propagate_changes(transaction, [snapshot.require_record(Fact, fact.id)])


def _has_other_firing_alert(snapshot: Snapshot, slots: list[InboundSlot], alert: str) -> bool:
    """Return whether an alert other than `alert` is firing in `slots` with an eligible fact."""
    fact_ids = (
        fact_id for slot in slots for other_alert, fact_id in reversed(slot.firing.items()) if other_alert != alert
    )
    return any(snapshot.require_record(Fact, fact_id).eligibility == "eligible" for fact_id in fact_ids)


def _get_stated_time(delivery: AlertDelivery) -> int:
    return delivery.starts_at if delivery.is_firing else max(delivery.ends_at or 0, delivery.starts_at + 1)


def _build_report(delivery: AlertDelivery, stated_at: int) -> Report:
    status = FIRING if delivery.is_firing else RESOLVED
    return Report(
        id=f"{compute_digest(f'{delivery.alert} {delivery.starts_at} {stated_at}')}-{status.data}",
        subject=delivery.subject,
        claims=(Claim(delivery.predicate, status),),
        observed_at=stated_at if delivery.has_valid_time else None,
        note=Value.from_data(delivery.note) if delivery.note else None,
        # A repeat has different annotations if they quote the latest measurement.
        deduplicate_by_id=True,
    )


def _add_explanation(report: Report, explanation: str) -> Report:
    return replace(report, note=Value.from_data(f"{explanation}\n{report.note.data}" if report.note else explanation))
