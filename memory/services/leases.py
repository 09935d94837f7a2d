"""Take, renew, release and list leases."""

from typing import Self

from pydantic import BaseModel, Field, model_validator

from memory.domain.leases import rules as lease_rules
from memory.domain.leases.records import Lease, LeaseRole, Subject, Welfare
from memory.domain.leases.timeouts import get_welfare_at, is_lease_live
from memory.domain.names import Name
from memory.services.caller import COORDINATORS, WRITERS, Caller
from memory.services.routes import route
from memory.services.schemas import (
    FreeText,
    Id,
    InputSchema,
    InputTime,
    OutputTime,
    Page,
    Paging,
    UnsignedInt,
    Written,
    take_page,
)
from memory.storage.reader import Reader

# A cursor also encodes the lease's index within its subject, since one subject's leases can span pages.
_LEASES_PER_SUBJECT = 10_000


class LeaseIn(InputSchema):
    subject: Name
    role: LeaseRole = "lead"
    agent: Name | None = Field(default=None, description="The agent that a coordinator assigns.")
    reopen: bool = Field(default=False, description="Take it even if its work is finished.")


class CheckIn(InputSchema):
    subject: Name | None = Field(default=None, description="Leave it out to check in with no lease.")
    epoch: UnsignedInt | None = None
    rest_until: InputTime | None = Field(default=None, description="Silence is not counted before this time.")
    observed_at: InputTime | None = Field(default=None, description="When the check-in was made, if it was delayed.")
    automatic: bool = Field(default=False, description='No person sent it, so under "ask" it is not contact.')
    id: Id | None = Field(default=None, description="A new one declares a rest with an earlier `rest_until` again.")
    on_behalf_of: Name | None = None

    @model_validator(mode="after")
    def _validate_lease_fields(self) -> Self:
        if (self.subject is None) != (self.epoch is None):
            raise ValueError("`subject` and `epoch` must be set together")
        if (self.rest_until is not None or self.automatic) and self.subject is None:
            raise ValueError("`rest_until` and `automatic` need the `subject` and `epoch` of a lease")
        if self.rest_until is not None and self.automatic:
            raise ValueError("a rest cannot be declared by an `automatic` check-in")
        return self


class ReleaseIn(InputSchema):
    subject: Name
    epoch: UnsignedInt
    note: FreeText | None = Field(default=None, description="For a claimed task, why this attempt failed.")
    on_behalf_of: Name | None = None


class SupportIn(InputSchema):
    subject: Name
    agent: Name


class ReassignIn(InputSchema):
    subject: Name
    reason: FreeText | None = None


class LeaseQuery(Paging):
    subject: Name | None = None
    holder: Name | None = None


class LeaseAnswer(Written):
    subject: str
    holder: str
    role: LeaseRole
    epoch: int


class CheckInAnswer(Written):
    ignored: bool = Field(description="It is older than the last contact, or repeats a rest. The lease is unchanged.")


class ApprovalOpened(Written):
    approval: str


class LeaseView(BaseModel):
    subject: str
    holder: str
    role: LeaseRole
    epoch: int
    welfare: Welfare
    since: OutputTime
    last_contact: OutputTime
    rest_until: OutputTime | None
    acknowledged: bool = Field(description="Its holder asked for it, or has made contact since it was assigned.")
    finished: bool = Field(description="The work was finished during this lease. The holder may still be there.")


@route("POST /leases", tag="work")
def take_lease(caller: Caller, payload: LeaseIn) -> LeaseAnswer:
    """Take a lease or, as a coordinator, assign one. 409 `held` names the `holder`; 409 `finished` needs `reopen`."""
    caller.require_role(WRITERS)
    result = caller.commit(lease_rules.acquire_lease, payload.subject, payload.role, payload.agent, payload.reopen)
    subject, lease = result.value
    return LeaseAnswer.from_result(result, subject=subject, holder=lease.holder, role=lease.role, epoch=lease.epoch)


@route("POST /leases/check-in", tag="work", operation_id="check_in")
def record_check_in(caller: Caller, payload: CheckIn) -> CheckInAnswer:
    """Record a check-in. 409 `fenced` means that the lease has ended."""
    caller.require_role(WRITERS)
    if payload.automatic and payload.subject and payload.epoch is not None:
        heartbeat = caller.commit(lease_rules.record_heartbeat, payload.subject, payload.epoch, payload.on_behalf_of)
        return CheckInAnswer.from_result(heartbeat, ignored=False)
    arguments = (
        payload.subject,
        payload.epoch,
        payload.rest_until,
        payload.on_behalf_of,
        payload.observed_at,
        payload.id,
    )
    result = caller.commit(lease_rules.check_in, *arguments)
    return CheckInAnswer.from_result(result, ignored=result.value)


@route("POST /leases/release", tag="work")
def release_lease(caller: Caller, payload: ReleaseIn) -> Written:
    """Release a lease. 409 `fenced` means that the lease had already ended.

    A coordinator takes a support team off a subject with `on_behalf_of` and the `epoch` 0.
    """
    caller.require_role(WRITERS)
    return Written.from_result(
        caller.commit(lease_rules.release_lease, payload.subject, payload.epoch, payload.on_behalf_of, payload.note)
    )


def end_support_lease(caller: Caller, payload: SupportIn) -> Written:
    caller.require_role(COORDINATORS)
    return Written.from_result(caller.commit(lease_rules.end_support_lease, payload.subject, payload.agent))


@route("POST /leases/reassign", tag="work")
def request_reassignment(caller: Caller, payload: ReassignIn) -> ApprovalOpened:
    """Open an approval to reassign a subject from its lead, as a coordinator."""
    caller.require_role(COORDINATORS)
    result = caller.commit(lease_rules.request_reassignment, payload.subject, payload.reason)
    return ApprovalOpened.from_result(result, approval=result.value.id)


@route("GET /leases", tag="work")
def list_leases(caller: Caller, query: LeaseQuery) -> Page[LeaseView]:
    """List active leases, with each holder's welfare."""
    reader = caller.create_reader()
    subjects = (
        reader.get_records(Subject, [reader.aliases.resolve_name(query.subject)])
        if query.subject
        else reader.list_leased_subjects()
    )
    numbered = (
        (subject.n * _LEASES_PER_SUBJECT + position, lease)
        for subject in subjects
        for position, lease in enumerate(list_live_leases(reader, subject))
        if query.holder in (None, lease.holder)
    )
    items, cursor = take_page(
        ((sort_key, lease) for sort_key, lease in numbered if sort_key > query.cursor), query.limit
    )
    return Page(items=items, next=cursor)


def list_held_leases(reader: Reader, holder: str) -> list[LeaseView]:
    subjects = (subject for subject in reader.list_leased_subjects() if subject.find_lease(holder))
    return [lease for subject in subjects for lease in list_live_leases(reader, subject) if lease.holder == holder]


def list_live_leases(reader: Reader, subject: Subject) -> list[LeaseView]:
    """Return the leases that are live at `reader.now`, lead first, whether or not a sweep has logged expiries."""
    policy = reader.policy.leases
    ordered = sorted(subject.leases, key=lambda lease: lease.role != "lead")
    return [_build_view(reader, subject, lease) for lease in ordered if is_lease_live(lease, policy, reader.now)]


def _build_view(reader: Reader, subject: Subject, lease: Lease) -> LeaseView:
    return LeaseView(
        subject=subject.name,
        holder=lease.holder,
        role=lease.role,
        epoch=lease.epoch,
        welfare=get_welfare_at(lease, reader.policy.leases, reader.now),
        since=lease.since,
        last_contact=lease.last_contact_at,
        rest_until=lease.rest_until if lease.rest_until and lease.rest_until > reader.now else None,
        acknowledged=lease.acknowledged,
        finished=subject.finished and not lease.is_follow_up,
    )
