"""Views for the story, swarm and drills pages, and for the exercise controls."""

from collections import defaultdict
from typing import get_args

from django.http import Http404, HttpResponse

from exercises import controls, crash_drill, drills, radio, runner
from exercises.journal import Choice
from memory.services import exercise, roster
from memory.services.caller import COORDINATORS
from memory.services.formatting import STATUS_LABELS
from memory.views.request_context import (
    TenantRequest,
    build_no_content_response,
    build_success_response,
    require_tenant_member,
)


@require_tenant_member
def show_story(request: TenantRequest) -> HttpResponse:
    if not request.tenant.exercise:
        raise Http404
    return request.render("exercises/story.html", scorecard=runner.build_scorecard(request.caller))


@require_tenant_member
def show_swarm(request: TenantRequest) -> HttpResponse:
    if not request.tenant.exercise:
        raise Http404
    rounds = [
        (step, _group_choices_by_site(step.choices))
        for step in reversed(runner.get_progress(request.caller).steps)
        if step.choices
    ]
    return request.render("exercises/swarm.html", rounds=rounds)


def _group_choices_by_site(choices: list[Choice]) -> list[tuple[str, list[Choice]]]:
    """Group `choices` by site, with the most contested site first and each site's winner first."""
    choices_by_site = defaultdict(list)
    for choice in sorted(choices, key=lambda choice: choice.lost_to is not None):
        choices_by_site[choice.site].append(choice)
    return sorted(choices_by_site.items(), key=lambda pair: -len(pair[1]))


@require_tenant_member
def show_drills(request: TenantRequest) -> HttpResponse:
    if not request.tenant.exercise:
        raise Http404
    cut_off = exercise.get_script(request.caller).offline_queues
    teams = [(team, cut_off.get(team.agent.name)) for team in roster.list_teams(request.caller)]
    radio_teams = [(team, queued) for team, queued in teams if team.leases or queued is not None]
    return request.render("exercises/drills.html", drills=list(drills.DRILLS), teams=radio_teams)


@require_tenant_member
def run_drill(request: TenantRequest) -> HttpResponse:
    request.caller.require_role(COORDINATORS)
    match request.params:
        case {"drill": name} if name in drills.DRILLS:
            return request.render(
                "exercises/tool_calls.html", name=name, tool_calls=drills.run_drill(request.caller, name)
            )
        case {"crash": _}:
            return request.render("exercises/crash.html", crash=crash_drill.run_crash_drill(request.caller))
        case {"cut": team}:
            radio.disconnect_team(request.caller, team)
        case {"reconnect": team}:
            statuses = [
                STATUS_LABELS[fact.status]
                for response in radio.reconnect_team(request.caller, team)
                for fact in response.facts
            ]
            return build_success_response(
                f"{team} is back. What its tablet had queued: {', '.join(statuses) or 'nothing'}."
            )
        case _:
            runner.advance_idle_time(request.caller, 30)
    return build_no_content_response()


@require_tenant_member
def operate_exercise(request: TenantRequest, control: controls.Control) -> HttpResponse:
    if control not in get_args(controls.Control):
        raise Http404
    controls.apply_control(request.caller, control)
    return build_no_content_response()
