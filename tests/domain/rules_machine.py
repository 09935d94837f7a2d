"""A Hypothesis state machine that runs the production rules on an in-memory snapshot."""

from collections import Counter
from dataclasses import dataclass

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from bench.policies.in_memory_snapshot import InMemorySnapshot
from memory.domain.actions import execution, proposals
from memory.domain.actions.changes import ActionExecuted
from memory.domain.approvals import decisions, reversal
from memory.domain.approvals import requests as approval_requests
from memory.domain.approvals.records import Approval
from memory.domain.errors import DomainError
from memory.domain.events import SYSTEM_ACTOR, Actor
from memory.domain.facts import reports, retraction
from memory.domain.facts.records import Belief, Fact
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.leases import rules as lease_rules
from memory.domain.leases import timeouts as lease_timeouts
from memory.domain.leases.changes import LeaseEnded, LeaseGranted
from memory.domain.leases.records import Subject
from memory.domain.merges import rules as merge_rules
from memory.domain.merges.changes import LeaseMoved
from memory.domain.scripts import rules as script_rules
from memory.domain.sources import revocation
from memory.domain.sources import rules as source_rules
from memory.domain.sources.records import Source
from memory.domain.tenants import rules as tenant_rules
from memory.domain.transaction import Transaction
from memory.domain.values import Value
from tests.support.reference_memory import ReferenceMemory

POLICY = """
roles.team = {{}}
leases = {{ on_silence = "{on_silence}", amber_seconds = 120, red_seconds = 240 }}
predicates.p = {{ type = "integer" }}
predicates.q = {{ type = "integer" }}
predicates.tags = {{ type = "integer", many = true }}
"""
START_MS, MINUTE_MS = 1_800_000_000_000, 60_000
AGENTS, FEEDS, SUBJECTS = ["a", "b"], ["feed", "rumour"], ["s", "t"]
COORDINATOR = Actor("person", "chief")
ACTION = Value.from_data({"do": "it"})
SETTINGS = settings(
    stateful_step_count=40, deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck)
)

agents, subjects = st.sampled_from(AGENTS), st.sampled_from(SUBJECTS)
values, indexes = st.integers(0, 2), st.integers(0, 6)
claims = st.tuples(
    st.sampled_from(["p", "p", "q", "q", "tags", "unknown"]),
    values,
    st.sampled_from([False] * 4 + [True]),
    st.lists(indexes, max_size=2),
)


def choose_from_end(items, number):
    """Return the item `number` positions from the end, wrapping around. Favouring recent items builds deep chains."""
    return items[-1 - number % len(items)]


def get_existing_records(snapshot):
    return {ref: record for ref, record in snapshot.records.items() if record}


@dataclass
class Grant:
    """A lead lease as its holder knows it. `current` is its (subject, epoch) after merges, or None once it ends."""

    holder: str
    subject: str
    epoch: int
    current: tuple[str, int] | None


class RulesMachine(RuleBasedStateMachine):
    """`model` predicts facts and beliefs. `grants` is derived from the logged changes, not from the records."""

    def __init__(self):
        super().__init__()
        self.snapshot, self.now = InMemorySnapshot(), START_MS
        self.model = ReferenceMemory({"p", "q", "tags"}, "tags", trusted_sources={*AGENTS, "feed"})
        self.grants, self.highest_epochs, self.execution_counts = [], Counter(), Counter()
        self.proposals, self.merge_id = [], None

    @initialize(on_silence=st.sampled_from(["ask", "expire"]))
    def open_tenant(self, on_silence):
        self.run_rule(COORDINATOR, tenant_rules.open_tenant, POLICY.format(on_silence=on_silence), START_MS)
        for name in AGENTS:
            self.run_rule(COORDINATOR, source_rules.register_agent, name, "team")
        for name, trust in zip(FEEDS, (0.9, 0.1), strict=True):
            self.run_rule(COORDINATOR, source_rules.set_trust, name, trust)
        for name, subject in zip(AGENTS, SUBJECTS, strict=True):
            self.submit_report(name, subject, [("p", 0, False, [])])
        self.acquire_lease("a", "s", "lead")

    def run_rule(self, actor, domain_rule, *arguments):
        """Run and commit `domain_rule` as `actor`, which may be an agent's name. A `DomainError` is raised after it."""
        transaction = Transaction(self.snapshot, Actor("agent", actor) if isinstance(actor, str) else actor, 0)
        try:
            return domain_rule(transaction, *arguments)
        finally:
            self.snapshot.commit(transaction.events)
            for event in transaction.events:
                for change in event.changes:
                    self.check_change(change)

    def try_rule(self, *arguments):
        """Like `run_rule`, but return None if the rule refuses."""
        try:
            return self.run_rule(*arguments)
        except DomainError:
            return None

    def check_change(self, change):
        match change:
            case LeaseGranted(subject, holder, "lead", epoch):
                assert self.find_lead(subject) is None, "a subject has two leads"
                self.check_epoch_rises(subject, epoch)
                self.grants.append(Grant(holder, subject, epoch, (subject, epoch)))
            case LeaseMoved(_, source, target, epoch) if epoch:
                self.check_epoch_rises(target, epoch)
                [grant] = (grant for grant in self.grants if grant.current and grant.current[0] == source)
                grant.current = target, epoch
            case LeaseEnded(subject, _, epoch) if epoch:
                [grant] = (grant for grant in self.grants if grant.current == (subject, epoch))
                grant.current = None
            case ActionExecuted(approval_id):
                self.execution_counts[approval_id] += 1
                assert self.execution_counts[approval_id] == 1, "an approval was executed twice"

    def check_epoch_rises(self, subject, epoch):
        assert epoch > max(self.highest_epochs[name] for name in self.snapshot.aliases.list_equivalent_names(subject))
        self.highest_epochs[subject] = epoch

    def find_lead(self, subject):
        names = self.snapshot.aliases.list_equivalent_names(subject)
        return next((grant for grant in self.grants if grant.current and grant.current[0] in names), None)

    def list_former_grants(self):
        """Return the ended grants whose holder does not lead the subject again."""
        leads = {subject: self.find_lead(subject) for subject in SUBJECTS}
        return [grant for grant in self.grants if not (lead := leads[grant.subject]) or lead.holder != grant.holder]

    def find_claims(self, *statuses):
        return [claim for claim in self.model.claims if self.model.get_status(claim) in statuses]

    def decide_approval(self, approval_id, verdict="approve", assign_to=None):
        decision = decisions.Decision(verdict, self.snapshot.head.seq, None, assign_to)
        return self.try_rule(COORDINATOR, decisions.decide_approval, approval_id, decision)

    def submit_report(self, writer, subject, model_claims, source=None, observed_at=None, stale_epoch=None):
        report_claims = tuple(
            Claim(predicate, Value.from_data(value), hedged, tuple(dict.fromkeys(cited.id for cited in cites)))
            for predicate, value, hedged, cites in model_claims
        )
        report = Report(str(len(self.model.claims)), subject, report_claims, stale_epoch, source, observed_at)
        receipt, _ = self.run_rule(writer, reports.receive_report, report)
        if stale_epoch:
            # The model has no leases, but it quarantines a hedged claim in the same way.
            model_claims = [(predicate, value, True, cites) for predicate, value, _, cites in model_claims]
        fact_ids = [fact_id for fact_id, _, _ in receipt.facts]
        self.model.receive_claims(fact_ids, subject, model_claims, writer, source or writer, observed_at, self.now)
        return self.snapshot.get_records(Fact, fact_ids)

    @rule(
        writer=agents,
        subject=subjects,
        drawn_claims=st.lists(claims, min_size=1, max_size=3),
        source=st.sampled_from([None, None, *FEEDS]),
        age=st.none() | st.integers(-1, 4),
    )
    def send_report(self, writer, subject, drawn_claims, source, age):
        model_claims = [
            (*claim, [choose_from_end(self.model.claims, index) for index in cites]) for *claim, cites in drawn_claims
        ]
        self.submit_report(writer, subject, model_claims, source, None if age is None else self.now - age * MINUTE_MS)

    @precondition(lambda self: self.list_former_grants())
    @rule(index=indexes, predicate=st.sampled_from("pq"), value=values)
    def send_report_as_former_lead(self, index, predicate, value):
        grant = choose_from_end(self.list_former_grants(), index)
        expected = self.list_beliefs()
        facts = self.submit_report(
            grant.holder, grant.subject, [(predicate, value, False, [])], stale_epoch=grant.epoch
        )
        assert self.list_beliefs() == expected, "a former lead changed a belief"
        assert [fact.reason for fact in facts] == ["fenced"]

    @precondition(lambda self: self.find_claims("quarantined"))
    @rule(index=indexes, verdict=st.sampled_from(["approve", "reject"]))
    def decide_fact(self, index, verdict):
        claim = choose_from_end(self.find_claims("quarantined"), index)
        decision = decisions.Decision(verdict, self.snapshot.head.seq)
        approval = self.run_rule(COORDINATOR, decisions.decide_fact, claim.id, decision)
        evidence = approval_requests.list_evidence_facts(self.snapshot, approval)
        self.model.decide_approval({claim.id, *(fact.id for fact in evidence)}, verdict)

    @rule(index=indexes, by_writer=st.booleans())
    def retract_fact(self, index, by_writer):
        claim = choose_from_end([claim for claim in self.model.claims if claim.initial_status != "refused"], index)
        name = claim.writer if by_writer else COORDINATOR.name
        status = self.try_rule(name if by_writer else COORDINATOR, retraction.retract_fact, claim.id, "Wrong.")
        assert (status is None) == (name in self.model.revocations)
        if status and name not in dict(claim.retractions):
            claim.retractions.append((name, self.now))

    @rule(name=st.sampled_from(AGENTS + FEEDS), age=st.none() | st.integers(0, 3))
    def revoke_source(self, name, age):
        since = None if age is None else self.now - age * MINUTE_MS
        self.run_rule(COORDINATOR, revocation.revoke_source, name, "Faulty.", since)
        self.model.revoke_source(name, since)

    @precondition(lambda self: self.model.revocations)
    @rule(index=indexes)
    def reinstate_source(self, index):
        name = choose_from_end(sorted(self.model.revocations), index)
        self.run_rule(COORDINATOR, revocation.reinstate_source, name, "Repaired.")
        del self.model.revocations[name]

    @rule(names=st.permutations(SUBJECTS))
    def toggle_merge(self, names):
        if self.model.merge_targets:
            self.run_rule(COORDINATOR, reversal.reverse_decision, self.merge_id, "Distinct.")
            self.model.merge_targets.clear()
        elif (merge := self.try_rule(COORDINATOR, merge_rules.request_merge, *names, None)) and self.decide_approval(
            merge.id
        ):
            self.merge_id, self.model.merge_targets[names[0]] = merge.id, names[1]

    @rule(agent=agents, subject=subjects, role=st.sampled_from(["lead", "lead", "support"]))
    def acquire_lease(self, agent, subject, role):
        self.try_rule(agent, lease_rules.acquire_lease, subject, role, None)

    @rule(index=indexes, is_release=st.booleans())
    def release_or_check_in(self, index, is_release):
        grant = choose_from_end(self.grants, index)
        if is_release:
            self.try_rule(grant.holder, lease_rules.release_lease, grant.subject, grant.epoch, None)
        else:
            self.try_rule(grant.holder, lease_rules.check_in, grant.subject, grant.epoch, None, None)

    @rule(subject=subjects, successor=st.none() | agents)
    def reassign_lead(self, subject, successor):
        if approval := self.try_rule(COORDINATOR, lease_rules.request_reassignment, subject, None):
            self.decide_approval(approval.id, assign_to=successor)

    @rule(minutes=st.sampled_from([1, 2, 4, 15]), run_sweep=st.booleans())
    def advance_clock(self, minutes, run_sweep):
        self.now += minutes * MINUTE_MS
        self.run_rule(COORDINATOR, script_rules.advance_clock, self.now)
        if run_sweep:
            for subject in SUBJECTS:
                self.run_rule(SYSTEM_ACTOR, lease_timeouts.apply_due_timeouts, subject)
            for approval in self.snapshot.list_live_approvals("action"):
                self.run_rule(SYSTEM_ACTOR, lease_timeouts.apply_approval_timeouts, approval)

    @rule(
        agent=agents,
        subject=subjects,
        index=indexes,
        value=values,
        verdict=st.sampled_from(["approve", "approve", "approve", "reject", None]),
        execute_now=st.booleans(),
    )
    def propose_action(self, agent, subject, index, value, verdict, execute_now):
        basis = [choose_from_end(active, index)] if (active := self.find_claims("active")) else []
        request = proposals.ProposalRequest(
            str(len(self.proposals)),
            subject,
            ACTION,
            tuple(claim.id for claim in basis),
            ((subject, Claim("q", Value.from_data(value))),),
        )
        if result := self.try_rule(agent, proposals.propose_action, request):
            is_approved = bool(verdict and self.decide_approval(result[0].id, verdict)) and verdict == "approve"
            self.proposals.append((result[0].id, subject, basis, value, is_approved))
            if execute_now:
                self.execute_action(0, 0)

    @precondition(lambda self: self.proposals)
    @rule(index=indexes, grant_index=st.sampled_from([0, 0, 1, 2]))
    def execute_action(self, index, grant_index):
        approval_id, subject, basis, value, is_approved = choose_from_end(self.proposals, index)
        grant = (not grant_index and self.find_lead(subject)) or choose_from_end(self.grants, grant_index)
        attempt_id, epoch = str(self.snapshot.head.seq), grant.current[1] if grant.current else grant.epoch
        if result := self.try_rule(grant.holder, execution.execute_action, approval_id, attempt_id, epoch, ACTION):
            assert is_approved
            assert self.find_lead(subject).holder == grant.holder
            assert all(self.model.get_status(claim) == "active" for claim in basis)
            assert not any(map(self.model.is_stale, basis))
            fact_ids, model_claims = result[1].execution.facts, [("q", value, False, [])]
            self.model.receive_claims(fact_ids, subject, model_claims, grant.holder, grant.holder, None, self.now)

    def list_beliefs(self):
        beliefs = self.snapshot.find_records(Belief, lambda belief: belief.fact)
        return sorted((belief.subject, belief.predicate, belief.fact) for belief in beliefs)

    @invariant()
    def check_facts_match_model(self):
        facts = self.snapshot.list_facts_by_subject(SUBJECTS)
        actual = [(f.id, f.get_status(self.snapshot.get_record(Belief, f.slot)), f.is_stale) for f in facts]
        assert actual == self.model.list_facts()

    @invariant()
    def check_beliefs_match_model(self):
        expected = [(subject, predicate, fact_id) for subject, predicate, _, fact_id, _ in self.model.list_beliefs()]
        assert self.list_beliefs() == sorted(expected)

    @invariant()
    def check_no_belief_rests_on_a_revoked_source(self):
        facts = self.snapshot.get_records(Fact, [fact_id for _, _, fact_id in self.list_beliefs()])
        while facts:
            for fact in facts:
                sources = self.snapshot.get_records(Source, fact.source_names)
                assert not any(source.is_revoked_at(fact.at) for source in sources)
            facts = self.snapshot.get_records(Fact, {cited_id for fact in facts for cited_id in fact.cites})

    @invariant()
    def check_each_subject_has_at_most_one_lead(self):
        leads = [
            (self.snapshot.aliases.resolve_name(subject.name), lease.epoch)
            for subject in self.snapshot.find_records(Subject)
            for lease in subject.leases
            if lease.role == "lead"
        ]
        assert len(leads) == len(dict(leads))
        assert sorted(leads) == sorted(grant.current for grant in self.grants if grant.current)

    @invariant()
    def check_only_valid_actions_are_live(self):
        for approval_id, _, basis, _, _ in self.proposals:
            if self.snapshot.require_record(Approval, approval_id).is_live:
                assert all(self.model.get_status(claim) == "active" for claim in basis)

    def teardown(self):
        """Check that replaying the log gives equal records."""
        replayed = InMemorySnapshot()
        for event in self.snapshot.events:
            event.advance_head(replayed)
            for change in event.changes:
                change.apply(replayed, event)
        assert get_existing_records(replayed) == get_existing_records(self.snapshot)
