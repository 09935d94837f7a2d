"""Recording a restore of a log that may have lost its tail, and recording a redaction."""

from collections.abc import Mapping
from typing import Any

from memory.domain.actions.proposals import void_live_actions
from memory.domain.records import TextRef
from memory.domain.recovery.changes import LogRestored, TextsRedacted
from memory.domain.transaction import Transaction
from memory.domain.values import Value

# Even if the clock was set back, the new floor must exceed every epoch granted above the previous floor.
_EPOCH_FLOOR_MARGIN = 1_000_000


def resume_after_loss(transaction: Transaction, wall_clock: int, lost_epoch_floor: int = 0) -> None:
    """Raise the epoch floor and void all live actions: even a pending one may have been executed in the lost tail."""
    snapshot = transaction.snapshot
    transaction.record_change(
        LogRestored(
            max(wall_clock, max(snapshot.head.epoch_floor, lost_epoch_floor) + _EPOCH_FLOOR_MARGIN),
            offsets_versions=True,
        )
    )
    void_live_actions(transaction, "restored", lambda *_: True)


def record_redaction(transaction: Transaction, replacements: Mapping[TextRef, Any], count: int, reason: str) -> None:
    """Record `replacements`, and void each unexecuted action whose text or claims they change."""
    transaction.require_person()
    values = list(map(Value.from_data, replacements.values()))
    reason_index = transaction.store_text(Value.from_data(reason))
    index_by_json = {
        json: transaction.store_text(value) for json, value in {value.json: value for value in values}.items()
    }
    transaction.record_change(
        TextsRedacted(tuple(replacements), reason_index, tuple(index_by_json[value.json] for value in values), count)
    )
    void_live_actions(
        transaction,
        "redacted",
        lambda _, proposal: any(ref in replacements for ref in (proposal.action, *proposal.claim_refs)),
    )
