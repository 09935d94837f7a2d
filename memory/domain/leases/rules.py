"""Lease commands: acquire, check in, heartbeat, release and request reassignment."""

from memory.domain.approvals import requests as approval_requests
from memory.domain.approvals.records import Approval
from memory.domain.errors import ConflictError, ForbiddenError, InvalidInputError
from memory.domain.leases import attempts
from memory.domain.leases import lifecycle as lease_lifecycle
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.changes import CheckedIn
from memory.domain.leases.records import Lease, LeaseRole, Subject
from memory.domain.reserved_names import is_reserved_subject
from memory.domain.sources.rules import require_active_source, require_unrevoked_source, resolve_acting_agent
from memory.domain.transaction import Transaction
from memory.domain.values import compute_digest

MAX_REST_HOURS = 48


def acquire_lease(
    transaction: Transaction, subject_name: str, role: LeaseRole, assignee: str | None, reopen: bool = False
) -> tuple[str, Lease]:
    """Return the canonical name of `subject_name` and the agent's lease on it, granting one if needed."""
    holder = require_active_source(resolve_acting_agent(transaction, assignee, "agent")).name
    if is_reserved_subject(subject_name):
        raise InvalidInputError({"subject": f"{subject_name} is reserved, and cannot be leased"})
    subject = lease_timeouts.apply_due_timeouts(transaction, subject_name)
    existing_lease = subject.find_lease(holder)
    if existing_lease and (existing_lease.role == "lead" or role == "support"):
        return subject.name, existing_lease
    if transaction.actor.kind == "agent" and not transaction.snapshot.policy.leases.self_assign:
        raise ForbiddenError("assignment_required", "In this tenant only a coordinator assigns work.")
    if role == "lead" and (lead := subject.lead):
        raise ConflictError(
            "held", f"{lead.holder} is in charge of {subject_name}.", holder=lead.holder, epoch=lead.epoch
        )
    if subject.finished and transaction.actor.kind == "agent" and not reopen:
        raise ConflictError(
            "finished", f"The work on {subject_name} is finished. To take it again, set `reopen` to true."
        )
    return subject.name, lease_lifecycle.grant_lease(
        transaction, subject.name, holder, role, None if subject_name == subject.name else subject_name
    )


def check_in(
    transaction: Transaction,
    subject_name: str | None,
    epoch: int | None,
    rest_until: int | None,
    on_behalf_of: str | None,
    sent_at: int | None = None,
    request_id: str | None = None,
    note: str | None = None,
) -> bool:
    """Record contact from an agent as of `sent_at`, since a delayed check-in does not show that it is safe now.

    Return whether the lease ignored it, as older than the last contact or as a duplicate rest declaration.
    """
    rest_key = (
        None if rest_until is None else compute_digest(f"id {request_id}" if request_id else f"{rest_until} {sent_at}")
    )
    sent_at = sent_at if sent_at is not None and sent_at < transaction.now else None
    agent = require_unrevoked_source(resolve_acting_agent(transaction, on_behalf_of, "on_behalf_of")).name

    def record_contact_without_lease() -> None:
        transaction.record_change(CheckedIn(agent, sent_at=sent_at, note=transaction.store_optional_text(note)))

    if subject_name is None:
        record_contact_without_lease()
        return False
    subject = lease_timeouts.apply_due_timeouts(transaction, subject_name)
    lease = _find_held_lease(subject, agent, subject_name, epoch)
    if lease and rest_key in lease.rest_keys:
        return True
    if (
        rest_until is not None
        and not (sent_at or transaction.now) < rest_until <= transaction.now + MAX_REST_HOURS * 3_600_000
    ):
        raise InvalidInputError({"rest_until": f"must be within the next {MAX_REST_HOURS} hours"})
    if lease is None:
        # Record the contact anyway: people may be searching for a team that lost its lease by silence.
        record_contact_without_lease()
        raise build_fenced_error(subject, agent)
    if sent_at is not None and sent_at <= lease.last_contact_at:
        # If `sent_at` equals the last contact time, only a rest is new: a report and a rest can be sent together.
        if lease.acknowledged and (sent_at < lease.last_contact_at or rest_until is None):
            record_contact_without_lease()
            return True
        sent_at = lease.last_contact_at
    note_index = transaction.store_optional_text(note)
    transaction.record_change(CheckedIn(agent, subject.name, rest_until, sent_at, rest_key, note_index))
    lease_timeouts.restore_welfare(transaction, subject.name, agent)
    return False


def record_heartbeat(transaction: Transaction, subject_name: str, epoch: int, on_behalf_of: str | None) -> None:
    """Renew the lease if `on_silence` is "expire". Otherwise silence concerns people, and a heartbeat is ignored."""
    subject, lease = _require_held_lease(transaction, subject_name, epoch, on_behalf_of)
    if transaction.snapshot.policy.leases.on_silence == "expire":
        rest_until = lease.rest_until if (lease.rest_until or 0) > transaction.now else None
        transaction.record_change(CheckedIn(lease.holder, subject.name, rest_until))
        lease_timeouts.restore_welfare(transaction, subject.name, lease.holder)


def release_lease(
    transaction: Transaction, subject_name: str, epoch: int, on_behalf_of: str | None, note: str | None = None
) -> None:
    subject, lease = _require_held_lease(transaction, subject_name, epoch, on_behalf_of)
    lease_lifecycle.end_lease(transaction, subject.name, lease, "released")
    attempts.count_failed_attempt(transaction, subject.name, lease, note)


def end_support_lease(transaction: Transaction, subject_name: str, holder: str) -> None:
    """Take `holder` off a subject that it supports. Removing a lead needs an approval: see `request_reassignment`."""
    transaction.require_person()
    subject = lease_timeouts.apply_due_timeouts(transaction, subject_name)
    lease = subject.find_lease(holder)
    if lease is None or lease.role != "support":
        raise ConflictError("not_held", f"{holder} is no longer in support at {subject.name}.")
    lease_lifecycle.end_lease(transaction, subject.name, lease, "released")


def _require_held_lease(
    transaction: Transaction, subject_name: str, epoch: int, on_behalf_of: str | None
) -> tuple[Subject, Lease]:
    agent = require_unrevoked_source(resolve_acting_agent(transaction, on_behalf_of, "on_behalf_of")).name
    subject = lease_timeouts.apply_due_timeouts(transaction, subject_name)
    lease = _find_held_lease(subject, agent, subject_name, epoch)
    if lease is None:
        raise build_fenced_error(subject, agent)
    return subject, lease


def request_reassignment(transaction: Transaction, subject_name: str, reason: str | None) -> Approval:
    requester = transaction.require_person()
    subject = lease_timeouts.apply_due_timeouts(transaction, subject_name)
    if subject.lead is None:
        raise ConflictError("not_held", f"Nobody is in charge of {subject_name}, so it can simply be assigned.")
    return approval_requests.open_reassignment(transaction, subject.name, subject.lead, requester, reason)


def _find_held_lease(subject: Subject, agent: str, subject_name: str, epoch: int | None) -> Lease | None:
    lease = subject.find_lease(agent)
    return lease if lease and lease.is_held_by(agent, subject_name, epoch) else None


def build_fenced_error(subject: Subject, agent: str) -> ConflictError:
    holder = subject.lead.holder if subject.lead else None
    holder_message = f"{holder} is in charge" if holder else "Nobody is in charge"
    return ConflictError(
        "fenced", f"{agent} does not hold {subject.name} at that epoch. {holder_message}.", holder=holder
    )
