"""Select subjects by their believed values, and by following believed links."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from memory.domain.errors import InvalidInputError
from memory.domain.facts.records import Fact
from memory.domain.leases.records import Subject
from memory.domain.names import Name
from memory.domain.policy import Policy
from memory.services.beliefs import BeliefView, build_views_from_leaders
from memory.services.believed_values import BelievedValues, filter_matches
from memory.services.caller import Caller
from memory.services.link_traversal import FollowStep, Path, follow_steps
from memory.services.log_cursors import FIRST_PAGE, LogCursor, format_cursor, parse_cursor
from memory.services.routes import route
from memory.services.schemas import MAX_PAGE_SIZE, InputValue, Page
from memory.services.temporal_queries import BitemporalQuery
from memory.storage.queries.values import ValueLookup
from memory.storage.reader import Reader

MAX_PATH_FACTS_PER_PAGE = 50_000

type _Matches = dict[str, list[Fact]]
"""For each subject that satisfies `where`, one fact for each condition."""


class SubjectGraphQuery(BitemporalQuery):
    start: Annotated[list[Name], Field(max_length=MAX_PAGE_SIZE)] | Name | None = None
    where: dict[Name, InputValue] = Field(
        default={}, max_length=20, description="Believed values. Filters the results or, with no `start`, selects it."
    )
    follow: list[FollowStep] = Field(default=[], max_length=20)
    limit: int = Field(default=MAX_PAGE_SIZE, ge=1, le=MAX_PAGE_SIZE)
    cursor: LogCursor = FIRST_PAGE

    @model_validator(mode="after")
    def _validate_selection(self) -> Self:
        if self.start is None and not self.where:
            raise ValueError("give `start` or `where`")
        return self


class SubjectMatch(BaseModel):
    subject: str
    is_subject: bool = Field(description="False for a text value that names no subject.")
    path: list[str] = Field(description="The ids of the facts that were followed, in order.")
    matched: list[str] = Field(description="The ids of the facts that satisfied `where`.")
    stale: bool = Field(description="A belief in `path` or `matched` is stale.")


class SubjectMatches(Page[SubjectMatch]):
    facts: list[BeliefView] = Field(description="Each fact that the items name, once.")
    seq: int


@route("POST /subjects/query", tag="knowledge", kind="read")
def query_subjects(caller: Caller, payload: SubjectGraphQuery) -> SubjectMatches:
    """Select subjects by believed values, and follow believed links. It changes nothing."""
    if payload.cursor == FIRST_PAGE:
        reader, offset = payload.create_reader(caller), 0
    else:
        seq, _, offset = parse_cursor(caller.create_reader(), payload.cursor)
        reader = Reader(caller.graph, seq, payload.known_at)
    values = BelievedValues(reader, payload.valid_at)
    # A predicate that the policy did not have at a past moment is no mistake. It matches nothing.
    if not reader.is_historical:
        _validate_predicates(reader.policy, payload)
    matches: _Matches = {}
    results = _iterate_results(values, payload, matches, chunk_size=offset + payload.limit + 1)
    paths, path_fact_count, next_cursor = list[Path](), 0, None
    for path in islice(results, offset, None):
        if len(paths) == payload.limit or path_fact_count + path.length > MAX_PATH_FACTS_PER_PAGE:
            next_cursor = format_cursor(reader, reader.seq, "o", offset + len(paths))
            break
        paths.append(path)
        path_fact_count += path.length
    return _build_page(reader, payload, paths, matches, next_cursor)


def _validate_predicates(policy: Policy, query: SubjectGraphQuery) -> None:
    errors = {
        f"follow.{index}.predicate": "the policy has no such predicate"
        for index, step in enumerate(query.follow)
        if not policy.get_predicate_policy(step.predicate)
    } | {
        f"where.{predicate}": "the policy has no such predicate, or no such value of it"
        for predicate, value in query.where.items()
        if policy.get_value_key(predicate, value.data) is None
    }
    if errors:
        raise InvalidInputError(errors)


def _iterate_results(
    values: BelievedValues, query: SubjectGraphQuery, matches: _Matches, chunk_size: int
) -> Iterator[Path]:
    """Yield the results in order, and add the facts that satisfied `where` to `matches`."""
    reader = values.reader
    lookups = [values.build_lookup(predicate, value.data) for predicate, value in query.where.items()]
    if query.start is None:
        start_names = values.find_candidate_subjects(lookups)
        if query.follow:
            matches |= _match_subjects(values, list(start_names), lookups)
            yield from follow_steps(values, matches, query.follow)
            return
    else:
        start_names = set(
            map(reader.aliases.resolve_name, [query.start] if isinstance(query.start, str) else query.start)
        )
        if not query.follow:
            start_names = _filter_listed_subjects(reader, list(start_names))
    paths = follow_steps(values, start_names, query.follow)
    # Check `where` only as far as the page needs.
    while paths:
        chunk, paths = paths[:chunk_size], paths[chunk_size:]
        matches |= _match_subjects(values, [path.name for path in chunk], lookups)
        yield from (path for path in chunk if path.name in matches)
        chunk_size = min(2 * chunk_size, MAX_PAGE_SIZE)


def _match_subjects(values: BelievedValues, names: Sequence[str], lookups: Sequence[ValueLookup]) -> _Matches:
    matches: _Matches = {name: [] for name in names}
    for lookup in lookups:
        matching_values = filter_matches(values.list_by_subject(matches, lookup.predicate), lookup)
        matches = {value.subject: [*matches[value.subject], value.fact] for value in matching_values}
    return matches


def _filter_listed_subjects(reader: Reader, names: Sequence[str]) -> set[str]:
    return {subject.name for subject in reader.get_records(Subject, names) if subject.is_listed_at(reader.seq)}


def _build_page(
    reader: Reader,
    query: SubjectGraphQuery,
    paths: Sequence[Path],
    matches: Mapping[str, list[Fact]],
    next_cursor: str | None,
) -> SubjectMatches:
    rows = []
    for path in paths:
        start_name, links = path.unwind()
        rows.append((path.name, links, matches[start_name if query.start is None else path.name]))
    facts = {fact.id: fact for _, links, matched_facts in rows for fact in (*matched_facts, *links)}
    views = build_views_from_leaders(reader, list(facts.values()), query.valid_at)
    stale_ids = {view.fact for view in views if view.stale}
    subject_names = _filter_listed_subjects(reader, [path.name for path in paths])
    items = [
        SubjectMatch(
            subject=name,
            is_subject=name in subject_names,
            path=[fact.id for fact in links],
            matched=[fact.id for fact in matched_facts],
            stale=any(fact.id in stale_ids for fact in (*links, *matched_facts)),
        )
        for name, links, matched_facts in rows
    ]
    return SubjectMatches(items=items, next=next_cursor, facts=views, seq=reader.seq)
