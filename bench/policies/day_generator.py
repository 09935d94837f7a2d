"""Generate a simulated day from a seed: who is trapped at each site, the teams' actions, and their arrival times."""

from dataclasses import dataclass, replace
from random import Random

from bench.policies.events import (
    LIVE_VICTIMS,
    MINUTE_MS,
    TICK_MS,
    Assign,
    Assignment,
    CheckIn,
    Claims,
    Event,
    Release,
    ReportDelivery,
    Review,
    ReviewDecision,
    SimulatedDay,
)

START_MS = 1_800_000_000_000
TEAM_COUNT, RESERVE_TEAM_COUNT = 40, 8
CHECK_IN_INTERVAL_MS = 25 * MINUTE_MS
HOUR_MS = 60 * MINUTE_MS

type ReportPlan = list[tuple[int, Claims]]


@dataclass(frozen=True)
class FaultProbabilities:
    """Probabilities per team, except `delayed_report` and `lost_response` (per report) and `server_crash` (per day)."""

    radio_loss: float = 0.25
    wrong_clock: float = 0.15
    tablet_crash: float = 0.10
    clock_reset: float = 0.30  # Of the tablets that crash.
    delayed_report: float = 0.05
    lost_response: float = 0.10
    server_crash: float = 0.50


def generate_day(seed: int, probabilities: FaultProbabilities) -> SimulatedDay:
    return _DayGenerator(Random(seed), probabilities).generate_day()


class _DayGenerator:
    def __init__(self, rng: Random, probabilities: FaultProbabilities) -> None:
        self.rng, self.probabilities = rng, probabilities
        self.events: list[Event] = []
        self.rescue_times: dict[str, list[int | None]] = {}

    def generate_day(self) -> SimulatedDay:
        teams = [f"T{index:02}" for index in range(1, TEAM_COUNT + 1)]
        reserves = teams[-RESERVE_TEAM_COUNT:]
        for index, team in enumerate(teams[:-RESERVE_TEAM_COUNT], 1):
            site = f"S{index:02}"
            self.rescue_times[site] = [None] * (self.rng.randint(1, 3) if self.sample_boolean(0.35) else 0)
            self.simulate_assignment(Assignment(team, site, 1), START_MS + self.sample_duration(5, 60), reserves)
        self.events.sort(key=lambda event: event.at)
        if self.sample_boolean(self.probabilities.server_crash):
            self.crash_server(START_MS + self.sample_duration(30, 240))
        day = SimulatedDay(START_MS, teams, self.events, self.rescue_times)
        events = [
            replace(event, trapped_count=day.count_trapped(event.assignment.site, event.at))
            if type(event) is ReviewDecision
            else event
            for event in day.events
        ]
        return replace(day, events=events)

    def simulate_assignment(self, assignment: Assignment, start: int, reserves: list[str]) -> None:
        plan = self.plan_reports(assignment.site, start)
        end = plan[-1][0]
        radio_lost_at = start + self.sample_duration(5, (end - start) // MINUTE_MS)
        radio_restored_at = radio_lost_at + (
            self.sample_duration(15, 240) if self.sample_boolean(self.probabilities.radio_loss) else 0
        )
        # Coordinators take 10 to 60 minutes to act on an hour of silence. The team does not know that it is relieved.
        relief_at = radio_lost_at + HOUR_MS + self.sample_duration(10, 60)
        is_relieved = relief_at < radio_restored_at and bool(reserves)
        if is_relieved:
            blocked_at = next((at for at, claims in plan if at >= relief_at and "rescued" in claims), radio_restored_at)
            plan, end = (
                [(at, claims) for at, claims in plan if at < min(blocked_at, radio_restored_at)],
                radio_restored_at,
            )
        rescue_times = self.rescue_times[assignment.site]
        for at in (at for at, claims in plan if "rescued" in claims):
            rescue_times[rescue_times.index(None)] = at

        def get_arrival_time(at: int) -> int:
            return radio_restored_at if radio_lost_at <= at < radio_restored_at else at

        self.events.append(Assign(start, assignment))
        self.events += [
            replace(message, at=get_arrival_time(message.at)) for message in self.generate_deliveries(assignment, plan)
        ]
        check_in_times = {get_arrival_time(at) for at in range(start + CHECK_IN_INTERVAL_MS, end, CHECK_IN_INTERVAL_MS)}
        self.events += [CheckIn(at, assignment) for at in sorted(check_in_times)]
        self.events.append(Release(get_arrival_time(end), assignment))
        if is_relieved:
            reviewed_at = radio_restored_at + self.sample_duration(5, 30)
            self.events += [
                Review(reviewed_at, assignment),
                ReviewDecision(reviewed_at + self.sample_duration(5, 45), assignment, 0),
            ]
            self.simulate_assignment(
                Assignment(reserves.pop(), assignment.site, assignment.epoch + 1), relief_at, reserves
            )

    def plan_reports(self, site: str, start: int) -> ReportPlan:
        """Return the (time, claims) pairs that a team would report if uninterrupted. A search may miss people."""
        rescue_times = self.rescue_times[site]
        trapped_count, at = rescue_times.count(None), start + self.sample_duration(15, 45)
        plan: ReportPlan = [(start, {"status": "search"})]
        if self.sample_boolean(0.5):
            plan.append((at, {LIVE_VICTIMS: 0}))
        if trapped_count and self.sample_boolean(0.8):
            at += self.sample_duration(10, 45)
            plan.append((at, {LIVE_VICTIMS: trapped_count, "status": "rescue"}))
            for remaining_count in reversed(range(trapped_count)):
                at += self.sample_duration(20, 50)
                plan.append((at, {LIVE_VICTIMS: remaining_count, "rescued": len(rescue_times) - remaining_count}))
        return [*plan, (at + self.sample_duration(20, 90), {LIVE_VICTIMS: 0, "status": "closed"})]

    def generate_deliveries(self, assignment: Assignment, plan: ReportPlan) -> list[ReportDelivery]:
        """Return every delivery of the reports in `plan`, including resends, assuming that the radio works."""
        has_wrong_clock = self.sample_boolean(self.probabilities.wrong_clock)
        clock_offset = self.rng.choice((-1, 1)) * self.sample_duration(5, 120) if has_wrong_clock else 0
        crash_at = (
            plan[0][0] + self.sample_duration(5, 180) if self.sample_boolean(self.probabilities.tablet_crash) else None
        )
        # Sample unconditionally, so that changing `clock_reset` does not shift the rest of the random sequence.
        has_clock_reset, clock_jump = (
            self.sample_boolean(self.probabilities.clock_reset),
            self.rng.choice((-1, 1)) * self.sample_duration(5, 180),
        )
        deliveries = []
        for index, (created_at, claims) in enumerate(plan):
            device_time = (
                created_at
                + clock_offset
                + (clock_jump if has_clock_reset and crash_at and created_at >= crash_at else 0)
            )
            is_delayed = self.sample_boolean(self.probabilities.delayed_report) and claims.get("status") != "closed"
            first_delivery = ReportDelivery(
                created_at + (self.sample_duration(5, 40) if is_delayed else 0),
                assignment,
                f"{assignment.team}-{index}",
                created_at,
                device_time,
                claims,
            )
            deliveries.append(first_delivery)
            if self.sample_boolean(self.probabilities.lost_response):
                deliveries.append(replace(first_delivery, at=first_delivery.at + self.sample_duration(5, 30)))
            if crash_at and crash_at - HOUR_MS <= first_delivery.at < crash_at:
                deliveries.append(replace(first_delivery, at=crash_at))
        return deliveries

    def crash_server(self, down_at: int) -> None:
        """Simulate an outage from `down_at`: the last tick's reports are resent, and events wait until it ends."""
        up_at = down_at + self.sample_duration(5, 15)
        resends = [
            replace(event, at=up_at)
            for event in self.events
            if isinstance(event, ReportDelivery) and event.at == down_at - TICK_MS
        ]
        earlier_events = [event for event in self.events if event.at < down_at]
        self.events = [
            *earlier_events,
            *resends,
            *(replace(event, at=max(event.at, up_at)) for event in self.events if event.at >= down_at),
        ]

    def sample_boolean(self, probability: float) -> bool:
        return self.rng.random() < probability

    def sample_duration(self, min_minutes: int, max_minutes: int) -> int:
        """Return a random duration in milliseconds, a multiple of `TICK_MS`, from `min_minutes` to `max_minutes`."""
        return self.rng.randrange(min_minutes * MINUTE_MS, max_minutes * MINUTE_MS + 1, TICK_MS)
