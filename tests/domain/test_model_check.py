"""Spin checks every state of tests/spin/cordon.pml and must detect each injected bug. See docs/safety.md."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.instance import ROOT

MODEL_PATH = ROOT / "tests" / "spin" / "cordon.pml"
# Each bound multiplies the state count, so no single search maximizes all three.
RACE_BOUNDS = ("COMMITTERS=2", "COMMANDS=5", "TIMEOUTS=0")
RESEND_BOUNDS = ("COMMITTERS=2", "COMMANDS=4", "TIMEOUTS=1")
LONG_BOUNDS = ("COMMITTERS=1", "COMMANDS=7", "TIMEOUTS=0")


def find_violation(directory: Path, *flags: str, depth: int = 1000) -> str | None:
    """Run Spin in `directory` with the macros `flags`. Return the violated invariant, or None if all hold."""

    def run_command(*command: str | Path) -> str:
        process = subprocess.run(command, check=False, cwd=directory, capture_output=True, text=True, timeout=300)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    run_command("spin", *(f"-D{flag}" for flag in flags), "-a", MODEL_PATH)
    run_command("gcc", "-w", "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c")
    output = run_command(directory / "pan", "-n", "-w22", f"-m{depth}")
    print(output)
    if violation := re.search(r"assertion violated (\w+)", output):
        return violation[1]
    # Spin reports no errors and exits with 0 even for a truncated search.
    assert not re.search("depth too small|Search not completed|out of memory", output), "truncated search"
    assert re.search(r"errors: 0$", output, re.MULTILINE)
    return None


@pytest.mark.parametrize("bounds", [RACE_BOUNDS, RESEND_BOUNDS, LONG_BOUNDS], ids=["race", "resend", "long"])
def test_every_invariant_holds(tmp_path, bounds):
    assert find_violation(tmp_path, *bounds) is None


@pytest.mark.parametrize(
    ("bug", "bounds", "invariant"),
    [
        ("NO_GUARD", ("COMMITTERS=2", "COMMANDS=2", "TIMEOUTS=0"), "one_lead"),
        ("TRUST_RESEND", RESEND_BOUNDS, "true_answer"),
        ("IGNORE_EPOCH", LONG_BOUNDS, "fenced"),
        ("FENCE_ONLY_GUARDED", LONG_BOUNDS, "fenced"),
        ("IGNORE_FINISHED", LONG_BOUNDS, "worked_once"),
        ("KEEP_CLAIMS", LONG_BOUNDS, "claims_match"),
        ("IGNORE_VERSION", LONG_BOUNDS, "as_read"),
        ("KEEP_UNDERMINED", LONG_BOUNDS, "basis_stands"),
        ("KEEP_USED", LONG_BOUNDS, "used_once"),
        ("ID_FROM_SEQ", LONG_BOUNDS, "as_read"),
        ("RESTORE_KEEPS_EPOCHS", LONG_BOUNDS, "epochs_rise"),
        ("RESTORE_KEEPS_PENDING", LONG_BOUNDS, "as_read"),
        ("RESTORE_KEEPS_APPROVED", LONG_BOUNDS, "used_once"),
    ],
)
def test_an_injected_bug_violates_its_invariant(tmp_path, bug, bounds, invariant):
    assert find_violation(tmp_path, bug, *bounds) == invariant


def test_a_truncated_search_does_not_pass(tmp_path):
    with pytest.raises(AssertionError, match="truncated search"):
        find_violation(tmp_path, *RACE_BOUNDS, depth=5)
