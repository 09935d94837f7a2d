"""Load the events that an evidence document refers to."""

from collections.abc import Iterable
from typing import Any

import msgspec

from memory.domain.events import Event
from memory.services.evidence_sections.schemas import EventReference
from memory.storage.engine import Graph
from memory.storage.event_log import StoredEvent, deserialize_event, read_events_by_seq


class _EventHeader(msgspec.Struct):
    kind: str
    actor: dict[str, Any]


class EventLoader:
    """Reads each event once. Every event that it has read is listed in the document."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._stored_events: dict[int, StoredEvent] = {}
        self._references: dict[int, EventReference] = {}

    def include_events(self, seqs: Iterable[int]) -> None:
        missing_seqs = sorted(set(seqs) - self._stored_events.keys())
        for event in read_events_by_seq(self._graph, missing_seqs) if missing_seqs else ():
            header = msgspec.json.decode(event.body, type=_EventHeader)
            self._stored_events[event.seq] = event
            self._references[event.seq] = EventReference(
                seq=event.seq, at=event.at, actor=header.actor, kind=header.kind, hash=event.hash
            )

    def load_events(self, seqs: set[int]) -> list[Event]:
        self.include_events(seqs)
        return [deserialize_event(self._stored_events[seq]) for seq in sorted(seqs)]

    def get_origin(self, seq: int) -> dict[str, Any]:
        """Return the fields of an `EventOrigin` for the included event `seq`."""
        reference = self._references[seq]
        return {"seq": seq, "at": reference.at, "actor": reference.actor}

    def list_references(self) -> list[EventReference]:
        return [self._references[seq] for seq in sorted(self._references)]


def get_text(event: Event, index: int | None) -> Any:
    return None if index is None else event.texts[index].data
