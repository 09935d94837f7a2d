"""A simultaneous incident in a second tenant. It uses the same agent, source and subject names, to check isolation."""

from collections.abc import Iterator

from exercises.exercise_context import ExerciseContext
from exercises.incident import incident_agents
from exercises.incident.incident_agents import INCIDENT_SUBJECT, INVESTIGATOR, TRIAGE, get_believed_values
from exercises.story import Check, Step, Story

NEIGHBOUR_CAUSE = "an expired certificate"


def read_alerts(context: ExerciseContext) -> Iterator[Check]:
    incident_agents.register_agents_and_sources(context)
    context.send_report(
        TRIAGE, "page", INCIDENT_SUBJECT, {"affects_service": "refunds-api", "severity": "sev3"}, source="alerts"
    )
    yield Check("Here it is a sev3, in refunds-api", get_believed_values(context, "severity") == {"sev3"})


def read_webhook(context: ExerciseContext) -> Iterator[Check]:
    context.send_report(INVESTIGATOR, "hook", INCIDENT_SUBJECT, {"root_cause": NEIGHBOUR_CAUSE}, source="webhook")
    incident_agents.report_mitigation(
        context, "renew", "renew the certificate", [incident_agents.get_fact_by_value(context, NEIGHBOUR_CAUSE).id]
    )
    incident_agents.publish_status_update(context, "update-1", "identified")
    yield Check("Its webhook names the cause", get_believed_values(context, "root_cause") == {NEIGHBOUR_CAUSE})


def check_tenant_isolation(context: ExerciseContext) -> Iterator[Check]:
    yield Check(
        "It holds its own five facts, all believed", [fact.status for fact in context.list_facts()] == ["active"] * 5
    )


NEIGHBOUR_STORY = Story(
    "incident-next-door",
    "Incident next door",
    "incident",
    [
        Step(
            "09:58",
            "Another company has an incident of its own, with agents and sources of the same names.",
            read_alerts,
        ),
        Step("13:45", "Its webhook reports an expired certificate.", read_webhook),
        Step("16:20", "The first company has just revoked its alerts.", check_tenant_isolation),
    ],
)
