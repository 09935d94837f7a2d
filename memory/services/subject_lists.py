"""Page through and count the lists of a subject, of which its dossier holds only the start."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from memory.services import dossier, notes
from memory.services.beliefs import build_views_from_leaders
from memory.services.board import Board, BoardLease
from memory.services.caller import Caller
from memory.services.facts import FactQuery, build_fact_views, iterate_matching_facts
from memory.services.item_counts import MAX_COUNTED_ITEMS, CountedPage, ItemCount, count_items, take_offset_page
from memory.services.lease_history_views import build_lease_history_views
from memory.services.schemas import Paging
from memory.storage.reader import Reader

type ListName = Literal["beliefs", "memories", "in_transit", "notes", "linked_from", "tenures", "facts"]


class SubjectListQuery(dossier.DossierQuery, Paging):
    """`show` is the name of a list of the dossier, and `cursor` an offset into it."""

    show: ListName


class _SubjectList(NamedTuple):
    records: Iterable[Any]
    build_views: Callable[[Reader, Sequence[Any]], Sequence[object]]


def list_subject_items(caller: Caller, query: SubjectListQuery) -> CountedPage[object]:
    reader = query.create_reader(caller)
    subject_list = _open_list(reader, query, query.show)
    page = take_offset_page(subject_list.records, query)
    # The facts of a report in transit do not exist at the reader's seq.
    view_reader = caller.create_reader() if query.show == "in_transit" else reader
    return page._replace(items=list(subject_list.build_views(view_reader, page.items)))


def count_partial_lists(
    caller: Caller, query: dossier.DossierQuery, subject_dossier: dossier.Dossier
) -> dict[ListName, ItemCount]:
    """Return the length of each list, except beliefs, that may be cut in `subject_dossier`, the result of `query`."""
    is_partial: dict[ListName, object] = {
        "in_transit": subject_dossier.in_transit and subject_dossier.in_transit.next,
        "memories": subject_dossier.memories.next,
        "notes": subject_dossier.notes.next,
        "linked_from": len(subject_dossier.linked_from) == dossier.MAX_RECENT_ITEMS,
        "tenures": len(subject_dossier.tenures) == dossier.MAX_RECENT_ITEMS,
        "facts": subject_dossier.facts.next,
    }
    return {
        name: count_items(_open_list(query.create_reader(caller), query, name).records)
        for name in is_partial
        if is_partial[name]
    }


def find_past_lead(caller: Caller, query: dossier.DossierQuery) -> BoardLease | None:
    """Return the subject's lead as the board shows it for the times in `query`."""
    board = Board(query.create_reader(caller), query.valid_at)
    leases = board.leases.get(board.reader.aliases.resolve_name(query.subject), ())
    return next((lease for lease in leases if lease.role == "lead"), None)


def _open_list(reader: Reader, query: dossier.DossierQuery, list_name: ListName) -> _SubjectList:
    subject = reader.aliases.resolve_name(query.subject)
    listing = {"subject": subject, "limit": MAX_COUNTED_ITEMS, "newest_first": True}
    match list_name:
        case "beliefs" | "memories":
            iterate_leaders = (
                dossier.iterate_belief_leaders if list_name == "beliefs" else dossier.iterate_memory_leaders
            )
            return _SubjectList(
                (leader for _, leader in iterate_leaders(reader, subject, query.valid_at)),
                lambda view_reader, leaders: build_views_from_leaders(view_reader, leaders, query.valid_at),
            )
        case "in_transit":
            return _SubjectList(reader.list_in_transit_reports(subject), notes.build_report_views)
        case "notes":
            receipts = notes.iterate_matching_receipts(reader, notes.NoteQuery.parse(listing))
            return _SubjectList(receipts, notes.build_report_views)
        case "linked_from":
            return _SubjectList(dossier.iterate_incoming_links(reader, subject), build_fact_views)
        case "tenures":
            return _SubjectList(dossier.iterate_leads(reader, subject), build_lease_history_views)
        case "facts":
            return _SubjectList(iterate_matching_facts(reader, FactQuery.parse(listing)), build_fact_views)
