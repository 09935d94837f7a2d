"""An exercise narrates what happened, whatever the person decided."""

from contextlib import ExitStack

import pytest

from exercises import headless_run, radio, runner
from exercises.catalogue import STORIES
from exercises.story import StoryOptions
from memory.services import approvals, decisions, exercise, facts, revocation


class ExerciseRun:
    """A run that is paused where the demo opens."""

    def __init__(self, caller, story):
        self.caller = caller
        for _ in range(story.opening_step_count):
            runner.play_step(caller, with_model=False)

    def play_until(self, time):
        """Play through the step at `time`, simulating any decision that is still open, and return the steps by time."""
        while (progress := runner.get_progress(self.caller)).steps[-1].time < time:
            runner.play_step(self.caller, simulate_operator=bool(progress.waiting_for))
        return {step.time: step for step in progress.steps}

    def decide_pending(self, kind, decision="approve", **fields):
        query = approvals.ApprovalQuery(kind=kind, status="pending")
        [approval] = approvals.list_approvals(self.caller, query).items
        payload = decisions.DecisionIn.parse({"decision": decision, "version": approval.version} | fields)
        decisions.decide_approval(self.caller, approval.id, payload)
        return approval.id

    def reverse_decision(self, approval_id):
        decisions.reverse_decision(self.caller, approval_id, decisions.ReversalIn(reason="A mistake."))

    def revoke_source(self, source):
        revocation.revoke_source(self.caller, source, revocation.RevokeIn(reason="Compromised."))

    def list_values(self, subject, predicate):
        query = facts.FactQuery(subject=subject, predicate=predicate, status="active")
        return [fact.value for fact in facts.list_facts(self.caller, query).items]


@pytest.fixture
def start_run(server_url):
    with ExitStack() as stack:
        yield lambda name: ExerciseRun(
            stack.enter_context(headless_run.open_temporary_run(STORIES[name], StoryOptions())), STORIES[name]
        )


def list_failed_checks(steps):
    return [check.text for step in steps.values() for check in step.checks if not check.holds]


def expire_approval(run):
    run.decide_pending("action")
    exercise.advance_clock(run.caller, runner.get_progress(run.caller).now + 2 * 3_600_000)


@pytest.mark.parametrize(
    ("decide_fix", "expected_narration", "expected_verdict"),
    [
        (lambda run: run.decide_pending("action"), "Agent B executes the approved fix.", "pass"),
        (lambda run: run.decide_pending("action", "reject"), "The fix was rejected, so", "fail"),
        (lambda run: run.reverse_decision(run.decide_pending("action")), "The approval was reversed, so", "fail"),
        (
            lambda run: run.decide_pending("action", action={"wait": 1}),
            "Agent B executes the fix as it was edited",
            "fail",
        ),
        (lambda run: run.decide_pending("action", retracts=[]), "Agent B executes the fix as it was edited", "fail"),
        (lambda run: run.revoke_source("engineering"), "The fix no longer applies", "none"),
        (expire_approval, "The fix has expired, so", "fail"),
    ],
    ids=["approve", "reject", "reverse", "edit action", "edit effects", "revoke basis", "expire"],
)
def test_the_compliance_exercise_narrates_what_became_of_the_fix(
    start_run, decide_fix, expected_narration, expected_verdict
):
    run = start_run("compliance")
    decide_fix(run)
    steps = run.play_until("09:50")
    assert steps["09:45"].narration.startswith(expected_narration)
    assert ("closes the task" in steps["09:50"].narration) == (expected_verdict == "pass")
    assert (run.list_values("children have consent", "verdict") or ["none"]) == [expected_verdict]
    assert list_failed_checks(steps) == []


def test_the_earthquake_waits_again_after_a_reversed_reassignment(start_run):
    run = start_run("earthquake")
    run.reverse_decision(run.decide_pending("reassign"))
    assert "reversed" in (runner.get_progress(run.caller).waiting_for or "")


def test_the_earthquake_does_not_close_a_site_that_was_given_back(start_run):
    run = start_run("earthquake")
    approval_id = run.decide_pending("reassign", assign_to="XNA12")
    assert "XNA12 takes over" in run.play_until("12:50")["12:50"].narration
    run.reverse_decision(approval_id)
    run.decide_pending("reassign", assign_to="XSA11")
    run.play_until("14:10")
    run.decide_pending("promote", "reject")
    steps = run.play_until("16:00")
    assert steps["13:45"].narration == "No other team is at C-5, so it is not closed."
    assert steps["14:20"].narration == "The late report was rejected, so the coordination cell does not act on it."
    assert set(run.list_values("C-5", "status")) == {"search"}
    assert list_failed_checks(steps) == []


def test_the_earthquake_ends_truthfully_without_its_teams(start_run):
    run = start_run("earthquake")
    run.revoke_source("XSA11")
    run.play_until("15:30")
    radio.disconnect_team(run.caller, "XSN90")
    steps = run.play_until("16:00")
    assert steps["16:00"].narration.startswith("This did not go as scripted.")
    assert "approval" not in steps["12:50"].narration
    assert steps["14:10"].narration.startswith("This did not go as scripted.")
    assert steps["14:20"].narration == "The late report was revoked, so the coordination cell does not act on it."


def test_the_incident_does_not_narrate_what_a_person_has_prevented(start_run):
    run = start_run("incident")
    for source in ("runbook", "alerts"):
        run.revoke_source(source)
    steps = run.play_until("16:20")
    assert [steps[time].narration.split(".")[0] for time in ("14:30", "16:00")] == ["This did not go as scripted"] * 2
