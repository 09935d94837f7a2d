"""Offer a subject to another team, and accept the offer by reading its packet back."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from memory.domain.errors import NotFoundError
from memory.domain.handovers import rules as handover_rules
from memory.domain.handovers.records import Handover
from memory.domain.leases.records import Subject
from memory.domain.leases.timeouts import is_lease_live
from memory.domain.names import Name
from memory.services.beliefs import build_belief_views
from memory.services.caller import WRITERS, Caller
from memory.services.leases import LeaseAnswer
from memory.services.routes import route
from memory.services.schemas import (
    FreeText,
    InputSchema,
    InputValue,
    OutputTime,
    Page,
    Paging,
    UnsignedInt,
    Written,
    take_page,
)
from memory.storage.reader import Reader


class OfferIn(InputSchema):
    subject: Name
    epoch: UnsignedInt
    to: Name
    note: FreeText | None = None
    on_behalf_of: Name | None = None


class PacketIn(InputSchema):
    beliefs: dict[Name, InputValue]
    hazards: dict[Name, InputValue]
    open_items: list[str]
    digest: str


class ReadBackIn(InputSchema):
    packet: PacketIn
    on_behalf_of: Name | None = None


class HandoverQuery(Paging):
    subject: Name | None = None
    to: Name | None = None


class Packet(BaseModel):
    beliefs: dict[str, Any] = Field(description="A value for each predicate, or a list for a many-valued one.")
    hazards: dict[str, Any] = Field(description="The same, for the predicates that the policy marks `hazard`.")
    open_items: list[str] = Field(description="The ids of the subject's pending approvals and open alerts.")
    digest: str


class HandoverView(BaseModel):
    id: str
    subject: str
    holder: str
    epoch: int
    to: str
    status: Literal["offered", "accepted", "lapsed"]
    offered_at: OutputTime
    note: str | None
    packet: Packet


class OfferAnswer(HandoverView, Written):
    pass


@route("POST /handovers", tag="work")
def offer_handover(caller: Caller, payload: OfferIn) -> OfferAnswer:
    """Offer a subject to another agent, as its lead. You remain the lead until they read the packet back."""
    caller.require_role(WRITERS)
    result = caller.commit(
        handover_rules.offer_handover, payload.subject, payload.epoch, payload.to, payload.note, payload.on_behalf_of
    )
    return OfferAnswer.from_result(result, **dict(_build_view(caller.create_reader(), result.value)))


@route("POST /handovers/{id}/read-back", tag="work", operation_id="read_back")
def accept_read_back(caller: Caller, handover_id: str, payload: ReadBackIn) -> LeaseAnswer:
    """Become the lead by repeating the packet. 409 `mismatch` names the `fields`; `changed` means it is out of date."""
    caller.require_role(WRITERS)
    result = caller.commit(
        handover_rules.accept_handover,
        handover_id,
        handover_rules.ReadBack(**dict(payload.packet)),
        payload.on_behalf_of,
    )
    handover = result.value
    return LeaseAnswer.from_result(
        result, subject=handover.subject, holder=handover.to, role="lead", epoch=handover.new_epoch
    )


@route("GET /handovers/{id}", tag="work")
def get_handover(caller: Caller, handover_id: str) -> HandoverView:
    reader = caller.create_reader()
    if handover := reader.get_record(Handover, handover_id):
        return _build_view(reader, handover)
    raise NotFoundError("handover")


@route("GET /handovers", tag="work")
def list_handovers(caller: Caller, query: HandoverQuery) -> Page[HandoverView]:
    """List open handover offers."""
    reader = caller.create_reader()
    subjects = (
        reader.get_records(Subject, [reader.aliases.resolve_name(query.subject)])
        if query.subject
        else reader.list_leased_subjects()
    )
    offers = reader.get_records(Handover, [subject.handover for subject in subjects if subject.handover])
    open_offers = sorted(
        (handover.seq, handover.id)
        for handover in offers
        if _is_offer_open(reader, handover) and query.to in (None, handover.to)
    )
    ids, cursor = take_page((pair for pair in open_offers if pair[0] > query.cursor), query.limit)
    return Page(items=[_build_view(reader, handover) for handover in reader.get_records(Handover, ids)], next=cursor)


def _is_offer_open(reader: Reader, handover: Handover) -> bool:
    subject = reader.require_record(Subject, handover.subject)
    return bool(
        handover.is_current(subject) and subject.lead and is_lease_live(subject.lead, reader.policy.leases, reader.now)
    )


def _build_view(reader: Reader, handover: Handover) -> HandoverView:
    offer_reader = Reader(reader.graph.name, handover.seq, handover.at)
    parts: dict[str, dict[str, Any]] = {"beliefs": {}, "hazards": {}}
    for belief in build_belief_views(offer_reader, offer_reader.list_beliefs_by_subject([handover.subject])):
        part, rule = (
            parts[offer_reader.policy.get_handover_section(belief.predicate)],
            offer_reader.policy.get_predicate_policy(belief.predicate),
        )
        part[belief.predicate] = [*part.get(belief.predicate, ()), belief.value] if rule and rule.many else belief.value
    note = None if handover.note is None else (handover.seq, handover.note)
    return HandoverView(
        id=handover.id,
        subject=handover.subject,
        holder=handover.holder,
        epoch=handover.epoch,
        to=handover.to,
        status="accepted" if handover.new_epoch else "offered" if _is_offer_open(reader, handover) else "lapsed",
        offered_at=handover.at,
        note=reader.load_texts([note])[note] if note else None,
        packet=Packet(**parts, open_items=list(handover.open_items), digest=handover.digest),
    )
