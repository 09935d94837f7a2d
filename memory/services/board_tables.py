"""Load the board for display, for export and for the map, each from one pinned reader."""

from typing import NamedTuple

from memory.domain.policy import Policy
from memory.services.beliefs import BeliefView
from memory.services.board import Board, BoardQuery, BoardRow, MapMarker, get_cell_beliefs
from memory.services.caller import Caller
from memory.services.temporal_queries import BitemporalQuery


class BoardTable(NamedTuple):
    """A range of the matching subjects. Each row is paired with its beliefs in each of `policy.board_columns`."""

    policy: Policy
    known_at: int
    rows: list[tuple[BoardRow, list[list[BeliefView]]]]
    match_count: int
    subject_count: int
    totals: list[tuple[str, int | None, int]]


class BoardExport(NamedTuple):
    policy: Policy
    known_at: int
    rows: list[BoardRow]
    markers: list[MapMarker]


def load_board_table(caller: Caller, query: BoardQuery, row_range: slice) -> BoardTable:
    board = Board(query.create_reader(caller), query.valid_at)
    subjects, columns = board.filter_subjects(query), board.policy.board_columns
    rows = [
        (row, [get_cell_beliefs(board, row, column) for column in columns])
        for row in board.iterate_rows(subjects[row_range])
    ]
    totals = list(board.iterate_column_totals())
    return BoardTable(board.policy, board.reader.now, rows, len(subjects), len(board.subjects), totals)


def load_board_export(caller: Caller, query: BoardQuery, *, with_markers: bool = False) -> BoardExport:
    """Load all the rows that match `query`, ignoring its `cursor` and `limit`."""
    board = Board(query.create_reader(caller), query.valid_at)
    rows = list(board.iterate_rows(board.filter_subjects(query)))
    return BoardExport(board.policy, board.reader.now, rows, list(board.iterate_map_markers()) if with_markers else [])


def list_map_markers(caller: Caller, as_of: BitemporalQuery) -> tuple[list[MapMarker], int]:
    """Return the markers and the number of subjects, including those without coordinates."""
    board = Board(as_of.create_reader(caller), as_of.valid_at)
    return list(board.iterate_map_markers()), len(board.subjects)
