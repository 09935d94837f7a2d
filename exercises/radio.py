"""Simulate a team's radio outage: queue its reports, and send them on reconnection."""

from dataclasses import replace
from typing import Any

from exercises.exercise_context import expand_claims
from memory.domain.errors import ConflictError
from memory.services import exercise, leases, reports
from memory.services.caller import COORDINATORS, Caller
from memory.services.overview import get_tenant_state
from memory.services.schemas import format_rfc3339


def disconnect_team(caller: Caller, team: str) -> None:
    """Disconnect `team`, and queue one report immediately so that at least one arrives late."""
    team_leases = leases.list_leases(caller, leases.LeaseQuery(holder=team)).items
    if not team_leases or team in exercise.get_script(caller).offline_queues:
        raise ConflictError("not_at_work", f"{team} is not at work, or is already cut off.")
    exercise.set_radio_queue(caller, team, [])
    queue_if_disconnected(
        caller, team_leases[0], f"tablet-{get_tenant_state(caller).seq}", {"live_victims": 1}, "We hear tapping."
    )


def queue_if_disconnected(
    caller: Caller, lease: leases.LeaseView, report_id: str, claims: dict[str, Any], note: str | None
) -> bool:
    """Queue the report if the holder of `lease` is disconnected. Return whether it was queued."""
    queued_reports = exercise.get_script(caller).offline_queues.get(lease.holder)
    if queued_reports is not None:
        report = {
            "id": report_id,
            "subject": lease.subject,
            "epoch": lease.epoch,
            "claims": expand_claims(claims),
            "note": note,
        }
        exercise.set_radio_queue(
            caller,
            lease.holder,
            [*queued_reports, report | {"observed_at": format_rfc3339(get_tenant_state(caller).now)}],
        )
    return queued_reports is not None


def reconnect_team(caller: Caller, team: str) -> list[reports.ReportAnswer]:
    caller.require_role(COORDINATORS)
    team_caller, queued_reports = (
        replace(caller, name=team, role="agent"),
        exercise.get_script(caller).offline_queues.get(team, []),
    )
    responses = [reports.create_report(team_caller, reports.ReportIn.parse(report)) for report in queued_reports]
    for lease in leases.list_leases(caller, leases.LeaseQuery(holder=team)).items:
        leases.record_check_in(team_caller, leases.CheckIn(subject=lease.subject, epoch=lease.epoch))
    exercise.set_radio_queue(caller, team, None)
    return responses
