"""Compute lesson metrics from one tenant's log. The output holds only numbers: no names, values or notes."""

from memory.services.caller import Caller
from memory.services.formatting import LATE_THRESHOLD_MS
from memory.services.log_statistics import DurationHistogram, get_current_statistics

type LessonMetrics = dict[str, float]


def extract_lessons(caller: Caller) -> dict[str, LessonMetrics]:
    """Return metrics by lesson key, omitting lessons whose metrics are all zero."""
    statistics = get_current_statistics(caller.create_reader())
    counts, decision_times = statistics.counts, statistics.durations["decided"]
    late_delays = DurationHistogram(
        {delay: count for delay, count in statistics.durations["delay"].items() if delay >= LATE_THRESHOLD_MS}
    )
    lessons: dict[str, LessonMetrics] = {
        "late_reports": {"reports": late_delays.total(), **_summarize_durations(late_delays)},
        "fence": {
            "claims held back": len(statistics.fenced_fact_ids),
            "grave": counts["grave"],
            "promoted": counts["promoted"],
        },
        "approvals": {
            "decided": decision_times.total(),
            **_summarize_durations(decision_times),
            "expired": counts["expired"],
            "never decided": counts["asked"] - counts["closed"],
        },
        "reused_ids": {"reports": counts["reused"]},
        "read_backs": {"failed": counts["misread"], "accepted": counts["handed over"]} if counts["misread"] else {},
        "silence": {"alerts": counts["silent"]},
        "revocations": {"revocations": counts["revocations"], "facts withdrawn": counts["revoked"]},
    }
    return {key: metrics for key, metrics in lessons.items() if any(metrics.values())}


def _summarize_durations(histogram: DurationHistogram) -> LessonMetrics:
    percentiles = {"median minutes": histogram.get_percentile(50), "longest minutes": histogram.get_percentile(100)}
    return {name: round(ms / 60_000, 1) for name, ms in percentiles.items() if ms is not None}
