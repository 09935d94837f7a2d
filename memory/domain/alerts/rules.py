"""Raising alerts."""

from collections.abc import Sequence

from msgspec.structs import replace

from memory.domain.alerts.changes import (
    AlertRaised,
    AlertRenewed,
    EvidenceAdded,
)
from memory.domain.alerts.records import Alert, AlertGroup, AlertKind, build_alert_group_key
from memory.domain.approvals.records import Approval
from memory.domain.facts.changes import ReportReceived
from memory.domain.facts.ranking import has_skewed_rank
from memory.domain.facts.records import Belief, Fact
from memory.domain.leases.records import Subject
from memory.domain.reserved_names import is_memory_predicate
from memory.domain.snapshot import Snapshot
from memory.domain.transaction import Transaction

URGENT_ALERT_KINDS: frozenset[AlertKind] = frozenset(
    {"grave_unbelieved", "grave_believed", "grave_lost", "silent", "outage", "outcome_unknown", "basis_revoked"}
)


def raise_report_alerts(transaction: Transaction, facts: Sequence[Fact], *, is_former_lead: bool) -> None:
    """Raise the most severe applicable alert for each of `facts`, and one for a note that would go unread.

    The note of a writer who is not the lead always becomes evidence, even if the claims repeat known values.
    """
    facts_with_kinds = [(fact, kind) for fact in facts if (kind := _get_alert_kind(transaction.snapshot, fact))]
    is_fenced = is_former_lead or any(fact.reason == "fenced" for fact in facts)
    for index, (fact, kind) in enumerate(facts_with_kinds):
        evidence = EvidenceAdded(_get_or_raise_alert(transaction, kind, fact.canonical_subject), fact=fact.id)
        if is_fenced and index == 0 and fact.note is not None:
            evidence = replace(evidence, note=fact.note, team=fact.writer)
        transaction.record_change(evidence)
    if not facts_with_kinds and (
        is_fenced or all(fact.eligibility != "eligible" and fact.reason != "review" for fact in facts)
    ):
        raise_note_alert(transaction, "unread_note")


def raise_note_alert(transaction: Transaction, kind: AlertKind) -> None:
    """Raise an alert of `kind` for the note of the current event's report, if it has one."""
    report = transaction.event.changes[0]
    if isinstance(report, ReportReceived) and report.note is not None:
        alert_id = _get_or_raise_alert(transaction, kind, report.canonical_subject or report.subject)
        transaction.record_change(EvidenceAdded(alert_id, note=report.note, team=report.writer))


def raise_belief_change_alerts(
    transaction: Transaction, old_belief: Belief, new_fact: Fact | None, *, is_move: bool
) -> None:
    """Raise an alert when a critical value starts or stops being believed.

    With `is_move`, a fact that is still believed under another subject name counts as neither.
    """
    if is_move and old_belief.fact:
        fact = transaction.snapshot.require_record(Fact, old_belief.fact)
        if fact.get_status(transaction.snapshot.get_record(Belief, fact.slot)) == "active":
            return
    snapshot = transaction.snapshot
    was_critical = old_belief.value and snapshot.policy.is_critical_value(old_belief.predicate, old_belief.value)
    old_fact = snapshot.require_record(Fact, old_belief.fact) if was_critical and old_belief.fact else None
    has_alerted = bool(new_fact and not is_move and raise_new_belief_alert(transaction, new_fact, old_fact))
    if old_fact is None or (
        new_fact
        and (
            _is_own_update(transaction, old_belief, new_fact)
            or (has_alerted and _is_increase(transaction, old_fact, new_fact))
        )
    ):
        return
    alert_id = _get_or_raise_alert(transaction, "grave_lost", snapshot.aliases.resolve_name(old_belief.subject))
    transaction.record_change(EvidenceAdded(alert_id, fact=old_fact.id))


def raise_new_belief_alert(transaction: Transaction, fact: Fact, replaced_fact: Fact | None = None) -> bool:
    """Alert on the newly believed `fact` if it is critical, and return whether it is.

    If the critical `replaced_fact` was promoted and its alert is still open, that alert receives `fact`.
    """
    snapshot, subject = transaction.snapshot, fact.canonical_subject
    if not snapshot.policy.is_critical_value(fact.predicate, fact.value):
        return False
    is_promotion_replaced = replaced_fact and replaced_fact.promotion
    if is_promotion_replaced and (alert_id := find_open_alert(snapshot, "grave_unbelieved", subject)):
        transaction.record_change(EvidenceAdded(alert_id, fact=fact.id))
        _renew_alert(transaction, alert_id)
    else:
        alert_id = _get_or_raise_alert(transaction, "grave_believed", subject)
        transaction.record_change(EvidenceAdded(alert_id, fact=fact.id))
    return True


def raise_recurrence_alert(transaction: Transaction, fact: Fact) -> None:
    """Alert on a critical `fact` as new, even if its value is already believed or an open alert already lists it."""
    if not transaction.snapshot.policy.is_critical_value(fact.predicate, fact.value):
        return
    evidence_changes = (change for change in transaction.event.changes if isinstance(change, EvidenceAdded))
    alert_id = next((change.alert for change in evidence_changes if change.fact == fact.id), None)
    if alert_id is None:
        alert_id = _get_or_raise_alert(transaction, "grave_believed", fact.canonical_subject)
        transaction.record_change(EvidenceAdded(alert_id, fact=fact.id))
    _renew_alert(transaction, alert_id)


def _renew_alert(transaction: Transaction, alert_id: str) -> None:
    if transaction.snapshot.require_record(Alert, alert_id).changed_seq != transaction.event.seq:
        transaction.record_change(AlertRenewed(alert_id))


def raise_action_alert(
    transaction: Transaction, kind: AlertKind, approval: Approval, fact_id: str | None = None
) -> None:
    transaction.record_change(
        EvidenceAdded(_get_or_raise_alert(transaction, kind, approval.subject), fact=fact_id, approval=approval.id)
    )


def raise_task_alert(transaction: Transaction, subject: str, worker: str, note: str) -> None:
    alert_id = _get_or_raise_alert(transaction, "task_failed", subject)
    transaction.record_change(EvidenceAdded(alert_id, note=transaction.store_optional_text(note), team=worker))


def raise_playbook_alert(transaction: Transaction, kind: AlertKind, subject: str, causes: Sequence[Fact]) -> None:
    alert_id = _get_or_raise_alert(transaction, kind, subject)
    for fact in causes:
        transaction.record_change(EvidenceAdded(alert_id, fact=fact.id))
    _renew_alert(transaction, alert_id)


def raise_silence_alert(transaction: Transaction, team: str, subject: str) -> None:
    transaction.record_change(
        EvidenceAdded(_get_or_raise_alert(transaction, "silent", subject, team), team=team, subject=subject)
    )


def raise_outage_alert(transaction: Transaction, team: str, subject: str) -> None:
    transaction.record_change(
        EvidenceAdded(_get_or_raise_alert(transaction, "outage", None), team=team, subject=subject)
    )


def _get_alert_kind(snapshot: Snapshot, fact: Fact) -> AlertKind | None:
    """Return the kind of alert that a new `fact` calls for, or None."""
    belief = snapshot.get_record(Belief, fact.slot)
    if belief and belief.value == fact.value:
        return None
    is_outranked = fact.eligibility == "eligible"
    if is_outranked and is_memory_predicate(fact.predicate):
        return None
    if snapshot.policy.is_critical_value(fact.predicate, fact.value) and not (
        is_outranked and _has_newer_claim_by_writer(snapshot, fact, belief)
    ):
        return "grave_unbelieved"
    if fact.reason == "fenced":
        return "fenced"
    if fact.reason in ("unknown_predicate", "invalid_value"):
        return "invalid_claim"
    if is_outranked and belief and fact.rank_time is None and has_skewed_rank(snapshot, belief):
        return "clock_skew"
    lease = snapshot.require_record(Subject, fact.canonical_subject).find_lease(fact.writer)
    return "wrong_clock" if is_outranked and lease and fact.effective_at < lease.since else None


def _is_own_update(transaction: Transaction, old_belief: Belief, new_fact: Fact) -> bool:
    """Return whether `new_fact` is a newer claim by the only writer of the value of `old_belief`."""
    return (
        new_fact.seq == transaction.event.seq
        and new_fact.writer == old_belief.writer
        and not old_belief.is_corroborated
        and not _is_observed_earlier(transaction.snapshot, new_fact, old_belief)
    )


def _is_increase(transaction: Transaction, old_fact: Fact, new_fact: Fact) -> bool:
    """Return whether both values are numbers and that of `new_fact` is higher."""
    event = transaction.event
    texts = {(event.seq, index): text.data for index, text in enumerate(event.texts)}
    old_ref, new_ref = (old_fact.seq, old_fact.text), (new_fact.seq, new_fact.text)
    texts |= transaction.snapshot.load_texts(ref for ref in (old_ref, new_ref) if ref not in texts)
    return {type(texts[old_ref]), type(texts[new_ref])} <= {int, float} and texts[new_ref] > texts[old_ref]


def _is_observed_earlier(snapshot: Snapshot, new_fact: Fact, old_belief: Belief) -> bool:
    """Return whether `new_fact` outranks the old leader only because its observation time was clamped.

    Claims from a clock that runs fast all rank by arrival time, so one can outrank a claim that was observed later.
    """
    if not (
        old_belief.fact
        and new_fact.observed_at is not None
        and old_belief.rank
        and new_fact.observed_at >= old_belief.rank[0]
    ):
        return False
    return new_fact.observed_at < (snapshot.require_record(Fact, old_belief.fact).observed_at or 0)


def _has_newer_claim_by_writer(snapshot: Snapshot, fact: Fact, belief: Belief | None) -> bool:
    """Return whether the leader of `belief` is a newer claim by the writer of `fact`.

    A promoted leader may outrank `fact` and still be older.
    """
    # If the writer's clock has jumped back, its newest report is indistinguishable from one delivered out of order.
    if not snapshot.policy.trusts_clocks(fact.predicate):
        return False
    leader = snapshot.get_record(Fact, belief.fact) if belief and belief.fact else None
    return leader is not None and leader.writer == fact.writer and leader.effective_at >= fact.effective_at


def find_open_alert(snapshot: Snapshot, kind: AlertKind, subject: str | None, team: str | None = None) -> str | None:
    group = snapshot.get_record(AlertGroup, build_alert_group_key(kind, subject, team))
    return group.alert if group else None


def _get_or_raise_alert(transaction: Transaction, kind: AlertKind, subject: str | None, team: str | None = None) -> str:
    """Return the id of the open alert for `kind`, `subject` and `team`, raising one if there is none."""
    if alert_id := find_open_alert(transaction.snapshot, kind, subject, team):
        return alert_id
    change = AlertRaised(transaction.generate_id("a"), kind, kind in URGENT_ALERT_KINDS, subject, team)
    transaction.record_change(change)
    return change.id
