"""The playbooks of a tenant with all their versions, for the Playbooks page."""

from dataclasses import dataclass
from typing import NamedTuple

from approvals.services.playbook_review import (
    PlaybookState,
    VersionComparison,
    compare_versions,
    load_playbook_state,
)
from memory.domain.approvals.records import Approval, Dispute
from memory.domain.errors import NotFoundError
from memory.domain.facts.records import Belief, Fact
from memory.domain.playbooks.content import build_playbook_slot
from memory.domain.playbooks.rules import list_current_premises
from memory.domain.reserved_names import PLAYBOOK_PREDICATE
from memory.services.caller import Caller
from memory.services.facts import FactView, build_fact_views
from memory.services.playbooks import PlaybookNameIn, build_playbook_views
from memory.services.schemas import Id, Paging, take_page
from memory.storage.reader import Reader


class HistoryQuery(Paging, PlaybookNameIn):
    fact: Id | None = None


class VersionStatus(NamedTuple):
    label: str
    css_class: str


_APPROVED, _STALE = _SERVED_STATUSES = VersionStatus("approved", "active"), VersionStatus("stale", "stale")


class VersionRow(NamedTuple):
    """`number` counts the playbook's drafts from 1. `approval_id` is set while the draft is in the inbox."""

    number: int
    fact: Fact
    status: VersionStatus
    approval_id: str | None

    @property
    def approved_by(self) -> list[str]:
        """The voters of the version's approval, even if a later withdrawal means that it needs another."""
        decisions = [
            change for change in self.fact.status_changes if change.kind in ("promoted", "reopened") and change.by
        ]
        return self.fact.as_of(decisions[-1].seq).approved_by if decisions else []


class PlaybookRow(NamedTuple):
    """`version` is the one that was approved last or, if none was, the latest draft."""

    name: str
    description: str | None
    version: VersionRow
    version_count: int
    pending_count: int


@dataclass(frozen=True)
class PlaybookHistory:
    """`comparison` is of the `selected` version. `current_premises` are what an edit of that version would cite."""

    state: PlaybookState
    versions: list[VersionRow]
    next_cursor: str | None
    selected: VersionRow
    comparison: VersionComparison
    current_premises: list[FactView]


def list_playbook_rows(caller: Caller, query: Paging) -> tuple[list[PlaybookRow], str | None]:
    reader = caller.create_reader()
    chunks = reader.scan_records(Belief, query.cursor, query.limit + 1, topic=PLAYBOOK_PREDICATE)
    beliefs, cursor = take_page(((belief.n, belief) for chunk in chunks for belief in chunk), query.limit)
    histories = list(_load_versions(reader, [belief.key for belief in beliefs]).values())
    main_versions = list(map(_select_main_version, histories))
    views = build_playbook_views(reader, [version.fact for version in main_versions])
    rows = [
        PlaybookRow(view.name, view.description, version, len(history), len({v.approval_id for v in history} - {None}))
        for view, version, history in zip(views, main_versions, histories, strict=True)
    ]
    return rows, cursor


def get_playbook_history(caller: Caller, query: HistoryQuery) -> PlaybookHistory:
    reader, slot = caller.create_reader(), build_playbook_slot(query.name)
    versions = _load_versions(reader, [slot]).get(slot)
    if not versions:
        raise NotFoundError("playbook")
    selected = next((row for row in versions if row.fact.id == query.fact), None) or _select_main_version(versions)
    older_versions = (row for row in reversed(versions) if not query.cursor or row.number < query.cursor)
    page, cursor = take_page(((row.number, row) for row in older_versions), query.limit)
    leader_id = reader.require_record(Belief, slot).fact
    return PlaybookHistory(
        state=load_playbook_state(reader, query.name),
        versions=page,
        next_cursor=cursor,
        selected=selected,
        comparison=compare_versions(reader, selected.fact, reader.get_record(Fact, leader_id) if leader_id else None),
        current_premises=build_fact_views(reader, list_current_premises(reader, selected.fact)),
    )


def _load_versions(reader: Reader, slots: list[str]) -> dict[str, list[VersionRow]]:
    """Map each of `slots` that has a version to its versions, oldest first."""
    facts = [fact for fact in reader.list_facts_by_slot(slots) if fact.admission != "refused"]
    disputes = reader.get_records(Dispute, {fact.dispute_key for fact in facts if fact.eligibility == "quarantined"})
    pending_ids = {
        approval.dispute: approval.id
        for approval in reader.get_records(Approval, [dispute.approval for dispute in disputes if dispute.approval])
        if reader.get_approval_status(approval) == "pending"
    }
    versions: dict[str, list[VersionRow]] = {}
    for fact in facts:
        is_undecided = fact.eligibility == "quarantined" and not fact.needs_new_review
        approval_id = pending_ids.get(fact.dispute_key) if is_undecided else None
        status = _get_version_status(fact, reader.require_record(Belief, fact.slot), is_pending=bool(approval_id))
        rows = versions.setdefault(fact.slot, [])
        rows.append(VersionRow(len(rows) + 1, fact, status, approval_id))
    return versions


def _select_main_version(versions: list[VersionRow]) -> VersionRow:
    approved_versions = [row for row in versions if row.fact.promotion]
    return max(approved_versions, key=lambda row: (row.status in _SERVED_STATUSES, row.fact.rank), default=versions[-1])


def _get_version_status(fact: Fact, belief: Belief, *, is_pending: bool) -> VersionStatus:
    if fact.id == belief.fact:
        return _STALE if fact.is_stale else _APPROVED
    if is_pending:
        return VersionStatus("waiting", "quarantined")
    match fact.eligibility:
        case "revoked":
            return VersionStatus("withdrawn", "revoked")
        case "retracted":
            return VersionStatus("retired", "retracted")
        case "rejected":
            return VersionStatus("rejected", "rejected")
        case "quarantined" if not fact.needs_new_review:
            return VersionStatus("not approved", "quarantined")
    return VersionStatus("replaced", "superseded")
