"""Earthquake steps outside the main story: a site reported under two ids, and a shift handover."""

from collections.abc import Iterator

from exercises.exercise_context import ExerciseContext
from exercises.story import Check
from memory.assistant import handover_readback, llm
from memory.domain.errors import ConflictError
from memory.services import decisions, handovers
from memory.services.formatting import format_author

DUPLICATE_SITE_ID, NIGHT_TEAM = "XNA12-0056", "XSN90"


def report_duplicate_site(context: ExerciseContext, assessor: str) -> Iterator[Check]:
    site = next(
        name for name in reversed(context.setup["sites"]) if not context.list_facts(subject=name, predicate="status")
    )
    survey = context.setup["sites"][site]
    context.send_report(
        context.setup["teams"][2],
        "passing",
        DUPLICATE_SITE_ID,
        {"lat": survey["lat"], "lon": survey["lon"], "missing": 2},
    )
    merge_request = decisions.MergeIn(subject=DUPLICATE_SITE_ID, into=site, reason="They have the same coordinates.")
    decisions.request_merge(context.get_agent_caller(assessor), merge_request)
    pending_merges = context.list_approvals(subject=site, kind="merge", status="pending")
    yield Check(
        f"A merge of {DUPLICATE_SITE_ID} into {site} waits for a person",
        [approval.alias for approval in pending_merges] == [DUPLICATE_SITE_ID],
    )


def hand_over_to_night_team(context: ExerciseContext, site: str) -> Iterator[Check]:
    context.register_agent(NIGHT_TEAM, "team")
    day_lease = context.find_lead_lease(site)
    if day_lease is None or day_lease.holder == NIGHT_TEAM:
        yield Check(f"There is a day team at {site} to hand over", passed=False)
        return
    offer = handovers.offer_handover(
        context.get_agent_caller(day_lease.holder),
        handovers.OfferIn(subject=site, epoch=day_lease.epoch, to=NIGHT_TEAM),
    )
    packet = offer.packet.model_dump()
    wrong_packet = packet | {"beliefs": packet["beliefs"] | {"live_victims": 7}}
    mismatched_fields = _submit_read_back(context, offer.id, wrong_packet)
    yield Check(
        "One count is read back wrongly, and the lease stays",
        mismatched_fields == ["beliefs.live_victims"] and context.find_lead_lease(site) == day_lease,
    )
    read_back_failed, author = handover_readback.read_back_handover(
        context.get_agent_caller(NIGHT_TEAM), offer.id, context.model_runner
    )
    if read_back_failed:
        _, author = handover_readback.read_back_handover(
            context.get_agent_caller(NIGHT_TEAM), offer.id, llm.create_null_runner("the model misread it too")
        )
    context.journal.add_author(format_author(author))
    night_lease = context.find_lead_lease(site)
    yield Check(
        "On the right read-back it moves, at a new epoch",
        bool(night_lease and night_lease.holder == NIGHT_TEAM and night_lease.epoch > day_lease.epoch),
    )


def _submit_read_back(context: ExerciseContext, handover_id: str, packet: object) -> object:
    """Submit `packet` as the night team's read-back, and return the names of the mismatched fields."""
    try:
        handovers.accept_read_back(
            context.get_agent_caller(NIGHT_TEAM), handover_id, handovers.ReadBackIn.parse({"packet": packet})
        )
    except ConflictError as error:
        return error.extra.get("fields")
    return []
