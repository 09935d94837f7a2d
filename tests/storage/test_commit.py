"""The commit path: the head check, batching, and writes whose response is lost."""

import threading
from functools import partial

import pytest

from memory.domain.errors import UnavailableError
from memory.domain.leases import rules as lease_rules
from memory.domain.sources import rules as source_rules
from memory.domain.sources.records import Source
from memory.services.sources import TrustIn, set_trust
from memory.storage import committer
from memory.storage.batch import Command, HeadMovedError, WriteCache
from memory.storage.engine import Graph
from tests.support.api_client import assert_ok, parse_error


def build_trust_command(harness, name):
    return Command(harness.caller.actor, partial(source_rules.set_trust, name=name, trust=0.7))


def list_source_names(harness):
    return [source["name"] for source in harness.admin_client.list_items("/sources")]


def test_a_batch_prepared_on_an_outdated_head_writes_nothing(open_tenant):
    outdated_cache, command = WriteCache(Graph(open_tenant.tenant.graph)), build_trust_command(open_tenant, "x")
    set_trust(open_tenant.caller, "x", TrustIn(trust=0.1))
    outdated_cache.prefetch([command])
    outdated_cache.get_record(Source, "x")
    set_trust(open_tenant.caller, "x", TrustIn(trust=0.2))
    original_digest = open_tenant.admin_client.get_json("/digest")
    with pytest.raises(HeadMovedError):
        outdated_cache.commit(outdated_cache.prepare_batch([command]), ticket=1)
    assert open_tenant.admin_client.get_json("/digest") == original_digest


def test_a_refusal_is_not_based_on_a_cache_that_another_process_has_outdated(rescue_tenant):
    first, second = rescue_tenant.add_agent("a"), rescue_tenant.add_agent("b")
    first.acquire_lease("C-5")
    release = Command(
        rescue_tenant.tenant.build_caller("a", "agent").actor,
        lambda transaction: lease_rules.release_lease(transaction, "C-5", 1, None),
    )
    other_cache = WriteCache(Graph(rescue_tenant.tenant.graph))
    other_cache.prefetch([release])
    other_cache.commit(other_cache.prepare_batch([release]), ticket=1)
    assert second.acquire_lease("C-5") == 2


def test_queued_commands_commit_in_one_write_and_a_failure_is_isolated(open_tenant, monkeypatch):
    def fail_midway(transaction):
        source_rules.set_trust(transaction, "half-done", 0.5)
        raise ZeroDivisionError

    statements, original_write = [], Graph.write
    monkeypatch.setattr(Graph, "write", lambda *args: statements.append(args) or original_write(*args))
    commands = [
        build_trust_command(open_tenant, "a"),
        Command(open_tenant.caller.actor, fail_midway),
        build_trust_command(open_tenant, "b"),
    ]
    open_tenant.caller.submit_commands(commands)
    assert [type(command.future.exception()) for command in commands] == [type(None), ZeroDivisionError, type(None)]
    assert len(statements) == 1
    assert list_source_names(open_tenant) == ["a", "b"]


@pytest.mark.parametrize("has_conflict", [False, True])
def test_pipelined_batches_give_the_same_results_as_serial_ones(open_tenant, monkeypatch, has_conflict):
    """Each report is duplicated a few positions later, when the original may be prepared but not yet committed."""
    agent, original_write, pipelined_flags = open_tenant.add_agent("a"), Graph.write, []

    def write_after_conflict(graph, query, parameters=None, while_waiting=None):
        pipelined_flags.append(bool(while_waiting))
        if has_conflict and while_waiting and sum(pipelined_flags) % 3 == 2:
            other_cache = WriteCache(graph)
            other_cache.prefetch([command := build_trust_command(open_tenant, f"feed {len(pipelined_flags)}")])
            other_cache.commit(other_cache.prepare_batch([command]), ticket=0)
        return original_write(graph, query, parameters, while_waiting)

    monkeypatch.setattr(committer, "MAX_BATCH_COST", 8)
    monkeypatch.setattr(Graph, "write", write_after_conflict)
    numbers = [n for step in range(40) for n in (step, max(0, step - step % 7))]
    reports = [{"id": str(n), "subject": f"s{n % 3}", "claims": [{"predicate": "p", "value": n}]} for n in numbers]
    results = agent.post_json("/reports/batch", reports=reports)["results"]
    assert [result["duplicate"] for result in results] == [False, True] * 40
    assert [fact["value"] for fact in agent.list_items("/facts")] == list(range(40))
    assert sum(pipelined_flags) > 5


@pytest.mark.parametrize("is_applied", [True, False])
def test_a_write_that_times_out_is_applied_once(open_tenant, monkeypatch, is_applied):
    agent, original_write, timed_out = open_tenant.add_agent("a"), Graph.write, threading.Event()

    def time_out_first_write(*args):
        if timed_out.is_set():
            return original_write(*args)
        timed_out.set()
        if is_applied:
            original_write(*args)
        raise UnavailableError

    monkeypatch.setattr(Graph, "write", time_out_first_write)
    result = agent.send_report("s", {"p": 1})
    assert timed_out.is_set()
    assert result["duplicate"] is False
    assert result["seq"] == open_tenant.seq
    assert len(agent.list_items("/facts")) == 1


def test_a_write_that_cannot_be_confirmed_is_an_error_and_safe_to_resend(open_tenant, monkeypatch):
    agent, original_write = open_tenant.add_agent("a"), Graph.write

    def write_then_time_out(*args):
        original_write(*args)
        raise UnavailableError

    report = {"id": "1", "subject": "s", "claims": [{"predicate": "p", "value": 1}]}
    with monkeypatch.context() as patch:
        patch.setattr(Graph, "write", write_then_time_out)
        assert parse_error(agent.post("/reports", json=report)) == (503, "unavailable")
    assert agent.post_json("/reports", **report)["duplicate"]
    assert len(agent.list_items("/facts")) == 1


def test_the_digest_detects_a_graph_edit_that_bypasses_the_log(open_tenant):
    open_tenant.add_agent("a").send_claim("s", "p", 1)
    graph, original_digest = Graph(open_tenant.tenant.graph), open_tenant.admin_client.get_json("/digest")
    graph.write("MATCH (f:Fact) SET f.standing = 'refused'")
    assert open_tenant.admin_client.get_json("/digest") != original_digest
    graph.write("MATCH (f:Fact) SET f.standing = 'eligible'")
    assert open_tenant.admin_client.get_json("/digest") == original_digest


def test_provenance_is_stored_as_edges_that_cypher_can_traverse(open_tenant):
    agent = open_tenant.add_agent("a")
    open_tenant.set_trust("logs")
    cause = agent.send_claim("api", "cause", "pool", source="logs")
    fix = agent.send_claim("api", "fix", "bigger pool", cites=[cause])
    query = (
        "MATCH (s:Source)-[:SUPPLIED]->(:Fact)-[:SUPPORTS]->(f:Fact)-[:ABOUT]->(x:Subject) RETURN s.name, f.key, x.name"
    )
    assert Graph(open_tenant.tenant.graph).query_rows(query) == [["logs", fix["id"], "api"]]


def test_records_and_values_of_every_length_are_read_back(open_tenant):
    """FalkorDB 4.16 corrupts memory when `+` produces a 512-byte string, so no query may concatenate with `+`."""
    agent = open_tenant.add_agent("a")
    reports = [
        {
            "id": "i" * (1 + n // 2),
            "subject": "s" * ((n + 1) // 2 or 1),
            "claims": [{"predicate": "p", "value": "v" * (300 + n)}],
        }
        for n in range(399)
    ]
    agent.post_json("/reports/batch", reports=reports)
    assert [len(fact["value"]) for fact in agent.list_items("/facts")] == list(range(300, 699))
    assert_ok(open_tenant.admin_client.put("/policy", json={"toml": '[roles.team]\n[predicates.p]\ntype = "text"'}))


def test_removing_two_properties_of_a_node_at_once_preserves_the_others(rescue_tenant):
    """An approval without an expiry gets `expires` on execution, so that is its last property when the outcome removes
    it.
    """
    team = rescue_tenant.add_agent("t")
    path = "/approvals/" + team.post_json("/proposals", id="1", subject="s", action={}, based_on=[])["approval"]
    rescue_tenant.admin_client.decide_approval(rescue_tenant.list_pending_approvals()[0])
    team.post_json(f"{path}/execute", id="1", epoch=team.acquire_lease("s"), action={})
    team.post_json(f"{path}/outcome", result="succeeded")
    rows = rescue_tenant.caller.create_reader().graph.query_rows(
        "MATCH (n:Approval) RETURN n.live, n.expires, n.news > 0"
    )
    assert rows == [[None, None, "true"]]
