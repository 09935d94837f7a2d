"""Run a simulated day against a policy, and record the state that users would see."""

from typing import NamedTuple

from bench.policies.baseline_policies import BASELINE_POLICIES
from bench.policies.cordon_policy import CORDON_POLICY_NAME, InMemoryCordonPolicy
from bench.policies.events import (
    TICK_MS,
    Assign,
    CheckIn,
    Event,
    Release,
    ReportDelivery,
    Review,
    ReviewDecision,
    SimulatedDay,
)
from bench.policies.write_policy import SiteView, WritePolicy


class Trace(NamedTuple):
    """Site views after each report or decision (`views`, by event index) and at the end of the day (by site)."""

    views: dict[int, SiteView]
    final_views: dict[str, SiteView]
    routine_item_count: int


def build_policies(day: SimulatedDay) -> dict[str, WritePolicy]:
    return {
        **{name: policy_class() for name, policy_class in BASELINE_POLICIES.items()},
        CORDON_POLICY_NAME: InMemoryCordonPolicy(day),
    }


def simulate_day(day: SimulatedDay, policy: WritePolicy) -> Trace:
    now, views = day.start, {}
    for index, event in enumerate(day.events):
        while now < event.at:
            now = min(now + TICK_MS, event.at)
            policy.advance_clock(now)
        _dispatch_event(event, policy)
        if isinstance(event, ReportDelivery | ReviewDecision):
            views[index] = policy.get_site_view(event.assignment.site)
    return Trace(views, {site: policy.get_site_view(site) for site in day.rescue_times}, policy.count_routine_items())


def _dispatch_event(event: Event, policy: WritePolicy) -> None:
    match event:
        case CheckIn():
            policy.check_in(event.assignment)
        case ReportDelivery():
            policy.receive_report(event)
        case Assign():
            policy.assign_site(event.assignment)
        case Release():
            policy.release_site(event.assignment)
        case Review():
            policy.review_pending(event.assignment)
        case ReviewDecision():
            policy.decide_reviewed(event.assignment, event.trapped_count)
