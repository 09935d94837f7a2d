"""Read sources with the revocation that was in force at a past seq. `Source` records keep only the current one."""

from collections.abc import Iterable

from msgspec.structs import replace

from memory.domain.errors import NotFoundError
from memory.domain.facts.status_changes import SourceRevoked
from memory.domain.sources.records import Revocation, Source
from memory.services.caller import Caller
from memory.services.sources import SourceView, build_source_views
from memory.services.temporal_queries import Known
from memory.storage.event_log import deserialize_event, filter_event_seqs, format_field_fragment, read_events
from memory.storage.reader import Reader
from memory.storage.tag_index import list_seqs_with_tag


def get_source_as_of(caller: Caller, name: str, as_of: Known) -> SourceView:
    """Return the source `name`. Only its `revoked` field is as of `as_of`."""
    reader = as_of.create_reader(caller)
    if views := build_source_views(reader, load_sources(reader, [name])):
        return views[0]
    raise NotFoundError("source")


def load_sources(reader: Reader, names: Iterable[str]) -> list[Source]:
    """Return the sources `names`, each with its revocation as of `reader.seq`."""
    sources = reader.get_records(Source, names)
    if not (sources and reader.is_historical):
        return sources
    # The prefix matches "source.revoked" and "source.reinstated".
    seqs = list_seqs_with_tag(reader, "source.re")
    return [replace(source, revocation=_find_revocation(reader, source, seqs)) for source in sources]


def _find_revocation(reader: Reader, source: Source, seqs: list[int]) -> Revocation | None:
    """Return the revocation of `source` that is in force after the revocations and reinstatements at `seqs`."""
    if source.revocation and source.revocation.seq <= reader.seq:
        return source.revocation
    last_seq = max(filter_event_seqs(reader.graph, seqs, [format_field_fragment("source", source.name)]), default=0)
    if not last_seq:
        return None
    event = deserialize_event(read_events(reader.graph, last_seq, last_seq)[0], max_changes=1)
    match event.changes[0]:
        case SourceRevoked(reason=reason, since=since):
            return Revocation(event.seq, event.at, event.actor.name, reason, since)
    return None
