"""Convert Alertmanager and Grafana webhooks, which share a format, into reports."""

import json
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field, SkipValidation, ValidationError

from memory.domain.errors import ForbiddenError, InvalidInputError
from memory.domain.facts.report_payload import Report
from memory.domain.inbound.rules import AlertDelivery, list_prefetch_refs, receive_alert
from memory.domain.names import MAX_NAME_LENGTH, normalize_name
from memory.domain.policy import WILDCARD, InboundPolicy, Policy, is_wildcard_pattern
from memory.domain.values import Value, compute_digest
from memory.services import reports
from memory.services.caller import Caller
from memory.services.formatting import format_value, is_plausible_time
from memory.services.routes import route
from memory.services.schemas import MAX_TEXT_LENGTH, InputTime
from memory.storage.batch import Command

MAX_ALERTS = 10_000
NAME_LABEL = "alertname"
DEFAULT_SUBJECT = "alerts"

type Labels = dict[str, str]


class InboundAlert(BaseModel):
    """One alert in a webhook. Unknown fields are ignored, since new sender releases add fields."""

    status: Literal["firing", "resolved"]
    labels: Labels
    annotations: Labels | None = None
    starts_at: InputTime = Field(alias="startsAt")
    ends_at: InputTime | None = Field(default=None, alias="endsAt")
    link: str = Field(default="", alias="generatorURL")
    fingerprint: str = ""


class Webhook(BaseModel):
    alerts: list[SkipValidation[InboundAlert | Any]] = Field(max_length=MAX_ALERTS)
    truncated: int = Field(default=0, alias="truncatedAlerts", strict=True)
    common_labels: Labels | None = Field(default=None, alias="commonLabels")


class WebhookAnswer(BaseModel):
    results: list[reports.ReportAnswer | reports.ReportFailure] = Field(
        description="One for each alert, and one more for each note about alerts that were left out or malformed."
    )


@route("POST /inbound/{sender}", tag="inbound", operation_id="receive_alerts", kind="batch")
def receive_webhook(caller: Caller, sender: Literal["alertmanager", "grafana"], payload: Webhook) -> WebhookAnswer:
    """Receive a webhook, authenticated as an agent created for the feed. Each alert state change becomes one report.

    Both senders use the same format. A malformed alert gets an `error` result; if all are malformed, the call fails.
    """
    if caller.role != "agent":
        raise ForbiddenError("forbidden", "A feed needs an agent's token, so that it is a source that can be revoked.")
    policy, actor = caller.create_reader().policy, caller.actor
    parsed = [_parse_alert(policy, index, data) for index, data in enumerate(payload.alerts)]
    errors = [item for item in parsed if isinstance(item, InvalidInputError)]
    deliveries = [item for item in parsed if isinstance(item, AlertDelivery)]
    if errors and not deliveries:
        raise errors[0]
    commands = [
        Command(
            actor,
            partial(receive_alert, delivery=delivery),
            partial(list_prefetch_refs, actor=actor, delivery=delivery),
        )
        for delivery in deliveries
    ]
    caller.submit_commands(commands)
    notes = []
    if payload.truncated > 0:
        notes.append(
            f"The sender left out {payload.truncated:,} more alerts. Set its max_alerts to 0 to send them all."
        )
    if errors:
        notes.append(f"Alerts that could not be read: {len(errors):,}. The first: {errors[0].detail}.")
    note_futures = reports.submit_reports(caller, [_build_note(policy, payload, deliveries, note) for note in notes])
    futures = (command.future for command in commands)
    results = [
        reports.ReportFailure(error=item.to_problem_details())
        if isinstance(item, InvalidInputError)
        else reports.get_report_result(next(futures))
        for item in parsed
    ]
    return WebhookAnswer(results=[*results, *map(reports.get_report_result, note_futures)])


def _parse_alert(policy: Policy, index: int, data: object) -> AlertDelivery | InvalidInputError:
    try:
        alert = InboundAlert.model_validate(data)
    except ValidationError as error:
        return InvalidInputError.from_pydantic(
            {**detail, "loc": ("alerts", index, *detail["loc"])} for detail in error.errors()
        )
    rule = policy.find_inbound_rule(alert.labels)
    label, subject = _get_subject(rule, alert.labels)
    predicate, is_firing = _get_predicate(rule, alert.labels, label), alert.status == "firing"
    # `endsAt` is in year 1 for a firing alert, and may be for a resolved one whose sender omitted the time.
    changed_at = alert.starts_at if is_firing else alert.ends_at
    has_valid_time = changed_at is not None and changed_at >= alert.starts_at and is_plausible_time(changed_at)
    note = "\n".join(
        filter(None, [*(f"{key}: {value}" for key, value in (alert.annotations or {}).items()), alert.link])
    )
    return AlertDelivery(
        alert=Value.from_data([alert.fingerprint, alert.labels, subject, predicate]).key,
        subject=subject,
        predicate=predicate,
        is_firing=is_firing,
        starts_at=alert.starts_at,
        ends_at=alert.ends_at if has_valid_time and not is_firing else None,
        has_valid_time=has_valid_time,
        note=note and format_value(note, MAX_TEXT_LENGTH - 1),
    )


def _build_note(policy: Policy, webhook: Webhook, deliveries: list[AlertDelivery], note: str) -> Report:
    """Build a report with `note` about alerts that were not stored. Its id is stable across webhook retries."""
    labels = webhook.common_labels or {}
    states = sorted([delivery.alert, delivery.starts_at, delivery.is_firing] for delivery in deliveries)
    subject = _get_subject(policy.find_inbound_rule(labels), labels)[1]
    return Report(id=f"{Value.from_data([note, states]).key}-note", subject=subject, note=Value.from_data(note))


def _get_subject(rule: InboundPolicy, labels: Labels) -> tuple[str | None, str]:
    """Return (the label that names the subject, the subject name)."""
    candidates = (
        (label, _sanitize_name(labels[label])) for label in (*rule.subject, NAME_LABEL) if labels.get(label, "").strip()
    )
    return next(candidates, (None, DEFAULT_SUBJECT))


def _get_predicate(rule: InboundPolicy, labels: Labels, subject_label: str | None) -> str:
    """Return the alert's predicate. In a family it is unique per alert, so resolving one cannot hide another."""
    if not is_wildcard_pattern(rule.predicate):
        return rule.predicate
    # Omit `subject_label` only if it is first in `rule.subject`, or `job="db"` would collide with `service="db"`.
    omitted_labels = {NAME_LABEL, *({subject_label} & set(rule.subject[:1]))}
    label_text = ", ".join(
        f"{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in sorted(labels.items())
        if key not in omitted_labels
    )
    name = labels.get(NAME_LABEL, "") + (f"{{{label_text}}}" if label_text else "")
    return _sanitize_name(rule.predicate.removesuffix(WILDCARD) + name)


def _sanitize_name(text: str) -> str:
    """Return `text` as a valid name. If it is invalid, truncate it and append a digest to keep it unique."""
    try:
        return normalize_name(text)
    except ValueError:
        suffix = f"… {compute_digest(text)[:12]}"
        return normalize_name("".join(filter(str.isprintable, text))[: MAX_NAME_LENGTH // 2] + suffix)
