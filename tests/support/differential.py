"""Differential testing: send each call to a real tenant and to the reference model, and compare the results."""

from collections import defaultdict

from tests.support.api_client import assert_ok, parse_error
from tests.support.reference_leases import AMBER_MINUTES, RED_MINUTES, RefusedError
from tests.support.reference_workflow import (
    EXPIRY_MINUTES,
    FINISHED,
    GUARDED,
    HAZARD,
    OUTCOME_TIMEOUT_MINUTES,
    UNGUARDED,
    ReferenceWorkflow,
)

AGENTS, OPERATORS = [f"a{n}" for n in range(40)], ["chief", "deputy", "third"]


def build_policy(on_silence, quorum):
    approval_settings = f"quorum = {quorum}\nexpires_seconds = {EXPIRY_MINUTES * 60}\n"
    return f"""
[roles.team]
[leases]
on_silence = "{on_silence}"
amber_seconds = {AMBER_MINUTES * 60}
red_seconds = {RED_MINUTES * 60}
[predicates]
{GUARDED} = {{ type = "integer", guarded = true, ends_lease = [{FINISHED}] }}
{UNGUARDED} = {{ type = "integer" }}
{HAZARD} = {{ type = "integer", many = true, hazard = true }}
[approvals.reassign]
{approval_settings}
[approvals.promote]
{approval_settings}
[approvals.action]
{approval_settings}outcome_seconds = {OUTCOME_TIMEOUT_MINUTES * 60}
"""


def assert_matches_model(actual, expected):
    assert actual == expected, f"Server state:\n{actual}\nModel state:\n{expected}"


def summarize_model_approval(approval):
    return approval.status, approval.outcome, approval.action


def summarize_server_approval(view):
    return view["status"], view["outcome"], view["action"]


class DifferentialHarness:
    """A tenant paired with a ReferenceWorkflow. The model copies new ids and epochs from the server."""

    def __init__(self, make_tenant, on_silence, quorum):
        self.harness = make_tenant(build_policy(on_silence, quorum))
        self.model, self.admin_client = ReferenceWorkflow(on_silence, quorum, AGENTS), self.harness.admin_client
        self.clients = {name: self.harness.add_agent(name) for name in AGENTS} | {"chief": self.admin_client}
        self.clients |= {name: self.harness.add_member(name) for name in OPERATORS[1:]}
        self.epochs, self.read_versions, self.compared_summaries = defaultdict(list), {}, {}
        self.calls, self.decision_count = [], 0

    def compare_history(self):
        approvals, facts = self.admin_client.list_items("/approvals"), self.admin_client.list_items("/facts")
        assert_matches_model(
            {view["id"]: summarize_server_approval(view) for view in approvals},
            {a.id: summarize_model_approval(a) for a in self.model.approvals},
        )
        assert_matches_model(
            [(fact["id"], fact["status"], fact["stale"]) for fact in facts], self.model.memory.list_facts()
        )

    def call_both(self, name, path, body, model_method, *arguments, **options):
        """POST `body` as `name` and call `model_method`. Return both results, or (None, None) if both refuse."""
        response = self.clients[name].post(path, json=body)
        self.calls.append(f"minute {self.model.now}: {name} {path} {body} -> {response.text[:200]}")
        self.model.step += 1
        self.decision_count += 1
        try:
            expected, codes = model_method(*arguments, **options), ()
        except RefusedError as error:
            codes = error.args
        if codes:
            assert response.status_code in (403, 409), f"Expected a refusal with one of the codes {codes}"
            assert parse_error(response)[1] in codes, f"Expected one of the error codes {codes}"
            return None, None
        result = assert_ok(response)
        if self.model.on_silence == "ask":
            # A backdated contact that ends a rest can leave a lease red. The sweep then opens the reassignment.
            self.harness.advance_clock(0)
        self.compare_state()
        return result, expected

    def compare_state(self):
        self.model.propagate_changes()
        self.compare_leases()
        self.compare_approvals()

    def compare_leases(self):
        server_leases = self.admin_client.list_items("/leases")
        for view in server_leases:
            lease = self.model.find_lease(view["holder"], view["subject"])
            if lease and lease.epoch is None:
                assert view["epoch"] > max(self.epochs[lease.subject], default=(0,))[0]
                lease.epoch = view["epoch"]
                self.epochs[lease.subject].append((lease.epoch, lease.holder))
        assert_matches_model(
            sorted(
                (
                    server_lease["subject"],
                    server_lease["holder"],
                    server_lease["role"],
                    server_lease["epoch"],
                    server_lease["welfare"],
                )
                for server_lease in server_leases
            ),
            sorted(
                (
                    model_lease.subject,
                    model_lease.holder,
                    model_lease.role,
                    model_lease.epoch,
                    self.model.get_welfare(model_lease),
                )
                for model_lease in self.model.leases
            ),
        )

    def compare_approvals(self):
        pending, known_ids = self.harness.list_pending_approvals(), {approval.id for approval in self.model.approvals}
        for view in (view for view in pending if view["id"] not in known_ids):
            candidates = self.model.find_approvals("pending", id=None, kind=view["kind"], subject=view["subject"])
            candidates = [a for a in candidates if a.kind != "promote" or a.facts[0].id in (None, *view["facts"])]
            assert candidates, f"The model has no pending approval that matches {view}"
            candidates[0].id = view["id"]
        assert_matches_model(
            {view["id"]: summarize_server_approval(view) for view in pending},
            {a.id: summarize_model_approval(a) for a in self.model.find_approvals("pending")},
        )
        for view, approval in ((view, self.model.find_approvals("pending", id=view["id"])[0]) for view in pending):
            assert_matches_model(sorted(view["votes"]), self.model.list_valid_voters(approval))
            self.read_versions.setdefault(view["id"], []).append((view["version"], self.model.step))
        for approval in self.model.approvals:
            if approval.status != "pending" and self.compared_summaries.get(approval) != summarize_model_approval(
                approval
            ):
                self.compared_summaries[approval] = summarize_model_approval(approval)
                assert_matches_model(
                    summarize_server_approval(self.harness.get_approval({"id": approval.id})),
                    summarize_model_approval(approval),
                )
