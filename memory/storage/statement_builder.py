"""Builds the Cypher clauses that store changed records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import eq
from typing import Any, NamedTuple

from memory.domain.records import Record
from memory.storage.search_index import SearchTextBuilder
from memory.storage.tables import TABLES, AnchorEdge, Edge, PropertyValue, Table


class Section(NamedTuple):
    """A Cypher clause, the rows that it runs for, and the type of record that it writes. Each row is bound to `r`."""

    clause: str
    rows: Sequence[Any]
    created_type: type[Record] | None = None
    updated_type: type[Record] | None = None


def build_record_sections(
    changed: Iterable[tuple[Record | None, Record]], search_text_builder: SearchTextBuilder
) -> list[Section]:
    created: dict[type[Record], list[Record]] = defaultdict(list)
    updated: dict[type[Record], list[tuple[Record, Record]]] = defaultdict(list)
    for old_record, new_record in changed:
        if old_record is None:
            created[type(new_record)].append(new_record)
        elif old_record != new_record:
            updated[type(new_record)].append((old_record, new_record))
    node_sections: list[Section] = []
    edge_sections: list[Section] = []
    for record_type, table in TABLES.items():
        if records := created.get(record_type):
            node_sections.append(_build_create_section(table, records, search_text_builder))
            for edge in table.edges:
                if endpoints := [pair for record in records for pair in edge.get_endpoints(record)]:
                    edge_sections.append(Section(_build_edge_clause(edge), endpoints))
        if pairs := updated.get(record_type):
            node_sections += _build_update_sections(table, *zip(*pairs, strict=True))
    return node_sections + edge_sections


def _build_create_section(table: Table[Any], records: Sequence[Any], search_text_builder: SearchTextBuilder) -> Section:
    columns = {column.name: list(map(column.get_value, records)) for column in table.columns}
    if table.build_search_text:
        columns["words"] = [table.build_search_text(search_text_builder, record) for record in records]
    # FalkorDB copies the whole plan for each execution, so omit the columns that are null in every row.
    non_null_columns = {name: values for name, values in columns.items() if values.count(None) < len(values)}
    clause = _build_create_clause(table.label, table.anchors, tuple(non_null_columns))
    return Section(clause, list(zip(*non_null_columns.values(), strict=True)), created_type=table.record_type)


@cache
def _build_create_clause(
    label: str, anchors: tuple[AnchorEdge, AnchorEdge] | None, property_names: tuple[str, ...]
) -> str:
    node = f"(:{label} {{{', '.join(f'{name}: r[{index}]' for index, name in enumerate(property_names))}}})"
    if not anchors:
        return f"CREATE {node}"
    start, end = (
        f"{TABLES[anchor.other_type].label} {{key: r[{property_names.index(anchor.column)}]}}" for anchor in anchors
    )
    path = f"(a)-[:{anchors[0].name}]->{node}-[:{anchors[1].name}]->(b)"
    return f"MATCH (a:{start}) WITH a, r MATCH (b:{end}) CREATE {path}"


def _build_update_sections(
    table: Table[Any], old_records: Sequence[Record], new_records: Sequence[Record]
) -> Iterator[Section]:
    """Yield the sections that update `old_records` to `new_records`, with a separate clause to remove each property.

    When one SET removes a property and sets another, FalkorDB 4.16 can change or remove the wrong one. The removals
    come last, so that during a chunked commit a fact's `changed` property is updated no later than any other.
    """
    match_clause = f"MATCH (n:{table.label} {{key: r[0]}})"
    keys = [table.get_node_key(record.key) for record in new_records]
    columns: list[Sequence[PropertyValue]] = [keys]
    assignments, removals = [], []
    for column in table.mutable_columns:
        values, target = list(map(column.get_value, new_records)), f"n.{column.name}"
        if column is not table.doc:
            if all(map(eq, values, map(column.get_value, old_records), strict=False)):
                continue
            if cleared_rows := [
                [key]
                for key, old_record, new_value in zip(keys, old_records, values, strict=True)
                if new_value is None and column.get_value(old_record) is not None
            ]:
                clause = f"{match_clause} SET {target} = NULL"
                removals.append(Section(clause, cleared_rows, updated_type=table.record_type))
        if (null_count := values.count(None)) < len(values):
            value = f"r[{len(columns)}]"
            assignments.append(f"{target} = coalesce({value}, {target})" if null_count else f"{target} = {value}")
            columns.append(values)
    clause = f"{match_clause} SET {', '.join(assignments)}"
    yield Section(clause, list(zip(*columns, strict=True)), updated_type=table.record_type)
    yield from removals


def _build_edge_clause(edge: Edge[Any]) -> str:
    start, end = TABLES[edge.start].label, TABLES[edge.end].label
    return f"MATCH (a:{start} {{key: r[0]}}) WITH a, r MATCH (b:{end} {{key: r[1]}}) CREATE (a)-[:{edge.name}]->(b)"
