"""Interpret a report that a person typed on a field device or in the radio log."""

from typing import Any

from pydantic import BaseModel, Field

from memory.domain.leases.lifecycle import iterate_lease_history
from memory.domain.leases.records import Subject
from memory.domain.names import Name
from memory.domain.policy import Policy
from memory.domain.predicate_policy import PredicatePolicy
from memory.services.caller import WRITERS, Caller
from memory.services.name_matching import list_subject_matches
from memory.services.reports import MAX_CLAIMS
from memory.services.routes import route
from memory.services.schemas import InputSchema, InputValue
from memory.services.value_parsing import parse_value, split_values
from memory.storage.reader import Reader


class TypedClaimIn(InputSchema):
    predicate: Name
    value: InputValue = Field(description="A string is parsed as the radio log parses it. Other values are kept.")
    hedged: bool = False


class TypedReportIn(InputSchema):
    subject: Name
    claims: list[TypedClaimIn] = Field(default_factory=list, max_length=MAX_CLAIMS)


class ParsedClaim(BaseModel):
    predicate: str
    value: Any
    hedged: bool


class ParsedReport(BaseModel):
    subject: str = Field(description="The one existing name that matches, or else the name as it was typed.")
    new_subject: bool
    epoch: int | None = Field(description="That of the caller's lease on the subject, or else of its last lead lease.")
    claims: list[ParsedClaim]


@route("POST /reports/parse", tag="work")
def parse_report(caller: Caller, payload: TypedReportIn) -> ParsedReport:
    """Turn what a person typed into the `subject`, `epoch` and `claims` of a report. Nothing is stored.

    A value that cannot be parsed is returned as it was typed, so that the report can still be sent.
    """
    caller.require_role(WRITERS)
    reader = caller.create_reader()
    matches = list_subject_matches(reader, payload.subject)
    subject = matches[0] if len(matches) == 1 else payload.subject
    return ParsedReport(
        subject=subject,
        new_subject=subject not in matches,
        epoch=find_last_epoch(reader, subject, caller.name),
        claims=[parsed for claim in payload.claims for parsed in _parse_claim_leniently(reader.policy, claim)],
    )


def parse_claims(rule: PredicatePolicy, predicate: str, text: str) -> list[ParsedClaim]:
    """Return a claim for each value in `text`. Raise ValueError with a user-facing message if one is invalid."""
    return [
        ParsedClaim(predicate=predicate, value=parse_value(rule, value_text).data, hedged=is_hedged)
        for value_text, is_hedged in _split_hedged_values(rule, text)
    ]


def find_last_epoch(reader: Reader, subject: str, team: str | None) -> int | None:
    """Return the epoch of the team's lease on `subject`, or else of its last lead lease under any alias."""
    names = reader.aliases.list_equivalent_names(subject)
    if team is None or (subject_record := reader.get_record(Subject, names[0])) is None:
        return None
    if lease := subject_record.find_lease(team):
        return lease.epoch
    return next(
        (entry.epoch for name in names for entry in iterate_lease_history(reader, name) if entry.holder == team), None
    )


def _parse_claim_leniently(policy: Policy, claim: TypedClaimIn) -> list[ParsedClaim]:
    rule, data = policy.get_predicate_policy(claim.predicate), claim.value.data
    if rule is None or not isinstance(data, str):
        return [ParsedClaim(predicate=claim.predicate, value=data, hedged=claim.hedged)]
    return [
        ParsedClaim(predicate=claim.predicate, value=_parse_or_keep_text(rule, text), hedged=is_hedged or claim.hedged)
        for text, is_hedged in _split_hedged_values(rule, data)
    ]


def _parse_or_keep_text(rule: PredicatePolicy, text: str) -> Any:
    try:
        return parse_value(rule, text).data
    except ValueError:
        return text


def _split_hedged_values(rule: PredicatePolicy, text: str) -> list[tuple[str, bool]]:
    """Return each value in `text`, and whether it ends in a question mark. A question mark alone is no value."""
    return [
        (value_text, part.endswith("?")) for part in split_values(rule, text) if (value_text := part.rstrip("? \t"))
    ]
