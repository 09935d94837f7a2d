"""Handing over a subject. The lead lease moves only after the receiver has read back the packet correctly."""

from collections import defaultdict
from typing import Any, NoReturn

from msgspec import Struct

from memory.domain.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from memory.domain.handovers.changes import HandoverAccepted, HandoverOffered, ReadBackRefused
from memory.domain.handovers.records import Handover
from memory.domain.leases import lifecycle as lease_lifecycle
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.rules import build_fenced_error
from memory.domain.policy import Policy
from memory.domain.snapshot import Snapshot
from memory.domain.sources.rules import require_active_source, require_agent, resolve_acting_agent
from memory.domain.transaction import Transaction
from memory.domain.values import Value, compute_digest


class ReadBack(Struct, frozen=True):
    """The receiver's copy of the packet.

    `beliefs` and `hazards` map each predicate to its value, or to a list if it is many-valued.
    """

    beliefs: dict[str, Value]
    hazards: dict[str, Value]
    open_items: list[str]
    digest: str


def offer_handover(
    transaction: Transaction, subject_name: str, epoch: int, to: str, note: str | None, on_behalf_of: str | None
) -> Handover:
    """Offer the lead lease to the agent `to`, replacing any earlier offer."""
    snapshot = transaction.snapshot
    holder = require_active_source(resolve_acting_agent(transaction, on_behalf_of, "on_behalf_of")).name
    if require_active_source(require_agent(transaction, to, "to")).name == holder:
        raise InvalidInputError({"to": "must be another agent"})
    if transaction.actor.kind == "agent" and not snapshot.policy.leases.self_assign:
        raise ForbiddenError(
            "assignment_required", "In this tenant a coordinator makes the offer, `on_behalf_of` the lead."
        )
    subject = lease_timeouts.apply_due_timeouts(transaction, subject_name)
    if not (subject.lead and subject.lead.is_held_by(holder, subject_name, epoch)):
        raise build_fenced_error(subject, holder)
    _, open_items = _load_packet(snapshot, subject.name, transaction.now)
    change = HandoverOffered(
        handover_id := transaction.generate_id("h"),
        subject.name,
        holder,
        subject.lead.epoch,
        to,
        open_items,
        # Digest the id, never the values: that digest would stay in the log and let a redacted value be brute-forced.
        compute_digest(handover_id),
        transaction.store_optional_text(note),
    )
    transaction.record_change(change)
    return snapshot.require_record(Handover, change.id)


def accept_handover(
    transaction: Transaction, handover_id: str, read_back: ReadBack, on_behalf_of: str | None
) -> Handover:
    """Transfer the lead lease to the receiver if the offer is current and `read_back` matches its packet."""
    snapshot = transaction.snapshot
    receiver = require_active_source(resolve_acting_agent(transaction, on_behalf_of, "on_behalf_of")).name
    handover = snapshot.get_record(Handover, handover_id)
    if handover is None:
        raise NotFoundError("handover")
    if receiver != handover.to:
        raise ForbiddenError("forbidden", f"This was offered to {handover.to}.")
    if handover.new_epoch:
        return handover
    subject = lease_timeouts.apply_due_timeouts(transaction, handover.subject)
    if subject.lead is None or not handover.is_current(subject):
        _refuse_read_back(
            transaction, handover, ConflictError("closed", "This offer has been replaced, or its lease has ended.")
        )
    beliefs, open_items = _load_packet(snapshot, subject.name, transaction.now)
    if open_items != handover.open_items or _has_changed_since(snapshot, subject.name, handover.seq):
        _refuse_read_back(
            transaction,
            handover,
            ConflictError("changed", f"The packet is out of date. {handover.holder} must offer again."),
        )
    if mismatched_fields := _list_mismatched_fields(snapshot.policy, beliefs, handover, read_back):
        _refuse_read_back(
            transaction,
            handover,
            ConflictError(
                "mismatch", f"Read back wrongly: {', '.join(mismatched_fields)}.", fields=list(mismatched_fields)
            ),
            mismatched_fields,
        )
    transaction.record_change(HandoverAccepted(handover.id, subject.get_next_epoch("lead", snapshot.head)))
    lease_lifecycle.end_lease(transaction, subject.name, subject.lead, "handed_over")
    lease_lifecycle.grant_lease(transaction, subject.name, receiver, "lead")
    return snapshot.require_record(Handover, handover.id)


def _load_packet(snapshot: Snapshot, subject: str, now: int) -> tuple[dict[str, set[str]], tuple[str, ...]]:
    """Return the believed value keys by predicate, and the ids of the pending approvals and open alerts."""
    beliefs = defaultdict(set)
    for belief in snapshot.list_beliefs_by_subject([subject]):
        if belief.value:
            beliefs[belief.predicate].add(belief.value)
    return beliefs, tuple(sorted(snapshot.list_open_item_ids(snapshot.aliases.list_equivalent_names(subject), now)))


def _has_changed_since(snapshot: Snapshot, subject: str, seq: int) -> bool:
    return any(belief.value_since > seq for belief in snapshot.list_beliefs_by_subject([subject]))


def _list_mismatched_fields(
    policy: Policy, beliefs: dict[str, set[str]], handover: Handover, read_back: ReadBack
) -> tuple[str, ...]:
    expected = {f"{policy.get_handover_section(predicate)}.{predicate}": keys for predicate, keys in beliefs.items()}
    actual = {
        f"{section}.{predicate}": _compute_value_keys(policy, predicate, value)
        for section, values in (("beliefs", read_back.beliefs), ("hazards", read_back.hazards))
        for predicate, value in values.items()
    }
    mismatched_fields = sorted(
        field for field in expected.keys() | actual.keys() if expected.get(field) != actual.get(field)
    )
    extra_checks = {
        "open_items": set(read_back.open_items) == set(handover.open_items),
        "digest": read_back.digest == handover.digest,
    }
    return (*mismatched_fields, *(field for field, matches in extra_checks.items() if not matches))


def _compute_value_keys(policy: Policy, predicate: str, submitted: Value) -> set[str]:
    predicate_policy = policy.get_predicate_policy(predicate)
    items: list[Any] = (
        submitted.data
        if predicate_policy and predicate_policy.many and isinstance(submitted.data, list)
        else [submitted.data]
    )
    return {
        ((predicate_policy and predicate_policy.normalize_value(value)) or value).key
        for value in map(Value.from_data, items)
    }


def _refuse_read_back(
    transaction: Transaction, handover: Handover, error: ConflictError, fields: tuple[str, ...] = ()
) -> NoReturn:
    transaction.record_change(ReadBackRefused(handover.id, error.code, fields))
    raise error
