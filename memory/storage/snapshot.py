"""A Snapshot that loads its records from a tenant's graph."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import batched
from typing import Any

import msgspec

from memory.domain.approvals.records import Approval
from memory.domain.facts.records import Fact
from memory.domain.leases.records import Subject
from memory.domain.records import SINGLETON_KEY, Head, Record, TextRef
from memory.domain.snapshot import RecordRef, Snapshot
from memory.domain.values import KEY_SEPARATOR, join_key
from memory.storage.engine import Graph, Parameters, ReadResult
from memory.storage.tables import get_table, hash_name

SEARCHES_PER_PAGE = 250
"""The page size of a query that searches an index for each value, and may find several rows."""

ROWS_PER_PAGE = 2000
"""Limits the duration of a query. A read holds its graph's lock, and a write that waits for it stalls the server."""


class GraphSnapshot(Snapshot):
    """`stored_head` and `inbox_stamp` are from the first read. The other ReadResult fields are from the latest.

    `overlaps_commit` becomes True once a query has run during a chunked commit. Records are still rewound, but a filter
    on a mutable property of a fact or belief may then match its value after that commit.
    """

    can_rewind = False

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.stored_head: Head | None = None
        self.clock = self.lock_ticket = self.instance_id = self.settings_stamp = self.inbox_stamp = 0
        self.overlaps_commit = False

    def load_records(self, refs: Collection[RecordRef]) -> None:
        for page_refs in batched(refs, ROWS_PER_PAGE, strict=False) if len(refs) > ROWS_PER_PAGE else [refs]:
            self._load_page(page_refs)

    def _load_page(self, refs: Collection[RecordRef]) -> None:
        keys: dict[type[Record], list[str]] = defaultdict(list)
        for record_type, key in refs:
            if record_type is not Head:
                keys[record_type].append(key)
        # A fixed order keeps the number of distinct queries, and so of cached plans, small.
        tables = sorted(map(get_table, keys), key=lambda table: table.label)
        results = self.read(
            [
                f"UNWIND ${t.label} AS key MATCH (n:{t.label} {{key: key}}) WITH {t.read_expression} AS doc"
                for t in tables
            ],
            {table.label: [table.get_node_key(key) for key in keys[table.record_type]] for table in tables},
            is_key_lookup=True,
        )
        for table, docs in zip(tables, results, strict=True):
            self.records.update(((table.record_type, key), None) for key in keys[table.record_type])
            for record in map(table.decode, docs):
                self.records[table.record_type, record.key] = record
        self.rewind_records(refs)

    def list_name_hashes(self, subject: str) -> list[str]:
        """Return the index key of each name of `subject`, including its aliases."""
        return [hash_name(name) for name in self.aliases.list_equivalent_names(subject)]

    def expand_index_keys(self, keys: Iterable[str]) -> list[str]:
        """Return the index keys for the slot or dispute `keys`, under every alias that their facts may have been
        written with.
        """
        aliases = self.aliases
        if not aliases.targets:
            return [hash_name(key) for key in keys]
        canonical_names, split_keys = set(aliases.targets.values()), (key.partition(KEY_SEPARATOR) for key in keys)
        return [
            hash_name(join_key(name, suffix))
            for subject, _, suffix in split_keys
            for name in (aliases.list_merged_names(subject) if subject in canonical_names else [subject])
        ]

    def load_texts(self, refs: Iterable[TextRef]) -> dict[TextRef, Any]:
        unique_refs = list(set(refs))
        if not unique_refs:
            return {}
        self.validate_query(may_miss_changes=True)
        query = "UNWIND $refs AS ref MATCH (e:Event {seq: ref[0]}) RETURN ref[0], ref[1], e.texts[ref[1]]"
        return {
            (seq, text_index): msgspec.json.decode(text)
            for seq, text_index, text in self.graph.query_rows(query, {"refs": unique_refs})
        }

    def cache_records[R: Record](self, record_type: type[R], docs: Sequence[str]) -> list[R]:
        """Decode and cache `docs`, and return this snapshot's version of each record."""
        decoded_records = {(record_type, record.key): record for record in map(get_table(record_type).decode, docs)}
        new_records: dict[RecordRef, Record] = {
            ref: record for ref, record in decoded_records.items() if ref not in self.records
        }
        self.records.update(new_records)
        self.rewind_records(new_records)
        return [record for ref in decoded_records if (record := self.records[ref])]

    def rewind_records(self, refs: Iterable[RecordRef]) -> None:
        """Hook for subclasses to adjust the newly loaded records `refs`."""

    @property
    def seq(self) -> int:
        return self.head.seq

    @property
    def now(self) -> int:
        return self.head.get_time(self.clock)

    def query_records[R: Record](self, record_type: type[R], match_clause: str, /, **parameters: object) -> list[R]:
        """Run `match_clause` with the Cypher `parameters`, and return the record of each node that it binds to `n`."""
        query = f"{match_clause} WITH {get_table(record_type).read_expression} AS doc"
        return self.cache_records(record_type, self.query_docs(query, **parameters))

    def query_docs(self, query: str, /, **parameters: object) -> list[str]:
        """Run `query` with the Cypher `parameters`, and return the `doc` of each row."""
        return self.read([query], parameters)[0]

    def query_docs_in_pages(self, query: str, values: Iterable[str], page_size: int, **parameters: object) -> list[str]:
        """Run `query` for each `page_size` of `values`, which it reads as `$values`, and return all the rows."""
        pages = batched(values, page_size, strict=False)
        return [doc for page in pages for doc in self.query_docs(query, values=page, **parameters)]

    def query_many_facts(self, match_clause: str, /, **parameters: object) -> list[Fact]:
        """Like `query_records`, but if there are many facts, read only their ids and then load them in pages."""
        query = f"{match_clause} WITH n LIMIT {ROWS_PER_PAGE} WITH {get_table(Fact).read_expression} AS doc"
        [docs] = self.read_bulk([query], parameters)
        facts = self.cache_records(Fact, docs)
        if len(docs) < ROWS_PER_PAGE:
            return facts
        return self.get_records(Fact, self.read_bulk([f"{match_clause} WITH n.key AS doc"], parameters)[0])

    def read(
        self, queries: Sequence[str] = (), parameters: Parameters | None = None, *, is_key_lookup: bool = False
    ) -> list[list[str]]:
        # A key lookup cannot miss a change, because every changed record is cached and so is not looked up.
        self.validate_query(may_miss_changes=bool(queries) and not is_key_lookup)
        result = self.graph.read(queries, parameters, can_rewind=self.can_rewind)
        self.overlaps_commit |= result.is_commit_pending
        self.clock, self.lock_ticket, self.instance_id = result.clock, result.lock_ticket, result.instance_id
        self.settings_stamp = result.settings_stamp
        if self.stored_head is None:
            self.stored_head = self.records[Head, SINGLETON_KEY] = result.head
            self.inbox_stamp = result.inbox_stamp
        self.validate_read(result)
        return result.docs_by_query

    def read_bulk(self, queries: Sequence[str], parameters: Parameters | None = None) -> list[list[str]]:
        """Like `read`, but join each query's rows on the server, which is twice as fast for many rows. No row may
        contain a newline.
        """
        results = self.read([rf"{query} WITH string.join(collect(doc), '\n') AS doc" for query in queries], parameters)
        return [lines.split("\n") if lines else [] for [lines] in results]

    def validate_query(self, *, may_miss_changes: bool) -> None:
        """Hook for subclasses to defer a query. `may_miss_changes` means that uncommitted changes could affect it."""

    def validate_read(self, result: ReadResult) -> None:
        """Hook for subclasses to raise if the head in `result` is not the one that they require."""


def sort_by_number[R: (Fact, Approval, Subject)](records: list[R]) -> list[R]:
    return sorted(records, key=lambda record: record.n)
