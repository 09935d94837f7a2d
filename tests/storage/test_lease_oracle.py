"""Leases, approvals, executions and handovers against a reference model, and a lease used as a lock.

`python -m tests.support.planted_bugs` shows that these tests can fail.
"""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Condition

import pytest

from tests.support.api_client import assert_ok, parse_error
from tests.support.differential import build_policy
from tests.support.random_workload import RandomWorkload
from tests.support.reference_leases import RED_MINUTES
from tests.support.reference_workflow import FINISHED, GUARDED, UNGUARDED

# The default seed reaches every outcome in one round. Most other seeds need several ORACLE_ROUNDS.
ROUNDS, SEED = int(os.environ.get("ORACLE_ROUNDS", "1")), int(os.environ.get("SEED", "10"))
OPERATION_COUNT, THREAD_COUNT, INCREMENTS_PER_THREAD = 600, 4, 12 * ROUNDS
EXPECTED_OUTCOMES = {
    "agent": "revoked",
    "take": "lead support again assigned held finished reopened",
    "check_in": "contact no_contact rest fenced older repeated_rest",
    "release": "fenced",
    "lease": "green amber red released expired finished reassigned handed_over revoked",
    "report": "admitted fenced hedged stale_single_valued stale_many_valued ends_rest",
    "reassign": "opened by_silence asked_again replaced approved rejected expired contact lease_ended",
    "promote": "opened joined needless not_again belief_lost approved rejected in_part expired believed_anyway "
    "nothing_left",
    "propose": "basis",
    "action": "opened edited approved rejected expired expired_unused basis_gave_way proposer_revoked executed "
    "effects_confirmed effects_dropped",
    "decide": "closed changed own_request",
    "changed": "belief evidence action holder",
    "vote": "counted repeated voided for_another_team",
    "execute": "again not_approved rejected void expired used action_mismatch fenced claim_refused",
    "outcome": "succeeded failed unknown late not_executed forbidden closed revoked",
    "offer": "made fenced",
    "read_back": "again forbidden closed changed mismatch",
}


def test_the_server_agrees_with_the_reference_model_on_every_decision(make_tenant):
    """For a long run: ORACLE_ROUNDS=20 SEED=2 ./run test -n0 -s tests/storage/test_lease_oracle.py"""
    reached_outcomes, decision_count = Counter(), 0
    for round_index in range(ROUNDS):
        for on_silence, quorum in zip(("ask", "expire"), (2, 1) if round_index % 2 else (1, 2), strict=True):
            simulation = RandomWorkload(make_tenant, on_silence, quorum, f"{SEED} {round_index} {on_silence}")
            try:
                simulation.run_operations(OPERATION_COUNT)
            except AssertionError as error:
                error.add_note(
                    "\n".join([f"Round {round_index}, {on_silence}, quorum {quorum}:", *simulation.calls[-20:]])
                )
                raise
            reached_outcomes += simulation.model.outcome_counts
            decision_count += simulation.decision_count
    print(f"{decision_count} decisions compared, with {len(reached_outcomes)} kinds of outcome")
    assert set(reached_outcomes) == {
        f"{call}:{outcome}" for call, outcomes in EXPECTED_OUTCOMES.items() for outcome in outcomes.split()
    }


class SharedCounter:
    """A belief that threads increment under a lease. Some threads stall between their read and their write."""

    def __init__(self, tenant, predicate, *, sends_epoch):
        self.tenant, self.predicate, self.sends_epoch = tenant, predicate, sends_epoch
        self.condition, self.status_counts, self.running_count = Condition(), Counter(), THREAD_COUNT

    def run(self):
        """Run the threads, and return the counts of acknowledged, lost and fenced updates."""
        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            list(pool.map(self.run_increments, [self.tenant.add_agent(f"a{index}") for index in range(THREAD_COUNT)]))
        acknowledged_count = self.status_counts["active"] + self.status_counts["superseded"]
        return (
            acknowledged_count,
            acknowledged_count - self.read_value(self.tenant.admin_client),
            self.status_counts["quarantined"],
        )

    def read_value(self, agent):
        return sum(belief["value"] for belief in agent.list_items("/beliefs", subject="n", predicate=self.predicate))

    def run_increments(self, agent):
        try:
            for step in range(INCREMENTS_PER_THREAD):
                epoch = self.acquire_lease(agent)
                count = self.read_value(agent)
                if step % 4 == 1:
                    self.wait_until_stale()
                status = agent.send_claim("n", self.predicate, count + 1, epoch=epoch if self.sends_epoch else None)[
                    "status"
                ]
                agent.post("/leases/release", json={"subject": "n", "epoch": epoch})
                with self.condition:
                    self.status_counts[status] += 1
                    self.condition.notify_all()
        finally:
            with self.condition:
                self.running_count -= 1
                self.condition.notify_all()

    def acquire_lease(self, agent):
        deadline = time.monotonic() + 60
        while (response := agent.post("/leases", json={"subject": "n"})).status_code == 409:
            assert time.monotonic() < deadline, "Timed out after 60 s waiting for the lease on subject n."
            time.sleep(0.02)
        return assert_ok(response)["epoch"]

    def wait_until_stale(self):
        """Expire the lease, then wait for two writes by other threads, so that this thread's value is stale."""
        with self.condition:
            self.tenant.advance_clock(RED_MINUTES, run_sweep=False)
            target_total = self.status_counts.total() + 2
            self.running_count -= 1
            self.condition.wait_for(lambda: self.status_counts.total() >= target_total or not self.running_count)
            self.running_count += 1


def run_shared_counter(make_world, predicate, *, sends_epoch):
    # Remove the finishing value from the policy, so that no counter value ends the lease.
    tenant = make_world(build_policy("expire", 1).replace(f"[{FINISHED}]", "[]"))
    return SharedCounter(tenant, predicate, sends_epoch=sends_epoch).run()


@pytest.mark.parametrize("predicate", [GUARDED, UNGUARDED])
def test_a_counter_that_is_written_with_the_epoch_loses_no_update(make_tenant, predicate):
    acknowledged_count, lost_count, fenced_count = run_shared_counter(make_tenant, predicate, sends_epoch=True)
    assert lost_count == 0
    assert acknowledged_count + fenced_count == THREAD_COUNT * INCREMENTS_PER_THREAD
    assert min(acknowledged_count, fenced_count) > 0


def test_an_unguarded_counter_that_is_written_with_no_epoch_loses_updates(make_tenant):
    _, lost_count, _ = run_shared_counter(make_tenant, UNGUARDED, sends_epoch=False)
    assert lost_count > 0


def test_a_revoked_agent_cannot_record_an_outcome(open_tenant):
    agent, action = open_tenant.add_agent("a"), {"replicas": 10}
    agent.post_json("/proposals", id="p", subject="s", action=action, based_on=[])
    [approval] = open_tenant.list_pending_approvals()
    assert_ok(open_tenant.admin_client.decide_approval(approval))
    agent.post_json(f"/approvals/{approval['id']}/execute", id="x", epoch=agent.acquire_lease("s"), action=action)
    open_tenant.revoke_source("a")
    response = agent.post(f"/approvals/{approval['id']}/outcome", json={"result": "succeeded"})
    assert parse_error(response) == (403, "revoked")


def test_a_voided_vote_is_no_longer_listed(make_tenant):
    tenant = make_tenant(build_policy("ask", 2))
    agent = tenant.add_agent("a")
    agent.send_claim("s", UNGUARDED, 1, hedged=True)
    assert_ok(tenant.admin_client.decide_approval(tenant.list_pending_approvals()[0]))
    agent.send_claim("s", UNGUARDED, 2)
    assert tenant.list_pending_approvals()[0]["votes"] == []


def test_a_finishing_claim_that_is_first_believed_after_a_retraction_ends_no_lease(make_tenant):
    tenant = make_tenant(build_policy("ask", 1))
    agent = tenant.add_agent("a")
    epoch = agent.acquire_lease("s")
    tenant.advance_clock(2)
    newer_fact = agent.send_claim("s", GUARDED, 1, epoch=epoch)
    agent.send_claim("s", GUARDED, FINISHED, epoch=epoch, observed_at=tenant.format_time(-1))
    assert_ok(agent.retract_fact(newer_fact))
    assert tenant.get_belief_values("s", GUARDED) == [FINISHED]
    assert len(tenant.list_leases("s")) == 1


def test_a_reassignment_is_void_once_its_lease_has_expired_with_no_sweep(make_tenant):
    tenant = make_tenant(build_policy("expire", 1))
    tenant.add_agent("a").acquire_lease("s")
    tenant.advance_clock(RED_MINUTES - 1)
    tenant.admin_client.post_json("/leases/reassign", subject="s")
    tenant.advance_clock(1, run_sweep=False)
    assert tenant.list_leases("s") == []
    assert tenant.list_pending_approvals() == []
