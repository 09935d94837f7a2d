"""Language models in exercises, and the lessons derived from finished runs."""

import json

import pytest

from bench import model_evaluation
from exercises import headless_run, runner
from exercises.catalogue import STORIES
from exercises.earthquake.swarm import run_swarm
from exercises.exercise_context import ExerciseContext
from exercises.story import StoryOptions
from memory import tasks
from memory.accounts import organisations
from memory.accounts.models import Tenant
from memory.assistant import handover_readback, llm
from tests.support.mcp_client import connect_mcp
from tests.support.scripted_model import build_extraction

EARTHQUAKE, INCIDENT = STORIES["earthquake"], STORIES["incident"]


def run_story(story, options=StoryOptions()):  # noqa: B008
    """Run `story` in this process, which has the scripted model. Assert its checks and return its steps by time."""
    with headless_run.open_temporary_run(story, options) as control:
        for _ in story.steps:
            runner.play_step(control, simulate_operator=True)
        steps = runner.get_progress(control).steps
    assert [check.text for step in steps for check in step.checks if not check.holds] == []
    return {step.time: step for step in steps}


def test_eight_teams_that_all_choose_one_site_have_one_winner(rescue_tenant, script_model):
    teams, sites = (
        [f"team-{index}" for index in range(8)],
        {f"A-{index}": {"triage": "C", "lat": 60, "lon": 25} for index in range(9)},
    )
    context = ExerciseContext(rescue_tenant.caller, {"sites": sites}, llm.run_model)
    for team in teams:
        context.register_agent(team, "team")
    for site, claims in sites.items():
        context.send_report(teams[0], site, site, claims)
    model = script_model(lambda prompt: {"site": json.loads(prompt)["open sites"][0]["site"], "reason": "It is first."})
    assert all(check.passed for check in run_swarm(context, teams))

    first_choices = [choice for choice in context.journal.choices if choice.attempt == 1]
    [(winner, _, _)] = rescue_tenant.list_leases("A-0")
    assert (
        sorted((choice.site, choice.lost_to or "") for choice in first_choices) == [("A-0", "")] + [("A-0", winner)] * 7
    )
    assert sum(json.loads(call)["sites that you lost"] == ["A-0"] for call in model.calls) == 7
    assert sorted(lease.holder for lease in context.list_leases()) == teams


def test_an_incorrect_read_back_does_not_transfer_the_lease(rescue_tenant, script_model):
    day_team, _ = rescue_tenant.add_agent("day"), rescue_tenant.add_agent("night")
    epoch = day_team.acquire_lease("C-5")
    day_team.send_report("C-5", {"live_victims": 2, "hazards": "gas"}, epoch=epoch)
    offer, night_caller = (
        day_team.post_json("/handovers", subject="C-5", epoch=epoch, to="night"),
        rescue_tenant.tenant.build_caller("night", "agent"),
    )

    script_model(lambda packet: json.loads(packet) | {"beliefs": {"live_victims": 3}})
    assert handover_readback.read_back_handover(night_caller, offer["id"], llm.run_model)[0] == ["beliefs.live_victims"]
    assert rescue_tenant.list_leases("C-5")[0][:2] == ("day", epoch)
    script_model(json.loads)
    assert handover_readback.read_back_handover(night_caller, offer["id"], llm.run_model)[0] == []
    assert rescue_tenant.list_leases("C-5")[0][0] == "night"


def test_the_earthquake_passes_with_a_swarm_and_invalid_model_output(server_url, script_model):
    script_model("Rubbish.")
    steps = run_story(EARTHQUAKE, StoryOptions(swarm=True))
    assert len({choice.team for choice in steps["07:20"].choices}) == 5
    assert steps["15:30"].written_by[0] == "plain rules, since the model's answer made no sense"
    assert steps["14:10"].written_by == ["the script, since the model's answer made no sense"]


def test_each_incident_step_records_its_author_and_a_rerun_repeats_no_extraction(server_url, script_model):
    def build_reply(prompt):
        if prompt.startswith("["):
            return {
                "statements": [
                    {"fact": fact["fact"], "sentence": f"Note: {fact['value']}."} for fact in json.loads(prompt)
                ]
            }
        if prompt.startswith("{"):
            return "Done."
        return build_extraction(
            ("pool exhausted", "root_cause", "x"),
            ("connection pool exhausted", "root_cause", "the connection pool exhausted"),
        )

    model = script_model(build_reply)
    steps = run_story(INCIDENT)
    assert [steps[time].written_by for time in ("10:06", "10:10")] == [["the script"], ["scripted"]]
    assert steps["09:58"].written_by == ["the script, since scripted did not find affects_service = payments-api"]
    assert steps["10:04"].written_by == ["scripted"]
    extraction_count = sum(call.startswith("Subject:") for call in model.calls)
    run_story(INCIDENT)
    assert sum(call.startswith("Subject:") for call in model.calls) == extraction_count == 6


@pytest.fixture
def sibling_tenants(make_tenant):
    tenants = make_tenant("rescue"), make_tenant("rescue")
    Tenant.objects.filter(pk=tenants[1].tenant.pk).update(organisation=tenants[0].tenant.organisation)
    return tenants


def get_lessons(tenant):
    return {
        lesson["key"]: [run["values"] for run in lesson["runs"]]
        for lesson in tenant.admin_client.get_json("/lessons")["items"]
    }


def test_a_finished_exercise_records_lessons_once_and_only_for_its_organisation(sibling_tenants, make_tenant):
    organisation, unrelated_tenant = sibling_tenants[0].tenant.organisation, make_tenant("rescue")
    for _ in range(2):
        with headless_run.open_temporary_run(EARTHQUAKE, StoryOptions()) as control:
            for _ in EARTHQUAKE.steps:
                runner.distil_finished_run(control, organisation)
                runner.play_step(control, simulate_operator=True)
            runner.distil_finished_run(control, organisation)
            seq = organisation.build_caller().create_reader().seq
            runner.distil_finished_run(control, organisation)
            assert organisation.build_caller().create_reader().seq == seq
    lessons = get_lessons(sibling_tenants[1])
    assert lessons["late_reports"] == [{"reports": 1, "median minutes": 220, "longest minutes": 220}] * 2
    assert lessons["fence"][0] == {"claims held back": 1, "grave": 1, "promoted": 1}
    assert lessons["read_backs"][0] == {"failed": 1, "accepted": 1}
    assert lessons["approvals"][0]["decided"] == 2
    assert "in 2 runs" in sibling_tenants[1].get_page("lessons/")
    assert get_lessons(unrelated_tenant) == {}
    with connect_mcp(unrelated_tenant.url, sibling_tenants[1].admin_client.token) as tools:
        assert {lesson["run_count"] for lesson in tools("lessons")["items"]} == {2}


def test_an_archived_tenants_lessons_count_once_even_if_it_is_reopened(sibling_tenants):
    archived_tenant, active_tenant = sibling_tenants
    team, rows = archived_tenant.add_agent("t"), Tenant.objects.filter(pk=archived_tenant.tenant.pk)
    team.send_claim("C-5", "floors", 0, id="1")
    for reuse_count in (1, 2):
        team.send_claim("C-5", "floors", reuse_count, id="1")
        rows.update(archived=True, distilled=False)
        tasks.extract_archived_lessons()
        assert get_lessons(active_tenant) == {"reused_ids": [{"reports": reuse_count}]}
        assert rows.get().distilled is True
        rows.update(archived=False)


def test_a_tenant_never_joins_an_organisation_by_having_its_name(server_url):
    existing_organisation = organisations.get_or_create_organisation("acme")
    tenant = Tenant.objects.create(slug="acme", graph="acme.0", archived=True, distilled=True)
    assert tenant.organisation != existing_organisation


def test_model_scoring_distinguishes_correct_incorrect_and_blocked_answers(server_url, script_model):
    def build_reply(prompt):
        if "6 floors" in prompt:
            return build_extraction(("6 floors", "floors", 6), ("6 floors", "missing", 6), ("7 floors", "floors", 7))
        return build_extraction() if prompt.startswith("Subject:") else "XSA11 is in charge of C-5."

    script_model(build_reply)
    scores = list(model_evaluation.evaluate_model())
    assert [score[1:] for score in scores[:2]] == [(1, 0, 0, 0, None), (2, 1, 1, 1, None)]
    assert [(score.is_correct, score.answer is None) for score in scores[7:9]] == [(True, False), (False, True)]
