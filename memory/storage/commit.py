"""Builds and runs the statement that commits a batch: its guard, its events and the changed records.

A write blocks the whole server while it runs. So a large commit saves its record updates as chunks: statements that are
stored in the head's `steps` property and then applied one at a time, with other queries in between.

The first chunks hold the updates that a `Reader` can rewind. While they are applied, readers are pinned to the head
from before the commit, which is in the `previous` property. The next chunk clears that property, which publishes the
commit, and holds all other records. Only if those need several chunks do readers wait.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import batched, groupby
from secrets import randbits

from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval
from memory.domain.errors import UnavailableError
from memory.domain.facts.records import Belief, BeliefHistory, Fact, StalenessArchive
from memory.domain.merges.records import Aliases
from memory.domain.records import SINGLETON_KEY, Head, PolicyRecord, Record
from memory.storage import connection, staging, write_lock
from memory.storage.engine import MATCH_HEAD, Graph, Parameters, encode_chunk, rewrite_aof_on_error
from memory.storage.event_log import StoredEvent, confirm_event
from memory.storage.search_index import SearchTextBuilder
from memory.storage.statement_builder import Section, build_record_sections
from memory.storage.tables import TABLES, to_json

MAX_ROWS_PER_STATEMENT = 10_000
ROWS_PER_CHUNK = 500
FACT_UPDATES_PER_CHUNK = 400
"""Updating a fact costs the most, because FalkorDB indexes all of its properties and words again."""

_MATCH_EXPECTED_HEAD = (
    f"{MATCH_HEAD} WHERE h.hash = $expected AND h.steps_left = 0 AND {write_lock.NOT_EXCLUSIVELY_LOCKED}"
)
_ADVANCE_HEAD = f"SET h.hash = $hash, h.doc = $head, {write_lock.RELEASE_LOCK}"
_CHUNK_GUARD = f"{MATCH_HEAD} WHERE h.hash = $hash AND h.steps_left = $left SET h.steps_left = $left - 1"
# Properties of the head that get a new random value when a record of these types changes, to invalidate caches.
_RECORD_TYPES_BY_STAMP = {"settings_stamp": {PolicyRecord, Aliases}, "inbox_stamp": {Approval, Alert}}
_HISTORY_TYPES = (BeliefHistory, StalenessArchive)
_REWINDABLE_TYPES = (Fact, Belief)
_APPEND_EVENT = "CREATE (:Event {{seq: r[0], hash: r[1], body: {body}, texts: r[3], salts: r[4], at: r[5]}})"
# "not" and "a" matter in notes and names. An empty list does not disable stop words, so this has a dummy word.
NO_STOP_WORDS = f"['{'0' * 50}']"


def create_graph(graph: Graph) -> None:
    """Create the indexes and the head of a graph with an empty log."""
    _create_indexes(graph, ())
    # Replication and the append-only file are ordered, so confirming this write confirms the indexes too.
    graph.write(
        "CREATE (:Head {key: $key, hash: '', doc: $doc, turn: 0, turn_until: 0, made: $made, "
        "settings_stamp: 0, steps_left: 0})",
        {"key": SINGLETON_KEY, "doc": to_json(Head()), "made": randbits(52)},
    )


def create_missing_indexes(graph: Graph) -> None:
    """Index the labels that were added to the schema after `graph` was created."""
    with connection.use_graph_client(graph.name) as client:
        indexed_labels = {label for label, *_ in client.list_indices().result_set}
    _create_indexes(graph, indexed_labels)


def _create_indexes(graph: Graph, indexed_labels: Collection[str]) -> None:
    columns = {table.label: [c.name for c in table.columns if c.indexed] for table in TABLES.values()}
    searchable_labels = {table.label for table in TABLES.values() if table.build_search_text}
    with rewrite_aof_on_error(), connection.use_graph_client(graph.name) as client:
        for label, property_names in (columns | {"Head": ["key"], "Event": ["seq"]}).items():
            if label not in indexed_labels:
                client.create_node_range_index(label, *property_names)
                if label in searchable_labels:
                    # `create_node_fulltext_index` takes no options.
                    options = f"{{stopwords: {NO_STOP_WORDS}}}"
                    client.query(f"CREATE FULLTEXT INDEX FOR (n:{label}) ON (n.words) OPTIONS {options}")


def commit_batch(
    graph: Graph,
    expected_head: Head,
    head: Head,
    events: Sequence[StoredEvent],
    changed: Collection[tuple[Record | None, Record]],
    ticket: int = 0,
    while_waiting: Callable[[], None] | None = None,
) -> bool:
    """Write `events` and `changed` if the log still ends at `expected_head`, and return whether they were committed.

    `changed` holds (old, new) pairs of records. `while_waiting` is called between sending the statement and reading the
    reply.
    """
    search_text_builder = SearchTextBuilder(
        {event.seq: event.texts for event in events}, (new_record for _, new_record in changed)
    )
    sections = build_record_sections(changed, search_text_builder)
    guard_parameters: dict[str, object] = {
        "expected": expected_head.hash,
        "hash": head.hash,
        "head": to_json(head),
        "ticket": ticket,
    }
    changed_types = {type(new_record) for _, new_record in changed}
    stamps = [stamp for stamp, record_types in _RECORD_TYPES_BY_STAMP.items() if changed_types & record_types]
    stamp_assignments = "".join(f", h.{stamp} = $stamp" for stamp in stamps)

    def write_statement(guard: str, parameters: Parameters, sections: list[Section]) -> bool:
        statement, parameters = _build_statement(guard, {**guard_parameters, **parameters}, sections)
        try:
            return bool(graph.write(statement, parameters, while_waiting))
        except UnavailableError:
            # The first attempt may have been applied, or may still be. The guard lets at most one of the two succeed.
            return bool(graph.write(statement, parameters)) or confirm_event(graph, head.seq, head.hash)

    if not _needs_chunks(sections):
        guard = f"{_MATCH_EXPECTED_HEAD} {_ADVANCE_HEAD}{stamp_assignments}"
        event_section = Section(_APPEND_EVENT.format(body="r[2]"), events)
        return write_statement(guard, {"stamp": randbits(52)}, [event_section, *sections])

    staging_area, chunks = staging.StagingArea(graph), _build_chunks(head, sections, stamp_assignments)
    if sum(map(len, chunks)) > staging.CHARACTERS_PER_PAGE:
        chunks = list(map(staging_area.add_text, chunks))
    event_sections = _build_event_sections(events, staging_area)
    guard = (
        f"{_MATCH_EXPECTED_HEAD} AND {staging_area.guard_condition} {_ADVANCE_HEAD}, "
        "h.previous = $previous, h.steps = $steps, h.steps_left = size($steps)"
    )
    is_committed = staging_area.upload_pages(expected_head.hash) and write_statement(
        guard, {"previous": to_json(expected_head), "steps": chunks}, event_sections
    )
    if is_committed:
        # If this fails, the next commit or background job applies the remaining chunks. Readers cannot see the batch
        # until then, so it must not be acknowledged.
        graph.apply_pending_chunks()
    staging_area.clear_pages()
    return is_committed and confirm_event(graph, head.seq, head.hash)


def _build_event_sections(events: Sequence[StoredEvent], staging_area: staging.StagingArea) -> list[Section]:
    """Return the sections that create `events` in order, and add their long bodies to `staging_area`."""
    sections: list[Section] = []
    for is_long, group in groupby(events, lambda event: len(event.body) > staging.CHARACTERS_PER_PAGE):
        if is_long:
            sections += (
                Section(_APPEND_EVENT.format(body=staging_area.add_long_text(event.body)), [event._replace(body="")])
                for event in group
            )
        else:
            sections.append(Section(_APPEND_EVENT.format(body="r[2]"), list(group)))
    return sections


def _needs_chunks(sections: list[Section]) -> bool:
    return _count_rows(sections) > MAX_ROWS_PER_STATEMENT or any(
        section.updated_type is Fact and len(section.rows) > FACT_UPDATES_PER_CHUNK for section in sections
    )


def _count_rows(sections: list[Section]) -> int:
    return sum(len(section.rows) for section in sections)


def _build_chunks(head: Head, sections: list[Section], stamp_assignments: str) -> list[str]:
    # Rewinding an updated fact or belief can need the history records of the same commit, so create those first.
    history_sections = [section for section in sections if section.created_type in _HISTORY_TYPES]
    update_sections = [section for section in sections if section.updated_type in _REWINDABLE_TYPES]
    other_sections = [
        section
        for section in sections
        if section.created_type not in _HISTORY_TYPES and section.updated_type not in _REWINDABLE_TYPES
    ]
    groups = _split_sections(history_sections + update_sections)
    publishing_index = len(groups)
    groups += (
        _split_sections(other_sections) if _count_rows(other_sections) > MAX_ROWS_PER_STATEMENT else [other_sections]
    )
    chunks, stamp = [], randbits(52)
    for index, group in enumerate(groups):
        guard, remaining_count = _CHUNK_GUARD, len(groups) - index
        if index == publishing_index:
            guard += f", h.previous = 'null'{stamp_assignments}"
        if remaining_count == 1:
            guard += ", h.steps = []"
        guard_parameters = {"hash": head.hash, "left": remaining_count, "stamp": stamp}
        chunks.append(encode_chunk(*_build_statement(guard, guard_parameters, group)))
    return chunks


def _split_sections(sections: list[Section]) -> list[list[Section]]:
    """Return the contents of the chunks for `sections`: a part of one section each."""
    return [
        [section._replace(rows=rows)]
        for section in sections
        for rows in batched(
            section.rows, FACT_UPDATES_PER_CHUNK if section.updated_type is Fact else ROWS_PER_CHUNK, strict=False
        )
    ]


def _build_statement(guard: str, guard_parameters: Parameters, sections: list[Section]) -> tuple[str, Parameters]:
    calls = (f"CALL {{ WITH h UNWIND $s{index} AS r {section.clause} }}" for index, section in enumerate(sections))
    row_parameters = {f"s{index}": section.rows for index, section in enumerate(sections)}
    return f"{guard} WITH h {' '.join(calls)} RETURN 1", {**guard_parameters, **row_parameters}
