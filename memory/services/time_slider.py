"""Load the state of the time slider on the board, map and graph pages."""

from dataclasses import dataclass

from pydantic import Field

from memory.domain.facts.records import Fact, Receipt
from memory.services import notes
from memory.services.caller import Caller
from memory.services.schemas import UnsignedInt
from memory.services.temporal_queries import Known
from memory.storage.reader import Reader

MINUTE_MS = 60_000
IN_TRANSIT_SUMMARY_SIZE = 5
IN_TRANSIT_PAGE_SIZE = 100
MAX_RANKED_REPORTS = 1000


class TimeSliderQuery(Known):
    in_transit_page: UnsignedInt = Field(default=0, description="The page of reports, from 1. 0 selects the summary.")


@dataclass(frozen=True)
class InTransitPage:
    """The reports from index `start` of the `total_count` that were in transit."""

    reports: list[notes.ReportView]
    start: int
    total_count: int
    page_number: int

    @property
    def end(self) -> int:
        return self.start + len(self.reports)


@dataclass(frozen=True)
class TimeSlider:
    """Slider state, in epoch milliseconds. `end` is at or after the current time, and selects live data."""

    start: int
    end: int
    step: int
    at: int
    is_past: bool
    in_transit: InTransitPage | None


def build_time_slider(caller: Caller, query: TimeSliderQuery, now: int) -> TimeSlider:
    """Return a slider that spans from the tenant's first event to `now`, positioned at the time in `query`."""
    reader, opened_at = query.create_reader(caller), Known(at_seq=1).create_reader(caller).now
    step = MINUTE_MS if now - opened_at > 30 * MINUTE_MS else 1000
    end = now - now % -step
    receipts = reader.list_in_transit_reports(None) if reader.is_historical else []
    return TimeSlider(
        opened_at - opened_at % step,
        end,
        step,
        reader.now if reader.is_historical else end,
        reader.is_historical,
        _build_in_transit_page(caller.create_reader(), receipts, query.in_transit_page) if receipts else None,
    )


def _build_in_transit_page(current_reader: Reader, receipts: list[Receipt], page_number: int) -> InTransitPage:
    """Return the page `page_number` of `receipts`, or the last page if there are fewer."""
    page_number = min(page_number, (len(receipts) - 1) // IN_TRANSIT_PAGE_SIZE + 1)
    start = max(0, page_number - 1) * IN_TRANSIT_PAGE_SIZE
    end = start + (IN_TRANSIT_PAGE_SIZE if page_number else IN_TRANSIT_SUMMARY_SIZE)
    ranked_receipts = (
        _sort_critical_first(current_reader, receipts[:MAX_RANKED_REPORTS]) + receipts[MAX_RANKED_REPORTS:]
    )
    reports = notes.build_report_views(current_reader, ranked_receipts[start:end])
    return InTransitPage(reports, start, len(receipts), page_number)


def _sort_critical_first(reader: Reader, receipts: list[Receipt]) -> list[Receipt]:
    facts = reader.get_records(Fact, [fact_id for receipt in receipts for fact_id, _, _ in receipt.facts])
    critical_seqs = {fact.seq for fact in facts if reader.policy.is_critical_value(fact.predicate, fact.value)}
    return sorted(receipts, key=lambda receipt: receipt.seq not in critical_seqs)
