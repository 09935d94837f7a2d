"""Cordon's policy run through the operations layer and FalkorDB, to verify the in-memory run."""

from contextlib import suppress

from bench.policies.cordon_policy import ALARM_KIND_BY_ALERT_KIND, choose_decision
from bench.policies.events import Assignment, ReportDelivery, SimulatedDay
from bench.policies.write_policy import Alarm, SiteView, WritePolicy
from exercises.exercise_context import ExerciseContext
from memory.domain.errors import ConflictError
from memory.services import decisions, facts, leases
from memory.services.alerts import AlertQuery, list_alerts
from memory.services.approvals import ApprovalView
from memory.services.beliefs import BeliefQuery, list_beliefs
from memory.services.schemas import MAX_PAGE_SIZE, to_datetime


class DatabaseCordonPolicy(WritePolicy):
    """`context` must be an empty `rescue` exercise whose clock is at `day.start`."""

    def __init__(self, day: SimulatedDay, context: ExerciseContext) -> None:
        self.context, self.coordinator = context, context.coordinator
        self.reviewed_approvals: dict[Assignment, list[ApprovalView]] = {}
        for team in day.teams:
            context.register_agent(team, "team")

    def advance_clock(self, now: int) -> None:
        self.context.advance_clock(now)

    def assign_site(self, assignment: Assignment) -> None:
        if self.context.try_take_lease(assignment.team, assignment.site) == assignment.team:
            return
        if not self.context.list_approvals(subject=assignment.site, kind="reassign", status="pending"):
            leases.request_reassignment(self.coordinator, leases.ReassignIn(subject=assignment.site))
        [approval] = self.context.list_approvals(subject=assignment.site, kind="reassign", status="pending")
        decision = decisions.DecisionIn(decision="approve", version=approval.version, assign_to=assignment.team)
        decisions.decide_approval(self.coordinator, approval.id, decision)

    def check_in(self, assignment: Assignment) -> None:
        with suppress(ConflictError):
            leases.record_check_in(
                self.context.get_agent_caller(assignment.team),
                leases.CheckIn(subject=assignment.site, epoch=assignment.epoch),
            )

    def release_site(self, assignment: Assignment) -> None:
        with suppress(ConflictError):
            leases.release_lease(
                self.context.get_agent_caller(assignment.team),
                leases.ReleaseIn(subject=assignment.site, epoch=assignment.epoch),
            )

    def receive_report(self, delivery: ReportDelivery) -> None:
        assignment, observed_at = delivery.assignment, to_datetime(delivery.device_time)
        self.context.send_report(
            assignment.team,
            delivery.id,
            assignment.site,
            delivery.claims,
            epoch=assignment.epoch,
            observed_at=observed_at,
        )

    def review_pending(self, assignment: Assignment) -> None:
        self.reviewed_approvals[assignment] = self.context.list_approvals(
            subject=assignment.site, kind="promote", status="pending"
        )

    def decide_reviewed(self, assignment: Assignment, trapped_count: int) -> None:
        for approval in self.reviewed_approvals.pop(assignment):
            verdict = choose_decision(
                approval.predicate, facts.get_fact(self.coordinator, approval.facts[0]).value, trapped_count
            )
            decision = decisions.DecisionIn(decision=verdict, version=approval.version)
            with suppress(ConflictError):
                decisions.decide_approval(self.coordinator, approval.id, decision)

    def get_site_view(self, site: str) -> SiteView:
        values = {fact.id: fact.value for fact in self.context.list_facts(subject=site)}
        urgent_alerts = [alert for alert in self.context.list_alerts(site) if alert.urgent]
        alarms = [
            Alarm(ALARM_KIND_BY_ALERT_KIND[alert.kind], values[fact]) for alert in urgent_alerts for fact in alert.facts
        ]
        alarms += [
            Alarm("silent", team=silence.team, at=silence.at) for alert in urgent_alerts for silence in alert.teams
        ]
        beliefs = list_beliefs(self.coordinator, BeliefQuery(subject=site)).items
        return SiteView({belief.predicate: belief.value for belief in beliefs}, len(values), tuple(sorted(alarms)))

    def count_routine_items(self) -> int:
        alerts = list_alerts(self.coordinator, AlertQuery(limit=MAX_PAGE_SIZE)).items
        return sum(not alert.urgent for alert in alerts) + len(self.context.list_approvals(kind="promote"))
