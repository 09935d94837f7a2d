"""Raising and resolving the alerts about a stale or withdrawn playbook."""

from collections.abc import Iterator, Sequence

from memory.domain.actions.proposals import list_invalid_basis_facts
from memory.domain.alerts import rules as alert_rules
from memory.domain.alerts.changes import AlertResolved
from memory.domain.alerts.records import PLAYBOOK_ALERT_KINDS, AlertKind
from memory.domain.events import Change
from memory.domain.facts.changes import BeliefChanged
from memory.domain.facts.records import Belief, Fact
from memory.domain.facts.status_changes import StalenessChanged
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.domain.snapshot import Snapshot
from memory.domain.transaction import Transaction
from memory.domain.values import Value


def update_alerts(transaction: Transaction, changes: Sequence[Change]) -> None:
    """Update the alerts of each playbook whose approved version `changes` replaced, withdrew or made stale or fresh."""
    snapshot = transaction.snapshot
    for version in {fact.id: fact for fact in _iterate_changed_versions(snapshot, changes)}.values():
        if version.is_revoked:
            causes = [fact for fact in snapshot.get_records(Fact, version.cites) if fact.is_revoked] or [version]
            alert_rules.raise_playbook_alert(transaction, "playbook_withdrawn", version.subject, causes)
            _resolve_alerts(transaction, version, "The playbook was withdrawn.", except_kind="playbook_withdrawn")
        elif version.eligibility != "eligible":
            _resolve_alerts(transaction, version, "The playbook is no longer in use.")
        elif version.is_stale:
            causes = list_invalid_basis_facts(snapshot, list_premises(snapshot, version))
            alert_rules.raise_playbook_alert(transaction, "playbook_stale", version.subject, causes)
            _resolve_alerts(transaction, version, "The playbook is in use again.", except_kind="playbook_stale")
        else:
            _resolve_alerts(transaction, version, "The playbook has an approved version that is not stale.")


def list_premises(snapshot: Snapshot, version: Fact) -> list[Fact]:
    """Return the facts that `version` cites, except earlier versions of the same playbook."""
    return [fact for fact in snapshot.get_records(Fact, version.cites) if not version.is_update_of(fact)]


def _iterate_changed_versions(snapshot: Snapshot, changes: Sequence[Change]) -> Iterator[Fact]:
    """Yield each playbook's new leader, its former leader if it has none, or its leader if the staleness changed."""
    for change in changes:
        if isinstance(change, BeliefChanged):
            fact = snapshot.require_record(Fact, change.fact or change.replaces or "")
            if fact.predicate == PLAYBOOK_PREDICATE:
                yield fact
        elif isinstance(change, StalenessChanged):
            for fact in snapshot.get_records(Fact, (*change.stale, *change.fresh)):
                belief = snapshot.get_record(Belief, fact.slot) if fact.predicate == PLAYBOOK_PREDICATE else None
                if belief and belief.fact == fact.id:
                    yield fact


def _resolve_alerts(
    transaction: Transaction, version: Fact, outcome: str, except_kind: AlertKind | None = None
) -> None:
    """Resolve the open alerts about the playbook of `version`, if the actor is a person. An agent closes no alert."""
    if transaction.actor.kind != "person":
        return
    for kind in PLAYBOOK_ALERT_KINDS:
        if kind != except_kind and (
            alert_id := alert_rules.find_open_alert(transaction.snapshot, kind, version.subject)
        ):
            outcome_index = transaction.store_text(Value.from_data(outcome))
            transaction.record_change(AlertResolved(alert_id, transaction.event.seq - 1, outcome_index))
