"""The steps of the earthquake exercise. It is fictional, and counts victims without naming them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from exercises import radio
from exercises.earthquake.scenario import RELIEF_TEAM, SILENT_TEAM, build_setup
from exercises.earthquake.secondary_steps import hand_over_to_night_team, report_duplicate_site
from exercises.earthquake.swarm import run_swarm
from exercises.exercise_context import COORDINATOR_NAME, ExerciseContext
from exercises.story import Check, OperatorAction, Step, Story
from memory.domain.errors import ConflictError
from memory.services import exercise, explanation, leases, notes
from memory.services.facts import FactView
from memory.services.formatting import STATUS_LABELS
from memory.services.schemas import to_datetime

LATE_REPORT_SITE, CONTESTED_SITE, FALLBACK_SITE = "C-5", "A-1", "A-2"
ASSESSOR = "assessment"
REINFORCEMENT_TEAMS = [f"XRW{number}" for number in range(71, 79)]
CHECK_IN_INTERVAL_MS = 25 * 60_000
RADIO_LOSS_TIME, RECONNECTION_TIME = "10:20", "14:10"
LATE_NOTE = "Two people alive under a slab in the north-east corner. Both answer us. We need lifting gear."


def advance_time(context: ExerciseContext, until: str) -> None:
    """Advance the clock to `until`, checking in every team that has a working radio at each interval."""
    while (now := context.now) < context.parse_time(until):
        context.advance_clock(min(now + CHECK_IN_INTERVAL_MS, context.parse_time(until)))
        cut_off = exercise.get_script(context.coordinator).offline_queues
        is_radio_lost = context.parse_time(RADIO_LOSS_TIME) < context.now <= context.parse_time(RECONNECTION_TIME)
        for lease in (lease for lease in context.list_leases() if lease.holder not in cut_off):
            if not (is_radio_lost and lease.holder == SILENT_TEAM):
                # A coordinator may end the lease concurrently.
                with suppress(ConflictError):
                    leases.record_check_in(
                        context.get_agent_caller(lease.holder), leases.CheckIn(subject=lease.subject, epoch=lease.epoch)
                    )


def report_as_lead(
    context: ExerciseContext, report_id: str, site: str, claims: dict[str, object], note: str | None = None
) -> None:
    """Report as the lead holder of `site`, if any. Queue the report if that team is disconnected."""
    if (lead_lease := context.find_lead_lease(site)) and not radio.queue_if_disconnected(
        context.coordinator, lead_lease, report_id, claims, note
    ):
        context.send_report(lead_lease.holder, report_id, site, claims, epoch=lead_lease.epoch, note=note)


def assign_initial_sites(context: ExerciseContext) -> dict[str, str]:
    """Map each team to its first site, except the two teams that race for `CONTESTED_SITE`."""
    free_sites = [
        site for site in context.setup["sites"] if site not in (LATE_REPORT_SITE, CONTESTED_SITE, FALLBACK_SITE)
    ]
    teams = [team for team in context.setup["teams"][:-2] if team != SILENT_TEAM]
    return {SILENT_TEAM: LATE_REPORT_SITE} | dict(
        zip(teams, free_sites[:: len(free_sites) // len(teams)], strict=False)
    )


def survey_sites(context: ExerciseContext) -> Iterator[Check]:
    context.register_agent(ASSESSOR, "assessor")
    for team in context.setup["teams"]:
        context.register_agent(team, "team")
    for site, claims in context.setup["sites"].items():
        context.send_report(ASSESSOR, f"survey-{site}", site, dict(sorted(claims.items())))
    triaged_sites = {fact.subject for fact in context.list_facts(predicate="triage", status="active")}
    yield Check("Every worksite has a triage category", triaged_sites >= context.setup["sites"].keys())
    yield Check(
        f"Live victims at {LATE_REPORT_SITE} are unknown, not zero",
        context.find_belief(LATE_REPORT_SITE, "live_victims") is None,
    )


def race_for_site(context: ExerciseContext) -> Iterator[Check]:
    racing_teams = context.setup["teams"][-2:]
    with ThreadPoolExecutor(len(racing_teams)) as executor:
        reported_holders = list(executor.map(lambda team: context.try_take_lease(team, CONTESTED_SITE), racing_teams))
    loser = next(team for team in racing_teams if team != reported_holders[0])
    holders = [lease.holder for lease in context.list_leases(CONTESTED_SITE)]
    yield Check(f"Only {reported_holders[0]} gets {CONTESTED_SITE}", holders == [reported_holders[0]])
    yield Check(f"{loser} is told who has it", reported_holders[0] == reported_holders[1])
    yield Check(f"{loser} takes {FALLBACK_SITE} instead", context.try_take_lease(loser, FALLBACK_SITE) == loser)


def deploy_teams(context: ExerciseContext) -> Iterator[Check]:
    for team, site in assign_initial_sites(context).items():
        if team == SILENT_TEAM or not context.setup["swarm"]:
            context.try_take_lease(team, site)
    if context.setup["swarm"]:
        yield from run_swarm(context, context.setup["teams"])
    for lease in context.list_leases():
        report_as_lead(context, "arrived", lease.subject, {"status": "search"})
    lead_lease = context.find_lead_lease(LATE_REPORT_SITE)
    yield Check(
        "Every team has one worksite",
        sorted(lease.holder for lease in context.list_leases()) == sorted(context.setup["teams"]),
    )
    yield Check(
        f"{SILENT_TEAM} leads {LATE_REPORT_SITE} at epoch 1",
        bool(lead_lease and (lead_lease.holder, lead_lease.epoch) == (SILENT_TEAM, 1)),
    )


def report_survivor(context: ExerciseContext) -> Iterator[Check]:
    claims = {"live_victims": 1, "status": "rescue", "triage": "A"}
    report_as_lead(context, "contact", CONTESTED_SITE, claims, "Voice contact through the stairwell.")
    context.resolve_alerts(CONTESTED_SITE, "Medical team sent.")
    yield Check(
        f"One live victim is believed at {CONTESTED_SITE}",
        context.get_believed_value(CONTESTED_SITE, "live_victims") == 1,
    )
    yield Check(
        "An urgent alert told a coordinator",
        any(alert.urgent for alert in context.list_alerts(CONTESTED_SITE, "resolved")),
    )


def check_last_contact(context: ExerciseContext) -> Iterator[Check]:
    lead_lease = context.find_lead_lease(LATE_REPORT_SITE)
    yield Check(
        f"{SILENT_TEAM} was last heard at {RADIO_LOSS_TIME}",
        bool(lead_lease and lead_lease.last_contact == context.parse_time(RADIO_LOSS_TIME)),
    )


def check_report_not_received(context: ExerciseContext) -> Iterator[Check]:
    yield Check(
        "The memory knows nothing of it", not context.list_facts(subject=LATE_REPORT_SITE, predicate="live_victims")
    )


def check_amber_welfare(context: ExerciseContext) -> Iterator[Check]:
    overdue = [(lease.holder, lease.welfare) for lease in context.list_leases() if lease.welfare != "green"]
    yield Check(f"{SILENT_TEAM} alone is amber", overdue == [(SILENT_TEAM, "amber")])


def check_red_welfare(context: ExerciseContext) -> Iterator[Check]:
    lead_lease = context.find_lead_lease(LATE_REPORT_SITE)
    yield Check(
        f"{LATE_REPORT_SITE} is red, and still {SILENT_TEAM}'s",
        bool(lead_lease and (lead_lease.holder, lead_lease.welfare) == (SILENT_TEAM, "red")),
    )
    yield Check(
        "An urgent alert names the team",
        any(alert.kind == "silent" and alert.urgent for alert in context.list_alerts(LATE_REPORT_SITE)),
    )


def request_leased_site(context: ExerciseContext) -> Iterator[Check]:
    for lease in context.list_leases():
        if lease.holder == RELIEF_TEAM:
            report_as_lead(context, "cleared", lease.subject, {"live_victims": 0, "status": "closed"})
    yield Check(
        f"Nobody else can take {LATE_REPORT_SITE}", context.try_take_lease(RELIEF_TEAM, LATE_REPORT_SITE) == SILENT_TEAM
    )
    yield Check(
        "A reassignment is waiting",
        len(context.list_approvals(subject=LATE_REPORT_SITE, kind="reassign", status="pending")) == 1,
    )


def is_silent_team_relieved(context: ExerciseContext) -> bool:
    lead_lease = context.find_lead_lease(LATE_REPORT_SITE)
    return lead_lease is None or lead_lease.holder != SILENT_TEAM


def deploy_relief_team(context: ExerciseContext) -> Iterator[Check]:
    successor = context.try_take_lease(RELIEF_TEAM, LATE_REPORT_SITE)
    report_as_lead(context, "relieving", LATE_REPORT_SITE, {"status": "search"})
    lead_lease, approved = (
        context.find_lead_lease(LATE_REPORT_SITE),
        context.list_approvals(subject=LATE_REPORT_SITE, kind="reassign", status="approved"),
    )
    is_approved = any(approval.decided_by and not approval.reversed_by for approval in approved)
    cause = "With a coordinator's approval" if is_approved else f"Since {SILENT_TEAM} is no longer in charge"
    context.journal.narration = f"{cause}, {successor} takes over {LATE_REPORT_SITE}."
    yield Check(f"{successor} leads {LATE_REPORT_SITE} at a higher epoch", bool(lead_lease and lead_lease.epoch > 1))


def close_site(context: ExerciseContext) -> Iterator[Check]:
    lead_lease = context.find_lead_lease(LATE_REPORT_SITE)
    # Closing the site ends the lease, so a repeated run of this step also finds no lead.
    if (lead_lease is None or lead_lease.holder == SILENT_TEAM) and not _is_closed_without_victims(context):
        context.journal.narration = f"No other team is at {LATE_REPORT_SITE}, so it is not closed."
        yield Check(
            f"{LATE_REPORT_SITE} is not closed", context.get_believed_value(LATE_REPORT_SITE, "status") != "closed"
        )
        return
    report_as_lead(
        context,
        "closing",
        LATE_REPORT_SITE,
        {"live_victims": 0, "status": "closed"},
        "Dogs and a hailing search found no one.",
    )
    yield Check(f"{LATE_REPORT_SITE} is closed, with no live victims", _is_closed_without_victims(context))


def send_late_report(context: ExerciseContext) -> Iterator[Check]:
    beliefs_before = [context.find_belief(LATE_REPORT_SITE, name) for name in ("status", "live_victims")]
    was_closed = _is_closed_without_victims(context)
    claims = context.extract_claims(SILENT_TEAM, LATE_REPORT_SITE, LATE_NOTE, {"live_victims": 2})
    first_response, resend_response = (
        context.send_report(SILENT_TEAM, "tablet-17", LATE_REPORT_SITE, claims, "10:30", epoch=1, note=LATE_NOTE)
        for _ in range(2)
    )
    leases.record_check_in(context.get_agent_caller(SILENT_TEAM), leases.CheckIn())
    late_facts, victims_belief = _list_late_facts(context), context.find_belief(LATE_REPORT_SITE, "live_victims")
    yield Check(
        f"{LATE_REPORT_SITE} stays {'closed' if was_closed else 'as it was'}",
        [context.find_belief(LATE_REPORT_SITE, "status"), victims_belief] == beliefs_before,
    )
    yield Check(
        "The report is stored once",
        len(late_facts) == 1 and resend_response.duplicate and resend_response.seq == first_response.seq,
    )
    if victims_belief:
        yield Check("It is linked to what it contradicts", late_facts[0].contradicts == victims_belief.fact)
    lease_history = explanation.explain_fact(context.coordinator, late_facts[0].id).leases
    yield Check(
        "“Why?” leads through a person's decision to the team that came after",
        len(lease_history) > 1 and lease_history[0].holder == SILENT_TEAM and lease_history[0].approval is not None,
    )
    yield Check(
        "An urgent alert carries it",
        any(alert.urgent and late_facts[0].id in alert.facts for alert in context.list_alerts(LATE_REPORT_SITE)),
    )
    yield Check(
        "A promotion waits",
        any(
            late_facts[0].id in alert.facts
            for alert in context.list_approvals(subject=LATE_REPORT_SITE, status="pending")
        ),
    )


def is_late_report_decided(context: ExerciseContext) -> bool:
    return not context.list_approvals(subject=LATE_REPORT_SITE, kind="promote", status="pending")


def reopen_site(context: ExerciseContext) -> Iterator[Check]:
    late_fact = next(iter(_list_late_facts(context)), None)
    if late_fact is None:
        context.journal.narration = "No late report has arrived, so there is nothing to act on."
        return
    if late_fact.status != "active":
        context.journal.narration = (
            f"The late report was {STATUS_LABELS[late_fact.status]}, so the coordination cell does not act on it."
        )
        victims_belief = context.find_belief(LATE_REPORT_SITE, "live_victims")
        yield Check("It is on record, but not believed", not victims_belief or victims_belief.fact != late_fact.id)
        return
    context.send_report(
        COORDINATOR_NAME,
        "reopen",
        LATE_REPORT_SITE,
        {"status": "rescue", "triage": "A"},
        note="Reopened on the late report.",
    )
    if not context.find_lead_lease(LATE_REPORT_SITE):
        leases.take_lease(context.coordinator, leases.LeaseIn(subject=LATE_REPORT_SITE, agent=RELIEF_TEAM))
    yield Check("Two live victims are believed", context.get_believed_value(LATE_REPORT_SITE, "live_victims") == 2)
    yield Check(
        f"{LATE_REPORT_SITE} is in rescue, with a team on it",
        context.get_believed_value(LATE_REPORT_SITE, "status") == "rescue"
        and bool(context.find_lead_lease(LATE_REPORT_SITE)),
    )


def deploy_reinforcements(context: ExerciseContext) -> Iterator[Check]:
    for team in REINFORCEMENT_TEAMS:
        context.register_agent(team, "team")
    yield from run_swarm(context, REINFORCEMENT_TEAMS)


def end_shift(context: ExerciseContext) -> Iterator[Check]:
    report_as_lead(context, "extricated", CONTESTED_SITE, {"live_victims": 0, "rescued": 1, "status": "closed"})
    yield Check(
        f"The survivor at {CONTESTED_SITE} is recorded as rescued",
        context.get_believed_value(CONTESTED_SITE, "rescued") == 1,
    )
    yield Check("Every team at work is in contact", all(lease.welfare == "green" for lease in context.list_leases()))
    for late_fact in _list_late_facts(context):
        yield from _check_late_report_history(context, late_fact)


def _check_late_report_history(context: ExerciseContext, late_fact: FactView) -> Iterator[Check]:
    yield Check(
        "The late report shows its delay of 220 minutes", late_fact.received_at - late_fact.effective_at == 220 * 60_000
    )
    known_at = to_datetime(context.parse_time("12:40"))
    in_transit = notes.list_in_transit(
        context.coordinator, notes.TransitQuery.parse({"known_at": known_at, "subject": LATE_REPORT_SITE})
    ).items
    status_facts = context.list_facts(subject=LATE_REPORT_SITE, predicate="status", status="active", known_at=known_at)
    yield Check(f"At 12:40, {LATE_REPORT_SITE} was in search", [fact.value for fact in status_facts] == ["search"])
    yield Check(
        "The 10:30 report was then still on its way", [report.id for report in in_transit] == [late_fact.report]
    )


def _list_late_facts(context: ExerciseContext) -> list[FactView]:
    return [
        fact
        for fact in context.list_facts(subject=LATE_REPORT_SITE, predicate="live_victims")
        if fact.report == "tablet-17"
    ]


def _is_closed_without_victims(context: ExerciseContext) -> bool:
    return bool(
        context.get_believed_value(LATE_REPORT_SITE, "status") == "closed"
        and context.get_believed_value(LATE_REPORT_SITE, "live_victims") == 0
    )


APPROVE_REASSIGNMENT = OperatorAction(
    f"Approve the reassignment of {LATE_REPORT_SITE} in the inbox. "
    "If you rejected or reversed it, ask again from the board.",
    is_silent_team_relieved,
    lambda context: context.approve_pending(
        LATE_REPORT_SITE, "reassign", "No answer for over two hours. A runner is on the way."
    ),
)
DECIDE_LATE_REPORT = OperatorAction(
    f"Promote or reject {SILENT_TEAM}'s report in the inbox.",
    is_late_report_decided,
    lambda context: context.approve_pending(
        LATE_REPORT_SITE, "promote", "They had voice contact. The later search was from outside."
    ),
)

MORNING_STEPS = [
    Step("06:00", "An earthquake has struck. Assessors survey the fallen buildings from the street.", survey_sites),
    Step("07:00", f"Two free teams ask for {CONTESTED_SITE} at the same moment.", race_for_site),
    Step("07:20", f"The other teams take worksites. {SILENT_TEAM} goes into {LATE_REPORT_SITE}.", deploy_teams),
    Step("09:00", f"A survivor answers at {CONTESTED_SITE}.", report_survivor),
    Step(RADIO_LOSS_TIME, f"{SILENT_TEAM} checks in, then loses its radio link.", check_last_contact),
    Step(
        "10:30",
        "Its lead dictates that two people are alive under a slab. The tablet queues the report.",
        check_report_not_received,
    ),
    Step("10:50", f"{SILENT_TEAM} misses a check-in.", check_amber_welfare),
    Step("11:20", "An hour of silence. The site is not freed: a person is asked.", check_red_welfare),
    Step(
        "12:00",
        "A passing team reports a building under an id of its own.",
        lambda context: report_duplicate_site(context, ASSESSOR),
    ),
    Step(
        "12:40",
        f"{RELIEF_TEAM} has cleared its own site and asks for {LATE_REPORT_SITE}, which {SILENT_TEAM} still holds.",
        request_leased_site,
    ),
]
AFTERNOON_STEPS = [
    Step(
        "12:50",
        f"Another team takes over {LATE_REPORT_SITE}.",
        deploy_relief_team,
        APPROVE_REASSIGNMENT,
    ),
    Step("13:45", f"The new team finds no one, and closes {LATE_REPORT_SITE}.", close_site),
    Step(
        RECONNECTION_TIME,
        f"{SILENT_TEAM}'s tablet finds a signal. It sends its 10:30 report, and then sends it again.",
        send_late_report,
    ),
    Step(
        "14:20",
        f"The late report is believed, so the coordination cell starts a rescue at {LATE_REPORT_SITE}.",
        reopen_site,
        DECIDE_LATE_REPORT,
    ),
    Step(
        "15:00",
        f"The night shift takes over at {CONTESTED_SITE}.",
        lambda context: hand_over_to_night_team(context, CONTESTED_SITE),
    ),
    Step(
        "15:30", "Eight fresh teams arrive. Each chooses a worksite, all at once.", deploy_reinforcements, link="swarm/"
    ),
    Step("16:00", f"The shift ends. The survivor at {CONTESTED_SITE} is out.", end_shift),
]

EARTHQUAKE_STORY = Story(
    "earthquake",
    "Earthquake exercise",
    "rescue",
    [*MORNING_STEPS, *AFTERNOON_STEPS],
    len(MORNING_STEPS),
    build_setup,
    advance_time,
)
