"""Records of alerts, and of the groups that merge repeated ones."""

from typing import Literal

from msgspec import field

from memory.domain.approvals.records import (
    Closure,
    compute_card_id,
)
from memory.domain.records import Record
from memory.domain.values import compute_digest, join_key


class Alert(Record, frozen=True):
    """A notification that only a person can close.

    `value_digests` identifies its latest distinct values, and `changed_seq` is the event that last added a new one. It
    has been neither acknowledged nor snoozed from the time `unattended_since`.
    """

    id: str
    n: int
    kind: AlertKind
    urgent: bool
    seq: int
    at: int
    subject: str | None = None
    team: str | None = None
    evidence_count: int = field(name="evidence", default=0)
    value_digests: tuple[str, ...] = field(name="values", default=())
    changed_seq: int = field(name="changed", default=0)
    unattended_since: int | None = field(name="unattended", default=None)
    acknowledged_by: str | None = None
    snoozed_until: int | None = None
    closure: Closure | None = None

    @property
    def key(self) -> str:
        return self.id

    @property
    def group_key(self) -> str:
        return build_alert_group_key(self.kind, self.subject, self.team)

    @property
    def card_id(self) -> str:
        """An alert about an action, a task or a playbook has its own card, so that reports cannot hide it."""
        has_own_card = self.kind in ("outcome_unknown", "basis_revoked", "action_failed", "task_failed")
        return compute_digest(self.id) if has_own_card or self.is_about_playbook else self.subject_card_id

    @property
    def is_about_playbook(self) -> bool:
        return self.kind in PLAYBOOK_ALERT_KINDS

    @property
    def subject_card_id(self) -> str:
        return compute_card_id(self.subject, "team" if self.kind in ("silent", "outage") else "reports")


def build_alert_group_key(kind: AlertKind, subject: str | None, team: str | None) -> str:
    return join_key(kind, subject or "", team or "")


class AlertGroup(Record, frozen=True):
    """A pointer to the open alert that collects the evidence for one kind, subject and team."""

    group: str
    alert: str | None = None

    @property
    def key(self) -> str:
        return self.group


AlertKind = Literal[
    "grave_unbelieved",
    "grave_believed",
    "grave_lost",
    "silent",
    "outage",
    "fenced",
    "wrong_clock",
    "clock_skew",
    "invalid_claim",
    "unread_note",
    "model_read",
    "outcome_unknown",
    "basis_revoked",
    "action_failed",
    "task_failed",
    "playbook_stale",
    "playbook_withdrawn",
]
PLAYBOOK_ALERT_KINDS: tuple[AlertKind, ...] = ("playbook_stale", "playbook_withdrawn")
