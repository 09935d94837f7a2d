"""Lists records in order of their number `n`, in chunks."""

from collections.abc import Iterator, Mapping, Sequence

from memory.domain.alerts.records import Alert
from memory.domain.approvals.records import Approval, DecisionIndexEntry
from memory.domain.facts.records import Belief, Fact, Receipt
from memory.domain.leases.records import Subject
from memory.domain.llm_jobs.records import ChatTurn, Observation
from memory.domain.reserved_names import KEYED_MEMORY_PREFIX, MEMORY_PREDICATE
from memory.domain.roster.records import OperatorEventIndex
from memory.domain.sources.records import Source
from memory.storage.engine import build_concat_expression
from memory.storage.probe_search import bisect_with_query
from memory.storage.snapshot import GraphSnapshot
from memory.storage.tables import PropertyValue, get_table, hash_name

type NumberedRecord = (
    Fact
    | Belief
    | Receipt
    | Approval
    | Alert
    | Subject
    | Source
    | DecisionIndexEntry
    | Observation
    | ChatTurn
    | OperatorEventIndex
)

MAX_ROWS_PER_QUERY = 5000
"""A query holds its graph's lock, and a write that waits for that lock stalls the whole server."""

IS_MEMORY = f"(n.predicate = '{MEMORY_PREDICATE}' OR n.predicate STARTS WITH '{KEYED_MEMORY_PREFIX}')"
_FACT_STATUS_COLUMNS = frozenset({"standing", "stale"})


class ListingQueries(GraphSnapshot):
    def scan_records[R: NumberedRecord](
        self,
        record_type: type[R],
        cursor: int,
        chunk_size: int,
        /,
        *,
        newest_first: bool = False,
        **filters: PropertyValue,
    ) -> Iterator[list[R]]:
        """Yield chunks of the records whose columns match `filters`, after number `cursor` (0 for the start).

        For beliefs, the filter `is_memory` selects or excludes memories. During a chunked commit, a filter on a
        fact's status also matches the facts that the commit has changed, so the caller must check the status.
        """
        table, filter_values = get_table(record_type), self._encode_filters(filters)
        conditions = [_build_condition(name, value) for name, value in filter_values.items()]
        has_status_filter = not _FACT_STATUS_COLUMNS.isdisjoint(filter_values)
        if any(column.indexed and filter_values.get(column.name) for column in table.columns):
            query = (
                f"MATCH (n:{table.label}) WHERE {' AND '.join(conditions)} WITH n LIMIT $chunk WITH "
                f"{table.read_expression} AS doc"
            )
            docs = self.query_docs(query, chunk=chunk_size, **filter_values)
            if len(docs) < chunk_size and not (has_status_filter and self.overlaps_commit):
                yield _sort_after_cursor(self.cache_records(record_type, docs), cursor, newest_first)
                return

        # FalkorDB sorts every match before it applies LIMIT, so scan a large result through a growing window of
        # numbers.
        def query_window(low: int, high: int) -> list[str]:
            is_relaxed = has_status_filter and self.overlaps_commit
            window_conditions = [
                f"({condition} OR n.changed > {self.seq})" if is_relaxed and name in _FACT_STATUS_COLUMNS else condition
                for name, condition in zip(filter_values, conditions, strict=True)
            ]
            window_query = (
                f"MATCH (n:{table.label}) WHERE {' AND '.join(['n.n > $low AND n.n < $high', *window_conditions])} "
                f"WITH n ORDER BY n.n {'DESC' if newest_first else ''} LIMIT $chunk "
                f"WITH {build_concat_expression('n.n', table.read_expression)} AS doc"
            )
            docs = self.query_docs(window_query, low=low, high=high, chunk=chunk_size, **filter_values)
            return query_window(low, high) if has_status_filter and self.overlaps_commit and not is_relaxed else docs

        end = self._get_last_number(record_type) + 1
        position, window_size = (min(cursor, end) or end) if newest_first else cursor, chunk_size * 4
        while True:
            low, high = (
                (max(0, position - window_size), position)
                if newest_first
                else (position, min(end, position + window_size))
            )
            rows = [row.split(" ", 1) for row in query_window(low, high)]
            yield self.cache_records(record_type, [doc for _, doc in rows])
            if len(rows) == chunk_size:
                position = int(rows[-1][0])
            elif low == 0 if newest_first else high == end:
                return
            else:
                position, window_size = low + 1 if newest_first else high - 1, window_size * 8

    def try_query_records[R: NumberedRecord](
        self, record_type: type[R], match_clause: str, /, **parameters: object
    ) -> list[R] | None:
        """Like `query_records`, but return None if MAX_ROWS_PER_QUERY or more nodes match."""
        read_expression = get_table(record_type).read_expression
        query = f"{match_clause} WITH n LIMIT {MAX_ROWS_PER_QUERY} WITH {read_expression} AS doc"
        docs = self.query_docs(query, **parameters)
        return self.cache_records(record_type, docs) if len(docs) < MAX_ROWS_PER_QUERY else None

    def query_in_windows[R: NumberedRecord](
        self, record_type: type[R], condition: str, after_number: int = 0, /, **parameters: object
    ) -> list[R]:
        """Return the records above `after_number` whose node `n` meets `condition`, a range of numbers at a time."""
        # The CASE keeps the planner from adding `condition` to the index scan, which would then read all its matches.
        match_clause = (
            f"MATCH (n:{get_table(record_type).label}) WHERE n.n > $low AND n.n <= $high "
            f"AND CASE WHEN {condition} THEN true ELSE false END"
        )
        return [
            record
            for low in range(after_number, self._get_last_number(record_type), MAX_ROWS_PER_QUERY)
            for record in self.query_records(
                record_type, match_clause, low=low, high=low + MAX_ROWS_PER_QUERY, **parameters
            )
        ]

    def load_by_node_keys[R: NumberedRecord](self, record_type: type[R], keys: Sequence[str]) -> list[R]:
        match_clause = f"UNWIND $keys AS key MATCH (n:{get_table(record_type).label} {{key: key}})"
        return self.query_records(record_type, match_clause, keys=keys)

    def _get_last_number(self, record_type: type) -> int:
        if record_type in (Receipt, OperatorEventIndex):
            return self.seq
        return self._find_last_fact_number() if record_type is Fact else self.head.item_count

    def _find_last_fact_number(self) -> int:
        """Return the number of the last fact that had arrived by the snapshot's seq, or 0."""
        if self.seq == self.head.seq:
            return self.head.fact_count
        query = "UNWIND $probes AS probe MATCH (n:Fact {n: probe}) RETURN probe, n.seq"
        return bisect_with_query(self.graph, query, self.seq, 0, (self.stored_head or self.head).fact_count + 1)

    def _encode_filters(self, filters: Mapping[str, PropertyValue]) -> dict[str, PropertyValue | list[str]]:
        """Convert `filters` to property values. A subject or target filter matches all of the subject's names."""
        filter_values: dict[str, PropertyValue | list[str]] = {
            name: value for name, value in filters.items() if value is not None
        }
        for name in filter_values.keys() & {"source", "writer", "session", "topic", "person"}:
            filter_values[name] = hash_name(str(filter_values[name]))
        for name in filter_values.keys() & {"subject", "target"}:
            names = self.list_name_hashes(str(filter_values[name]))
            filter_values[name] = names if len(names) > 1 else names[0]
        return filter_values


def _build_condition(name: str, value: object) -> str:
    if name == "is_memory":
        return IS_MEMORY if value else f"NOT {IS_MEMORY}"
    if value == 0:
        # An index can miss the value 0, and the addition keeps the planner from using it.
        return f"n.{name} + 0 = ${name}"
    return f"n.{name} {'IN' if isinstance(value, list) else '='} ${name}"


def _sort_after_cursor[R: NumberedRecord](records: list[R], cursor: int, newest_first: bool) -> list[R]:
    remaining = (record for record in records if _is_after_cursor(record.n, cursor, newest_first))
    return sorted(remaining, key=lambda record: record.n, reverse=newest_first)


def _is_after_cursor(n: int, cursor: int, newest_first: bool) -> bool:
    return not cursor or (n < cursor if newest_first else n > cursor)
