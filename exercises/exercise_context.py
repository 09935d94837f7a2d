"""The context passed to story steps: convenience wrappers around the operations on the exercise's tenant."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from exercises.journal import Journal
from memory.assistant import english_parsing, extraction, llm
from memory.domain.errors import ConflictError
from memory.domain.facts.report_payload import Claim
from memory.services import exercise, reports, sources
from memory.services.alerts import AlertQuery, AlertView, ResolveIn, list_alerts, resolve_alert
from memory.services.approvals import ApprovalQuery, ApprovalView, list_approvals
from memory.services.beliefs import BeliefQuery, BeliefView, list_beliefs
from memory.services.caller import Caller
from memory.services.decisions import DecisionIn, decide_approval
from memory.services.facts import FactQuery, FactView, list_facts
from memory.services.formatting import format_value
from memory.services.leases import LeaseIn, LeaseQuery, LeaseView, list_leases, take_lease
from memory.services.overview import get_tenant_state
from memory.services.schemas import MAX_PAGE_SIZE, to_datetime, to_ms
from memory.services.timeout_sweep import sweep_timeouts

COORDINATOR_NAME = "exercise-control"

type Claims = dict[str, Any] | Sequence[dict[str, Any]]
"""A mapping from predicate to value, or a sequence of complete claim dicts."""


def parse_day_time(day: str, time: str) -> int:
    return to_ms(datetime.fromisoformat(f"{day}T{time}").replace(tzinfo=UTC))


def get_neighbour_caller(caller: Caller) -> Caller:
    """Return `caller` bound to the tenant of the story's neighbour."""
    return replace(caller, tenant=f"{caller.tenant}-next-door", graph=f"{caller.graph}.next-door", step=None)


def expand_claims(claims: Claims) -> Sequence[dict[str, Any]]:
    return (
        [{"predicate": name, "value": value} for name, value in claims.items()] if isinstance(claims, dict) else claims
    )


def matches_claim(actual: Claim, expected: dict[str, Any]) -> bool:
    """Return whether `actual` matches `expected`, ignoring common words such as articles, and the form of numbers."""

    def normalise_value(value: object) -> set[str] | object:
        return (
            set(english_parsing.split_words(value)) - english_parsing.COMMON_WORDS if isinstance(value, str) else value
        )

    flags_match = (actual.predicate, actual.hedged) == (expected["predicate"], expected.get("hedged", False))
    return flags_match and normalise_value(actual.value.data) == normalise_value(expected["value"])


@dataclass(frozen=True)
class ExerciseContext:
    """`coordinator` is the caller that the script acts as. The agents call a model through `model_runner`."""

    coordinator: Caller
    setup: dict[str, Any]
    model_runner: llm.ModelRunner
    journal: Journal = field(default_factory=Journal)

    def get_agent_caller(self, name: str) -> Caller:
        return replace(self.coordinator, name=name, role="agent")

    def get_neighbour_context(self) -> ExerciseContext:
        return replace(self, coordinator=get_neighbour_caller(self.coordinator))

    def parse_time(self, time: str) -> int:
        """Convert `time` ("HH:MM", UTC) on the day of the run to epoch milliseconds."""
        return parse_day_time(self.setup["day"], time)

    @property
    def now(self) -> int:
        return get_tenant_state(self.coordinator).now

    def advance_clock(self, timestamp: int) -> None:
        exercise.advance_clock(self.coordinator, timestamp)
        sweep_timeouts(replace(self.coordinator, name="system", role="system"))

    def register_agent(self, name: str, role: str) -> None:
        try:
            sources.register_agent(self.coordinator, sources.AgentIn(name=name, role=role))
        except ConflictError as error:
            if error.code != "exists":
                raise

    def try_take_lease(self, agent: str, subject: str) -> str:
        """Request the lead lease on `subject` as `agent`, and return the name of its holder."""
        try:
            return take_lease(self.get_agent_caller(agent), LeaseIn(subject=subject)).holder
        except ConflictError as error:
            if error.code != "held":
                raise
            return str(error.extra["holder"])

    def send_report(
        self, writer: str, report_id: str, subject: str, claims: Claims, observed_time: str | None = None, **fields: Any
    ) -> reports.ReportAnswer:
        payload = {
            "id": report_id,
            "subject": subject,
            "claims": expand_claims(claims),
            "observed_at": observed_time and to_datetime(self.parse_time(observed_time)),
        }
        caller = self.coordinator if writer == COORDINATOR_NAME else self.get_agent_caller(writer)
        return reports.create_report(caller, reports.ReportIn.parse(payload | fields))

    def extract_claims(self, writer: str, subject: str, text: str, required_claims: Claims) -> Claims:
        """Run model extraction on `text`, and record in the journal whether it found `required_claims`.

        Always return `required_claims`, because later steps depend on them.
        """
        extraction_result = extraction.extract_claims(self.get_agent_caller(writer), subject, text, self.model_runner)
        expected = expand_claims(required_claims)
        missing_claims = [
            claim for claim in expected if not any(matches_claim(actual, claim) for actual in extraction_result.claims)
        ]
        if not extraction_result.author.model:
            fallback_reason = extraction_result.author.fallback_reason
            self.journal.add_author(f"the script, since {fallback_reason}" if fallback_reason else "the script")
        elif missing_claims:
            claim = f"{missing_claims[0]['predicate']} = {format_value(missing_claims[0]['value'])}"
            self.journal.add_author(f"the script, since {extraction_result.author.model} did not find {claim}")
        else:
            self.journal.add_author(extraction_result.author.model)
        return expected

    def list_leases(self, subject: str | None = None) -> list[LeaseView]:
        return list_leases(self.coordinator, LeaseQuery(subject=subject, limit=MAX_PAGE_SIZE)).items

    def find_lead_lease(self, subject: str) -> LeaseView | None:
        return next((lease for lease in self.list_leases(subject) if lease.role == "lead"), None)

    def find_belief(self, subject: str, predicate: str) -> BeliefView | None:
        beliefs = list_beliefs(self.coordinator, BeliefQuery(subject=subject, predicate=predicate)).items
        return beliefs[0] if beliefs else None

    def get_believed_value(self, subject: str, predicate: str) -> Any:
        belief = self.find_belief(subject, predicate)
        return belief and belief.value

    def list_facts(self, **filters: Any) -> list[FactView]:
        return list_facts(self.coordinator, FactQuery(limit=MAX_PAGE_SIZE, **filters)).items

    def list_approvals(self, **filters: Any) -> list[ApprovalView]:
        return list_approvals(self.coordinator, ApprovalQuery(**filters)).items

    def list_alerts(self, subject: str, status: Literal["open", "resolved"] = "open") -> list[AlertView]:
        return list_alerts(self.coordinator, AlertQuery(subject=subject, status=status)).items

    def approve_pending(self, subject: str, kind: str, reason: str) -> None:
        for approval in self.list_approvals(subject=subject, kind=kind, status="pending"):
            decision = DecisionIn(decision="approve", version=approval.version, reason=reason)
            decide_approval(self.coordinator, approval.id, decision)

    def resolve_alerts(self, subject: str, outcome: str) -> None:
        for alert in self.list_alerts(subject):
            resolve_alert(self.coordinator, alert.id, ResolveIn(version=alert.version, outcome=outcome))
