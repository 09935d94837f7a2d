"""The incident's agents, sources and claims. Agents keep no state outside the memory."""

import re
from typing import Any

from exercises.exercise_context import Claims, ExerciseContext
from memory.assistant import crew
from memory.domain.errors import NotFoundError
from memory.services import facts, notes, sources
from memory.services.beliefs import BeliefQuery, BeliefView, list_beliefs
from memory.services.formatting import format_author

INCIDENT_SUBJECT = "payments-api"
TRIAGE, INVESTIGATOR, COMMS = "triage", "investigator", "comms"
SOURCE_TRUST = {"alerts": 0.9, "app-logs": 0.8, "runbook": 0.95, "webhook": 0.8, "fwd-logs": 0.2}

POOL_CAUSE, DEPLOY_CAUSE = "connection pool exhausted", "deploy v2.3.1"
DDOS_CAUSE, REDIS_CAUSE = "a DDoS attack", "a Redis outage"
RAISE_POOL, ROLL_BACK = "raise the pool size", "roll back the deploy"
FLUSH_CACHE, FAIL_OVER = "flush the cache", "fail over to the standby region"


def register_agents_and_sources(context: ExerciseContext) -> None:
    for agent in (TRIAGE, INVESTIGATOR, COMMS):
        context.register_agent(agent, agent)
    for source, trust in SOURCE_TRUST.items():
        sources.set_trust(context.coordinator, source, sources.TrustIn(trust=trust))


def list_incident_beliefs(context: ExerciseContext, predicate: str | None = None, **as_of: Any) -> list[BeliefView]:
    return list_beliefs(context.coordinator, BeliefQuery(subject=INCIDENT_SUBJECT, predicate=predicate, **as_of)).items


def get_believed_values(context: ExerciseContext, predicate: str, **as_of: Any) -> set[str]:
    return {belief.value for belief in list_incident_beliefs(context, predicate, **as_of)}


def get_fact_by_value(context: ExerciseContext, value: str) -> facts.FactView:
    for fact in context.list_facts(subject=INCIDENT_SUBJECT):
        if fact.value == value:
            return fact
    raise NotFoundError("fact")


def report_observation(
    context: ExerciseContext, agent: str, report_id: str, source: str, text: str, required_claims: Claims
) -> None:
    context.send_report(
        agent,
        report_id,
        INCIDENT_SUBJECT,
        context.extract_claims(agent, INCIDENT_SUBJECT, text, required_claims),
        source=source,
        note=text,
    )


def report_mitigation(context: ExerciseContext, report_id: str, mitigation: str, cited_ids: list[str]) -> None:
    context.send_report(
        INVESTIGATOR,
        report_id,
        INCIDENT_SUBJECT,
        [{"predicate": "mitigation", "value": mitigation, "derived_from": cited_ids}],
    )


def publish_status_update(context: ExerciseContext, report_id: str, status: str) -> str:
    """Have the comms agent report an update of beliefs and rumours, each sentence citing a fact. Return the stored
    text.
    """
    update = crew.write_update(context.get_agent_caller(COMMS), INCIDENT_SUBJECT, context.model_runner)
    context.journal.add_author(format_author(update.author))
    cited_ids = [
        belief.fact for belief in list_incident_beliefs(context) if belief.writer == TRIAGE and not belief.stale
    ]
    claim = {"predicate": "status", "value": status, "derived_from": cited_ids}
    context.send_report(COMMS, report_id, INCIDENT_SUBJECT, [claim], note=update.text)
    stored_reports = notes.list_notes(
        context.coordinator, notes.NoteQuery(subject=INCIDENT_SUBJECT, newest_first=True)
    ).items
    return next((report.note or "" for report in stored_reports if report.id == report_id), "")


def list_cited_facts(context: ExerciseContext, update: str) -> list[facts.FactView | None]:
    """Return the fact cited by each sentence of `update`, or None where the sentence lacks that fact's value."""
    citations = re.findall(r"^(.*) \[(\w+)\]$", update, re.MULTILINE)
    cited_facts = ((line, facts.get_fact(context.coordinator, fact)) for line, fact in citations)
    return [fact if fact.value.casefold() in line.casefold() else None for line, fact in cited_facts]
