"""Running exercises, both headless and with a coordinator who makes the decisions."""

from concurrent.futures import ThreadPoolExecutor
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from exercises import controls, demo, runner
from exercises.catalogue import STORIES
from exercises.story import StoryOptions
from exercises.tasks import tick_exercises
from memory.accounts import accounts, members, tokens
from memory.accounts.models import Tenant, Token
from memory.domain.errors import ConflictError
from memory.services import revocation
from tests.support.api_client import ApiClient, assert_ok, parse_error


@pytest.fixture
def coordinator(server_url):
    """A coordinator's API client for the earthquake exercise, paused at its opening step."""
    demo.install_exercises([], StoryOptions())
    tenant = Tenant.objects.get(slug="earthquake-exercise")
    member = members.grant_role(accounts.find_or_build_user("chief"), tenant, "coordinator", "root")
    with ApiClient(server_url, tokens.issue_secret(Token(tenant=tenant, member=member))) as client:
        yield client
        client.post_json("/exercise/restart")


def run_exercise_command(*arguments):
    output = StringIO()
    call_command("exercise", *arguments, stdout=output)
    return output.getvalue()


def decide_pending_approval(coordinator, decision, **fields):
    [approval] = coordinator.list_items("/approvals", status="pending", subject="C-5")
    assert_ok(coordinator.decide_approval(approval, decision, **fields))


def run_until_refused(coordinator):
    """Step the exercise until the server refuses, asserting each step's checks, and return the error code."""
    while (response := coordinator.post("/exercise/step")).is_success:
        assert all(check["holds"] for check in response.json()["steps"][-1]["checks"])
    return parse_error(response)[1]


def write_map(path, building_count):
    nodes = [
        f'<node id="{4 * building_index + corner + 1}" '
        f'lat="{building_index + corner // 2 / 10:.1f}" lon="{building_index % 5 + corner % 2 / 10:.1f}"/>'
        for building_index in range(building_count)
        for corner in range(4)
    ]
    rings = [
        "".join(f'<nd ref="{4 * building_index + corner}"/>' for corner in (1, 2, 4, 3, 1))
        for building_index in range(building_count)
    ]
    ways = [
        f'<way id="{building_index}">{ring}<tag k="building" v="yes"/></way>'
        for building_index, ring in enumerate(rings, 1)
    ]
    path.write_text(f'<osm version="0.6">{"".join(ways + nodes)}</osm>')
    return str(path)


@pytest.mark.parametrize("name", STORIES)
def test_every_exercise_check_passes(server_url, name):
    output = run_exercise_command(name)
    assert "FAILED" not in output
    assert output.count(" ok ") > 15


def test_the_earthquake_passes_with_forty_teams_on_a_custom_map(server_url, tmp_path):
    assert "FAILED" not in run_exercise_command(
        "earthquake", "--teams", "40", "--map", write_map(tmp_path / "town.osm", 85)
    )


def test_an_unusable_map_is_refused_with_the_cause(server_url, tmp_path):
    with pytest.raises(CommandError, match="needs 24 buildings, and this extract has 3"):
        run_exercise_command("earthquake", "--map", write_map(tmp_path / "hamlet.osm", 3))
    (tmp_path / "notes.osm").write_text("not a map")
    with pytest.raises(CommandError, match="cannot be read as an OpenStreetMap extract"):
        run_exercise_command("earthquake", "--map", str(tmp_path / "notes.osm"))


def test_the_exercise_waits_for_a_person_and_follows_their_choices(coordinator):
    assert run_until_refused(coordinator) == "waiting"
    decide_pending_approval(coordinator, "approve", assign_to="XNA12")
    assert run_until_refused(coordinator) == "waiting"
    decide_pending_approval(coordinator, "reject")
    assert run_until_refused(coordinator) == "finished"
    assert coordinator.list_items("/beliefs", subject="C-5", predicate="live_victims")[0]["value"] == 0
    restarted = coordinator.post_json("/exercise/restart")
    assert restarted["steps"][-1]["time"] == "12:40"
    assert len(coordinator.list_items("/approvals", status="pending")) == 2


def test_two_workers_ticking_at_once_play_one_step(coordinator):
    decide_pending_approval(coordinator, "approve")
    tick_exercises()
    steps_before = coordinator.post_json("/exercise/play")["steps"]
    assert steps_before[-1]["time"] == "12:40"
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(lambda _: tick_exercises(), range(2)))
    assert len(coordinator.post_json("/exercise/pause")["steps"]) == len(steps_before) + 1


def test_linked_incident_tenants_restart_together_and_survive_a_revoked_actor(server_url):
    demo.install_exercises([], StoryOptions())
    main_tenant, linked_tenant = (
        Tenant.objects.get(slug=f"incident-exercise{suffix}") for suffix in ("", "-next-door")
    )
    admin_caller = main_tenant.build_caller("chief", "admin")
    with pytest.raises(ConflictError, match="keeps time"):
        controls.apply_control(linked_tenant.build_caller("chief", "admin"), "restart")
    for source in ("webhook", "alerts", "investigator"):
        revocation.revoke_source(admin_caller, source, revocation.RevokeIn(reason="Trying it out."))
    while not (progress := controls.apply_control(admin_caller, "step")).finished:
        pass
    assert not all(check.holds for step in progress.steps for check in step.checks)
    assert runner.build_scorecard(admin_caller).totals[-1] < 18
    assert controls.apply_control(admin_caller, "restart").steps[-1].time == "14:15"
    linked_tenant.refresh_from_db()
    assert runner.get_progress(linked_tenant.build_caller()).steps[-1].time == "13:45"


def test_a_live_tenant_refuses_exercise_controls(make_tenant):
    tenant = make_tenant(live=True)
    for control in ("play", "step", "restart"):
        assert parse_error(tenant.admin_client.post(f"/exercise/{control}")) == (409, "not_an_exercise")
