"""Format codes, values, times and durations for display."""

import json
from datetime import tzinfo
from typing import Any

from memory.domain.alerts.records import AlertKind
from memory.domain.facts.ingestion import MIN_PLAUSIBLE_TIME_MS
from memory.domain.facts.records import FactStatus, RejectionReason
from memory.domain.leases.records import LeaseEnding
from memory.domain.llm_jobs.records import Authorship
from memory.domain.playbooks.content import get_playbook_name
from memory.domain.policy import Policy
from memory.domain.reserved_names import DEFAULT_MEMORY_SUBJECT, PLAYBOOK_PREDICATE
from memory.domain.tenants.changes import AccessAction
from memory.services.schemas import format_rfc3339, to_datetime

REASON_DESCRIPTIONS: dict[RejectionReason, str] = {
    "unknown_predicate": "the policy does not know this kind of fact",
    "not_permitted": "its writer's role may not report this",
    "invalid_value": "the value does not fit",
    "unknown_basis": "it cites a fact that does not exist",
    "fenced": "its writer was not in charge",
    "low_trust": "its source is not trusted enough",
    "paused": "its writer is paused",
    "hedged": "its writer is not sure",
    "unverified_basis": "it rests on something unconfirmed",
    "review": "every new value needs a person's approval",
}
STATUS_LABELS: dict[FactStatus, str] = {
    "active": "believed",
    "superseded": "superseded",
    "quarantined": "held back",
    "refused": "refused",
    "rejected": "rejected",
    "retracted": "retracted",
    "revoked": "revoked",
}
ALERT_DESCRIPTIONS: dict[AlertKind, str] = {
    "grave_unbelieved": "a critical report was not believed on arrival",
    "grave_believed": "a critical value became believed",
    "grave_lost": "a critical value stopped being believed",
    "silent": "a team went silent",
    "outage": "teams fell silent while the server was down",
    "fenced": "a report came from someone not in charge",
    "wrong_clock": "a report is dated before its writer took charge",
    "clock_skew": "a report lost to one that arrived while the server's clock was ahead, and may be the newer",
    "invalid_claim": "a report could not be understood",
    "unread_note": "a note changed nothing and needs reading",
    "model_read": "a model read this text, and may have missed something",
    "outcome_unknown": "an action's outcome was not reported in time",
    "basis_revoked": "an action was carried out on evidence that was later revoked",
    "action_failed": "an action failed",
    "task_failed": "a task could not be finished, and stays out of the queue until this is resolved",
    "playbook_stale": "a fact that a playbook cites has changed",
    "playbook_withdrawn": "a playbook was withdrawn by a revocation",
}
LEASE_ENDING_DESCRIPTIONS: dict[LeaseEnding, str] = {
    "released": "gave it up",
    "finished": "finished the work",
    "expired": "was silent for too long",
    "reassigned": "was relieved by a coordinator",
    "upgraded": "took the lead instead",
    "revoked": "was revoked",
    "handed_over": "handed it over",
    "merged": "carried on under its other name",
}
ACCESS_ACTION_TEMPLATES: dict[AccessAction, str] = {
    "invited": "Invited {name} as {detail}.",
    "invitation_withdrawn": "Withdrew the invitation of {name}.",
    "joined": "Joined as {detail}, with the invitation for {name}.",
    "member_added": "Added {name} as {detail}.",
    "role_changed": "Changed the role of {name} to {detail}.",
    "member_removed": "Removed {name}, and any API tokens of theirs.",
    "account_renamed": "Renamed the account {detail} to {name}.",
    "account_disabled": "Disabled the account of {name}.",
    "account_enabled": "Enabled the account of {name}.",
    "privileges_changed": "Changed what {name} may do in the server's administration.",
    "password_set": "Set the password of {name}.",
    "password_link_issued": "Made a link that sets the password of {name}.",
    "authenticator_removed": "Turned off two-factor authentication for {name}.",
    "token_issued": "Issued a token (…{detail}) to {name}.",
    "token_disabled": "Disabled a token (…{detail}) of {name}.",
    "token_enabled": "Enabled a token (…{detail}) of {name}.",
    "token_deleted": "Deleted a token (…{detail}) of {name}.",
    "target_added": "Started notifications by {detail} to an address at {name}.",
    "slack_connected": "Connected the Slack workspace {name}.",
    "slack_disconnected": "Disconnected the Slack workspace {name}.",
    "slack_linked": "Linked {name} to the Slack user {detail}.",
    "slack_unlinked": "Unlinked {name} from the Slack user {detail}.",
    "target_removed": "Stopped notifications by {detail} to an address at {name}.",
    "archived": "Archived this tenant.",
    "unarchived": "Reopened this tenant.",
    "organisation_changed": "Moved this tenant to the organisation {name}, which can read its lessons.",
}

LATE_THRESHOLD_MS = 60_000

_YEAR_3000_MS = 32_503_680_000_000


def describe_alert_kind(policy: Policy, kind: AlertKind) -> str:
    return policy.apply_vocabulary(ALERT_DESCRIPTIONS[kind])


def describe_reason(reason: RejectionReason, writer: str, former_holder: bool) -> str:
    return f"{writer} was no longer in charge" if former_holder else REASON_DESCRIPTIONS[reason]


def format_author(author: Authorship) -> str:
    return author.model or ("plain rules" + (f", since {author.fallback_reason}" if author.fallback_reason else ""))


def get_significant_delay(observed_at: int, received_at: int) -> int:
    """Return the delay in milliseconds, or 0 if it is below LATE_THRESHOLD_MS."""
    return delay if (delay := received_at - observed_at) >= LATE_THRESHOLD_MS else 0


def is_plausible_time(ms: int) -> bool:
    return MIN_PLAUSIBLE_TIME_MS <= ms < _YEAR_3000_MS


def format_timestamp(ms: int, zone: tzinfo, reference_ms: int | None = None) -> str:
    """Format `ms` in `zone`. Omit the zone and date if it is on the same day as `reference_ms`."""
    if not is_plausible_time(ms):
        return format_rfc3339(ms)
    time = to_datetime(ms).astimezone(zone)
    is_same_day = reference_ms is not None and to_datetime(reference_ms).astimezone(zone).date() == time.date()
    return f"{time:%H:%M}" if is_same_day else f"{time:%H:%M %Z} on {time.day} {time:%b %Y}"


def format_value(value: Any, limit: int | None = None) -> str:
    """Format `value`, truncated to `limit` characters. Strings that are blank or contain NUL are JSON-quoted."""
    is_plain_text = isinstance(value, str) and value.strip() and "\0" not in value
    text = value if is_plain_text else json.dumps(value, ensure_ascii=False)
    return text if limit is None or len(text) <= limit else text[:limit] + "…"


def format_json(value: object, indent: int | None = 2) -> str:
    """Format `value` as JSON with non-printable characters escaped, so that a reviewer sees all of it in order."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)


def format_claim(policy: Policy, predicate: str, value_text: str, subject: str | None = None) -> str:
    return f"{format_slot(policy, predicate, subject)} = {value_text}"


def format_slot(policy: Policy, predicate: str, subject: str | None) -> str:
    if predicate == PLAYBOOK_PREDICATE and (name := get_playbook_name(subject)):
        return f"playbook “{name}”"
    is_named = subject and subject != DEFAULT_MEMORY_SUBJECT
    return policy.get_label(predicate) + (f" of {format_subject(subject or '')}" if is_named else "")


def format_subject(subject: str) -> str:
    if subject == DEFAULT_MEMORY_SUBJECT:
        return "Memories"
    return f"Playbook “{name}”" if (name := get_playbook_name(subject)) else subject


def format_status(status: FactStatus, stale: bool) -> str:
    return "stale" if stale and status == "active" else STATUS_LABELS[status]


def format_duration(ms: int) -> str:
    minutes = ms // 60_000
    if minutes < 1:
        return f"{max(ms, 0) // 1000} s"
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{minutes // (24 * 60)} days"
