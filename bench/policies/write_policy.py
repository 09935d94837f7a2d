"""The interface that each compared policy implements, and the state on which it is scored."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from bench.policies.events import Assignment, Claims, ReportDelivery


class Alarm(NamedTuple):
    """An urgent alarm. "life" and "gone" set `live_count` (reported or overwritten); "silent" sets `team` and `at`."""

    kind: Literal["life", "gone", "silent"]
    live_count: int = 0
    team: str = ""
    at: int = 0


class SiteView(NamedTuple):
    """A site's current record, the number of claims stored for it, and its sorted alarms so far."""

    record: Claims
    claim_count: int
    alarms: tuple[Alarm, ...]


class WritePolicy(ABC):
    """Maintains the shared record for one simulated day."""

    @abstractmethod
    def advance_clock(self, now: int) -> None: ...

    @abstractmethod
    def assign_site(self, assignment: Assignment) -> None: ...

    @abstractmethod
    def check_in(self, assignment: Assignment) -> None: ...

    @abstractmethod
    def release_site(self, assignment: Assignment) -> None: ...

    @abstractmethod
    def receive_report(self, delivery: ReportDelivery) -> None: ...

    @abstractmethod
    def get_site_view(self, site: str) -> SiteView: ...

    def review_pending(self, assignment: Assignment) -> None:
        """Read the claims that await approval. The default does nothing, for policies without approvals."""
        return

    def decide_reviewed(self, assignment: Assignment, trapped_count: int) -> None:
        return

    def count_routine_items(self) -> int:
        """Return the number of non-urgent items raised for coordinators."""
        return 0
