"""List, acknowledge, snooze and resolve alerts."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from memory.domain.alerts import handling
from memory.domain.alerts.records import Alert, AlertKind
from memory.domain.errors import NotFoundError
from memory.domain.names import Name
from memory.services.caller import COORDINATORS, Caller
from memory.services.evidence import MAX_LISTED, load_evidence
from memory.services.routes import route
from memory.services.schemas import (
    MAX_PAGE_SIZE,
    InputSchema,
    NonBlankText,
    OutputTime,
    Page,
    Paging,
    UnsignedInt,
    Written,
    take_page,
)
from memory.storage.reader import Reader

MAX_SNOOZE_SECONDS = 24 * 3600


class AcknowledgeIn(InputSchema):
    version: UnsignedInt = Field(description="The alert's `version` when the person read it.")


class SnoozeIn(AcknowledgeIn):
    seconds: int = Field(ge=1, le=MAX_SNOOZE_SECONDS)


class ResolveIn(AcknowledgeIn):
    outcome: NonBlankText


class AlertQuery(Paging):
    subject: Name | None = None
    status: Literal["open", "resolved"] = "open"


class NoteView(BaseModel):
    writer: str
    at: OutputTime
    note: str


class SilenceView(BaseModel):
    team: str
    subject: str
    at: OutputTime


class AlertView(BaseModel):
    id: str
    kind: AlertKind
    subject: str | None = Field(description="Null for an outage, which concerns no one subject.")
    urgent: bool
    version: int
    count: int = Field(description=f"Entries of evidence. `facts`, `notes` and `teams` hold the latest {MAX_LISTED:,}.")
    facts: list[str]
    notes: list[NoteView]
    teams: list[SilenceView]
    approvals: list[str] = Field(description="The actions that it is about.")
    raised_at: OutputTime
    acknowledged_by: str | None
    snoozed_until: OutputTime | None
    resolved_by: str | None
    resolved_version: int | None
    resolved_at: OutputTime | None
    outcome: str | None


@route("POST /alerts/{id}/acknowledge", tag="inbox")
def acknowledge_alert(caller: Caller, alert_id: str, payload: AcknowledgeIn) -> Written:
    """Acknowledge an alert. It stays open."""
    return acknowledge_alerts(caller, [alert_id], payload)


@route("POST /alerts/{id}/snooze", tag="inbox")
def snooze_alert(caller: Caller, alert_id: str, payload: SnoozeIn) -> Written:
    """Rank an alert lower in the inbox until the snooze expires or evidence with a new value arrives."""
    return snooze_alerts(caller, [alert_id], payload)


@route("POST /alerts/{id}/resolve", tag="inbox")
def resolve_alert(caller: Caller, alert_id: str, payload: ResolveIn) -> Written:
    """Close an alert and record its outcome. 409 `changed` means that new evidence has arrived."""
    return resolve_alerts(caller, [alert_id], payload)


def acknowledge_alerts(caller: Caller, alert_ids: Sequence[str], payload: AcknowledgeIn) -> Written:
    caller.require_role(COORDINATORS)
    return Written.from_result(caller.commit(handling.acknowledge_alerts, alert_ids, payload.version))


def snooze_alerts(caller: Caller, alert_ids: Sequence[str], payload: SnoozeIn) -> Written:
    caller.require_role(COORDINATORS)
    return Written.from_result(caller.commit(handling.snooze_alerts, alert_ids, payload.version, payload.seconds))


def resolve_alerts(caller: Caller, alert_ids: Sequence[str], payload: ResolveIn) -> Written:
    caller.require_role(COORDINATORS)
    return Written.from_result(caller.commit(handling.resolve_alerts, alert_ids, payload.version, payload.outcome))


def acknowledge_silences(caller: Caller, payload: AcknowledgeIn) -> int:
    """Acknowledge each `silent` alert that has not changed since `payload.version`, and return their count."""
    caller.require_role(COORDINATORS)
    return caller.commit(handling.acknowledge_silences, payload.version).value


@route("GET /alerts/{id}", tag="inbox")
def get_alert(caller: Caller, alert_id: str) -> AlertView:
    reader = caller.create_reader()
    if views := build_alert_views(reader, reader.get_records(Alert, [alert_id])):
        return views[0]
    raise NotFoundError("alert")


@route("GET /alerts", tag="inbox")
def list_alerts(caller: Caller, query: AlertQuery) -> Page[AlertView]:
    """List alerts. Without `status`, only unresolved alerts are returned."""
    reader = caller.create_reader()
    chunks = reader.scan_records(Alert, query.cursor, query.limit + 1, status=query.status, subject=query.subject)
    alert_records, cursor = take_page(((alert.n, alert) for chunk in chunks for alert in chunk), query.limit)
    return Page(items=build_alert_views(reader, alert_records), next=cursor)


def list_top_alerts(caller: Caller, subject: str | None, limit: int) -> tuple[list[AlertView], bool]:
    """Return up to `limit` open alerts, urgent first and then most recently changed, and whether more exist."""
    reader = caller.create_reader()
    alert_records = [
        alert
        for chunk in reader.scan_records(Alert, 0, MAX_PAGE_SIZE, status="open", subject=subject)
        for alert in chunk
    ]
    alert_records.sort(key=lambda alert: (alert.urgent, alert.changed_seq), reverse=True)
    return build_alert_views(reader, alert_records[:limit]), len(alert_records) > limit


def build_alert_views(
    reader: Reader, alert_records: Sequence[Alert], evidence_limit: int = MAX_LISTED
) -> list[AlertView]:
    evidence = load_evidence(reader, alert_records, evidence_limit)
    notes = [(entry.seq, entry.note) for entries in evidence.values() for entry in entries if entry.note is not None]
    outcomes = {
        alert.id: (alert.closure.seq, alert.closure.text)
        for alert in alert_records
        if alert.closure and alert.closure.text is not None
    }
    texts = reader.load_texts([*notes, *outcomes.values()])
    return [
        AlertView(
            id=alert.id,
            kind=alert.kind,
            subject=alert.subject,
            urgent=alert.urgent,
            version=reader.version,
            count=alert.evidence_count,
            facts=[entry.fact for entry in evidence[alert.id] if entry.fact],
            notes=[
                NoteView(writer=entry.team, at=entry.at, note=texts[entry.seq, entry.note])
                for entry in evidence[alert.id]
                if entry.team and entry.note is not None
            ],
            teams=[
                SilenceView(team=entry.team, subject=entry.subject, at=entry.at)
                for entry in evidence[alert.id]
                if entry.team and entry.subject
            ],
            approvals=list(dict.fromkeys(entry.approval for entry in evidence[alert.id] if entry.approval)),
            raised_at=alert.at,
            acknowledged_by=alert.acknowledged_by,
            snoozed_until=alert.snoozed_until if (alert.snoozed_until or 0) > reader.now else None,
            resolved_by=alert.closure.by if alert.closure else None,
            resolved_version=alert.closure.version if alert.closure else None,
            resolved_at=alert.closure.at if alert.closure else None,
            outcome=texts[outcomes[alert.id]] if alert.id in outcomes else None,
        )
        for alert in alert_records
    ]
