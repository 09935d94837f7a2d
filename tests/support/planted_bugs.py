"""Show that the oracle can fail, by planting bugs one at a time in a copy of the source.

Run `python -m tests.support.planted_bugs [TEXT...]`. With arguments, it plants only the bugs whose description has one.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOMAIN_PATH = Path("memory/domain")

# Maps each bug's description to a file in memory/domain, the text to find in it, and that text's replacement.
BUGS = {
    "A held subject gets a second lead": (
        "leases/rules.py",
        'if role == "lead" and (lead := subject.lead):',
        "if False:",
    ),
    "The holder's old epoch still writes": (
        "facts/admission.py",
        "lead.is_held_by(writer.name, report.subject, report.epoch)",
        "lead.holder == writer.name",
    ),
    "A lease outlives its expiry": (
        "leases/timeouts.py",
        'policy.on_silence == "ask" or get_welfare_at(lease, policy, now) != "red"',
        'policy.on_silence == "ask" or get_welfare_at(lease, policy, now - 1) != "red"',
    ),
    "A delayed report counts as contact now": (
        "facts/ingestion.py",
        "get_effective_time(observed_at, transaction.now)",
        "transaction.now",
    ),
    "A former lead overwrites an unguarded value": (
        "facts/admission.py",
        "permissions.has_stale_epoch and not predicate_policy.many",
        "False",
    ),
    "Finished work is acquired again": ("leases/rules.py", "if subject.finished and", "if False and"),
    "A duplicate delivery restores a rest": (
        "leases/rules.py",
        "if lease and rest_key in lease.rest_keys:",
        "if False:",
    ),
    "An edit keeps the old claims": ("actions/edits.py", "([], ()) if action else (", "([], ()) if False else ("),
    "A vote for another team erases the first": (
        "approvals/decisions.py",
        "(matching_votes if has_quorum else other_votes)",
        "matching_votes",
    ),
    "A decision is accepted after the belief has changed": (
        "approvals/decisions.py",
        "if belief and belief.value_since > version:",
        "if False:",
    ),
    "One person makes a quorum by voting twice": (
        "approvals/decisions.py",
        "if vote.by != transaction.actor.name",
        "if True",
    ),
    "An approved action outlives its basis": (
        "actions/proposals.py",
        "if approval.is_live:",
        'if approval.status == "pending":',
    ),
    "An approval is executed twice": (
        "actions/execution.py",
        'if approval.status != "approved":',
        'if approval.status not in ("approved", "executed"):',
    ),
    "An action other than the approved one is executed": (
        "actions/execution.py",
        "if action.key != proposal.action_key:\n        edit_hint",
        "if False:\n        edit_hint",
    ),
    "An outdated packet moves the lease": (
        "handovers/rules.py",
        "if open_items != handover.open_items or _has_changed_since(snapshot, subject.name, handover.seq):",
        "if False:",
    ),
}


def run_oracle(source):
    command = [
        sys.executable,
        "-B",
        "-m",
        "pytest",
        "-n0",
        "-x",
        "-q",
        "--tb=line",
        "tests/storage/test_lease_oracle.py",
    ]
    return subprocess.run(command, cwd=source, capture_output=True, text=True, check=False)


def check_bug(source, name, old, new):
    path = source / DOMAIN_PATH / name
    original = path.read_text()
    if original.count(old) != 1:
        return "DOES NOT APPLY"
    path.write_text(original.replace(old, new))
    result = run_oracle(source)
    path.write_text(original)
    if result.returncode == 0:
        return "MISSED"
    # A patch that only breaks the import, or makes the server crash, shows nothing about the oracle.
    is_mismatch = "FAILED" in result.stdout and "AssertionError" in result.stdout and "Traceback" not in result.stdout
    return "caught" if is_mismatch else "CRASHED"


def main():
    bugs = {bug: patch for bug, patch in BUGS.items() if any(text in bug for text in sys.argv[1:] or [""])}
    with tempfile.TemporaryDirectory(prefix="cordon-bugs-") as directory:
        source = Path(directory, "source")
        shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "data"))
        if (control := run_oracle(source)).returncode:
            sys.exit(f"The tests fail with no bug planted:\n{control.stdout}{control.stderr}")
        caught_count = 0
        for bug, patch in bugs.items():
            result = check_bug(source, *patch)
            print(f"{result:15}{bug}", flush=True)
            caught_count += result == "caught"
    print(f"{caught_count} of {len(bugs)} caught")
    sys.exit(caught_count != len(bugs))


if __name__ == "__main__":
    main()
