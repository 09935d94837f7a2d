"""A random workload: 40 agents contend for three subjects while three operators decide approvals and time advances."""

from random import Random

import jwt

from tests.support.differential import AGENTS, OPERATORS, DifferentialHarness, assert_matches_model
from tests.support.harness import START_MS
from tests.support.reference_workflow import FINISHED, GUARDED, HAZARD, UNGUARDED

SUBJECTS = ["s", "t", "u"]
# The other agents only take support leases, because the rules are undefined for an agent that requests both roles.
LEAD_AGENTS = AGENTS[:36]
# The relative frequency of each operation, by method name.
OPERATION_WEIGHTS = {
    "acquire_lease": 9,
    "check_in": 5,
    "release_lease": 2,
    "offer_handover": 3,
    "read_back": 6,
    "advance_clock": 5,
    "send_report": 18,
    "retract_fact": 3,
}
OPERATION_WEIGHTS |= {
    "revoke_source": 1,
    "reassign_lease": 2,
    "decide_approval": 16,
    "propose_action": 8,
    "execute_action": 14,
    "record_outcome": 4,
}


class RandomWorkload(DifferentialHarness):
    """Random operations on both systems. Some trigger a follow-up, because those sequences rarely occur by chance."""

    def __init__(self, make_tenant, on_silence, quorum, seed):
        super().__init__(make_tenant, on_silence, quorum)
        self.random, self.received = Random(seed), {}

    def run_operations(self, operation_count):
        for operation in self.random.choices(
            list(OPERATION_WEIGHTS), list(OPERATION_WEIGHTS.values()), k=operation_count
        ):
            getattr(self, operation)()
        self.compare_history()

    def draw_boolean(self, percent):
        """Return True with a probability of `percent` in 100."""
        return self.random.randrange(100) < percent

    def choose_item(self, preferred, alternatives=(), percent=80):
        """Choose from `preferred` with probability `percent`, otherwise from `alternatives`. Return None if both are
        empty.

        The bias towards valid choices lets runs reach deep states.
        """
        candidates = preferred if preferred and (not alternatives or self.draw_boolean(percent)) else alternatives
        return self.random.choice(candidates) if candidates else None

    def choose_agent_and_epoch(self, subject):
        """Return (agent, epoch): usually the current lead's, otherwise a former lead's, a mismatched pair or a
        non-holder's.
        """
        lead, recent_leads = self.model.find_lead_lease(subject), self.epochs[subject][-3:] or [(1, LEAD_AGENTS[0])]
        if lead and self.draw_boolean(75):
            return lead.holder, lead.epoch
        supporting = [
            (lease.holder, 0) for lease in self.model.leases if (lease.subject, lease.role) == (subject, "support")
        ]
        mismatched_pairs = [(holder, epoch) for _, holder in recent_leads for epoch, _ in recent_leads]
        return self.choose_item(mismatched_pairs + supporting, [(self.choose_item(AGENTS), recent_leads[-1][0])])

    def choose_successor(self, subject):
        lead = self.model.find_lead_lease(subject)
        return self.choose_item(
            [a for a in LEAD_AGENTS if a not in self.model.revoked_agents and not (lead and a == lead.holder)]
        )

    def acquire_lease(self):
        subject = self.choose_item(SUBJECTS)
        agent = self.choose_item(AGENTS, [holder for _, holder in self.epochs[subject][-1:]], 70)
        role = "lead" if agent in LEAD_AGENTS else "support"
        body = {"subject": subject, "role": role, "reopen": (reopen := self.draw_boolean(70))}
        result, lease = self.call_both(
            agent, "/leases", body, self.model.acquire_subject_lease, agent, subject, role, reopen
        )
        assert not result or result["epoch"] == lease.epoch

    def check_in(self, subject=None):
        subject = subject or self.choose_item(SUBJECTS)
        agent, epoch = self.choose_agent_and_epoch(subject)
        options, fields = self.choose_item(
            [
                ({}, {}),
                ({"age": 4}, {"observed_at": self.harness.format_time(-4)}),
                ({"rest": 3}, {"rest_until": self.harness.format_time(3)}),
                ({"automatic": True}, {"automatic": True}),
            ]
        )
        body = {"subject": subject, "epoch": epoch} | fields
        self.call_both(agent, "/leases/check-in", body, self.model.check_in, agent, subject, epoch, **options)
        if "rest" in options and self.draw_boolean(60):
            self.choose_item([self.check_in, self.send_report])(subject)
            self.call_both(agent, "/leases/check-in", body, self.model.check_in, agent, subject, epoch, **options)

    def release_lease(self, subject=None):
        subject = subject or self.choose_item(SUBJECTS)
        agent, epoch = self.choose_agent_and_epoch(subject)
        body = {"subject": subject, "epoch": epoch}
        self.call_both(agent, "/leases/release", body, self.model.release_lease, agent, subject, epoch)

    def send_report(self, subject=None):
        subject, predicate = (
            subject or self.choose_item(SUBJECTS),
            self.choose_item([GUARDED, GUARDED, GUARDED, UNGUARDED, HAZARD]),
        )
        value = FINISHED if predicate == GUARDED and self.draw_boolean(14) else self.choose_item([1, 2, 3])
        agent, epoch = (
            self.choose_agent_and_epoch(subject) if self.draw_boolean(50) else (self.choose_item(AGENTS), None)
        )
        hedged, age = self.draw_boolean(20), self.choose_item([0], [2, 7], 70)
        # Never backdate a finishing claim: one that is outranked on arrival ends no lease later. A separate test covers
        # it.
        age = 0 if value == FINISHED else age
        quarantined_claims = [
            c for c in self.model.memory.claims if c.initial_status == "quarantined" and c.value != FINISHED
        ]
        if quarantined_claims and self.draw_boolean(25):
            repeated_claim = self.choose_item(quarantined_claims[-5:])
            agent, subject, predicate, value, hedged = (
                repeated_claim.writer,
                repeated_claim.subject,
                repeated_claim.predicate,
                repeated_claim.value,
                True,
            )
        claim = {"predicate": predicate, "value": value, "hedged": hedged}
        body = {"id": str(self.model.step), "subject": subject, "epoch": epoch, "claims": [claim]}
        body["observed_at"] = self.harness.format_time(-age)
        arguments = agent, subject, epoch, predicate, value, hedged, age
        result, (expected, reason) = self.call_both(agent, "/reports", body, self.model.send_report, *arguments)
        [fact] = result["facts"]
        expected.id = fact["id"]
        assert_matches_model(fact["status"], self.model.memory.get_status(expected))
        assert fact["status"] == "revoked" or fact["reason"] == reason
        promotions = [
            a
            for a in self.model.find_approvals("pending", kind="promote")
            if self.model.memory.are_competing(a.facts[0], expected)
        ]
        if promotions and self.draw_boolean(25):
            self.decide_approval(self.choose_item(promotions))

    def retract_fact(self):
        evidence = [
            (a, claim) for a in self.model.find_approvals("pending") for claim in self.model.list_quarantined_claims(a)
        ]
        alternatives = [*((None, claim) for claim in self.model.beliefs), *evidence]
        if choice := self.choose_item([(a, claim) for a, claim in evidence if len(a.facts) > 1], alternatives):
            approval, claim = choice
            self.call_both(
                "chief", f"/facts/{claim.id}/retract", {"reason": "A mistake."}, self.model.retract_fact, claim
            )
            if approval:
                self.decide_approval(approval)

    def revoke_source(self):
        proposers = [a.proposer for a in self.model.find_approvals("pending", "approved", kind="action")]
        agent = self.choose_item([lease.holder for lease in self.model.leases], proposers, 50)
        if agent and len(self.model.revoked_agents) < 8:
            self.call_both("chief", f"/sources/{agent}/revoke", {"reason": "Stolen."}, self.model.revoke_source, agent)

    def advance_clock(self):
        # Advance one minute at a time, so that a sweep can run at every deadline. Expiry must work without a sweep, but
        # an unknown outcome needs one. Skip the sweep while a reassignment is pending, to check that it is voided when
        # its lease ends.
        for _ in range(self.choose_item([1], [3, 6, 13], 80)):
            executing = self.model.find_approvals("executed", outcome="executing")
            reassignments = self.model.find_approvals("pending", kind="reassign")
            run_sweep = (
                self.model.on_silence == "ask" or bool(executing) or (not reassignments and self.draw_boolean(30))
            )
            self.harness.advance_clock(1, run_sweep=run_sweep)
            self.calls.append(f"minute {self.model.now + 1} begins, {run_sweep=}")
            self.model.step += 1
            self.model.advance_clock()
            self.compare_state()
        for silence_approval in self.model.find_approvals("pending", by_silence=True):
            self.choose_item([self.check_in, self.check_in, self.reassign_lease])(silence_approval.subject)

    def reassign_lease(self, subject=None):
        subject, operator = subject or self.choose_item(SUBJECTS), self.choose_item(OPERATORS)
        if self.model.find_lead_lease(subject):
            self.call_both(
                operator, "/leases/reassign", {"subject": subject}, self.model.request_reassignment, operator, subject
            )
            reassignment = self.model.find_approvals("pending", kind="reassign", subject=subject)[0]
            for _ in range(self.choose_item([0, 2, 2])):
                self.decide_approval(reassignment)
            if self.draw_boolean(30):
                self.release_lease(subject)

    def decide_approval(self, approval=None):
        kind = self.choose_item(["reassign", "promote", "action", "action"])
        pending = self.model.find_approvals("pending", kind=kind) or self.model.find_approvals("pending")
        if not (approval := approval or self.choose_item(pending, self.model.approvals[-8:], 90)):
            return
        operator, options = self.choose_item(OPERATORS), {"decision": self.choose_item(["approve"], ["reject"])}
        version, read_step = self.choose_item(self.read_versions[approval.id][-1:], self.read_versions[approval.id], 50)
        if options["decision"] == "approve" and approval.kind == "action" and self.draw_boolean(25):
            options["action"] = {"edit": self.model.step}
        if options["decision"] == "approve" and approval.kind == "reassign":
            voted_teams = [team for team in approval.vote_choices.values() if team not in self.model.revoked_agents]
            options["assign_to"] = self.choose_item(
                voted_teams, [self.choose_successor(approval.subject)] * 2 + [None], 35
            )
        path, body = f"/approvals/{approval.id}/decision", {"version": version} | options
        if "action" in options and self.draw_boolean(50):
            options["confirms_effects"] = True
            body["claims"] = [{"subject": s, "predicate": p, "value": value} for s, p, value in approval.claims]
            body["retracts"] = [claim.id for claim in approval.retracts]
        result, _ = self.call_both(
            operator, path, body, self.model.decide_approval, operator, approval, read_step, **options
        )
        assert not result or result["status"] == approval.status
        if result and approval.status == "pending" and self.draw_boolean(60):
            self.decide_approval(approval)

    def propose_action(self):
        subject, agent, recent = self.choose_item(SUBJECTS), self.choose_item(AGENTS), self.model.memory.claims[-15:]
        basis = self.choose_item([claim for claim in recent if self.model.is_valid_basis([claim])], recent, 85)
        facts, action = [basis] if basis else [], {"plan": self.model.step}
        claims = [
            (
                self.choose_item([subject], SUBJECTS, 40),
                self.choose_item([GUARDED], [UNGUARDED]),
                self.choose_item([1, 2, 3]),
            )
        ]
        claims, retracts = claims if self.draw_boolean(60) else [], facts if self.draw_boolean(25) else []
        body = {"id": str(self.model.step), "subject": subject, "action": action}
        body |= {"based_on": [claim.id for claim in facts], "retracts": [claim.id for claim in retracts]}
        body["claims"] = [{"subject": s, "predicate": p, "value": value} for s, p, value in claims]
        self.call_both(
            agent, "/proposals", body, self.model.propose_action, agent, subject, action, facts, claims, retracts
        )

    def execute_action(self):
        actions = [approval for approval in self.model.approvals if approval.kind == "action"]
        if not (
            approval := self.choose_item(
                self.model.find_approvals("approved", kind="action"),
                actions[-5:] + self.model.find_approvals("executed")[-2:],
                65,
            )
        ):
            return
        (agent, epoch), attempt_id = self.choose_agent_and_epoch(approval.subject), self.choose_item(["x1", "x2"])
        if approval.execution and self.draw_boolean(50):
            agent, attempt_id = approval.execution
        action = self.choose_item([approval.action], [{"plan": "another"}], 75)
        path, body = f"/approvals/{approval.id}/execute", {"id": attempt_id, "epoch": epoch, "action": action}
        result, created_claims = self.call_both(
            agent, path, body, self.model.execute_action, agent, approval, attempt_id, epoch, action
        )
        if result:
            assert self.received.setdefault(approval, result["grant"]) == result["grant"]
        if created_claims is not None:
            assert len(result["facts"]) == len(created_claims)
            for claim, id_ in zip(created_claims, result["facts"], strict=True):
                claim.id = id_
            grant = jwt.decode(result["grant"], options={"verify_signature": False})
            expected_grant = {
                "jti": approval.id,
                "subject": approval.subject,
                "action": action,
                "approvers": sorted(approval.votes),
            }
            expected_grant |= {
                "executor": agent,
                "epoch": epoch,
                "exp": START_MS // 1000 + approval.outcome_deadline * 60,
            }
            grant["approvers"].sort()
            assert_matches_model({name: grant[name] for name in expected_grant}, expected_grant)

    def record_outcome(self):
        if approval := self.choose_item(
            self.model.find_approvals("executed")[-2:], self.model.find_approvals("approved", kind="action")
        ):
            agent = (
                self.choose_item(approval.execution[:1], ["chief", LEAD_AGENTS[0]], 60)
                if approval.execution
                else "chief"
            )
            path, result = f"/approvals/{approval.id}/outcome", self.choose_item(["succeeded", "failed"])
            self.call_both(agent, path, {"result": result}, self.model.record_outcome, agent, approval, result)

    def build_packet(self, subject):
        return self.model.build_packet(
            subject, [alert["id"] for alert in self.admin_client.list_items("/alerts", subject=subject)]
        )

    def offer_handover(self):
        subject = self.choose_item(SUBJECTS)
        (agent, epoch), recipient = self.choose_agent_and_epoch(subject), self.choose_successor(subject)
        body = {"subject": subject, "epoch": epoch, "to": recipient}
        if recipient != agent:
            arguments = agent, subject, epoch, recipient, self.build_packet(subject)
            result, offer = self.call_both(agent, "/handovers", body, self.model.offer_handover, *arguments)
            if result:
                server_packet = result["packet"]
                offer.id, self.received[offer] = result["id"], server_packet
                hazards = {name: sorted(values) for name, values in server_packet["hazards"].items()}
                normalized_packet = {
                    "beliefs": server_packet["beliefs"],
                    "hazards": hazards,
                    "open_items": sorted(server_packet["open_items"]),
                }
                assert_matches_model(normalized_packet, offer.packet)
                if self.draw_boolean(50):
                    self.read_back()

    def read_back(self):
        if not (
            offer := self.choose_item(
                list(filter(self.model.is_offer_open, self.model.offers)), self.model.offers[-2:], 70
            )
        ):
            return
        corruptions = [{"beliefs": {UNGUARDED: 7}}, {"hazards": {HAZARD: [7]}}, {"open_items": ["x"]}, {"digest": "0"}]
        agent, corruption = self.choose_item([offer.recipient], AGENTS, 85), self.choose_item([{}], corruptions, 60)
        path, body = f"/handovers/{offer.id}/read-back", {"packet": self.received[offer] | corruption}
        arguments = agent, offer, bool(corruption), self.build_packet(offer.lease.subject)
        result, lease = self.call_both(agent, path, body, self.model.read_back, *arguments)
        assert not result or result["epoch"] == lease.epoch
