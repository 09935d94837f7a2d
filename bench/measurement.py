"""Benchmark targets, timing functions and Markdown table output."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple


class Target(NamedTuple):
    """A requirement that `measured` is at least or at most (`bound`) `factor` times `reference`.

    A `reference` with a `reference_name` is measured in the same run.
    """

    name: str
    unit: str
    measured: float
    bound: Literal["least", "most"]
    reference: float
    factor: float = 1
    reference_name: str = ""

    @property
    def attainment(self) -> float:
        """The fraction of the target that is reached. The target is met at 1 or more."""
        ratio = max(self.measured, 1e-9) / (self.reference * self.factor)
        return ratio if self.bound == "least" else 1 / ratio

    def format_row(self) -> list[object]:
        limit_text = (
            f"{self.factor:.3g} × {self.reference_name} ({format_number(self.reference)})"
            if self.reference_name
            else format_number(self.reference)
        )
        return [
            self.name,
            f"{format_number(self.measured)} {self.unit}",
            f"at {self.bound} {limit_text}",
            "met" if self.attainment >= 1 else "**missed**",
        ]


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(
            f"| {' | '.join(format_number(cell) if isinstance(cell, float) else str(cell) for cell in row)} |",
            flush=True,
        )


def measure_ms(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return (time.perf_counter() - started) * 1000


def measure_median_ms(function: Callable[[], object], rounds: int) -> float:
    return statistics.median(measure_ms(function) for _ in range(rounds))


def compute_p95(durations: Sequence[float]) -> float:
    return statistics.quantiles(durations, n=20)[-1]
