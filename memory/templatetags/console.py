"""Tags and filters that format times, values and codes. They are built-ins in every template."""

import json
from datetime import date, tzinfo
from functools import lru_cache

from django import template
from django.template import Context
from django.utils import timezone
from django.utils.html import format_html

from memory.domain.alerts.records import AlertKind
from memory.domain.approvals.decisions import VOID_CAUSE_MESSAGES
from memory.domain.approvals.records import VoidCause
from memory.domain.facts.records import FactStatus
from memory.domain.leases.records import LeaseEnding
from memory.domain.policy import Policy
from memory.domain.values import compute_digest
from memory.services import formatting
from memory.services.facts import FactView
from memory.services.schemas import format_rfc3339, to_datetime

register = template.Library()


@register.simple_tag(takes_context=True)
def render_time(context: Context, timestamp_ms: int, time_format: str = "%H:%M") -> str:
    """Render a `<time>` element in the tenant's time zone. The date is included unless it is today."""
    if not formatting.is_plausible_time(timestamp_ms):
        return format_rfc3339(timestamp_ms)
    zone = timezone.get_current_timezone()
    return _render_time_element(timestamp_ms, time_format, zone, to_datetime(context["now"]).astimezone(zone).date())


@lru_cache(maxsize=1000)
def _render_time_element(timestamp_ms: int, time_format: str, zone: tzinfo, today: date) -> str:
    local_time = to_datetime(timestamp_ms).astimezone(zone)
    date_prefix = (
        ""
        if local_time.date() == today
        else f"{local_time.day} {local_time:%b} "
        if local_time.year == today.year
        else f"{local_time:%F} "
    )
    tooltip = f"{local_time:%a %d %b %Y, %H:%M:%S %Z}"
    return format_html(
        '<time datetime="{}" title="{}">{}{}</time>',
        format_rfc3339(timestamp_ms),
        tooltip,
        date_prefix,
        local_time.strftime(time_format),
    )


@register.simple_tag(takes_context=True)
def format_elapsed(context: Context, timestamp_ms: int) -> str:
    return formatting.format_duration(context["now"] - timestamp_ms)


@register.simple_tag(takes_context=True)
def format_time_ago(context: Context, timestamp_ms: int) -> str:
    return "just now" if context["now"] - timestamp_ms < 5000 else f"{format_elapsed(context, timestamp_ms)} ago"


@register.simple_tag
def format_local_time(timestamp_ms: int, time_format: str = "%F %H:%M") -> str:
    if not formatting.is_plausible_time(timestamp_ms):
        return format_rfc3339(timestamp_ms)
    return timezone.localtime(to_datetime(timestamp_ms)).strftime(time_format)


@register.filter
def build_element_id(name: str) -> str:
    """Return a valid element id for `name`. A live update keeps the focus in an element that has an id."""
    return compute_digest(name)


@register.filter
def describe_void_cause(cause: VoidCause) -> str:
    return VOID_CAUSE_MESSAGES[cause]


@register.filter
def format_number(count: int) -> str:
    return f"{count:,}"


@register.filter
def wrap_in_list(item: object) -> list[object]:
    return [item]


@register.filter
def describe_lease_ending(ending: LeaseEnding) -> str:
    return formatting.LEASE_ENDING_DESCRIPTIONS[ending]


@register.filter
def format_duration(duration_ms: int) -> str:
    return formatting.format_duration(duration_ms)


register.filter("format_seconds", lambda seconds: formatting.format_duration(round(seconds * 1000)))
register.filter("format_value", formatting.format_value)
register.filter("format_subject", formatting.format_subject)
register.filter("format_json", formatting.format_json)
register.filter("zip", lambda first, second: zip(first, second, strict=True))
register.filter("json", json.dumps)


@register.filter
def apply_vocabulary(text: str, policy: Policy) -> str:
    return policy.apply_vocabulary(text)


@register.filter
def format_predicate(predicate: str, policy: Policy) -> str:
    return policy.get_label(predicate)


@register.filter
def describe_reason(fact: FactView) -> str:
    """Return why `fact` is held back or refused. Once it has another status, that reason no longer explains it."""
    if fact.reason and fact.status in ("quarantined", "refused"):
        return formatting.describe_reason(fact.reason, fact.writer, fact.former_holder)
    return ""


@register.filter
def describe_status(status: FactStatus) -> str:
    return formatting.STATUS_LABELS[status]


@register.filter
def describe_alert_kind(kind: AlertKind, policy: Policy) -> str:
    return formatting.describe_alert_kind(policy, kind)
