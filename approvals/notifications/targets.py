"""Notification target operations for the page and the API. Admin only, because an address may contain a secret."""

from base64 import b64encode
from secrets import token_bytes
from typing import Literal, Self, cast, get_args

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field, model_validator

from approvals.notifications import addresses
from approvals.notifications.models import Delivery, Target
from memory.accounts.audit_outbox import record_change
from memory.accounts.models import Tenant
from memory.domain.alerts.rules import URGENT_ALERT_KINDS
from memory.domain.errors import ConflictError, InvalidInputError, NotFoundError
from memory.domain.names import Name
from memory.domain.policy import ApprovalKind
from memory.domain.tenants.changes import AccessAction
from memory.services import health
from memory.services.caller import ADMINS, Caller
from memory.services.overview import get_tenant_state
from memory.services.routes import route
from memory.services.schemas import InputSchema, OutputTime, Page, Paging, take_page, to_ms

MAX_TARGETS = 50


type Urgency = Literal["any", "urgent", "routine"]

APPROVAL_KINDS = get_args(ApprovalKind)
ITEM_KINDS = (*APPROVAL_KINDS, "alert", *sorted(URGENT_ALERT_KINDS))


class TargetIn(InputSchema):
    address: str = Field(max_length=2000, description="An email address, a #channel, or a webhook's or Apprise URL.")
    name: str = Field(default="", max_length=100, description="A label for the list of targets.")
    escalate_after_seconds: int = Field(
        default=0, ge=0, le=86_400, description="If set, it hears only of items that are unattended for this long."
    )
    kinds: list[str] = Field(
        default=[], max_length=len(ITEM_KINDS), description=f"Only these: {', '.join(ITEM_KINDS)}."
    )
    urgency: Urgency = Field(default="any", description="Urgent alerts are `urgent`, and approvals are `routine`.")
    rules: list[Name] = Field(default=[], max_length=100, description="Only tool calls that these rules ask about.")
    titles_only: bool = Field(default=False, description="Leave out actions, notes and evidence.")

    @model_validator(mode="after")
    def _validate_filters(self) -> Self:
        if unknown_kinds := set(self.kinds) - set(ITEM_KINDS):
            raise ValueError(f"`kinds` has {min(unknown_kinds)[:40]!r}, which is not one of: {', '.join(ITEM_KINDS)}")
        kinds = {kind for kind in self.kinds or ITEM_KINDS if kind == "action" or not self.rules}
        if not any(self.urgency in ("any", "routine" if kind in APPROVAL_KINDS else "urgent") for kind in kinds):
            raise ValueError("no item can pass all of `kinds`, `urgency` and `rules`")
        return self


class TargetView(BaseModel):
    id: int
    kind: addresses.TargetKind
    address: str = Field(description="Of an Apprise URL, only the scheme.")
    name: str
    escalate_after_seconds: int
    kinds: list[str]
    urgency: Urgency
    rules: list[str]
    titles_only: bool
    stopped: bool = Field(description="It answered 410, and gets nothing until it is tried again.")
    waiting: int = Field(description="Messages that have not got through.")
    error: str | None = Field(description="Why the latest of those failed.")
    last_delivered: OutputTime | None


class NewTarget(TargetView):
    secret: str | None = Field(description="Signs a webhook's messages. It is shown only here.")


@route("POST /targets", tag="notifications")
def add_target(caller: Caller, payload: TargetIn) -> NewTarget:
    existing_targets = _query_targets(caller)
    kind, address = addresses.parse_address(caller.tenant, payload.address)
    state = get_tenant_state(caller)
    if unknown_rules := set(payload.rules) - {rule.name for rule in state.policy.actions if rule.decision == "ask"}:
        raise InvalidInputError({"rules": f"the policy has no rule called {min(unknown_rules)!r} that asks a person"})
    filters = {
        "escalate_after": payload.escalate_after_seconds,
        "item_kinds": sorted(set(payload.kinds)),
        "urgency": payload.urgency,
        "rules": sorted(set(payload.rules)),
    }
    with transaction.atomic():
        # The lock makes a double click add one target.
        tenant = Tenant.objects.select_for_update().get(slug=caller.tenant)
        if len(existing_targets) >= MAX_TARGETS:
            raise ConflictError("too_many", f"A tenant may have at most {MAX_TARGETS} targets.")
        for other in existing_targets:
            if addresses.is_same_address(other, kind, address) and all(vars(other)[n] == filters[n] for n in filters):
                raise ConflictError("duplicate", "This address is already a target, with the same timing and filters.")
        target = Target.objects.create(
            tenant=tenant,
            kind=kind,
            address=address,
            name=" ".join(payload.name.replace("\0", "").split()),
            secret=f"whsec_{b64encode(token_bytes(32)).decode()}" if kind == "webhook" else "",
            titles_only=payload.titles_only,
            graph=caller.graph,
            seq=state.version,
            **filters,
        )
        _record_target_change(caller, target, "target_added")
    health.wake_worker(caller.graph)
    return NewTarget(**dict(_build_target_view(target)), secret=target.secret or None)


@route("GET /targets", tag="notifications")
def list_targets(caller: Caller, query: Paging) -> Page[TargetView]:
    """As an admin, list the targets notified of new approvals and urgent alerts, with their delivery errors."""
    targets, cursor = take_page(
        ((target.pk, target) for target in _query_targets(caller).filter(pk__gt=query.cursor)), query.limit
    )
    return Page(items=[_build_target_view(target) for target in targets], next=cursor)


@route("DELETE /targets/{id}", tag="notifications")
def remove_target(caller: Caller, target_id: int) -> TargetView:
    target = _require_target(caller, target_id)
    view = _build_target_view(target)
    _record_target_change(caller, target, "target_removed")
    target.delete()
    return view


@route("POST /targets/{id}/try", tag="notifications", operation_id="try_target")
def retry_target(caller: Caller, target_id: int) -> TargetView:
    """Retry the target's failed deliveries immediately or, if there are none, send a test message."""
    target = _require_target(caller, target_id)
    if not target.deliveries.filter(delivered=None, sending=False).update(due=timezone.now()):
        Delivery.objects.create(target=target, type="test")
    Target.objects.filter(pk=target.pk).update(is_stopped=False, paused_until=None)
    target.refresh_from_db()
    health.wake_worker(caller.graph)
    return _build_target_view(target)


def has_failing_deliveries(tenant: Tenant) -> bool:
    return Delivery.objects.filter(target__tenant=tenant, delivered=None, attempts__gt=0).exists()


def _record_target_change(caller: Caller, target: Target, action: AccessAction) -> None:
    record_change(target.tenant, caller.name, action, addresses.format_destination(target)[:200], target.kind)


def _query_targets(caller: Caller) -> QuerySet[Target]:
    caller.require_role(ADMINS)
    return Target.objects.filter(tenant__slug=caller.tenant)


def _require_target(caller: Caller, target_id: int) -> Target:
    if target := _query_targets(caller).filter(pk=target_id).first():
        return target
    raise NotFoundError("target")


def _build_target_view(target: Target) -> TargetView:
    undelivered = target.deliveries.filter(delivered=None)
    last_failure = undelivered.exclude(error="").first()
    last_success = target.deliveries.exclude(delivered=None).order_by("-delivered").first()
    return TargetView(
        id=target.pk,
        kind=cast("addresses.TargetKind", target.kind),
        address=addresses.format_address(target),
        name=target.name,
        kinds=target.item_kinds,
        urgency=cast("Urgency", target.urgency),
        rules=target.rules,
        titles_only=target.titles_only,
        stopped=target.is_stopped,
        escalate_after_seconds=target.escalate_after,
        waiting=undelivered.count(),
        error=last_failure.error if last_failure else None,
        last_delivered=to_ms(last_success.delivered) if last_success and last_success.delivered else None,
    )
