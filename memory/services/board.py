"""The board: subjects in priority order, each with its leases and beliefs."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, takewhile
from math import inf
from operator import attrgetter
from typing import Literal, NamedTuple

from memory.domain.facts.records import Belief
from memory.domain.leases.records import LeaseHistory, Subject, Welfare
from memory.domain.policy import is_wildcard_pattern
from memory.services.beliefs import BeliefView, build_belief_views, rewind_beliefs
from memory.services.board_ranking import BoardRanking, get_ranking, list_summed_columns, load_numeric_values
from memory.services.caller import Caller
from memory.services.inbox_entries import load_open_items
from memory.services.leases import LeaseView, list_live_leases
from memory.services.name_matching import contains_text
from memory.services.schemas import MAX_PAGE_SIZE, Paging, SearchText, take_page
from memory.services.temporal_queries import BitemporalQuery
from memory.storage.reader import Reader


class BoardQuery(BitemporalQuery, Paging):
    q: SearchText = ""
    show: Literal["all", "free", "held", "finished"] = "all"


class HistoricalLead(NamedTuple):
    """A lead's lease, reconstructed from its history. `last_contact` is known only if the lease was overdue."""

    holder: str
    welfare: Welfare
    last_contact: int | None
    role: str = "lead"
    acknowledged: bool = True
    rest_until: None = None


type BoardLease = LeaseView | HistoricalLead


@dataclass(frozen=True)
class BoardRow:
    subject: str
    aliases: list[str]
    leases: Sequence[BoardLease]
    beliefs: dict[str, list[BeliefView]]
    unbelieved_alert_id: str | None = None

    @property
    def lead(self) -> BoardLease | None:
        return _find_lead(self.leases)

    @property
    def updated_at(self) -> int | None:
        return max((belief.effective_at for values in self.beliefs.values() for belief in values), default=None)


type SubjectState = Literal["grave", "finished", "free", "held"]


class MapMarker(NamedTuple):
    """A subject's position and state on the map."""

    subject: str
    lat: float
    lon: float
    state: SubjectState
    holder: str | None
    welfare: Welfare | None


class Board:
    """Ranks all subjects, but loads full beliefs only for the requested rows."""

    def __init__(self, reader: Reader, valid_at: int | None = None) -> None:
        self.reader, self.valid_at, self.policy = reader, valid_at, reader.policy

    @cached_property
    def leases(self) -> dict[str, Sequence[BoardLease]]:
        reader = self.reader
        if self.valid_at is not None and self.valid_at < reader.now:
            reader = Reader(reader.graph.name, reader.find_seq(self.valid_at), self.valid_at)
        if reader.is_historical:
            return {
                lease_history.subject: [_build_historical_lead(lease_history, reader.seq)]
                for lease_history in reader.list_active_lease_histories()
            }
        return {subject.name: list_live_leases(reader, subject) for subject in reader.list_leased_subjects()}

    @cached_property
    def ranking(self) -> BoardRanking:
        return get_ranking(self.reader, self.valid_at)

    @cached_property
    def unbelieved_alert_ids(self) -> dict[str, str]:
        """The open `grave_unbelieved` alert of each subject. Alerts have no history, so a past board has none."""
        if self.reader.is_historical or self.valid_at is not None:
            return {}
        return {
            self.reader.aliases.resolve_name(item.subject or ""): item.id
            for entry in load_open_items(self.reader).entries
            if entry.is_urgent and not entry.is_silent
            for item in entry.items
            if item.kind == "grave_unbelieved"
        }

    @cached_property
    def subjects(self) -> list[str]:
        """Subject names in board order: grave first, then those with a grave report or a silent team, finished last.

        Ties are ordered by the policy's `priority`.
        """
        order, sort_keys = list(self.ranking.order), self.ranking.by_subject
        red_subjects = (name for name, leases in self.leases.items() if any(lease.welfare == "red" for lease in leases))
        reported_subjects = self.unbelieved_alert_ids
        raised_keys = sorted(
            (sort_keys[name] for name in {*red_subjects, *reported_subjects} if name in sort_keys),
            key=lambda sort_key: (sort_key.subject not in reported_subjects, sort_key),
        )
        for sort_key in raised_keys:
            del order[bisect_left(order, sort_key)]
        first_calm_index = bisect_left(order, True, key=attrgetter("is_calm"))
        order[first_calm_index:first_calm_index] = (sort_key for sort_key in raised_keys if sort_key.is_calm)
        order[:0] = (sort_key for sort_key in raised_keys if not sort_key.is_calm)
        return list(map(attrgetter("subject"), order))

    def list_grave_beliefs(self) -> list[Belief]:
        names = [sort_key.subject for sort_key in takewhile(lambda sort_key: not sort_key.is_calm, self.ranking.order)]
        beliefs = self.reader.list_beliefs_by_subject(names)
        return [
            belief
            for belief in beliefs
            if belief.value and self.policy.is_critical_value(belief.predicate, belief.value)
        ]

    def filter_subjects(self, query: BoardQuery) -> list[str]:
        names, search_text = self.subjects, query.q.strip().casefold()
        if query.show != "all":
            names = [name for name in names if self._get_work_state(name) == query.show]
        if search_text:
            aliases = self.reader.aliases
            indirect_matches = {
                aliases.resolve_name(alias) for alias in aliases.targets if contains_text(alias, search_text)
            }
            indirect_matches |= {
                name
                for name, leases in self.leases.items()
                if any(contains_text(lease.holder, search_text) for lease in leases)
            }
            names = [name for name in names if name in indirect_matches or contains_text(name, search_text)]
        return names

    def iterate_rows(self, subjects: Sequence[str]) -> Iterator[BoardRow]:
        for batch in batched(subjects, MAX_PAGE_SIZE, strict=False):
            beliefs: dict[str, dict[str, list[BeliefView]]] = {name: defaultdict(list) for name in batch}
            for belief in build_belief_views(self.reader, self.reader.list_beliefs_by_subject(batch), self.valid_at):
                beliefs[belief.subject][belief.predicate].append(belief)
            for name in batch:
                yield BoardRow(
                    name,
                    self.reader.aliases.list_equivalent_names(name)[1:],
                    self.leases.get(name, []),
                    dict(beliefs[name]),
                    self.unbelieved_alert_ids.get(name),
                )

    def iterate_map_markers(self) -> Iterator[MapMarker]:
        """Yield a marker per subject with valid coordinates, highest priority last so that it is drawn on top."""
        coordinate_beliefs = rewind_beliefs(
            self.reader, self.reader.list_beliefs_by_predicate(["lat", "lon"]), self.valid_at
        )
        numbers_by_key = load_numeric_values(self.reader, coordinate_beliefs)
        degrees = {
            (belief.subject, belief.predicate): numbers_by_key.get(belief.value or "", inf)
            for belief in coordinate_beliefs
        }
        for name in reversed(self.subjects):
            lat, lon = degrees.get((name, "lat"), inf), degrees.get((name, "lon"), inf)
            if abs(lat) <= 90 and abs(lon) <= 180:
                lead, state = _find_lead(self.leases.get(name, ())), self._get_work_state(name)
                is_calm = self.ranking.by_subject[name].is_calm and name not in self.unbelieved_alert_ids
                marker_state: SubjectState = state if is_calm else "grave"
                yield MapMarker(
                    name, lat, lon, marker_state, lead.holder if lead else None, lead.welfare if lead else None
                )

    def iterate_column_totals(self) -> Iterator[tuple[str, int | None, int]]:
        """Yield (column, sum, count of subjects with no value) per integer column. The sum is None if none has one."""
        ranking = self.ranking
        for name in list_summed_columns(self.policy):
            yield (
                name,
                ranking.sums[name] if ranking.known_counts[name] else None,
                len(ranking.order) - ranking.known_counts[name],
            )

    def _get_work_state(self, name: str) -> SubjectState:
        if name in self.leases and _find_lead(self.leases[name]):
            return "held"
        return "finished" if self.ranking.by_subject[name].is_finished else "free"


def _find_lead(leases: Sequence[BoardLease]) -> BoardLease | None:
    return next((lease for lease in leases if lease.role == "lead"), None)


def list_rows_in_creation_order(caller: Caller, query: Paging) -> tuple[list[BoardRow], str | None]:
    """Return a page of rows and the next cursor. Unlike the ranking, creation order is stable across pages."""
    reader = caller.create_reader()
    chunks = reader.scan_records(Subject, query.cursor, query.limit + 1)
    visible_subjects = (subject for chunk in chunks for subject in chunk if reader.is_subject_listed(subject))
    subjects, cursor = take_page(((subject.n, subject.name) for subject in visible_subjects), query.limit)
    return list(Board(reader).iterate_rows(subjects)), cursor


def get_cell_beliefs(board: Board, row: BoardRow, column: str) -> list[BeliefView]:
    """Return the beliefs in `column` of `row`. For a predicate family, return only those with a grave value."""
    if not is_wildcard_pattern(column):
        return row.beliefs.get(column, [])
    return [
        belief
        for values in row.beliefs.values()
        for belief in values
        if belief.grave and board.policy.find_wildcard_pattern(belief.predicate) == column
    ]


def _build_historical_lead(lease_history: LeaseHistory, seq: int) -> HistoricalLead:
    welfare_changes = [
        (welfare, last_contact) for since, welfare, last_contact in lease_history.welfare_changes if since <= seq
    ]
    return (
        HistoricalLead(lease_history.holder, *welfare_changes[-1])
        if welfare_changes and welfare_changes[-1][0] != "green"
        else HistoricalLead(lease_history.holder, "green", None)
    )
