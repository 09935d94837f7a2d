"""The events that reach the server in a simulated day. Every policy receives them in the same order."""

from dataclasses import dataclass

MINUTE_MS = 60_000
TICK_MS = 5 * MINUTE_MS
LIVE_VICTIMS = "live_victims"

type Claims = dict[str, int | str]


@dataclass(frozen=True)
class Assignment:
    """A team's assignment to a site. A higher `epoch` supersedes a lower one."""

    team: str
    site: str
    epoch: int


@dataclass(frozen=True)
class Assign:
    at: int
    assignment: Assignment


@dataclass(frozen=True)
class CheckIn:
    at: int
    assignment: Assignment


@dataclass(frozen=True)
class Release:
    at: int
    assignment: Assignment


@dataclass(frozen=True)
class ReportDelivery:
    """One delivery of a report. `created_at` is its true creation time, and `device_time` is the tablet's timestamp."""

    at: int
    assignment: Assignment
    id: str
    created_at: int
    device_time: int
    claims: Claims


@dataclass(frozen=True)
class Review:
    """A coordinator reads the claims that await approval for a site."""

    at: int
    assignment: Assignment


@dataclass(frozen=True)
class ReviewDecision:
    """The coordinator decides on the claims read in the earlier `Review`, knowing the true `trapped_count`."""

    at: int
    assignment: Assignment
    trapped_count: int


type Event = Assign | CheckIn | Release | ReportDelivery | Review | ReviewDecision


@dataclass(frozen=True)
class SimulatedDay:
    """The events and ground truth of one day.

    `rescue_times` has, per site, each trapped person's rescue time or None. Policies never read it.
    """

    start: int
    teams: list[str]
    events: list[Event]
    rescue_times: dict[str, list[int | None]]

    def count_trapped(self, site: str, at: int) -> int:
        return sum(rescued_at is None or rescued_at > at for rescued_at in self.rescue_times[site])
