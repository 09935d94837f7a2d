"""Run the named benchmarks, or all of them. A full run takes about an hour and a half."""

import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import django

from tests.support.instance import ROOT

# Use a temporary data directory, so that in-process benchmarks cannot modify real data.
_data = tempfile.TemporaryDirectory()
for _name in [name for name in os.environ if name.startswith("CORDON_")]:
    del os.environ[_name]
os.environ |= {"CORDON_DATA_DIR": _data.name, "DJANGO_SETTINGS_MODULE": "cordonsite.settings"}
sys.path.append(str(ROOT / "client"))
django.setup()

import cordonsite.celery  # noqa: F401
from bench import (
    console,
    dependants,
    growth,
    idle,
    in_process,
    isolation,
    lifecycle,
    mcp_latency,
    recall_quality,
    recall_speed,
    revoke,
    tool_calls,
    writes,
)
from bench.measurement import Target, print_table


def main() -> None:
    options = Namespace()
    suites: dict[str, Callable[[], Iterator[Target]]] = {
        "isolation": isolation.run_benchmark,
        "writes": lambda: writes.run_benchmark(options.baseline),
        "in-process": in_process.run_benchmark,
        "mcp": mcp_latency.run_benchmark,
        "tool-calls": tool_calls.run_benchmark,
        "recall-quality": lambda: recall_quality.run_benchmark(options.locomo),
        "recall-speed": lambda: recall_speed.run_benchmark(options.memories),
        "console": console.run_benchmark,
        "revoke": revoke.run_benchmark,
        "dependants": dependants.run_benchmark,
        "idle": idle.run_benchmark,
        "lifecycle": lifecycle.run_benchmark,
        "growth": lambda: growth.run_benchmark(options.sizes),
    }
    parser = ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("only", nargs="*", choices=list(suites))
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000, 1_000_000], help="Facts, for growth.")
    parser.add_argument("--memories", type=int, default=1_000_000, help="The larger size, for recall-speed.")
    parser.add_argument("--locomo", type=Path, help="LoCoMo's JSON file, for recall-quality.")
    parser.add_argument("--baseline", type=Path, default=ROOT / "bench/peers/one_statement.py")
    parser.parse_args(namespace=options)
    targets = [target for name in options.only or suites for target in suites[name]()]
    print_table(["Work", "Cordon", "Target", ""], (target.format_row() for target in targets))


with _data:
    main()
