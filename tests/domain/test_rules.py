"""Random histories of the rules, with no database or HTTP."""

import os

from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from tests.domain.rules_machine import SETTINGS, RulesMachine

EXPECTED_TAGS = {
    *("facts.promoted", "facts.rejected", "fact.retracted", "facts.staleness_changed", "facts.arrived_revoked"),
    *("source.revoked", "source.reinstated", "subjects.merged", "subjects.separated"),
    *("lease.ended", "lease.moved", "lease.welfare_changed"),
    *("action.executed", "action.execution_refused", "action.outcome"),
}


def test_random_histories_match_the_reference_model_and_keep_the_invariants():
    """For a long run: HISTORIES=5000 ./run test -n0 tests/domain/test_rules.py"""
    logged_tags = set()

    class RecordingMachine(RulesMachine):
        def check_change(self, change):
            logged_tags.add(change.__struct_config__.tag)
            super().check_change(change)

    history_count = int(os.environ.get("HISTORIES", "300"))
    run_state_machine_as_test(RecordingMachine, settings=settings(SETTINGS, max_examples=history_count))
    assert logged_tags >= EXPECTED_TAGS
