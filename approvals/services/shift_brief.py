"""Load the shift brief: open items, and changes since a baseline time."""

from typing import NamedTuple

from approvals.services.rows import InboxRow, build_rows
from memory.domain.events import Event
from memory.domain.facts.records import Belief
from memory.domain.roster.changes import ShiftTaken
from memory.services import audit, roster
from memory.services.beliefs import BeliefView, build_belief_views
from memory.services.board import Board
from memory.services.caller import Caller
from memory.services.inbox_entries import load_open_items
from memory.services.schemas import InputSchema, InputTime
from memory.services.temporal_queries import Known
from memory.storage.reader import Reader

SHIFT_MS = 12 * 3600 * 1000
MAX_LISTED_ITEMS = 100


class BriefQuery(InputSchema):
    since: InputTime | None = None


type BeliefComparison = tuple[Belief, BeliefView | None, BeliefView | None]


class ShiftBrief(NamedTuple):
    """`grave_beliefs`, `open_items` and `changes` hold at most `MAX_LISTED_ITEMS`. Their counts are not limited."""

    since: int
    last_shift_event: Event | None
    totals: list[tuple[str, int | None, int]]
    subject_count: int
    grave_beliefs: list[BeliefView]
    grave_count: int
    teams: list[roster.Team]
    open_items: list[InboxRow]
    open_item_count: int
    changes: list[BeliefComparison]
    change_count: int


def load_shift_brief(caller: Caller, query: BriefQuery) -> ShiftBrief:
    reader = caller.create_reader()
    shift_events = audit.list_operator_events(reader, "shift", None, 1)
    baseline_reader = _resolve_baseline(reader, caller.name, query.since).create_reader(caller)
    board, inbox_entries = Board(reader), load_open_items(reader).entries
    hazard_predicates = [name for name, rule in reader.policy.predicates.items() if rule.hazard]
    changed_beliefs, change_count = reader.list_latest_changed_beliefs(
        {*reader.policy.board_columns, *hazard_predicates}, baseline_reader.seq, MAX_LISTED_ITEMS
    )
    grave_beliefs = board.list_grave_beliefs()
    return ShiftBrief(
        since=baseline_reader.now,
        last_shift_event=shift_events[0] if shift_events else None,
        totals=list(board.iterate_column_totals()),
        subject_count=len(board.ranking.order),
        grave_beliefs=build_belief_views(reader, grave_beliefs[:MAX_LISTED_ITEMS]),
        grave_count=len(grave_beliefs),
        teams=roster.list_teams_to_watch(caller),
        open_items=build_rows(reader, inbox_entries[:MAX_LISTED_ITEMS]),
        open_item_count=len(inbox_entries),
        changes=_compare_beliefs(reader, baseline_reader, changed_beliefs),
        change_count=change_count,
    )


def _resolve_baseline(reader: Reader, user_name: str, since: int | None) -> Known:
    """Return the baseline: `since`, else the version at which `user_name` last took the shift, else `SHIFT_MS` ago."""
    if since is None:
        last_shift_change = next(
            (event.changes[0] for event in audit.list_operator_events(reader, "shift", user_name, 1)), None
        )
        if isinstance(last_shift_change, ShiftTaken):
            return Known(at_seq=last_shift_change.version)
        since = reader.now - SHIFT_MS
    return Known.model_construct(known_at=since)


def _compare_beliefs(
    current_reader: Reader, baseline_reader: Reader, changed_beliefs: list[Belief]
) -> list[BeliefComparison]:
    """Return each of `changed_beliefs` with its view at the baseline and its current view."""

    def load_views_by_key(reader: Reader) -> dict[str, BeliefView]:
        beliefs = reader.get_records(Belief, [belief.key for belief in changed_beliefs])
        views = {view.fact: view for view in build_belief_views(reader, beliefs)}
        return {belief.key: views[belief.fact] for belief in beliefs if belief.fact}

    before, after = load_views_by_key(baseline_reader), load_views_by_key(current_reader)
    return [(belief, before.get(belief.key), after.get(belief.key)) for belief in changed_beliefs]
