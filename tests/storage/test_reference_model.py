"""Run random histories on the store. It must match the reference model at each step, and in later `at_seq` reads."""

import os

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from memory.storage.queries import dependencies, ranking
from tests.domain.rules_machine import choose_from_end
from tests.support.api_client import assert_ok
from tests.support.harness import MINUTE_MS, TenantHarness
from tests.support.reference_memory import ReferenceMemory

POLICY = """
[roles.team]
[predicates.p]
type = "integer"
[predicates.q]
type = "integer"
[predicates.tags]
type = "integer"
many = true
"""
AGENTS, FEEDS = ["a", "b"], ["feed", "rumour"]

indexes = st.integers(0, 30)
minutes_ago = st.none() | st.integers(-1, 4)
claims = st.tuples(
    st.sampled_from(["p", "p", "q", "q", "tags", "tags", "unknown"]),
    st.integers(0, 2),
    st.sampled_from([False] * 5 + [True]),
    st.lists(st.integers(0, 6), max_size=2),
)


class StoreStateMachine(RuleBasedStateMachine):
    def __init__(self, server_url):
        super().__init__()
        self.harness = TenantHarness(server_url, POLICY)
        self.admin_client = self.harness.admin_client
        self.clients = {name: self.harness.add_agent(name) for name in AGENTS} | {"chief": self.admin_client}
        self.harness.set_trust("feed")
        self.harness.set_trust("rumour", 0.1)
        self.model = ReferenceMemory({"p", "q", "tags"}, "tags", trusted_sources={*AGENTS, "feed"})
        self.recorded_reads = {}

    def find_claims(self, *statuses):
        return [claim for claim in self.model.claims if self.model.get_status(claim) in statuses]

    def get_past_time_ms(self, minutes):
        return None if minutes is None else self.harness.now - minutes * MINUTE_MS

    @rule(
        reports=st.lists(
            st.tuples(
                st.sampled_from("st"),
                st.sampled_from([None, None, "feed", "feed", "rumour"]),
                minutes_ago,
                st.lists(claims, min_size=1, max_size=2),
            ),
            min_size=1,
            max_size=3,
        ),
        writer=st.sampled_from(AGENTS),
        wait=st.booleans(),
    )
    def send_report(self, reports, writer, wait):
        if wait:
            self.harness.advance_clock(1, run_sweep=False)
        existing_claims, payloads, resolved_claims = list(self.model.claims), [], []
        for subject, source, age, report_claims in reports:
            resolved_claims.append(
                [
                    (*claim, [choose_from_end(existing_claims, n) for n in cites if existing_claims])
                    for *claim, cites in report_claims
                ]
            )
            body = [
                {"predicate": p, "value": value, "hedged": hedged, "derived_from": [cited.id for cited in cites]}
                for p, value, hedged, cites in resolved_claims[-1]
            ]
            observed = None if age is None else self.harness.format_time(-age)
            id_ = f"{len(existing_claims)}.{len(payloads)}"
            payloads.append({"id": id_, "subject": subject, "source": source, "observed_at": observed, "claims": body})
        results = self.clients[writer].post_json("/reports/batch", reports=payloads)["results"]
        for (subject, source, age, _), report_claims, result in zip(reports, resolved_claims, results, strict=True):
            ids = [fact["id"] for fact in result["facts"]]
            self.model.receive_claims(
                ids, subject, report_claims, writer, source or writer, self.get_past_time_ms(age), self.harness.now
            )
            assert [f["status"] for f in result["facts"]] == [
                self.model.get_status(c) for c in self.model.claims[-len(ids) :]
            ]

    @precondition(lambda self: self.find_claims("quarantined"))
    @rule(number=indexes, verdict=st.sampled_from(["approve", "approve", "reject"]))
    def decide_approval(self, number, verdict):
        claim = choose_from_end(self.find_claims("quarantined"), number)
        equal_claim_ids = {
            c.id for c in self.model.claims if self.model.are_competing(c, claim) and c.value == claim.value
        }
        grouped_ids = [
            id_
            for approval in self.harness.list_pending_approvals()
            for id_ in approval["facts"]
            if id_ in equal_claim_ids
        ]
        self.admin_client.post_json(f"/facts/{claim.id}/decision", decision=verdict, version=self.harness.seq)
        self.model.decide_approval({claim.id, *grouped_ids}, verdict)

    @precondition(lambda self: any(claim.initial_status != "refused" for claim in self.model.claims))
    @rule(number=indexes, by_writer=st.booleans())
    def retract_fact(self, number, by_writer):
        claim = choose_from_end([claim for claim in self.model.claims if claim.initial_status != "refused"], number)
        self.retract_as(claim, claim.writer if by_writer else "chief")

    def retract_as(self, claim, name):
        response = self.clients[name].retract_fact({"id": claim.id})
        if name in self.model.revocations:
            assert response.status_code == 403
        elif assert_ok(response) and name not in dict(claim.retractions):
            claim.retractions.append((name, self.harness.now))

    @precondition(lambda self: self.model.claims)
    @rule(name=st.sampled_from(AGENTS + FEEDS), age=st.none() | st.integers(0, 3))
    def revoke_source(self, name, age):
        before = self.model.list_beliefs()
        preview = self.harness.revoke_source(name, **({} if age is None else {"since": self.harness.format_time(-age)}))
        self.model.revoke_source(name, self.get_past_time_ms(age))
        changed_facts = [
            (transition["subject"], side)
            for transition in preview["beliefs"]
            for side in (transition["before"], transition["after"])
            if side
        ]
        changed = {belief[:3] for belief in before} ^ {belief[:3] for belief in self.model.list_beliefs()}
        assert {(subject, fact["predicate"], fact["value"]) for subject, fact in changed_facts} == changed

    @precondition(lambda self: self.find_claims("active"))
    @rule(number=indexes)
    def retract_then_revoke_writer(self, number):
        claim = choose_from_end(self.find_claims("active"), number)
        self.harness.advance_clock(1, run_sweep=False)
        self.retract_as(claim, claim.writer)
        self.revoke_source(claim.writer, age=0)

    @precondition(lambda self: self.model.revocations)
    @rule(number=indexes)
    def reinstate_source(self, number):
        name, before = choose_from_end(sorted(self.model.revocations), number), len(self.find_claims("revoked"))
        del self.model.revocations[name]
        assert self.harness.reinstate_source(name) == before - len(self.find_claims("revoked"))

    @precondition(lambda self: len({claim.subject for claim in self.model.claims}) == 2)
    @rule(names=st.permutations("st"))
    def toggle_merge(self, names):
        if self.model.merge_targets:
            assert_ok(self.admin_client.reverse_approval(self.merge))
            self.model.merge_targets.clear()
        else:
            request = self.admin_client.post_json("/merges", subject=names[0], into=names[1])
            self.merge = self.harness.get_approval({"id": request["approval"]})
            assert_ok(self.admin_client.decide_approval(self.merge))
            self.model.merge_targets[names[0]] = names[1]

    def read_state(self, valid_at, **as_of):
        paths = [("/facts", {}), ("/beliefs", {}), ("/beliefs", {"valid_at": valid_at}), ("/search", {"q": "1"})]
        return [self.admin_client.list_items(path, **query, **as_of) for path, query in paths]

    @invariant()
    def check_matches_model(self):
        minutes = self.harness.seq % 4
        valid_at = self.harness.format_time(-minutes)
        facts, beliefs, past_beliefs, search_results = state = self.read_state(valid_at)
        self.recorded_reads[self.harness.seq] = valid_at, state
        assert [(fact["id"], fact["status"], fact["stale"]) for fact in facts] == self.model.list_facts()
        for actual, expected in [
            (beliefs, self.model.list_beliefs()),
            (past_beliefs, self.model.list_beliefs(self.get_past_time_ms(minutes))),
        ]:
            assert sorted((b["subject"], b["predicate"], b["value"], b["fact"], b["stale"]) for b in actual) == expected
        assert search_results == [belief for belief in beliefs if belief["value"] == 1]
        quarantined = {claim.id for claim in self.find_claims("quarantined")}
        assert all(quarantined.intersection(approval["facts"]) for approval in self.harness.list_pending_approvals())

    def teardown(self):
        for seq, (valid_at, state) in self.recorded_reads.items():
            assert self.read_state(valid_at, at_seq=seq) == state
        self.harness.verify_log()
        self.harness.close()


def test_the_store_matches_the_reference_model(server_url, monkeypatch):
    """For a long run: HISTORIES=1000 SEED=2 ./run test -k reference_model"""
    # Lower the thresholds, so that short histories also exercise the code paths for long ones.
    monkeypatch.setattr(ranking, "HISTORY_SAMPLE_SIZE", 4)
    monkeypatch.setattr(ranking, "MAX_OVERFETCH_FACTOR", 2)
    monkeypatch.setattr(dependencies, "FIRST_BFS_DEPTH", 1)
    run_histories(lambda: StoreStateMachine(server_url))


def run_histories(create_machine):
    run_state_machine_as_test(
        seed(int(os.environ.get("SEED", "1")))(create_machine),
        settings=settings(
            max_examples=int(os.environ.get("HISTORIES", "6")),
            stateful_step_count=30,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
