"""Build API views of a subject's lead history, including how each lease ended."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel, Field

from memory.domain.approvals.records import Approval
from memory.domain.leases.lifecycle import iterate_lease_history
from memory.domain.leases.records import LeaseEnding, LeaseHistory
from memory.services.approvals import build_approval_views
from memory.services.schemas import OutputTime
from memory.storage.reader import Reader


class TenureView(BaseModel):
    holder: str
    epoch: int
    since: OutputTime
    granted_by: str
    until: OutputTime | None
    ending: LeaseEnding | None
    ended_by: str | None
    approval: str | None = Field(description="The reassignment that ended it.")
    reason: str | None = Field(description="What the person who approved that wrote.")


def iterate_past_leads(reader: Reader, subject_name: str) -> Iterator[LeaseHistory]:
    """Yield the lead leases granted under `subject_name` by `reader.seq`, as they were then, newest first."""
    return (lease.as_of(reader.seq) for lease in iterate_lease_history(reader, subject_name) if lease.seq <= reader.seq)


def build_lease_history_views(reader: Reader, leases: Sequence[LeaseHistory]) -> list[TenureView]:
    approvals = reader.get_records(Approval, [lease.approval for lease in leases if lease.approval])
    reasons = {view.id: view.reason for view in build_approval_views(reader, approvals)}
    return [
        TenureView(
            holder=lease.holder,
            epoch=lease.epoch,
            since=lease.since,
            granted_by=lease.granted_by,
            until=lease.until,
            ending=lease.ending,
            ended_by=lease.ended_by,
            approval=lease.approval,
            reason=reasons.get(lease.approval or ""),
        )
        for lease in leases
    ]
