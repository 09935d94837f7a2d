"""Read whole reports: those with notes, and those that were in transit at a past time. Fact statuses are current."""

from collections.abc import Iterator, Sequence
from itertools import chain

from pydantic import BaseModel, Field

from memory.domain.errors import InvalidInputError
from memory.domain.facts.records import Receipt, get_effective_time
from memory.domain.names import Name
from memory.domain.values import join_key
from memory.services.caller import Caller
from memory.services.facts import FactQuery, FactView, iterate_matching_facts, load_fact_views_by_id
from memory.services.formatting import get_significant_delay
from memory.services.routes import route
from memory.services.schemas import MAX_PAGE_SIZE, Listing, OutputTime, Page, Paging, SearchText, take_page
from memory.services.temporal_queries import Known
from memory.storage.reader import Reader


class NoteQuery(Known, Listing):
    subject: Name | None = None
    q: SearchText | None = Field(default=None, description="Words of its note or subject.")


class TransitQuery(Known, Paging):
    subject: Name | None = None


class ReportView(BaseModel):
    id: str
    seq: int
    writer: str
    subject: str
    note: str | None
    observed_at: OutputTime | None
    received_at: OutputTime
    delay_seconds: float
    facts: list[FactView]

    @property
    def delay_ms(self) -> int:
        return get_significant_delay(self.observed_at or self.received_at, self.received_at)


@route("GET /notes", tag="knowledge")
def list_notes(caller: Caller, query: NoteQuery) -> Page[ReportView]:
    """List reports that have a note."""
    return read_notes(query.create_reader(caller), query)


def read_notes(reader: Reader, query: NoteQuery) -> Page[ReportView]:
    numbered_receipts = ((receipt.seq, receipt) for receipt in iterate_matching_receipts(reader, query))
    receipts, cursor = take_page(numbered_receipts, query.limit)
    return Page(items=build_report_views(reader, receipts), next=cursor)


def iterate_matching_receipts(reader: Reader, query: NoteQuery) -> Iterator[Receipt]:
    chunk_size, newest_first = query.limit + 1, query.newest_first
    if query.q is None:
        chunks = reader.scan_records(
            Receipt, query.cursor, chunk_size, newest_first=newest_first, subject=query.subject
        )
    else:
        chunks = reader.search_records(Receipt, query.q, query.cursor, chunk_size, newest_first=newest_first)
    names = query.subject and reader.aliases.list_equivalent_names(query.subject)
    return (
        receipt
        for chunk in chunks
        for receipt in chunk
        if receipt.note is not None and (not names or receipt.subject in names)
    )


def find_report_after(caller: Caller, writer: str, after_seq: int) -> ReportView | None:
    """Return a report that `writer` sent after `after_seq`, or None."""
    reader = caller.create_reader()
    fact = next(iterate_matching_facts(reader, FactQuery(writer=writer, limit=1, newest_first=True)), None)
    receipts_with_claims = (
        reader.get_records(Receipt, [join_key(writer, fact.report)]) if fact and fact.seq > after_seq else []
    )
    receipts_with_notes = (
        receipt for chunk in reader.scan_records(Receipt, after_seq, MAX_PAGE_SIZE) for receipt in chunk
    )
    first_receipt = next(
        (receipt for receipt in chain(receipts_with_claims, receipts_with_notes) if receipt.writer == writer), None
    )
    return build_report_views(reader, [first_receipt])[0] if first_receipt else None


@route("GET /in-transit", tag="knowledge")
def list_in_transit(caller: Caller, query: TransitQuery) -> Page[ReportView]:
    """List reports that had been observed but not yet received at a past time. Facts have their current status."""
    if query.at_seq is None and query.known_at is None:
        raise InvalidInputError({"known_at": "give the past moment, as `known_at` or `at_seq`"})
    in_transit = query.create_reader(caller).list_in_transit_reports(query.subject)
    current_reader = caller.create_reader()
    receipts, cursor = take_page(
        ((receipt.seq, receipt) for receipt in in_transit if receipt.seq > query.cursor), query.limit
    )
    return Page(items=build_report_views(current_reader, receipts), next=cursor)


def build_report_views(reader: Reader, receipts: Sequence[Receipt]) -> list[ReportView]:
    facts = load_fact_views_by_id(reader, (fact_id for receipt in receipts for fact_id, _, _ in receipt.facts))
    texts = reader.load_texts((receipt.seq, receipt.note) for receipt in receipts if receipt.note is not None)
    return [
        ReportView(
            id=receipt.report,
            seq=receipt.seq,
            writer=receipt.writer,
            subject=receipt.subject,
            note=None if receipt.note is None else texts[receipt.seq, receipt.note],
            observed_at=receipt.observed_at,
            received_at=receipt.at,
            delay_seconds=(receipt.at - get_effective_time(receipt.observed_at, receipt.at)) / 1000,
            facts=[facts[fact_id] for fact_id, _, _ in receipt.facts],
        )
        for receipt in receipts
    ]
