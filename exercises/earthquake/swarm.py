"""Teams that choose worksites concurrently, coordinating only through the shared memory."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from math import cos, hypot, radians
from random import Random
from threading import Barrier, BrokenBarrierError
from typing import Any, Literal

from pydantic import Field, create_model

from exercises.exercise_context import ExerciseContext
from exercises.journal import Choice
from exercises.story import Check
from memory.assistant import llm
from memory.assistant.tool_client import ToolClient
from memory.domain.llm_jobs.records import Authorship
from memory.services.formatting import format_author

MAX_MODEL_ATTEMPTS = 3
MAX_CANDIDATE_SITES = 30
METRES_PER_DEGREE = 111_000
INSTRUCTIONS = """\
You lead a rescue team, and must choose one worksite. Other teams are choosing too, and you cannot talk to them.
Triage A is best, then B, then C; at D nobody is alive. Weigh the collapse, the building's use and size, the number
missing, and the distance. Give your reason in one sentence."""

type Site = dict[str, Any]

_SCORED_PREDICATES = ("triage", "collapse", "use", "floors", "missing")
_TRIAGE_SCORES = {"A": 100, "B": 80, "C": 40}
# Scores are higher for building uses with more occupants, and for collapse types that leave more survivable voids.
_USE_SCORES = {"school": 8, "hospital": 8, "apartments": 6, "residential": 5, "hotel": 5}
_COLLAPSE_SCORES = {"inclined": 6, "overhang": 5, "overturn": 4, "pancake": 2}


def run_swarm(context: ExerciseContext, teams: Sequence[str]) -> Iterator[Check]:
    lease_holders = {lease.holder for lease in context.list_leases()}
    free_teams = [team for team in teams if team not in lease_holders]
    barrier = Barrier(max(1, len(free_teams)), timeout=30)
    with ThreadPoolExecutor(barrier.parties) as executor:
        choices = [
            choice
            for team_choices in executor.map(lambda team: list(_acquire_site(context, team, barrier)), free_teams)
            for choice in team_choices
        ]
    context.journal.choices += choices
    for choice in choices:
        context.journal.add_author(choice.written_by)
    lead_by_site = {lease.subject: lease.holder for lease in context.list_leases() if lease.role == "lead"}
    lost_choices = [choice for choice in choices if choice.lost_to]
    yield Check(
        "Each team has one worksite of its own", all(list(lead_by_site.values()).count(team) == 1 for team in teams)
    )
    yield Check(
        f"In each of {len(lost_choices)} collisions, the loser was told who had won",
        all(lead_by_site.get(choice.site) == choice.lost_to for choice in lost_choices),
    )


def _acquire_site(context: ExerciseContext, team: str, barrier: Barrier) -> Iterator[Choice]:
    """Yield each choice of `team` until it gets a lease or no site is free. `barrier` synchronises first attempts."""
    tool_client, lost_sites = ToolClient(context.get_agent_caller(team)), list[str]()
    base_site = Random(team).choice([site for _, site in sorted(context.setup["sites"].items())])
    for attempt in count(1):
        sites = [site for site in _list_free_sites(tool_client, base_site) if site["site"] not in lost_sites]
        if attempt == 1:
            with suppress(BrokenBarrierError):
                barrier.wait()
        if not sites:
            return
        model_runner = context.model_runner if attempt <= MAX_MODEL_ATTEMPTS else llm.create_null_runner()
        site, reason, author = _choose_site(
            sorted(sites, key=_score_site, reverse=True)[:MAX_CANDIDATE_SITES], lost_sites, model_runner
        )
        winner = context.try_take_lease(team, site)
        lost_to = None if winner == team else winner
        yield Choice(
            team=team, attempt=attempt, site=site, reason=reason, written_by=format_author(author), lost_to=lost_to
        )
        if lost_to is None:
            return
        lost_sites.append(site)


def _list_free_sites(tool_client: ToolClient, base_site: Site) -> Iterator[Site]:
    page: dict[str, Any] = {"next": 0}
    while page["next"] is not None:
        page = tool_client.call_tool("subjects", free=True, cursor=page["next"], limit=100)
        for subject in page["items"]:
            beliefs = {belief["predicate"]: belief["value"] for belief in subject["beliefs"]}
            if {"triage", "lat", "lon"} <= beliefs.keys():
                east_degrees = (beliefs["lon"] - base_site["lon"]) * cos(radians(base_site["lat"]))
                metres = round(hypot(east_degrees, beliefs["lat"] - base_site["lat"]) * METRES_PER_DEGREE)
                scored_values = {name: beliefs[name] for name in _SCORED_PREDICATES if name in beliefs}
                yield {"site": subject["subject"], **scored_values, "metres away": metres}


def _score_site(site: Site) -> float:
    size_score = min(site.get("floors", 3), 10) + 2 * site.get("missing", 1)
    survival_score = (
        _TRIAGE_SCORES.get(site["triage"], 0)
        + _USE_SCORES.get(site.get("use", ""), 0)
        + _COLLAPSE_SCORES.get(site.get("collapse", ""), 0)
    )
    return float(survival_score + size_score - site["metres away"] / 100)


def _choose_site(
    sites: list[Site], lost_sites: list[str], model_runner: llm.ModelRunner
) -> tuple[str, str, Authorship]:
    """Return (site, reason, author) from the model, or fall back to the first of `sites`."""
    names = tuple(site["site"] for site in sites)
    site_type: Any = Literal[names]
    schema: Any = create_model("Pick", reason=(str, Field(max_length=300)), site=(site_type, ...))
    try:
        selection, model = model_runner(
            INSTRUCTIONS, json.dumps({"sites that you lost": lost_sites, "open sites": sites}), schema
        )
    except llm.NoAnswerError as error:
        best_site = sites[0]
        reason = ", ".join(f"{name} {best_site[name]}" for name in _SCORED_PREDICATES if name in best_site)
        return (
            best_site["site"],
            f"{reason}, {best_site['metres away']} m away.",
            Authorship(fallback_reason=error.reason),
        )
    return selection.site, selection.reason, Authorship(model)
