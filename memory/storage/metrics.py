"""The store's Prometheus metrics. No label contains a tenant's name or user input."""

from collections import Counter as ValueCounter
from collections.abc import Iterable, Sequence

from prometheus_client import Counter, Histogram

from memory.domain.errors import DomainError
from memory.domain.events import Event
from memory.domain.facts.changes import ReportReceived

_DURATION_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

_decisions = Counter("cordon_decisions", "Commands decided, by `done`, a refusal's code, or `fault`.", ["outcome"])
_claims = Counter("cordon_claims", "Claims received, by `admitted` or the reason why not.", ["outcome"])
_batch_size = Histogram("cordon_batch_size", "Commands decided together.", buckets=(1, 2, 5, 10, 25, 50, 100, 250, 500))
_engine_seconds = Histogram("cordon_engine_seconds", "A query's time in FalkorDB.", ["kind"], buckets=_DURATION_BUCKETS)
_round_trip_seconds = Histogram(
    "cordon_round_trip_seconds", "The same, with queues, wire and disk.", ["kind"], buckets=_DURATION_BUCKETS
)
_query_histograms = [(_engine_seconds.labels(kind), _round_trip_seconds.labels(kind)) for kind in ("read", "write")]


def record_batch(outcomes: Sequence[object]) -> None:
    _batch_size.observe(len(outcomes))
    for outcome, count in ValueCounter(map(_get_outcome_label, outcomes)).items():
        _decisions.labels(outcome).inc(count)


def record_claims(events: Iterable[Event]) -> None:
    reports = (change for event in events for change in event.changes if isinstance(change, ReportReceived))
    for reason, count in ValueCounter(claim.reason for report in reports for claim in report.claims).items():
        _claims.labels(reason or "admitted").inc(count)


def record_query_duration(is_write: bool, engine_seconds: float, round_trip_seconds: float) -> None:
    engine_histogram, round_trip_histogram = _query_histograms[is_write]
    engine_histogram.observe(engine_seconds)
    round_trip_histogram.observe(round_trip_seconds)


def _get_outcome_label(outcome: object) -> str:
    return outcome.code if isinstance(outcome, DomainError) else "fault" if isinstance(outcome, Exception) else "done"
