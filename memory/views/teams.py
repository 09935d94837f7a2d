"""The teams page, and the radio log in which a coordinator enters teams' reports."""

import segno
from django.http import HttpResponse
from django.utils.safestring import mark_safe

from memory.accounts import device_links
from memory.domain.errors import InvalidInputError
from memory.domain.policy import Policy
from memory.services import leases, radio_entry, radio_log, roster
from memory.services.formatting import REASON_DESCRIPTIONS, STATUS_LABELS, format_claim, format_value
from memory.services.report_parsing import ParsedClaim
from memory.services.reports import FactAnswer
from memory.views.request_context import (
    TenantRequest,
    build_no_content_response,
    build_success_response,
    require_tenant_member,
)

CLAIM_FIELD_PREFIX = "claim:"


@require_tenant_member
def list_teams(tenant_request: TenantRequest) -> HttpResponse:
    return tenant_request.render(
        "memory/teams/list.html",
        teams=roster.list_teams(tenant_request.caller),
        roll_call=tenant_request.overview.policy.is_field_work and roster.find_roll_call(tenant_request.caller),
    )


@require_tenant_member
def apply_team_action(tenant_request: TenantRequest) -> HttpResponse:
    match tenant_request.params.get("action"):
        case "roll":
            roster.start_roll_call(tenant_request.caller)
        case "pause":
            roster.pause_agent(tenant_request.caller, tenant_request.parse(roster.AboutAgent))
        case "resume":
            roster.resume_agent(tenant_request.caller, tenant_request.parse(roster.AboutAgent))
        case "heard":
            contact = tenant_request.parse(roster.AboutAgent)
            radio_entry.check_in_team(tenant_request.caller, contact.agent, contact.note)
        case _:
            roster.log_call(tenant_request.caller, tenant_request.parse(roster.AboutAgent))
    return build_no_content_response()


@require_tenant_member
def end_support_lease(tenant_request: TenantRequest) -> HttpResponse:
    payload = tenant_request.parse(leases.SupportIn)
    leases.end_support_lease(tenant_request.caller, payload)
    return build_no_content_response(f"{payload.agent} is off {payload.subject}. Make sure that they know.")


@require_tenant_member
def issue_device_link(tenant_request: TenantRequest) -> HttpResponse:
    name = tenant_request.parse(roster.AboutAgent).agent
    link = device_links.issue_device_link(tenant_request.caller, name)
    qr_code_svg = mark_safe(segno.make(link).svg_inline(scale=5, light="white", title="QR code"))
    return tenant_request.render("memory/teams/device_link.html", name=name, link=link, qr_code_svg=qr_code_svg)


@require_tenant_member
def show_radio_log(tenant_request: TenantRequest) -> HttpResponse:
    if not tenant_request.overview.policy.is_field_work:
        return tenant_request.render("memory/report_form.html")
    return tenant_request.render(
        "memory/teams/radio.html",
        teams=roster.list_teams(tenant_request.caller),
        log=radio_log.load_radio_log(tenant_request.caller, tenant_request.parse(radio_log.RadioLogQuery)),
    )


@require_tenant_member
def submit_radio_entry(tenant_request: TenantRequest) -> HttpResponse:
    claim_fields = {
        name.removeprefix(CLAIM_FIELD_PREFIX): text
        for name, text in tenant_request.params.items()
        if name.startswith(CLAIM_FIELD_PREFIX)
    }
    custom_claim = (
        {tenant_request.params["predicate"].strip(): tenant_request.params["value"]}
        if {"predicate", "value"} <= tenant_request.params.keys()
        else {}
    )
    if not custom_claim and {"predicate", "value"} & tenant_request.params.keys():
        raise InvalidInputError({"value": "give both what it is and its value"})
    entry = radio_entry.record_radio_entry(
        tenant_request.caller, tenant_request.parse(radio_entry.RadioIn), claim_fields | custom_claim
    )
    warning = " The rest is not recorded: the team has been heard since then." if entry.is_rest_ignored else ""
    if entry.outcomes is None:
        if "note" in tenant_request.params:
            warning += " The note is only in this log. To put it in the inbox, enter it with a subject."
        return build_success_response(f"{entry.team} checked in.{warning}")
    subject = f"{entry.subject}{', which is new' * entry.is_new_subject}"
    outcomes = "".join(f" {_describe_outcome(tenant_request.overview.policy, *pair)}" for pair in entry.outcomes)
    return build_success_response(f"Recorded for {entry.team or 'you'} on {subject}.{outcomes}{warning}")


def _describe_outcome(policy: Policy, claim: ParsedClaim, fact: FactAnswer) -> str:
    reason = f", since {REASON_DESCRIPTIONS[fact.reason]}" if fact.reason else ""
    return (
        f"{format_claim(policy, claim.predicate, format_value(claim.value, 60))}: {STATUS_LABELS[fact.status]}{reason}."
    )
