"""The crash drill: delete an exercise's graph, restore it from the archive, and resend the agents' latest reports."""

from dataclasses import replace
from typing import NamedTuple

from memory.archive import log_shipping
from memory.domain.facts.changes import ReportReceived
from memory.services import audit, exercise, reports
from memory.services.caller import COORDINATORS, Caller

RESEND_COUNT = 8


class CrashDrillResult(NamedTuple):
    digest_before: str
    digest_after: str
    event_count: int
    resends: list[tuple[ReportReceived, reports.ReportAnswer]]


def run_crash_drill(caller: Caller) -> CrashDrillResult:
    caller.require_role(COORDINATORS)
    exercise.get_script(caller)
    events = audit.search_events(
        caller.create_reader(), audit.AuditQuery(kind="report.received"), RESEND_COUNT * 5
    ).events
    first_changes = [(event.changes[0], event) for event, _ in events if event.actor.kind == "agent"]
    stored_reports = [
        (report, report.rebuild_report(event)) for report, event in first_changes if isinstance(report, ReportReceived)
    ][:RESEND_COUNT]
    digest_before, restored = log_shipping.drop_and_restore(caller)
    assert restored
    pending = [
        (report, reports.submit_reports(replace(caller, name=report.writer, role="agent"), [payload])[0])
        for report, payload in stored_reports
    ]
    resends = [(report, reports.build_report_response(future.result())) for report, future in pending]
    return CrashDrillResult(digest_before, restored.digest, restored.seq, resends)
