"""Record a report or check-in that a coordinator enters for a team, under the rules for the team's device."""

from collections.abc import Mapping
from secrets import token_hex
from typing import NamedTuple

from pydantic import Field

from memory.domain.errors import InvalidInputError
from memory.domain.facts.records import Receipt
from memory.domain.leases import rules as lease_rules
from memory.domain.leases.records import Subject
from memory.domain.names import Name
from memory.domain.policy import Policy
from memory.domain.roster import rules as roster_rules
from memory.domain.sources.records import Source
from memory.domain.values import join_key
from memory.services import leases, reports
from memory.services.caller import COORDINATORS, Caller
from memory.services.name_matching import NameIndex, list_subject_matches
from memory.services.report_parsing import ParsedClaim, find_last_epoch, parse_claims
from memory.services.schemas import FreeText, Id, InputSchema, to_datetime
from memory.storage.reader import Reader

MINUTE_MS = 60_000
MAX_LISTED_MATCHES = 5


class RadioIn(InputSchema):
    team: Name | None = Field(default=None, description="Without one, it is the coordinator's own correction.")
    id: Id | None = Field(default=None, description="The form's own, so that sending it again is safe.")
    subject: Name | None = None
    note: FreeText | None = None
    minutes_ago: int = Field(default=0, ge=0, le=7 * 24 * 60)
    rest_minutes: int = Field(default=0, ge=0, le=lease_rules.MAX_REST_HOURS * 60)


class RadioEntryResult(NamedTuple):
    """`outcomes` pairs each claim with its status on arrival, and is None for a check-in.

    `is_rest_ignored` means that the team made contact after declaring the rest.
    """

    team: str | None
    subject: str | None
    is_new_subject: bool
    outcomes: list[tuple[ParsedClaim, reports.FactAnswer]] | None
    is_rest_ignored: bool


def record_radio_entry(caller: Caller, payload: RadioIn, claim_texts: Mapping[str, str]) -> RadioEntryResult:
    """Record a report, a check-in or both. `claim_texts` maps each filled-in predicate to its raw text."""
    caller.require_role(COORDINATORS)
    reader = caller.create_reader()
    team = _resolve_team(reader, payload.team) if payload.team else None
    held_subjects = [lease.subject for lease in leases.list_held_leases(reader, team)] if team else []
    subject = _resolve_subject(reader, payload.subject, held_subjects)
    claims = [claim for pair in claim_texts.items() for claim in _parse_field(reader.policy, *pair)]
    is_report = bool(claims or (payload.note and (subject or not team)))
    if not (team or is_report):
        raise InvalidInputError({"team": "name one"} if reader.policy.is_field_work else {"note": "give your reason"})
    if is_report and subject is None:
        raise InvalidInputError({"subject": "say what this is about"})
    if subject and not is_report and reader.aliases.resolve_name(subject) not in held_subjects:
        raise InvalidInputError(
            {"subject": f"{team} is not assigned to {subject}. Add a note, or leave it empty to check in"}
        )

    report_id = f"radio-{payload.id or token_hex(6)}"
    existing_receipt = reader.get_record(Receipt, join_key(team or caller.name, report_id))
    observed_at = (existing_receipt and existing_receipt.observed_at) or reader.now - payload.minutes_ago * MINUTE_MS
    is_new_subject, outcomes, is_rest_ignored = False, None, False
    if subject and is_report:
        is_new_subject = reader.get_record(Subject, subject) is None
        report_fields = {
            "id": report_id,
            "subject": subject,
            "claims": [claim.model_dump() for claim in claims],
            "note": payload.note,
            "on_behalf_of": team,
            "epoch": find_last_epoch(reader, subject, team),
            "observed_at": to_datetime(observed_at),
        }
        response = reports.create_report(caller, reports.ReportIn.parse(report_fields))
        outcomes = list(zip(claims, response.facts, strict=False))
    if team and (not is_report or payload.rest_minutes):
        rest_until = reader.now + payload.rest_minutes * MINUTE_MS if payload.rest_minutes else None
        note = None if is_report else payload.note
        is_ignored = check_in_team(caller, team, note, observed_at, rest_until, report_id)
        is_rest_ignored = is_ignored and rest_until is not None and not _is_resting(caller.create_reader(), team)
    return RadioEntryResult(team, subject, is_new_subject, outcomes, is_rest_ignored)


def check_in_team(
    caller: Caller,
    team: str,
    note: str | None,
    observed_at: int | None = None,
    rest_until: int | None = None,
    request_id: str | None = None,
) -> bool:
    """Check in for each of the team's leases, or once if it has none. Return whether any check-in was ignored."""
    caller.require_role(COORDINATORS)
    held_leases = leases.list_held_leases(caller.create_reader(), team)
    if not held_leases:
        return caller.commit(roster_rules.check_in_unassigned_team, team, observed_at, rest_until, note).value
    results = [
        caller.commit(
            lease_rules.check_in,
            lease.subject,
            lease.epoch,
            rest_until,
            team,
            observed_at,
            request_id,
            note if index == 0 else None,
        )
        for index, lease in enumerate(held_leases)
    ]
    return any(result.value for result in results)


def _is_resting(reader: Reader, team: str) -> bool:
    if held_leases := leases.list_held_leases(reader, team):
        return all(lease.rest_until for lease in held_leases)
    return reader.require_record(Source, team).get_rest_end(reader.now) is not None


def _parse_field(policy: Policy, predicate: str, text: str) -> list[ParsedClaim]:
    rule = policy.get_predicate_policy(predicate)
    if rule is None:
        raise InvalidInputError({predicate: "the policy has no such predicate"})
    try:
        return parse_claims(rule, predicate, text)
    except ValueError as error:
        label = policy.get_label(predicate)
        raise InvalidInputError({label[:1].upper() + label[1:]: str(error)}) from None


def _resolve_team(reader: Reader, text: str) -> str:
    matches = NameIndex(agent.name for agent in reader.list_agents()).list_matches(text)
    if not matches:
        raise InvalidInputError({"team": f"there is no team called {text}"})
    return _require_single_match("team", text, matches)


def _resolve_subject(reader: Reader, text: str | None, held_subjects: list[str]) -> str | None:
    """Return the subject that `text` means or, without `text`, the team's only assignment."""
    if text is None:
        return held_subjects[0] if len(held_subjects) == 1 else None
    return _require_single_match("subject", text, list_subject_matches(reader, text) or [text])


def _require_single_match(field: str, text: str, matches: list[str]) -> str:
    if len(matches) > 1:
        remainder = f", or {len(matches) - MAX_LISTED_MATCHES} more" if len(matches) > MAX_LISTED_MATCHES else ""
        raise InvalidInputError({field: f"{text} could be {' or '.join(matches[:MAX_LISTED_MATCHES])}{remainder}"})
    return matches[0]
