"""Cordon's policy: the production rules, run on an in-memory snapshot."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Concatenate, Literal

from bench.policies.events import LIVE_VICTIMS, Assignment, Claims, ReportDelivery, SimulatedDay
from bench.policies.in_memory_snapshot import InMemorySnapshot
from bench.policies.write_policy import Alarm, SiteView, WritePolicy
from memory.domain.alerts.records import Alert, AlertKind
from memory.domain.approvals import decisions
from memory.domain.approvals import requests as approval_requests
from memory.domain.approvals.records import Approval
from memory.domain.errors import ConflictError
from memory.domain.events import SYSTEM_ACTOR, Actor
from memory.domain.evidence import Evidence
from memory.domain.facts import reports
from memory.domain.facts.records import Belief, Fact, build_slot_key
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.leases import rules as lease_rules
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.records import Subject
from memory.domain.scripts import rules as script_rules
from memory.domain.sources import rules as source_rules
from memory.domain.tenants import rules as tenant_rules
from memory.domain.transaction import Transaction
from memory.domain.values import Value
from memory.services.tenants import read_built_in_policy

CORDON_POLICY_NAME = "Cordon"
COORDINATOR = Actor("person", "chief")
ALARM_KIND_BY_ALERT_KIND: dict[AlertKind, Literal["life", "gone"]] = {
    "grave_believed": "life",
    "grave_unbelieved": "life",
    "grave_lost": "gone",
}

_get_cached_value = cache(Value.from_data)


def choose_decision(predicate: str | None, value: object, trapped_count: int) -> Literal["approve", "reject"]:
    """Approve only a live victim count that equals a nonzero `trapped_count`."""
    return "approve" if predicate == LIVE_VICTIMS and trapped_count and value == trapped_count else "reject"


class InMemoryCordonPolicy(WritePolicy):
    def __init__(self, day: SimulatedDay) -> None:
        self.snapshot = InMemorySnapshot()
        self.data_by_key: dict[str, int | str] = {}
        self.facts: dict[str, list[Fact]] = defaultdict(list)
        self.alarms: dict[str | None, list[Alarm]] = defaultdict(list)
        self.promotions: dict[str, list[str]] = defaultdict(list)
        self.reviewed_approvals: dict[Assignment, tuple[int, list[Approval]]] = {}
        self.sites: dict[str, None] = {}
        self._run_rule(COORDINATOR, tenant_rules.open_tenant, read_built_in_policy("rescue"), day.start)
        for team in day.teams:
            self._run_rule(COORDINATOR, source_rules.register_agent, team, "team")

    def advance_clock(self, now: int) -> None:
        self._run_rule(COORDINATOR, script_rules.advance_clock, now)
        policy = self.snapshot.policy.leases
        for subject in self.snapshot.get_records(Subject, self.sites):
            if subject.leases and any(lease_timeouts.has_due_timeout(lease, policy, now) for lease in subject.leases):
                self._run_rule(SYSTEM_ACTOR, lease_timeouts.apply_due_timeouts, subject.name)

    def assign_site(self, assignment: Assignment) -> None:
        self.sites[assignment.site] = None
        if self.snapshot.find_lead_lease(assignment.site) is None:
            self._run_rule(_build_actor(assignment), lease_rules.acquire_lease, assignment.site, "lead", None)
            return
        approval_id = self.snapshot.require_record(Subject, assignment.site).pending_reassignment
        approval_id = (
            approval_id or self._run_rule(COORDINATOR, lease_rules.request_reassignment, assignment.site, None).id
        )
        self._run_rule(
            COORDINATOR,
            decisions.decide_approval,
            approval_id,
            decisions.Decision("approve", self.snapshot.head.seq, None, assignment.team),
        )

    def check_in(self, assignment: Assignment) -> None:
        with suppress(ConflictError):
            self._run_rule(
                _build_actor(assignment), lease_rules.check_in, assignment.site, assignment.epoch, None, None
            )

    def release_site(self, assignment: Assignment) -> None:
        with suppress(ConflictError):
            self._run_rule(_build_actor(assignment), lease_rules.release_lease, assignment.site, assignment.epoch, None)

    def receive_report(self, delivery: ReportDelivery) -> None:
        assignment, claims = (
            delivery.assignment,
            tuple(Claim(name, _get_cached_value(data)) for name, data in delivery.claims.items()),
        )
        self.data_by_key |= {claim.value.key: claim.value.data for claim in claims}
        self._run_rule(
            _build_actor(assignment),
            reports.receive_report,
            Report(delivery.id, assignment.site, claims, assignment.epoch, None, delivery.device_time),
        )

    def review_pending(self, assignment: Assignment) -> None:
        promotions = self.snapshot.get_records(Approval, self.promotions[assignment.site])
        self.reviewed_approvals[assignment] = (
            self.snapshot.head.seq,
            [approval for approval in promotions if approval.status == "pending"],
        )

    def decide_reviewed(self, assignment: Assignment, trapped_count: int) -> None:
        version, approvals = self.reviewed_approvals.pop(assignment)
        for approval in approvals:
            value = self.data_by_key[approval_requests.list_evidence_facts(self.snapshot, approval)[0].value]
            decision = decisions.Decision(choose_decision(approval.predicate, value, trapped_count), version)
            with suppress(ConflictError):
                self._run_rule(COORDINATOR, decisions.decide_approval, approval.id, decision)

    def get_site_view(self, site: str) -> SiteView:
        facts = self.facts[site]
        beliefs = self.snapshot.get_records(Belief, {build_slot_key(site, fact.predicate, None) for fact in facts})
        record: Claims = {belief.predicate: self.data_by_key[belief.value] for belief in beliefs if belief.value}
        return SiteView(record, len(facts), tuple(sorted(self.alarms[site])))

    def count_routine_items(self) -> int:
        routine_alert_count = sum(
            isinstance(record, Alert) and not record.urgent for record in self.snapshot.records.values()
        )
        return routine_alert_count + sum(map(len, self.promotions.values()))

    def _run_rule[**P, T](
        self, actor: Actor, rule: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `rule` as `actor`. As in the store, changes that it has recorded persist even if it then raises."""
        transaction = Transaction(self.snapshot, actor, 0)
        try:
            return rule(transaction, *args, **kwargs)
        finally:
            for record in self.snapshot.commit(transaction.events):
                self._index_record(record)

    def _index_record(self, record: object) -> None:
        match record:
            case Fact():
                self.facts[record.subject].append(record)
            case Approval(kind="promote"):
                self.promotions[record.subject].append(record.id)
            case Evidence() if (alert := self.snapshot.get_record(Alert, record.item)) and alert.urgent:
                if record.fact:
                    live_count = int(self.data_by_key[self.snapshot.require_record(Fact, record.fact).value])
                    self.alarms[alert.subject].append(Alarm(ALARM_KIND_BY_ALERT_KIND[alert.kind], live_count))
                else:
                    self.alarms[alert.subject].append(Alarm("silent", team=record.team or "", at=record.at))


def _build_actor(assignment: Assignment) -> Actor:
    return Actor("agent", assignment.team)
