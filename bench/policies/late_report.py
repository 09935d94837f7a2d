"""Replay the earthquake exercise's stored late report under each policy."""

from itertools import groupby

from bench.policies.events import (
    LIVE_VICTIMS,
    Assign,
    Assignment,
    CheckIn,
    Event,
    Release,
    ReportDelivery,
    SimulatedDay,
)
from bench.policies.harm_metrics import list_new_life_alarms, score_trace
from bench.policies.simulation import build_policies, simulate_day
from exercises.earthquake.script import LATE_REPORT_SITE, RADIO_LOSS_TIME
from exercises.exercise_context import parse_day_time
from memory.services import exercise, explanation
from memory.services.caller import Caller
from memory.services.facts import FactQuery, list_facts
from memory.services.schemas import MAX_PAGE_SIZE


def describe_outcomes(coordinator: Caller) -> dict[str, str]:
    """Return a description of the outcome by policy name, or an empty dict if the run had no late report."""
    day = _build_day_until_late_report(coordinator)
    if day is None:
        return {}
    descriptions = {}
    for name, policy in build_policies(day).items():
        trace = simulate_day(day, policy)
        *_, before, after = trace.views.values()
        score = score_trace(day, trace)
        record_effect = (
            "overwrites the count of the team in charge" if score["takeovers"] else "leaves the record alone"
        )
        alarm_effect = "an urgent alarm is raised" if list_new_life_alarms(before, after) else "nobody is told"
        approval_effect = ", and a person is asked to decide" if trace.routine_item_count else ""
        descriptions[name] = (
            f"{record_effect} ({after.record.get('status')}, {after.record.get(LIVE_VICTIMS)} "
            f"alive); {alarm_effect}{approval_effect}"
        )
    return descriptions


def _build_day_until_late_report(coordinator: Caller) -> SimulatedDay | None:
    facts = list_facts(coordinator, FactQuery(subject=LATE_REPORT_SITE, limit=MAX_PAGE_SIZE)).items
    late_fact = next((fact for fact in facts if fact.former_holder and fact.predicate == LIVE_VICTIMS), None)
    if late_fact is None:
        return None
    lease_history = [
        lease
        for lease in explanation.explain_fact(coordinator, late_fact.id).leases
        if lease.since < late_fact.received_at
    ]
    assignments = {lease.epoch: Assignment(lease.holder, LATE_REPORT_SITE, lease.epoch) for lease in lease_history}
    events: list[Event] = [Assign(lease.since, assignments[lease.epoch]) for lease in lease_history]
    # Only the last check-in matters: it determines when a timed lock would have expired.
    events.append(
        CheckIn(
            parse_day_time(exercise.get_script(coordinator).setup["day"], RADIO_LOSS_TIME),
            assignments[late_fact.epoch or 0],
        )
    )
    for _, group in groupby((fact for fact in facts if fact.seq <= late_fact.seq), lambda fact: fact.seq):
        first_fact, *_ = report_facts = list(group)
        if assignment := assignments.get(first_fact.epoch or 0):
            claims = {fact.predicate: fact.value for fact in report_facts}
            report_id, created_at = f"{assignment.team}-{first_fact.report}", first_fact.effective_at
            events.append(ReportDelivery(first_fact.received_at, assignment, report_id, created_at, created_at, claims))
    events += [
        Release(lease.until, assignments[lease.epoch])
        for lease in lease_history
        if lease.until and lease.ending == "finished"
    ]
    events.sort(key=lambda event: event.at)
    teams = sorted({assignment.team for assignment in assignments.values()})
    return SimulatedDay(events[0].at - 1, teams, events, {LATE_REPORT_SITE: [None] * late_fact.value})
