"""Read everything known about one subject in a single call."""

import heapq
from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from pydantic import BaseModel, Field

from memory.domain.errors import NotFoundError
from memory.domain.facts.records import Belief, Fact
from memory.domain.leases.records import LeaseHistory, Subject
from memory.domain.names import Name
from memory.services.alerts import AlertQuery, AlertView, list_alerts
from memory.services.approvals import ApprovalQuery, ApprovalView, list_approvals
from memory.services.beliefs import BeliefView, build_views_from_leaders, list_leading_facts
from memory.services.caller import Caller
from memory.services.facts import FactQuery, FactView, build_fact_views, iterate_matching_facts
from memory.services.handovers import HandoverQuery, HandoverView, list_handovers
from memory.services.lease_history_views import TenureView, build_lease_history_views, iterate_past_leads
from memory.services.leases import LeaseView, list_live_leases
from memory.services.notes import NoteQuery, ReportView, TransitQuery, list_in_transit, read_notes
from memory.services.routes import route
from memory.services.schemas import MAX_PAGE_SIZE, Page, take_page
from memory.services.temporal_queries import BitemporalQuery
from memory.storage.reader import Reader

MAX_RECENT_ITEMS = 50


class DossierQuery(BitemporalQuery):
    subject: Name


class Dossier(BaseModel):
    """Everything known about a subject. Pass a page's `next` as the cursor of the list call of the same name."""

    subject: str
    aliases: list[str] = Field(description="The other names that have been merged into it.")
    seq: int
    beliefs: Page[BeliefView] = Field(description="Except memories.")
    memories: Page[BeliefView] = Field(description="The latest. `GET /beliefs` lists them all, oldest first.")
    facts: Page[FactView] = Field(description="Newest first, as are `notes` and `tenures`.")
    notes: Page[ReportView]
    linked_from: list[FactView] = Field(
        description=f"The latest {MAX_RECENT_ITEMS} believed links from other subjects."
    )
    tenures: list[TenureView] = Field(description=f"The latest {MAX_RECENT_ITEMS} leads.")
    in_transit: Page[ReportView] | None = Field(description="Only for a past moment.")
    leases: list[LeaseView] | None = Field(description="Only for the present, as are the three below.")
    handovers: list[HandoverView] | None
    approvals: Page[ApprovalView] | None
    alerts: Page[AlertView] | None


@route("GET /dossier", tag="knowledge")
def get_dossier(caller: Caller, query: DossierQuery) -> Dossier:
    """Get everything that is known about one subject."""
    reader = query.create_reader(caller)
    name = reader.aliases.resolve_name(query.subject)
    subject = reader.get_record(Subject, name)
    if subject is None:
        raise NotFoundError("subject")
    leaders, beliefs_cursor = take_page(iterate_belief_leaders(reader, name, query.valid_at), MAX_PAGE_SIZE)
    memory_leaders, memories_cursor = take_page(iterate_memory_leaders(reader, name, query.valid_at), MAX_RECENT_ITEMS)
    history = iterate_matching_facts(reader, FactQuery(subject=name, limit=MAX_RECENT_ITEMS, newest_first=True))
    facts, facts_cursor = take_page(((fact.n, fact) for fact in history), MAX_RECENT_ITEMS)
    is_past = reader.is_historical
    transit_query = TransitQuery(subject=name, limit=MAX_RECENT_ITEMS).model_copy(
        update=query.model_dump(include={"at_seq", "known_at"})
    )
    return Dossier(
        subject=name,
        aliases=reader.aliases.list_equivalent_names(name)[1:],
        seq=reader.seq,
        beliefs=Page(items=build_views_from_leaders(reader, leaders, query.valid_at), next=beliefs_cursor),
        memories=Page(
            items=build_views_from_leaders(reader, memory_leaders, query.valid_at), next=memories_cursor and "0"
        ),
        facts=Page(items=build_fact_views(reader, facts), next=facts_cursor),
        notes=read_notes(reader, NoteQuery(subject=name, limit=MAX_RECENT_ITEMS, newest_first=True)),
        linked_from=build_fact_views(reader, list_incoming_links(reader, name)),
        tenures=build_lease_history_views(reader, list(islice(iterate_leads(reader, name), MAX_RECENT_ITEMS))),
        in_transit=list_in_transit(caller, transit_query) if is_past else None,
        leases=None if is_past else list_live_leases(reader, subject),
        handovers=None if is_past else list_handovers(caller, HandoverQuery(subject=name)).items,
        approvals=None if is_past else list_approvals(caller, ApprovalQuery(subject=name, status="pending")),
        alerts=None if is_past else list_alerts(caller, AlertQuery(subject=name)),
    )


def iterate_belief_leaders(reader: Reader, name: str, valid_at: int | None) -> Iterator[tuple[int, Fact]]:
    """Yield (belief number, leading fact) for each belief about the subject `name`."""
    for chunk in reader.scan_records(Belief, 0, MAX_PAGE_SIZE + 1, subject=name, is_memory=False):
        yield from list_leading_facts(reader, chunk, valid_at)


def iterate_memory_leaders(reader: Reader, name: str, valid_at: int | None) -> Iterator[tuple[int, Fact]]:
    """Like `iterate_belief_leaders`, for the subject's memories, newest first."""
    for chunk in reader.scan_records(Belief, 0, MAX_RECENT_ITEMS + 1, newest_first=True, subject=name, is_memory=True):
        yield from list_leading_facts(reader, chunk, valid_at)


def iterate_leads(reader: Reader, name: str) -> Iterator[LeaseHistory]:
    """Yield the lead leases granted under any name of the subject `name`, newest first."""
    histories = (iterate_past_leads(reader, alias) for alias in reader.aliases.list_equivalent_names(name))
    return heapq.merge(*histories, key=attrgetter("seq"), reverse=True)


def list_incoming_links(reader: Reader, name: str) -> list[Fact]:
    return list(islice(iterate_incoming_links(reader, name), MAX_RECENT_ITEMS))


def iterate_incoming_links(reader: Reader, name: str) -> Iterator[Fact]:
    """Yield the active facts that link to the subject `name`, one per slot, newest first."""
    seen_slots = set()
    for chunk in reader.scan_records(Fact, 0, MAX_RECENT_ITEMS, newest_first=True, target=name):
        reader.prefetch_records((Belief, fact.slot) for fact in chunk)
        for fact in chunk:
            if fact.slot not in seen_slots and fact.get_status(reader.get_record(Belief, fact.slot)) == "active":
                seen_slots.add(fact.slot)
                yield fact
