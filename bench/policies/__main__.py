"""Compare five policies on the same seeded days. The full run also writes docs/policies.svg.

python -m bench.policies.__main__ [--days N] [--clocks jumping|steady|right]
"""

import time
from argparse import ArgumentParser
from collections import Counter, defaultdict
from pathlib import Path

from bench.policies.baseline_policies import BASELINE_POLICIES
from bench.policies.chart import render_bar_chart
from bench.policies.cordon_policy import CORDON_POLICY_NAME
from bench.policies.day_generator import TEAM_COUNT, FaultProbabilities, generate_day
from bench.policies.events import LIVE_VICTIMS, Assign, ReportDelivery
from bench.policies.harm_metrics import Measure, Score, score_trace
from bench.policies.simulation import build_policies, simulate_day

DEFAULT_DAY_COUNT = 2000
CHART_PATH = Path(__file__).parents[2] / "docs" / "policies.svg"
HEADINGS: dict[Measure, str] = {
    "takeovers": "Takeovers",
    "lost": "Reports of life lost",
    "lost_trapped": "Of those, with someone trapped",
    "doubles": "Double counts",
    "needless": "Needless alarms",
    "alarms": "All alarms",
    "routine": "Routine items",
}
CLOCK_MODES = {
    "jumping": FaultProbabilities(),
    "steady": FaultProbabilities(clock_reset=0),
    "right": FaultProbabilities(clock_reset=0, wrong_clock=0),
}
CHARTED_MEASURES: list[Measure] = ["takeovers", "lost", "doubles", "needless"]


def compare_policies(day_count: int, probabilities: FaultProbabilities) -> dict[str, Score]:
    totals: dict[str, Score] = defaultdict(Counter)
    doubles_without_deduplication: Counter[str] = Counter()
    event_counts: Counter[str] = Counter()
    harmed_seeds = []
    for seed in range(day_count):
        day = generate_day(seed, probabilities)
        scores = {name: score_trace(day, simulate_day(day, policy)) for name, policy in build_policies(day).items()}
        for name, score in scores.items():
            totals[name].update(score)
        for name, policy_class in BASELINE_POLICIES.items():
            doubles_without_deduplication[name] += score_trace(day, simulate_day(day, policy_class(deduplicate=False)))[
                "doubles"
            ]
        if any(scores[CORDON_POLICY_NAME][measure] for measure in ("takeovers", "lost", "doubles")):
            harmed_seeds.append(seed)
        deliveries = [event for event in day.events if isinstance(event, ReportDelivery)]
        reports = {delivery.id: delivery for delivery in deliveries}
        event_counts["reports"] += len(reports)
        event_counts["of life"] += sum(bool(report.claims.get(LIVE_VICTIMS)) for report in reports.values())
        event_counts["resends"] += len(deliveries) - len(reports)
        event_counts["teams relieved"] += sum(
            isinstance(event, Assign) and event.assignment.epoch > 1 for event in day.events
        )
    print(f"{day_count:,} days: {_format_counts(event_counts)}")
    print(f"Double counts with no memory of report ids: {_format_counts(doubles_without_deduplication)}")
    print(
        f"Days on which {CORDON_POLICY_NAME} has a takeover, a loss or a double count: "
        f"{len(harmed_seeds)}; first seeds: {harmed_seeds[:10]}"
    )
    return totals


def _format_counts(counts: Counter[str]) -> str:
    return "; ".join(f"{name} {count:,}" for name, count in counts.items())


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=DEFAULT_DAY_COUNT)
    parser.add_argument("--clocks", choices=CLOCK_MODES, default="jumping", help="A steady clock may be wrong all day.")
    options, started = parser.parse_args(), time.process_time()
    if options.days < 1:
        parser.error("--days must be at least 1")
    totals = compare_policies(options.day_count, CLOCK_MODES[options.clocks])
    print(f"\n| Policy | {' | '.join(HEADINGS.values())} |\n|---|{'--:|' * len(HEADINGS)}")
    for name, score in totals.items():
        print(f"| {name} | {' | '.join(f'{score[measure]:,}' for measure in HEADINGS)} |")
    print(f"\n{time.process_time() - started:.0f} s of processor time")
    if options.days == DEFAULT_DAY_COUNT and options.clocks == "jumping":
        panels = {
            HEADINGS[measure]: {name: score[measure] for name, score in totals.items()} for measure in CHARTED_MEASURES
        }
        title = (
            f"{DEFAULT_DAY_COUNT:,} simulated days with {TEAM_COUNT} teams. Fewer is better, and each "
            f"panel has its own scale."
        )
        CHART_PATH.write_text(render_bar_chart(title, panels, CORDON_POLICY_NAME), encoding="utf-8")


if __name__ == "__main__":
    main()
