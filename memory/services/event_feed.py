"""Read and follow the event log, and compute the graph digest."""

from typing import Any, Literal, NamedTuple

import msgspec
from pydantic import BaseModel, Field

from memory.domain.errors import ConflictError
from memory.services.caller import Caller
from memory.services.routes import route
from memory.services.schemas import OutputTime, Page, Paging, UnsignedInt, Waiting
from memory.storage import graph_digest
from memory.storage.engine import Graph
from memory.storage.event_log import StoredEvent, get_event_hash
from memory.storage.hash_chain import iter_stored_events
from memory.storage.reader import Reader

MAX_PAGE_LENGTH = 2_000_000


class EventQuery(Paging, Waiting):
    after: UnsignedInt = 0

    prev: str | None = Field(default=None, description="The `hash` of the event `after`: 409 if it is another's now.")


class EventView(BaseModel):
    seq: int
    at: OutputTime
    kind: str
    actor: str
    actor_kind: Literal["agent", "person", "system"]
    actor_channel: str | None = Field(description="The chat channel through which a person acted.")
    subject: str | None
    hash: str
    prev: str
    changes: list[dict[str, Any]]
    texts: list[Any] = Field(description="Users' values and notes, which `changes` refer to by position.")


class DigestView(BaseModel):
    seq: int
    digest: str


class EventPage(NamedTuple):
    """Events with their cursors. `cursor` continues after them, and `head_seq` is set if they reach the log's end."""

    events: list[tuple[EventView, int]]
    cursor: int
    head_seq: int | None

    def to_page(self) -> Page[EventView]:
        next_cursor = str(self.cursor) if self.head_seq is None else None
        return Page[EventView](items=[event for event, _ in self.events], next=next_cursor)


def list_events(caller: Caller, query: EventQuery) -> Page[EventView]:
    return load_event_page(caller, query).to_page()


def load_event_page(caller: Caller, query: EventQuery, *, is_following: bool = False) -> EventPage:
    """If `is_following`, raise ConflictError for a `query` past the end of the log, since waiting would skip events."""
    reader = caller.create_reader()
    after = _resolve_start_seq(reader, query)
    if is_following and after > reader.seq:
        detail = f"The log ends at {reader.seq}, so it is not the one that you were following."
        raise ConflictError("log_behind", detail, seq=reader.seq)
    stored_events = _read_within_size(reader.graph, after + 1, min(after + query.limit, reader.seq))
    last_seq, get_cursor = stored_events[-1].seq if stored_events else reader.seq, reader.head.get_version
    events = [(_build_view(stored_event), get_cursor(stored_event.seq)) for stored_event in stored_events]
    return EventPage(events, get_cursor(last_seq), last_seq if last_seq == reader.seq else None)


def _read_within_size(graph: Graph, first_seq: int, last_seq: int) -> list[StoredEvent]:
    """Return the events of the range, up to the one with which their length reaches MAX_PAGE_LENGTH."""
    stored_events, total_length = [], 0
    for stored_event in iter_stored_events(graph, first_seq, last_seq):
        stored_events.append(stored_event)
        if (total_length := total_length + stored_event.length) >= MAX_PAGE_LENGTH:
            break
    return stored_events


def _resolve_start_seq(reader: Reader, query: EventQuery) -> int:
    """Return the seq to read after. If a restore lost the event at `query.cursor`, resume at that restore."""
    if query.prev and get_event_hash(reader.graph, query.after) != query.prev:
        detail = f"Event {query.after} is not the one that you read: the log has been restored or replaced."
        raise ConflictError("log_behind", detail, seq=reader.seq)
    return reader.head.get_surviving_seq(query.cursor) if query.cursor > query.after else query.after


@route("GET /digest", tag="knowledge", operation_id="digest")
def compute_digest(caller: Caller) -> DigestView:
    """Compute a digest of the graph's contents. This reads the whole graph."""
    seq, digest = graph_digest.compute_digest(Graph(caller.graph))
    return DigestView(seq=seq, digest=digest)


def _build_view(stored_event: StoredEvent) -> EventView:
    body = msgspec.json.decode(stored_event.body)
    return EventView(
        seq=stored_event.seq,
        at=body["at"],
        kind=body["kind"],
        actor=body["actor"]["name"],
        actor_kind=body["actor"]["kind"],
        actor_channel=body["actor"].get("channel"),
        subject=body.get("subject"),
        hash=stored_event.hash,
        prev=body["prev"],
        changes=body["changes"],
        texts=[msgspec.json.decode(text) for text in stored_event.texts],
    )
