"""Granting and ending leases on behalf of other rules, and reading lease history."""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from memory.domain.approvals import requests as approval_requests
from memory.domain.events import Actor
from memory.domain.facts.records import Fact
from memory.domain.leases.changes import CheckedIn, LeaseEnded, LeaseGranted
from memory.domain.leases.records import Lease, LeaseEnding, LeaseHistory, LeaseRole, Subject, build_lease_history_key
from memory.domain.leases.silence import TeamSilence, find_team_silence
from memory.domain.snapshot import Snapshot
from memory.domain.sources.records import Source
from memory.domain.transaction import Transaction

PREFETCH_COUNT = 50
RECENT_LEAD_COUNT = 5


def grant_lease(
    transaction: Transaction,
    subject_name: str,
    holder: str,
    role: LeaseRole,
    alias: str | None = None,
    *,
    is_claimed: bool = False,
) -> Lease:
    subject = transaction.snapshot.get_record(Subject, subject_name) or Subject(subject_name)
    if support_lease := subject.find_lease(holder):
        end_lease(transaction, subject_name, support_lease, "upgraded")
    epoch = subject.get_next_epoch(role, transaction.snapshot.head)
    transaction.record_change(LeaseGranted(subject_name, holder, role, epoch, alias, subject.finished, is_claimed))
    if transaction.actor == Actor("agent", holder) and _find_silence(transaction, holder):
        # A missing team that takes work itself has been heard.
        transaction.record_change(CheckedIn(holder))
    return transaction.snapshot.require_record(Subject, subject_name).leases[-1]


def end_lease(
    transaction: Transaction, subject_name: str, lease: Lease, ending: LeaseEnding, approval_id: str | None = None
) -> None:
    silent_since = _get_outlasting_silence_start(transaction, subject_name, lease, ending)
    transaction.record_change(LeaseEnded(subject_name, lease.holder, lease.epoch, ending, approval_id, silent_since))
    if lease.role == "lead" and (
        pending_id := transaction.snapshot.require_record(Subject, subject_name).pending_reassignment
    ):
        approval_requests.void_approval(transaction, pending_id, "lease_ended")


def _get_outlasting_silence_start(
    transaction: Transaction, subject_name: str, lease: Lease, ending: LeaseEnding
) -> int | None:
    """Return the start of the holder's silence if that must outlast `lease`, and is not already stored."""
    # The holder's own command shows that it is in contact now. A report that finishes the work may have been queued.
    is_holder_command = transaction.actor == Actor("agent", lease.holder) and ending != "finished"
    if is_holder_command or _find_silence(transaction, lease.holder):
        return None
    silence = _find_silence(transaction, lease.holder, (subject_name, lease))
    if silence is None or (ending == "finished" and silence.welfare != "red"):
        return None
    return silence.since


def _find_silence(transaction: Transaction, holder: str, *leases: tuple[str, Lease]) -> TeamSilence | None:
    agent = transaction.snapshot.require_record(Source, holder)
    return find_team_silence(agent, leases, transaction.snapshot.policy.leases, transaction.now)


def end_lease_if_finished(transaction: Transaction, fact: Fact) -> None:
    """End the lead lease if `fact` has a terminal value that the holder wrote while holding the lease.

    A claimed task's lease ends whoever wrote it, so that its worker stops, and cannot replace that value.
    """
    if not transaction.snapshot.policy.is_terminal_value(fact.predicate, fact.value):
        return
    lead = transaction.snapshot.find_lead_lease(fact.canonical_subject)
    if lead is None or fact.at < lead.since:
        return
    if lead.is_claimed or lead.is_held_by(fact.writer, fact.subject, lead.epoch if fact.epoch is None else fact.epoch):
        end_lease(transaction, fact.canonical_subject, lead, "finished")


def iterate_lease_history(
    snapshot: Snapshot, subject_name: str, prefetch_count: int = PREFETCH_COUNT
) -> Iterator[LeaseHistory]:
    """Yield the lead leases granted under `subject_name`, latest first."""
    subject = snapshot.get_record(Subject, subject_name)
    epoch = subject.epoch if subject else 0
    while epoch:
        if (LeaseHistory, build_lease_history_key(subject_name, epoch)) not in snapshot.records:
            snapshot.prefetch_records(
                (LeaseHistory, build_lease_history_key(subject_name, number))
                for number in range(max(1, epoch - prefetch_count), epoch + 1)
            )
        entry = snapshot.require_record(LeaseHistory, build_lease_history_key(subject_name, epoch))
        yield entry
        epoch = entry.previous_epoch


def was_displaced(snapshot: Snapshot, subject_name: str, agent: str) -> bool:
    """Return whether the agent's latest lead lease, among the last RECENT_LEAD_COUNT, was reassigned or expired."""
    histories = (
        iterate_lease_history(snapshot, alias, RECENT_LEAD_COUNT)
        for alias in snapshot.aliases.list_equivalent_names(subject_name)
    )
    agent_entries = [
        entry for history in histories for entry in islice(history, RECENT_LEAD_COUNT) if entry.holder == agent
    ]
    return bool(agent_entries) and max(agent_entries, key=attrgetter("seq")).ending in ("reassigned", "expired")
