"""The four baseline policies. They differ only in which writes they accept."""

from abc import abstractmethod
from collections import Counter, defaultdict

from bench.policies.events import LIVE_VICTIMS, MINUTE_MS, Assignment, Claims, ReportDelivery
from bench.policies.write_policy import Alarm, SiteView, WritePolicy

TIMEOUT_MS = 60 * MINUTE_MS
"""The lock timeout, and the silence that raises an alarm. Equal to `red_seconds` in the `rescue` policy."""


class BaselinePolicy(WritePolicy):
    """Behaviour common to the baselines: deduplicate reports by id, and raise alarms when the record changes."""

    def __init__(self, *, deduplicate: bool = True) -> None:
        self.deduplicate, self.now = deduplicate, 0
        self.seen_report_ids: set[str] = set()
        self.leads: dict[str, Assignment] = {}
        self.last_contact: dict[Assignment, int] = {}
        self.records: dict[str, Claims] = defaultdict(dict)
        self.last_counting_team: dict[str, str] = {}
        self.claim_counts: Counter[str] = Counter()
        self.alarms: dict[str, list[Alarm]] = defaultdict(list)

    @abstractmethod
    def select_accepted_claims(self, delivery: ReportDelivery) -> Claims: ...

    def advance_clock(self, now: int) -> None:
        for assignment in self.leads.values():
            if self.now < self.last_contact[assignment] + TIMEOUT_MS <= now:
                self.alarms[assignment.site].append(Alarm("silent", team=assignment.team, at=now))
        self.now = now

    def assign_site(self, assignment: Assignment) -> None:
        self.leads[assignment.site], self.last_contact[assignment] = assignment, self.now

    def check_in(self, assignment: Assignment) -> None:
        self.last_contact[assignment] = self.now

    def release_site(self, assignment: Assignment) -> None:
        if self.leads.get(assignment.site) == assignment:
            del self.leads[assignment.site]

    def receive_report(self, delivery: ReportDelivery) -> None:
        if self.deduplicate and delivery.id in self.seen_report_ids:
            return
        self.seen_report_ids.add(delivery.id)
        claims, site = self.select_accepted_claims(delivery), delivery.assignment.site
        self.check_in(delivery.assignment)
        if LIVE_VICTIMS in claims:
            self._raise_alarms(
                delivery.assignment, int(self.records[site].get(LIVE_VICTIMS, 0)), int(claims[LIVE_VICTIMS])
            )
        self.records[site] |= claims
        self.claim_counts[site] += len(claims)

    def get_site_view(self, site: str) -> SiteView:
        return SiteView(dict(self.records[site]), self.claim_counts[site], tuple(sorted(self.alarms[site])))

    def _raise_alarms(self, assignment: Assignment, old_count: int, new_count: int) -> None:
        if new_count and new_count != old_count:
            self.alarms[assignment.site].append(Alarm("life", new_count))
        if old_count and new_count != old_count and self.last_counting_team[assignment.site] != assignment.team:
            self.alarms[assignment.site].append(Alarm("gone", old_count))
        self.last_counting_team[assignment.site] = assignment.team


class LastWriteWins(BaselinePolicy):
    def select_accepted_claims(self, delivery: ReportDelivery) -> Claims:
        return delivery.claims


class LatestObservationWins(BaselinePolicy):
    def __init__(self, *, deduplicate: bool = True) -> None:
        super().__init__(deduplicate=deduplicate)
        self.latest_observations: dict[tuple[str, str], tuple[int, str]] = {}

    def select_accepted_claims(self, delivery: ReportDelivery) -> Claims:
        # Cap the timestamp at arrival time, as Cordon does. Otherwise one fast clock would block all later writes.
        observed_at, newer_claims = min(delivery.device_time, self.now), {}
        for predicate, value in delivery.claims.items():
            latest_at, latest_report_id = self.latest_observations.get((delivery.assignment.site, predicate), (0, ""))
            if observed_at >= latest_at and latest_report_id != delivery.id:
                self.latest_observations[delivery.assignment.site, predicate] = observed_at, delivery.id
                newer_claims[predicate] = value
        return newer_claims


class TimedLock(BaselinePolicy):
    """A lock checked by the tablet, not the store. A write made under the lock is accepted however late it arrives."""

    def __init__(self, *, deduplicate: bool = True) -> None:
        super().__init__(deduplicate=deduplicate)
        self.locks: dict[str, Assignment] = {}
        self.renewals: dict[Assignment, list[int]] = defaultdict(list)

    def assign_site(self, assignment: Assignment) -> None:
        super().assign_site(assignment)
        self.locks[assignment.site] = assignment
        self._acquire_lock(assignment)

    def check_in(self, assignment: Assignment) -> None:
        super().check_in(assignment)
        if self.locks.get(assignment.site) == assignment:
            self._acquire_lock(assignment)

    def release_site(self, assignment: Assignment) -> None:
        super().release_site(assignment)
        if self.locks.get(assignment.site) == assignment:
            del self.locks[assignment.site]

    def select_accepted_claims(self, delivery: ReportDelivery) -> Claims:
        # The tablet measures elapsed time, so its clock offset does not affect the lock.
        created_under_lock = any(
            0 <= delivery.created_at - renewed_at < TIMEOUT_MS for renewed_at in self.renewals[delivery.assignment]
        )
        return delivery.claims if created_under_lock or self._acquire_lock(delivery.assignment) else {}

    def _acquire_lock(self, assignment: Assignment) -> bool:
        holder = self.locks.get(assignment.site, assignment)
        if holder != assignment and self.now - self.renewals[holder][-1] < TIMEOUT_MS:
            return False
        self.locks[assignment.site] = assignment
        self.renewals[assignment].append(self.now)
        return True


class FenceAndReject(BaselinePolicy):
    def select_accepted_claims(self, delivery: ReportDelivery) -> Claims:
        return delivery.claims if self.leads.get(delivery.assignment.site) == delivery.assignment else {}


BASELINE_POLICIES: dict[str, type[BaselinePolicy]] = {
    "Last write wins": LastWriteWins,
    "Latest observation wins": LatestObservationWins,
    "Timed lock, no fencing": TimedLock,
    "Fence and reject": FenceAndReject,
}
