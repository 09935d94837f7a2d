"""The unit of work in which a rule runs: it takes a snapshot, an actor and a time, and collects events."""

from collections.abc import Iterator
from contextlib import contextmanager

from memory.domain.errors import ForbiddenError
from memory.domain.events import SYSTEM_ACTOR, Actor, Change, Event, TextIndex
from memory.domain.snapshot import Snapshot
from memory.domain.values import Value, compute_digest

CLOCK_TOLERANCE_MS = 60_000
"""The maximum by which a caller's clock may be ahead of the server's."""


class Transaction:
    """The uncommitted events of one command.

    Each change is applied to `snapshot` when it is recorded, and stays even if the rule then raises a `DomainError`.
    A rule about one subject sets `subject` before its first change. That becomes the event's subject.
    """

    def __init__(self, snapshot: Snapshot, actor: Actor, wall_clock: int) -> None:
        self.snapshot = snapshot
        self.actor = actor
        self.now = snapshot.head.get_time(wall_clock)
        self.subject: str | None = None
        self.events: list[Event] = []
        self._current_event: Event | None = None

    @property
    def event(self) -> Event:
        if self._current_event is None:
            self._current_event = Event(self.snapshot.head.seq + 1, self.now, self.actor, self.subject)
            self.events.append(self._current_event)
            self._current_event.advance_head(self.snapshot)
        return self._current_event

    def start_event(self, subject: str | None) -> None:
        """Record the following changes as a new event about `subject`."""
        self.subject, self._current_event = subject, None

    def record_change(self, change: Change) -> None:
        event = self.event
        event.changes.append(change)
        change.apply(self.snapshot, event)

    def store_text(self, value: Value) -> TextIndex:
        """Append user-supplied `value` to the current event's texts, and return its index."""
        texts = self.event.texts
        texts.append(value)
        return len(texts) - 1

    def store_optional_text(self, text: str | None) -> TextIndex | None:
        return self.store_text(Value.from_data(text)) if text else None

    def generate_id(self, prefix: str) -> str:
        # The time is included so that a log restored without its tail cannot generate the same id twice.
        return prefix + compute_digest(f"{self.event.seq} {self.now} {self.snapshot.head.item_count}")

    def rollback(self) -> None:
        """Discard all events and record changes, as a preview does."""
        self.snapshot.rollback()
        self.events, self._current_event = [], None

    def require_person(self) -> str:
        """Return the actor's name. Raise `ForbiddenError` unless the actor is a person."""
        if self.actor.kind != "person":
            raise ForbiddenError("forbidden", "Only a person may do this.")
        return self.actor.name

    @contextmanager
    def use_system_actor(self) -> Iterator[None]:
        """Record the block's changes as a separate system event, so that timeouts are not attributed to the caller."""
        actor, self.actor, self._current_event = self.actor, SYSTEM_ACTOR, None
        yield
        self.actor, self._current_event = actor, None
