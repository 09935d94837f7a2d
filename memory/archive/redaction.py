"""Propagates a redaction to the archive, and to the copies of the log that a restore has left behind."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

import msgspec

from memory.accounts.models import Shipped
from memory.archive import log_shipping
from memory.archive.segment_store import SegmentStore
from memory.domain.errors import ConflictError
from memory.services import redaction
from memory.services.caller import ADMINS, Caller
from memory.services.redactor import Redactor
from memory.services.routes import route
from memory.storage import engine, stale_graphs
from memory.storage.engine import Graph
from memory.storage.event_log import StoredEvent

SHIPPING_TIMEOUT_SECONDS = log_shipping.LOCK_TTL_SECONDS + 5


@route("POST /redactions", tag="setup", operation_id="redact")
def redact_all_copies(caller: Caller, payload: redaction.RedactionIn) -> redaction.RedactionAnswer:
    """Permanently remove a text from every value and note, as an admin. This takes as long as a rebuild."""
    # Log shipping redacts the archive and the append-only file, so after a crash the worker completes the redaction.
    caller.require_role(ADMINS)
    response, deletions = redaction.preview_redaction(caller, payload), list(_find_earlier_copies(caller, payload))
    if not payload.dry_run:
        if not (response.count or deletions):
            detail = "No value, note or reason holds that text."
            raise ConflictError(
                "not_stored", detail, left_in_names=response.left_in_names, inside_words=response.inside_words
            )
        ship_events = partial(log_shipping.ship_log, caller, lock_timeout=SHIPPING_TIMEOUT_SECONDS)
        # Archive the redaction event before any segment loses the text. Otherwise, after data loss, no event would
        # explain the missing text.
        ship_events()
        response = redaction.redact_text(caller, payload, before_swap=ship_events)
        for delete in deletions:
            delete()
        ship_events()
    return response.model_copy(update={"earlier_copies": len(deletions)})


def _find_earlier_copies(caller: Caller, payload: redaction.RedactionIn) -> Iterator[Callable[[], None]]:
    """Yield a delete function for each stale graph or replaced graph's archive that contains `payload.text`."""
    redactor = Redactor(payload.text, whole_words=payload.whole_words)
    graph_name_pattern = rf"{re.escape(caller.tenant)}\.[0-9a-f]{{8}}"
    for graph in stale_graphs.list_stale_graphs(graph_name_pattern):
        if any(map(redactor.has_match_in_event, stale_graphs.iter_stale_events(graph))):
            yield partial(_delete_graph, graph)
    for shipped in Shipped.objects.filter(graph__regex=f"^{graph_name_pattern}$").exclude(graph=caller.graph):
        if any(map(redactor.has_match_in_event, _read_unverified_events(SegmentStore(shipped.graph)))):
            yield partial(log_shipping.delete_archive, shipped.graph)


def _delete_graph(graph: Graph) -> None:
    graph.delete()
    engine.rewrite_aof()


def _read_unverified_events(store: SegmentStore) -> Iterator[StoredEvent]:
    """Yield the decodable events of `store` without verifying them, because a replaced archive is often corrupt."""
    for line in chain.from_iterable(map(store.read_lines, store.list_segments())):
        with suppress(msgspec.DecodeError, KeyError):
            yield StoredEvent(*msgspec.json.decode(line)["event"])
