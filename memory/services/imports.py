"""Compare imported rows with stored facts, and write those that differ."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

from msgspec.structs import replace

from memory.domain.facts import imports
from memory.domain.facts.report_payload import Report, UndatedRank
from memory.services.caller import COORDINATORS, Caller
from memory.services.reports import estimate_cost
from memory.storage.batch import Command

WRITE_BATCH_SIZE = 250
COMPARISON_BATCH_SIZE = 2000


class RowChanges(NamedTuple):
    """The rows that a file adds as of seq `version`. `outranked` lists the claims that will not become beliefs."""

    source: str
    version: int
    rows: list[Report]
    outranked: list[str]


def compare_rows(caller: Caller, source: str, rows: Sequence[Report], *, overwrite: bool) -> RowChanges:
    reader = caller.create_reader()
    rank: UndatedRank = "above_belief" if overwrite else "below_dated"
    ranked_rows = (replace(row, undated_rank=rank) if row.observed_at is None else row for row in rows)
    chunks = batched(ranked_rows, COMPARISON_BATCH_SIZE, strict=False)
    changed_rows = [row for chunk in chunks for row in imports.remove_unchanged_claims(reader, source, chunk)]
    outranked = [
        f"{claim.predicate} of {row.subject}"
        for row in changed_rows
        for claim in imports.list_outranked_claims(reader, row)
    ]
    return RowChanges(source, reader.seq, changed_rows, outranked)


def write_rows(caller: Caller, file: str, changes: RowChanges) -> Iterator[tuple[int, int]]:
    """After each chunk, yield the count of rows processed and the count of rows added."""
    caller.require_role(COORDINATORS)
    if changes.rows:
        caller.commit(imports.start_import, changes.source, file)
    add_row = partial(imports.add_row, source=changes.source, version=changes.version)
    list_prefetch_keys = partial(imports.list_prefetch_refs, source=changes.source)
    processed_count = added_count = 0
    for chunk in batched(changes.rows, WRITE_BATCH_SIZE, strict=False):
        commands = [
            Command(
                caller.actor,
                partial(add_row, row=row),
                partial(list_prefetch_keys, row=row),
                estimate_cost(row),
                is_bulk=True,
            )
            for row in chunk
        ]
        caller.submit_commands(commands)
        processed_count += len(chunk)
        added_count += sum(command.future.result().value for command in commands)
        yield processed_count, added_count
