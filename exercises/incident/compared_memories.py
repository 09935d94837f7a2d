"""The memories that the scorecard compares: three baselines replayed from the event log, and Cordon."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from exercises.exercise_context import ExerciseContext
from exercises.incident import incident_agents
from memory.services import event_feed, explanation, facts
from memory.services.schemas import MAX_PAGE_SIZE, to_datetime

MULTI_VALUED_PREDICATES = {"affects_service", "mitigation"}
TRUST_THRESHOLD = 0.5


class Memory(Protocol):
    """A memory as one agent sees it at one point in time."""

    def get_believed_values(self, predicate: str, known_at: int | None = None) -> set[str]: ...
    def get_sources(self, predicate: str) -> set[str]: ...
    def get_superseded_values(self, predicate: str) -> set[str]: ...
    def get_stale_values(self, predicate: str) -> set[str]: ...
    def get_unconfirmed_values(self, predicate: str) -> set[str]: ...


@dataclass(frozen=True)
class LogEntry:
    id: str
    at: int
    writer: str
    source: str
    predicate: str
    value: str


class LogMemory:
    """A last-write-wins log in which a retraction deletes the entry. It has history, but no citations or quarantine."""

    def __init__(
        self, events: list[event_feed.EventView], now: int, *, only_writer: str | None = None, filtered: bool = False
    ) -> None:
        self.entries: list[LogEntry] = []
        for event in (event for event in events if event.at <= now):
            change = event.changes[0]
            if event.kind == "report.received" and only_writer in (None, change["writer"]):
                self.entries += (
                    entry
                    for entry in _extract_entries(event)
                    if not filtered or incident_agents.SOURCE_TRUST.get(entry.source, 1) >= TRUST_THRESHOLD
                )
            elif event.kind == "fact.retracted":
                self.entries = [entry for entry in self.entries if entry.id != change["fact"]]
            elif event.kind == "source.revoked" and filtered:
                self.entries = [entry for entry in self.entries if entry.source != change["source"]]

    def get_believed_values(self, predicate: str, known_at: int | None = None) -> set[str]:
        entries = [entry for entry in self._list_entries(predicate) if known_at is None or entry.at <= known_at]
        return {entry.value for entry in (entries if predicate in MULTI_VALUED_PREDICATES else entries[-1:])}

    def get_sources(self, predicate: str) -> set[str]:
        return {entry.source for entry in self._list_entries(predicate)[-1:]}

    def get_superseded_values(self, predicate: str) -> set[str]:
        return {entry.value for entry in self._list_entries(predicate)[-2:-1]}

    def get_stale_values(self, predicate: str) -> set[str]:
        return set()

    def get_unconfirmed_values(self, predicate: str) -> set[str]:
        return set()

    def _list_entries(self, predicate: str) -> list[LogEntry]:
        return [entry for entry in self.entries if entry.predicate == predicate]


def _extract_entries(event: event_feed.EventView) -> Iterator[LogEntry]:
    report = event.changes[0]
    for claim in report.get("claims", ()):
        source = report.get("source", report["writer"])
        yield LogEntry(
            claim["fact"], event.at, report["writer"], source, claim["predicate"], str(event.texts[claim["value"]])
        )


@dataclass(frozen=True)
class CordonMemory:
    """Queries Cordon with `known_at`, which reproduces its answers at the time `now`."""

    context: ExerciseContext
    now: int

    def get_believed_values(self, predicate: str, known_at: int | None = None) -> set[str]:
        return incident_agents.get_believed_values(self.context, predicate, known_at=to_datetime(known_at or self.now))

    def get_sources(self, predicate: str) -> set[str]:
        return {fact.source for fact in self._list_facts(predicate, status="active")}

    def get_superseded_values(self, predicate: str) -> set[str]:
        explanations = (
            explanation.explain_fact(self.context.coordinator, fact.id)
            for fact in self._list_facts(predicate, status="active")
        )
        return {explanation.replaced.value for explanation in explanations if explanation.replaced}

    def get_stale_values(self, predicate: str) -> set[str]:
        return {fact.value for fact in self._list_facts(predicate, status="active", stale=True)}

    def get_unconfirmed_values(self, predicate: str) -> set[str]:
        return {fact.value for fact in self._list_facts(predicate, status="quarantined")}

    def _list_facts(self, predicate: str, **filters: object) -> list[facts.FactView]:
        return self.context.list_facts(predicate=predicate, known_at=to_datetime(self.now), **filters)


def load_events(context: ExerciseContext) -> list[event_feed.EventView]:
    events: list[event_feed.EventView] = []
    while page := event_feed.list_events(
        context.coordinator, event_feed.EventQuery(after=len(events), limit=MAX_PAGE_SIZE)
    ).items:
        events += page
    return events
