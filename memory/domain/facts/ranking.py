"""The cases in which a new claim does not rank by its effective time."""

from memory.domain.facts.records import Belief, Fact, get_effective_time
from memory.domain.facts.report_payload import Report
from memory.domain.snapshot import Snapshot
from memory.domain.transaction import Transaction

UNDATED_RANK_TIME = -(2**53)
"""Below any time that a report can state."""


def get_rank_time(transaction: Transaction, report: Report, belief: Belief | None) -> int | None:
    """Return the time by which a claim of `report` ranks against `belief`, or None for its effective time."""
    leader_time = belief.rank[0] if belief and belief.rank else UNDATED_RANK_TIME
    if report.undated_rank:
        return leader_time if report.undated_rank == "above_belief" else UNDATED_RANK_TIME
    if belief is None or not has_skewed_rank(transaction.snapshot, belief):
        return None
    leader, effective_at = (
        transaction.snapshot.require_record(Fact, belief.fact or ""),
        get_effective_time(report.observed_at, transaction.now),
    )
    # A fact that arrived before a setback was observed no later than the time to which the clock was set.
    setback_times = (setback.at for setback in transaction.snapshot.head.setbacks if setback.seq > leader.ranked_seq)
    is_later = effective_at >= min([leader_time if leader.promotion else leader.effective_at, *setback_times])
    is_dated_earlier = report.observed_at is not None and report.observed_at < (leader.observed_at or 0)
    return leader_time if effective_at < leader_time and is_later and not is_dated_earlier else None


def has_skewed_rank(snapshot: Snapshot, belief: Belief) -> bool:
    """Return whether the leader of `belief` ranks by a time that the server's clock has since been set back from."""
    if belief.rank is None:
        return False
    rank_time, seq, _ = belief.rank
    return any(
        setback.at < rank_time <= setback.previous_at
        and (seq < setback.seq or rank_time > snapshot.require_record(Fact, belief.fact or "").effective_at)
        for setback in snapshot.head.setbacks
    )
