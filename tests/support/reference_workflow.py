"""A reference model of approvals and executions, built on the fact and lease models. It imports nothing from Cordon.

Each operation applies only its direct effect. `propagate_changes` then derives the consequences from the whole state.
"""

from dataclasses import dataclass, field

from tests.support.reference_leases import RED_MINUTES, Lease, ReferenceLeases
from tests.support.reference_memory import ReferenceMemory

EXPIRY_MINUTES, OUTCOME_TIMEOUT_MINUTES = 5, 2
GUARDED, UNGUARDED, HAZARD = "state", "load", "hazard"
FINISHED = 9


@dataclass(eq=False)
class Approval:
    kind: str
    subject: str
    opened_at: int
    change_steps: dict = field(default_factory=dict)
    id: str | None = None
    status: str = "pending"
    # Maps each voter to the step at which they read the approval. `vote_choices` maps each to their `assign_to`.
    votes: dict = field(default_factory=dict)
    barred_voters: set = field(default_factory=set)
    facts: list = field(default_factory=list)
    replaced_values: list | None = None
    # Fields of a reassignment.
    lease: Lease | None = None
    by_silence: bool = False
    vote_choices: dict = field(default_factory=dict)
    # Fields of an action.
    proposer: str | None = None
    action: dict | None = None
    claims: list = field(default_factory=list)
    retracts: list = field(default_factory=list)
    execution: tuple | None = None
    outcome_deadline: int | None = None
    outcome: str | None = None


class ReferenceWorkflow(ReferenceLeases):
    """Approval state. A decision carries the `step` at which its approval was read, instead of a version."""

    def __init__(self, on_silence, quorum, agents):
        super().__init__(on_silence)
        self.memory = ReferenceMemory({GUARDED, UNGUARDED, HAZARD}, HAZARD, trusted_sources=set(agents))
        self.quorum, self.step, self.approvals = quorum, 0, []
        self.arrival_steps, self.withdrawal_steps, self.beliefs = {}, {}, []

    def find_approvals(self, *statuses, **fields):
        matching = [a for a in self.approvals if a.status in statuses]
        return [a for a in matching if all(getattr(a, name) == value for name, value in fields.items())]

    def get_belief_values(self, subject, predicate):
        claims = [c for c in self.memory.claims if (c.subject, c.predicate) == (subject, predicate)]
        top_claims = (self.memory.find_top_claim(claim) for claim in {c.value: c for c in claims}.values())
        return sorted({top_claim.value for top_claim in top_claims if top_claim})

    def build_packet(self, subject, alert_ids):
        """Return the expected handover packet. Alerts are not modelled, so the caller passes the open `alert_ids`."""
        values = {predicate: self.get_belief_values(subject, predicate) for predicate in (GUARDED, UNGUARDED, HAZARD)}
        return {
            "beliefs": {predicate: values[predicate][0] for predicate in (GUARDED, UNGUARDED) if values[predicate]},
            "hazards": {HAZARD: values[HAZARD]} if values[HAZARD] else {},
            "open_items": sorted([*(a.id for a in self.find_approvals("pending", subject=subject)), *alert_ids]),
        }

    def open_approval(self, kind, subject, **fields):
        self.count_outcome(f"{kind}:opened")
        self.approvals.append(Approval(kind, subject, self.now, **fields))
        return self.approvals[-1]

    def close_approval(self, approval, status, cause=None):
        self.count_outcome(f"{approval.kind}:{cause or status}")
        approval.status = status
        if approval.lease and status in ("rejected", "expired"):
            approval.lease.suppressed_until = self.now + RED_MINUTES

    def list_changes_since(self, approval, read_step):
        """Return the kinds of change made to `approval` after `read_step`."""
        visible_claim_ids = [
            id(claim)
            for claim in approval.facts
            if approval.kind == "promote" and self.arrival_steps[id(claim)] <= read_step
        ]
        change_steps = approval.change_steps | {
            "evidence": max((self.withdrawal_steps.get(claim, 0) for claim in visible_claim_ids), default=0)
        }
        return [kind for kind, step in change_steps.items() if step > read_step]

    def list_valid_voters(self, approval):
        return sorted(
            operator
            for operator, read_step in approval.votes.items()
            if not self.list_changes_since(approval, read_step)
        )

    def grant_lease(self, agent, subject, role="lead"):
        if role == "lead":
            for approval in self.find_approvals("pending", subject=subject):
                approval.change_steps["holder"] = self.step
        return super().grant_lease(agent, subject, role)

    def acquire_subject_lease(self, agent, subject, role, reopen):
        return self.acquire_lease(agent, subject, role, FINISHED in self.get_belief_values(subject, GUARDED), reopen)

    def send_report(self, agent, subject, epoch, predicate, value, hedged=False, age=0):
        memory, lead = self.memory, self.find_lead_lease_at_epoch(agent, subject, epoch)
        fenced = not lead and (predicate == GUARDED or (predicate == UNGUARDED and bool(epoch)))
        if epoch and not lead and predicate != GUARDED:
            self.count_outcome("report:stale_single_valued" if fenced else "report:stale_many_valued")
        memory.receive_claims(
            [None], subject, [(predicate, value, fenced or hedged, [])], agent, agent, self.now - age, self.now
        )
        claim = memory.claims[-1]
        self.arrival_steps[id(claim)] = self.step
        if writer_lease := self.find_lease(agent, subject):
            self.record_report_contact(writer_lease, claim.effective)
        if lead:
            lead.claims.append(claim)
        reason = "fenced" if fenced else "hedged" if hedged else None
        self.count_outcome(f"report:{reason or 'admitted'}")
        if memory.get_status(claim) == "quarantined":
            self.request_promotion(claim)
        return claim, reason

    def is_same_assertion(self, first, second):
        return self.memory.are_competing(first, second) and first.value == second.value

    def request_promotion(self, claim):
        open_promotions = [
            a for a in self.find_approvals("pending", kind="promote") if self.is_same_assertion(a.facts[0], claim)
        ]
        if claim.value in self.get_belief_values(claim.subject, claim.predicate):
            self.count_outcome("promote:needless")
        elif open_promotions:
            self.count_outcome("promote:joined")
            open_promotions[0].facts.append(claim)
        elif any(
            self.is_same_assertion(c, claim) and c.source == claim.source and c.verdict == "reject"
            for c in self.memory.claims
        ):
            self.count_outcome("promote:not_again")
        else:
            self.track_promotion_changes(self.open_approval("promote", claim.subject, facts=[claim]))

    def list_quarantined_claims(self, approval):
        return [claim for claim in approval.facts if self.memory.get_ineligible_status(claim) == "quarantined"]

    def retract_fact(self, claim, writer="chief"):
        claim.retractions.append((writer, self.now))

    def revoke_source(self, agent):
        self.revoked_agents.add(agent)
        self.memory.revoke_source(agent, float("-inf"))
        for lease in [lease for lease in self.leases if lease.holder == agent]:
            self.end_lease(lease, "revoked")
        for approval in self.find_approvals("pending", "approved", proposer=agent):
            self.close_approval(approval, "void", "proposer_revoked")

    def request_reassignment(self, operator, subject):
        lease = self.find_lead_lease(subject)
        # Unspecified: an operator's request voids and replaces the reassignment that silence opened.
        for approval in self.find_approvals("pending", lease=lease, by_silence=True):
            self.close_approval(approval, "void", "replaced")
        if not self.find_approvals("pending", lease=lease):
            self.open_approval("reassign", subject, lease=lease, barred_voters={operator})

    def is_valid_basis(self, facts):
        return all(self.memory.get_status(claim) == "active" and not self.memory.is_stale(claim) for claim in facts)

    def propose_action(self, agent, subject, action, facts, claims, retracts):
        self.raise_if_refused("agent", revoked=agent in self.revoked_agents)
        self.raise_if_refused("propose", basis=not self.is_valid_basis(facts))
        self.open_approval(
            "action", subject, proposer=agent, action=action, facts=facts, claims=claims, retracts=retracts
        )

    def decide_approval(
        self, operator, approval, read_step, decision, assign_to=None, action=None, confirms_effects=False
    ):
        self.raise_if_refused("decide", closed=approval.status != "pending")
        is_barred = self.quorum > 1 and decision == "approve" and not action and operator in approval.barred_voters
        changes = self.list_changes_since(approval, read_step)
        if len(changes) == 1 and not is_barred:
            self.count_outcome(f"changed:{changes[0]}")
        self.raise_if_refused("decide", changed=changes, own_request=is_barred)
        if action and (approval.claims or approval.retracts):
            self.count_outcome("action:effects_confirmed" if confirms_effects else "action:effects_dropped")
            if not confirms_effects:
                approval.claims, approval.retracts = [], []
        if decision == "approve" and not self.cast_vote(operator, approval, read_step, assign_to, action):
            return
        self.close_approval(approval, "approved" if decision == "approve" else "rejected")
        if approval.kind == "promote":
            read_step = min(approval.votes.values()) if decision == "approve" else read_step
            self.memory.decide_approval(
                [c.id for c in self.list_quarantined_claims(approval) if self.arrival_steps[id(c)] <= read_step],
                decision,
            )
            for later_claim in self.list_quarantined_claims(approval):
                self.count_outcome("promote:in_part")
                self.request_promotion(later_claim)
        elif approval.kind == "reassign" and decision == "approve":
            self.end_lease(approval.lease, "reassigned")
            if assign_to:
                self.count_outcome("take:assigned")
                self.grant_lease(assign_to, approval.subject).is_acknowledged = False

    def cast_vote(self, operator, approval, read_step, assign_to, action):
        """Record the vote of `operator`, and return whether the quorum is met."""
        if action:
            self.count_outcome("action:edited")
            approval.action = action
            approval.barred_voters.add(operator)
            approval.change_steps["action"] = self.step
            if self.quorum > 1:
                approval.votes = {}
                return False
        valid_voters = self.list_valid_voters(approval)
        if set(approval.votes) - {*valid_voters, operator}:
            self.count_outcome("vote:voided")
        self.count_outcome("vote:repeated" if operator in valid_voters else "vote:counted")
        approval.vote_choices[operator] = assign_to
        approval.votes = {voter: approval.votes[voter] for voter in valid_voters} | {operator: read_step}
        matching_votes = {
            voter: step for voter, step in approval.votes.items() if approval.vote_choices[voter] == assign_to
        }
        if len(matching_votes) < len(approval.votes):
            self.count_outcome("vote:for_another_team")
        if len(matching_votes) < self.quorum:
            return False
        approval.votes = matching_votes
        return True

    def execute_action(self, agent, approval, attempt_id, epoch, action):
        """Execute `approval` and return the claims that it creates, or None for a retry."""
        self.raise_if_refused("agent", revoked=agent in self.revoked_agents)
        if (approval.execution, approval.action) == ((agent, attempt_id), action):
            return self.count_outcome("execute:again")
        code = {"pending": "not_approved", "executed": "used"}.get(approval.status, approval.status)
        lead_epochs = {
            lease.subject: lease.epoch for lease in self.leases if (lease.holder, lease.role) == (agent, "lead")
        }
        self.raise_if_refused(
            "execute",
            **{code: approval.status != "approved"},
            action_mismatch=action != approval.action,
            fenced=not self.find_lead_lease_at_epoch(agent, approval.subject, epoch),
            claim_refused=any(p == GUARDED and subject not in lead_epochs for subject, p, _ in approval.claims),
        )
        self.close_approval(approval, "executed")
        approval.execution, approval.outcome, approval.outcome_deadline = (
            (agent, attempt_id),
            "executing",
            self.now + OUTCOME_TIMEOUT_MINUTES,
        )
        # Unspecified: an execution counts as contact, even with no claims.
        self.record_report_contact(self.find_lead_lease(approval.subject), self.now)
        for claim in approval.retracts:
            self.retract_fact(claim, agent)
        return [
            self.send_report(agent, subject, lead_epochs.get(subject), *claim)[0] for subject, *claim in approval.claims
        ]

    def record_outcome(self, agent, approval, result):
        self.raise_if_refused("outcome", not_executed=not approval.execution)
        self.raise_if_refused("outcome", revoked=agent in self.revoked_agents)
        is_unauthorized = agent not in (approval.execution[0], "chief")
        # Unspecified: the same result may be resent, but a different result is refused.
        self.raise_if_refused(
            "outcome", forbidden=is_unauthorized, closed=approval.outcome not in ("executing", "unknown", result)
        )
        self.count_outcome("outcome:late" if approval.outcome == "unknown" else f"outcome:{result}")
        approval.outcome = result

    def advance_clock(self):
        super().advance_clock()
        for approval in self.find_approvals("pending") + self.find_approvals("approved", kind="action"):
            if self.now >= approval.opened_at + EXPIRY_MINUTES:
                self.close_approval(
                    approval, "expired", "expired" if approval.status == "pending" else "expired_unused"
                )
        for approval in self.find_approvals("executed", outcome="executing"):
            if self.now >= approval.outcome_deadline:
                self.count_outcome("outcome:unknown")
                approval.outcome = "unknown"

    def propagate_changes(self):
        # A backdated report that ends a rest can put a lease past its silence timeout.
        self.expire_leases()
        for lease in list(self.leases):
            if self.is_lease_finished(lease):
                self.end_lease(lease, "finished")
        for approval in self.find_approvals("pending") + self.find_approvals("approved", kind="action"):
            if cause := self.get_void_cause(approval):
                self.close_approval(approval, "void", cause)
            elif approval.kind == "promote":
                self.track_promotion_changes(approval)
        self.request_promotions_for_lost_beliefs()
        for lease in self.leases:
            # A transition to red always opens a reassignment, regardless of how an earlier one ended.
            if not lease.was_red:
                lease.suppressed_until = 0
            lease.was_red = self.get_welfare(lease) == "red"
            overdue = lease.role == "lead" and lease.was_red and self.now >= lease.suppressed_until
            if overdue and not self.find_approvals("pending", lease=lease):
                self.count_outcome("reassign:asked_again" if lease.suppressed_until else "reassign:by_silence")
                self.open_approval("reassign", lease.subject, lease=lease, by_silence=True)

    def is_lease_finished(self, lease):
        return any(claim.value == FINISHED and self.memory.get_status(claim) == "active" for claim in lease.claims)

    def get_void_cause(self, approval):
        if approval.kind == "action":
            return None if self.is_valid_basis(approval.facts) else "basis_gave_way"
        if approval.kind == "promote":
            if approval.facts[0].value in self.get_belief_values(approval.subject, approval.facts[0].predicate):
                return "believed_anyway"
            return None if self.list_quarantined_claims(approval) else "nothing_left"
        if approval.lease not in self.leases:
            return "lease_ended"
        return "contact" if approval.by_silence and self.get_welfare(approval.lease) != "red" else None

    def track_promotion_changes(self, approval):
        """Record when the belief that `approval` would replace changes, and when its claims leave quarantine."""
        top_claim = self.memory.find_top_claim(approval.facts[0])
        replaced_values = [top_claim.value] if top_claim else []
        if approval.replaced_values not in (None, replaced_values):
            approval.change_steps["belief"] = self.step
        approval.replaced_values = replaced_values
        for claim in approval.facts:
            if self.memory.get_ineligible_status(claim) != "quarantined":
                self.withdrawal_steps.setdefault(id(claim), self.step)

    def request_promotions_for_lost_beliefs(self):
        """Unspecified: when a belief is withdrawn (not outranked), request promotion of quarantined claims with its
        value.
        """
        memory = self.memory
        for lost_belief in self.beliefs:
            if not memory.is_eligible(lost_belief) and lost_belief.value not in self.get_belief_values(
                lost_belief.subject, lost_belief.predicate
            ):
                for claim in memory.claims:
                    if (
                        self.is_same_assertion(claim, lost_belief)
                        and memory.get_ineligible_status(claim) == "quarantined"
                    ):
                        self.count_outcome("promote:belief_lost")
                        self.request_promotion(claim)
        claim_by_topic = {(c.subject, c.predicate, c.predicate == HAZARD and c.value): c for c in memory.claims}
        self.beliefs = list(filter(None, map(memory.find_top_claim, claim_by_topic.values())))
