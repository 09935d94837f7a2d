"""Count harmful outcomes from a day's ground truth and a policy's trace, independently of which policy produced it."""

from collections import Counter, defaultdict
from typing import Literal

from bench.policies.baseline_policies import TIMEOUT_MS
from bench.policies.events import LIVE_VICTIMS, Assign, Assignment, CheckIn, Release, ReportDelivery, SimulatedDay
from bench.policies.simulation import Trace
from bench.policies.write_policy import Alarm, SiteView

type Measure = Literal["takeovers", "lost", "lost_trapped", "doubles", "needless", "alarms", "routine"]
type Score = Counter[Measure]

EMPTY_VIEW = SiteView({}, 0, ())


def score_trace(day: SimulatedDay, trace: Trace) -> Score:
    """Count each `Measure`, as defined in docs/comparison.md."""
    score: Score = Counter({"routine": trace.routine_item_count})
    epochs: dict[str, int] = {}
    views: dict[str, SiteView] = {}
    deliveries: dict[str, list[ReportDelivery]] = defaultdict(list)
    takeovers: set[Assignment] = set()
    lost_reports: dict[str, bool] = {}
    for index, event in enumerate(day.events):
        site = event.assignment.site
        if isinstance(event, Assign):
            epochs[site] = event.assignment.epoch
        if index not in trace.views:
            continue
        before, after = views.get(site, EMPTY_VIEW), trace.views[index]
        views[site], has_trapped = after, day.count_trapped(site, event.at) > 0
        alarms = list_new_life_alarms(before, after)
        score["needless"] += sum(not has_trapped or alarm in before.alarms for alarm in alarms)
        if not isinstance(event, ReportDelivery):
            continue
        if event.assignment.epoch < epochs[site] and after.record != before.record:
            takeovers.add(event.assignment)
        if any(previous.id == event.id for previous in deliveries[site]):
            score["doubles"] += after.claim_count > before.claim_count
        elif _is_life_report_lost(event, deliveries[site], after, alarms):
            lost_reports.setdefault(event.id, has_trapped)
        deliveries[site].append(event)
        if not alarms and (erased_report := _find_erased_report(deliveries[site], before, after)):
            lost_reports.setdefault(erased_report.id, has_trapped)
    for site, view in trace.final_views.items():
        score["alarms"] += len(view.alarms)
        score["needless"] += sum(alarm.kind == "silent" and _was_in_contact(day, site, alarm) for alarm in view.alarms)
    score["takeovers"], score["lost"], score["lost_trapped"] = (
        len(takeovers),
        len(lost_reports),
        sum(lost_reports.values()),
    )
    return score


def list_new_life_alarms(before: SiteView, after: SiteView) -> list[Alarm]:
    """Return the alarms added between `before` and `after`, excluding "silent" alarms."""
    if before.alarms == after.alarms:
        return []
    return [alarm for alarm in (Counter(after.alarms) - Counter(before.alarms)).elements() if alarm.kind != "silent"]


def _is_life_report_lost(
    report: ReportDelivery, earlier_reports: list[ReportDelivery], after: SiteView, alarms: list[Alarm]
) -> bool:
    """Return whether a nonzero count in `report` is in neither the record nor `alarms`.

    A report is not lost if a count that its team created later has already arrived.
    """
    live_count = int(report.claims.get(LIVE_VICTIMS, 0))
    if not live_count or after.record.get(LIVE_VICTIMS) == live_count or Alarm("life", live_count) in alarms:
        return False
    return not any(
        previous.assignment == report.assignment
        and LIVE_VICTIMS in previous.claims
        and previous.created_at > report.created_at
        for previous in earlier_reports
    )


def _find_erased_report(deliveries: list[ReportDelivery], before: SiteView, after: SiteView) -> ReportDelivery | None:
    """Return the most recently created count report, if its count is nonzero but the record just changed to zero."""
    if not before.record.get(LIVE_VICTIMS) or after.record.get(LIVE_VICTIMS):
        return None
    newest = max(
        (report for report in reversed(deliveries) if LIVE_VICTIMS in report.claims),
        key=lambda report: report.created_at,
    )
    return newest if newest.claims[LIVE_VICTIMS] else None


def _was_in_contact(day: SimulatedDay, site: str, alarm: Alarm) -> bool:
    """Return whether the team released `site`, or an event it created within `TIMEOUT_MS` of `alarm` had arrived."""
    return any(
        isinstance(event, Release)
        or alarm.at - (event.created_at if isinstance(event, ReportDelivery) else event.at) < TIMEOUT_MS
        for event in day.events
        if event.assignment.team == alarm.team and event.assignment.site == site and event.at < alarm.at
        if isinstance(event, Assign | CheckIn | ReportDelivery | Release)
    )
