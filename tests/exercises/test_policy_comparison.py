"""The comparison of five policies: its scoring, its baselines, and its agreement with the FalkorDB store."""

import os
from io import StringIO
from xml.etree import ElementTree

import pytest
from django.core.management import call_command

from bench.policies.baseline_policies import LastWriteWins
from bench.policies.chart import render_bar_chart
from bench.policies.cordon_policy import CORDON_POLICY_NAME, InMemoryCordonPolicy
from bench.policies.database_policy import DatabaseCordonPolicy
from bench.policies.day_generator import START_MS, FaultProbabilities, generate_day
from bench.policies.events import LIVE_VICTIMS, MINUTE_MS, Assign, Assignment, CheckIn, ReportDelivery, SimulatedDay
from bench.policies.harm_metrics import score_trace
from bench.policies.simulation import build_policies, simulate_day
from exercises.exercise_context import ExerciseContext
from memory.assistant import llm
from memory.domain.alerts import rules as alert_rules

REPLAY_DAYS = int(os.environ.get("REPLAY_DAYS", "2"))
FIRST_ASSIGNMENT, SECOND_ASSIGNMENT = Assignment("T1", "S", 1), Assignment("T2", "S", 2)


def to_timestamp(minutes):
    return START_MS + minutes * MINUTE_MS


def build_count_message(assignment, victim_count, observed_minute, arrival_minute=None, clock_offset=0):
    """Build a message that reports `victim_count`. The times and the clock offset are in minutes."""
    return ReportDelivery(
        to_timestamp(arrival_minute or observed_minute),
        assignment,
        f"{assignment.team}-{observed_minute}",
        to_timestamp(observed_minute),
        to_timestamp(observed_minute + clock_offset),
        {LIVE_VICTIMS: victim_count},
    )


def build_day(*events, trapped_count=2):
    return SimulatedDay(
        START_MS, ["T1", "T2"], [Assign(to_timestamp(5), FIRST_ASSIGNMENT), *events], {"S": [None] * trapped_count}
    )


def build_reassignment_day(observed_minute, trapped_count=2):
    """Build a day on which T2 replaces T1 and reports no victims, and T1's report of two arrives later."""
    return build_day(
        Assign(to_timestamp(120), SECOND_ASSIGNMENT),
        build_count_message(SECOND_ASSIGNMENT, 0, 130),
        build_count_message(FIRST_ASSIGNMENT, 2, observed_minute, 150),
        trapped_count=trapped_count,
    )


def score_policies(day, metric):
    """Return `metric` for last write wins, latest observation, timed lock, fence and reject, and Cordon."""
    return [score_trace(day, simulate_day(day, policy))[metric] for policy in build_policies(day).values()]


@pytest.mark.parametrize(
    ("observed_minute", "takeovers", "lost"),
    [
        (20, [1, 0, 1, 0, 0], [0, 1, 0, 1, 0]),
        (100, [1, 0, 0, 0, 0], [0, 1, 1, 1, 0]),
        (140, [1, 1, 0, 0, 0], [0, 0, 1, 1, 0]),
    ],
    ids=["before its lock expired", "after its lock expired", "after the new team's count"],
)
def test_each_policy_scores_a_replaced_teams_late_victim_report(observed_minute, takeovers, lost):
    assert score_policies(build_reassignment_day(observed_minute), "takeovers") == takeovers
    assert score_policies(build_reassignment_day(observed_minute), "lost") == lost


def test_an_alarm_counts_as_false_if_nobody_is_trapped():
    assert score_policies(build_reassignment_day(20), "needless") == [0, 0, 0, 0, 0]
    assert score_policies(build_reassignment_day(20, trapped_count=0), "needless") == [1, 0, 1, 0, 1]


def test_every_policy_raises_one_alarm_for_an_hour_of_silence():
    assert score_policies(build_day(CheckIn(to_timestamp(60), FIRST_ASSIGNMENT)), "alarms") == [0] * 5
    assert score_policies(build_day(CheckIn(to_timestamp(200), FIRST_ASSIGNMENT)), "alarms") == [1] * 5


def test_an_older_zero_that_overwrites_a_victim_count_is_scored_as_lost():
    assert score_policies(
        build_day(build_count_message(FIRST_ASSIGNMENT, 2, 30), build_count_message(FIRST_ASSIGNMENT, 0, 20, 40)),
        "lost",
    ) == [1, 0, 1, 1, 0]


def test_a_resend_counts_twice_only_without_id_deduplication():
    day = build_day(build_count_message(FIRST_ASSIGNMENT, 2, 20), build_count_message(FIRST_ASSIGNMENT, 2, 20, 30))
    assert score_policies(day, "doubles") == [0] * 5
    assert score_trace(day, simulate_day(day, LastWriteWins(deduplicate=False)))["doubles"] == 1


def test_scoring_detects_a_bug_in_the_production_rules(monkeypatch):
    monkeypatch.setattr(alert_rules, "raise_report_alerts", lambda *arguments, **options: None)
    assert score_policies(build_reassignment_day(20), "lost")[-1] == 1


def test_an_older_zero_from_a_fast_clock_loses_no_victim_report():
    assert (
        score_policies(
            build_day(
                build_count_message(FIRST_ASSIGNMENT, 2, 30, clock_offset=20),
                build_count_message(FIRST_ASSIGNMENT, 0, 20, 45, clock_offset=20),
            ),
            "lost",
        )[-1]
        == 0
    )


def test_a_backward_clock_jump_loses_no_victim_report():
    assert (
        score_policies(
            build_day(
                build_count_message(FIRST_ASSIGNMENT, 0, 30),
                build_count_message(FIRST_ASSIGNMENT, 2, 40, clock_offset=-20),
            ),
            "lost",
        )[-1]
        == 0
    )


def test_a_generated_day_is_determined_by_its_seed():
    assert (
        generate_day(1, FaultProbabilities())
        == generate_day(1, FaultProbabilities())
        != generate_day(2, FaultProbabilities())
    )


def test_cordon_has_no_takeovers_losses_or_duplicates_under_frequent_clock_jumps():
    for day in (generate_day(seed, FaultProbabilities(tablet_crash=0.5, clock_reset=1)) for seed in range(20)):
        score = score_trace(day, simulate_day(day, InMemoryCordonPolicy(day)))
        assert score["takeovers"] == 0
        assert score["lost"] == 0
        assert score["doubles"] == 0


# The seeds start at 44 to include days on which a wrong clock misleads the rules.
@pytest.mark.parametrize("seed", range(44, 44 + REPLAY_DAYS))
def test_falkordb_agrees_with_the_in_memory_run(rescue_tenant, seed):
    day = generate_day(seed, FaultProbabilities())
    cordon_policy, initial_seq = InMemoryCordonPolicy(day), rescue_tenant.seq
    assert simulate_day(
        day, DatabaseCordonPolicy(day, ExerciseContext(rescue_tenant.caller, {}, llm.create_null_runner()))
    ) == simulate_day(day, cordon_policy)
    assert rescue_tenant.seq == cordon_policy.snapshot.head.seq > initial_seq


def test_the_earthquake_ends_with_its_late_report_under_each_policy(server_url):
    output = StringIO()
    call_command("exercise", "earthquake", stdout=output)
    lines = output.getvalue().partition("under five policies")[2].splitlines()[1:6]
    assert ["overwrites" in line for line in lines] == [True, False, True, False, False]
    assert ["nobody is told" in line for line in lines] == [False, True, False, True, False]
    assert CORDON_POLICY_NAME in lines[-1]
    assert "a person is asked" in lines[-1]


def test_the_chart_scales_its_bars_and_handles_an_all_zero_panel():
    svg = ElementTree.fromstring(render_bar_chart("A & B", {"Lost": {"a": 3, "b": 1}, "Twice": {"a": 0, "b": 0}}, "b"))
    long_width, short_width, *zero_widths = (int(bar.get("width")) for bar in svg.findall("{*}rect")[1:])
    assert long_width == 3 * short_width
    assert zero_widths == [0, 0]
