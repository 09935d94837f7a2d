"""Compute counts and durations from a tenant's log. They are cached and updated incrementally."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import accumulate

from django.core.cache import cache

from memory import locks
from memory.domain.actions import changes as action_changes
from memory.domain.alerts import changes as alert_changes
from memory.domain.approvals import changes as approval_changes
from memory.domain.events import Change, Event
from memory.domain.facts import changes as fact_changes
from memory.domain.facts import status_changes
from memory.domain.handovers import changes as handover_changes
from memory.domain.policy import parse_policy
from memory.domain.tenants.changes import PolicySet
from memory.services import health
from memory.services.formatting import is_plausible_time
from memory.storage.event_log import deserialize_event
from memory.storage.hash_chain import iter_stored_events
from memory.storage.reader import Reader

EVENT_BATCH_SIZE = 2000
LOCK_TTL_SECONDS = 10
CACHE_TTL_SECONDS = 7 * 24 * 3600


class DurationHistogram(Counter[int]):
    """Counts of durations in milliseconds, rounded to three significant digits to bound the size."""

    def add_duration(self, ms: int) -> None:
        self[round(ms, min(0, 3 - len(str(ms))))] += 1

    def get_percentile(self, percent: int) -> int | None:
        durations = sorted(self)
        cumulative_counts = zip(durations, accumulate(self[duration] for duration in durations), strict=True)
        return next((duration for duration, rank in cumulative_counts if rank * 100 >= self.total() * percent), None)


@dataclass
class LogStatistics:
    """Statistics up to `seq`. `opened_at` maps open approvals and unacknowledged urgent alerts to start times."""

    seq: int = 0
    policy_toml: str = ""
    counts: Counter[str] = field(default_factory=Counter)
    durations: defaultdict[str, DurationHistogram] = field(default_factory=lambda: defaultdict(DurationHistogram))
    opened_at: dict[str, int] = field(default_factory=dict)
    fenced_fact_ids: set[str] = field(default_factory=set)

    def process_next_batch(self, reader: Reader) -> None:
        """Process up to EVENT_BATCH_SIZE events after `self.seq`."""
        last_seq = min(self.seq + EVENT_BATCH_SIZE, reader.seq)
        for event in map(deserialize_event, iter_stored_events(reader.graph, self.seq + 1, last_seq)):
            for change in event.changes:
                self._add_change(event, change)
        self.seq = max(self.seq, last_seq)

    def _add_change(self, event: Event, change: Change) -> None:
        match change:
            case PolicySet(toml):
                self.policy_toml = toml
            case fact_changes.ReportReceived():
                self._add_report(event, change)
            case fact_changes.ReceiptStored(statuses):
                self.counts["believed"] += statuses.count("active")
            case status_changes.FactsPromoted(promoted):
                self.counts["promoted"] += len(self.fenced_fact_ids.intersection(promoted))
            case approval_changes.ApprovalOpened(id=approval):
                self.counts["asked"] += 1
                self.opened_at[approval] = event.at
            case action_changes.RulesEvaluated(approval, "allow" | "deny"):
                self.counts["asked"] -= 1
                self.opened_at.pop(approval, None)
            case approval_changes.ApprovalClosed(approval, status) if approval in self.opened_at:
                opened_at = self.opened_at.pop(approval)
                self.counts.update(["closed", status])
                if status in ("approved", "rejected"):
                    self.durations["decided"].add_duration(event.at - opened_at)
            case alert_changes.AlertRaised(alert, kind, urgent) if urgent:
                self.counts.update(["escalated", kind])
                self.opened_at[alert] = event.at
            case alert_changes.AlertAcknowledged(alert) | alert_changes.AlertResolved(alert) if alert in self.opened_at:
                self.durations["seen"].add_duration(event.at - self.opened_at.pop(alert))
            case handover_changes.HandoverAccepted():
                self.counts["handed over"] += 1
            case handover_changes.ReadBackRefused(code="mismatch"):
                self.counts["misread"] += 1
            case status_changes.SourceRevoked():
                self.counts.update({"revocations": 1, "revoked": len(change.facts)})

    def _add_report(self, event: Event, report: fact_changes.ReportReceived) -> None:
        fenced_claims = [claim for claim in report.claims if claim.reason == "fenced"]
        self.counts.update({"written": len(report.claims), "reused": int(report.reuse_index > 0)})
        for claim in fenced_claims:
            self.fenced_fact_ids.add(claim.fact)
            self.counts["grave"] += parse_policy(self.policy_toml).is_critical_value(
                claim.predicate, event.texts[claim.value].key
            )
        if report.observed_at and is_plausible_time(report.observed_at):
            for name in ("delay", "fenced delay") if fenced_claims else ("delay",):
                self.durations[name].add_duration(max(0, event.at - report.observed_at))


def get_current_statistics(reader: Reader) -> LogStatistics:
    """Return statistics up to `reader.seq`, processing any backlog first."""
    return _advance_statistics(reader, _load_cached_statistics(reader) or LogStatistics(), reader.seq)


def get_available_statistics(reader: Reader) -> LogStatistics:
    """Return statistics quickly. If over EVENT_BATCH_SIZE events remain, wake the worker and return partial ones."""
    statistics = _load_cached_statistics(reader) or _advance_statistics(reader, LogStatistics(), EVENT_BATCH_SIZE)
    if reader.seq - statistics.seq <= EVENT_BATCH_SIZE:
        return _advance_statistics(reader, statistics, reader.seq)
    health.wake_worker(reader.graph.name)
    return statistics


def advance_cached_statistics(reader: Reader) -> bool:
    """Advance the cached statistics, if there are any, and return whether events remain."""
    statistics = _load_cached_statistics(reader)
    if statistics and (lock := locks.acquire_lock(f"log-statistics:{reader.graph.name}", LOCK_TTL_SECONDS)):
        _advance_statistics(reader, statistics, statistics.seq + 5 * EVENT_BATCH_SIZE)
        locks.release_lock(lock)
    return statistics is not None and statistics.seq < reader.seq


def _load_cached_statistics(reader: Reader) -> LogStatistics | None:
    statistics: LogStatistics | None = cache.get(_get_cache_key(reader))
    return statistics


def _get_cache_key(reader: Reader) -> str:
    """Return the cache key. It changes after a restore, because a restore reuses seqs."""
    floor = reader.head.epoch_floor
    return f"log-statistics:{reader.graph.name}:{reader.instance_id}:{floor}"


def _advance_statistics(reader: Reader, statistics: LogStatistics, until_seq: int) -> LogStatistics:
    while statistics.seq < min(until_seq, reader.seq):
        statistics.process_next_batch(reader)
        cache.set(_get_cache_key(reader), statistics, CACHE_TTL_SECONDS)
    return statistics
