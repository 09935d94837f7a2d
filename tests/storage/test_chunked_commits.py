"""A commit that is written in chunks is atomic."""

import time
import zlib
from base64 import b64decode
from types import SimpleNamespace

import pytest

from memory import tasks
from memory.domain.errors import TooManyRequestsError, UnavailableError
from memory.services import graph_rebuild
from memory.services.timeout_sweep import sweep_timeouts
from memory.storage import commit, engine, staging
from memory.storage.engine import MATCH_HEAD, Graph
from memory.storage.shadow_graph import delete_abandoned_shadows
from tests.api.test_input_validation import parametrize_edge_case_texts
from tests.support.api_client import parse_error

FACT_COUNT = 12


@pytest.fixture
def tenant(open_tenant, monkeypatch):
    monkeypatch.setattr(commit, "MAX_ROWS_PER_STATEMENT", 10)
    monkeypatch.setattr(commit, "ROWS_PER_CHUNK", 5)
    monkeypatch.setattr(commit, "FACT_UPDATES_PER_CHUNK", 5)
    open_tenant.team, open_tenant.graph = open_tenant.add_agent("team"), Graph(open_tenant.tenant.graph)
    open_tenant.team.send_report("s", {f"p{index}": index for index in range(FACT_COUNT)})
    return open_tenant


def is_chunk_query(query):
    return "h.steps_left = $left" in query


def revoke_team(tenant):
    return tenant.admin_client.post("/sources/team/revoke", json={"reason": "Compromised."})


def get_statuses_and_belief_count(tenant):
    return [fact["status"] for fact in tenant.admin_client.list_items("/facts")], len(
        tenant.admin_client.list_items("/beliefs")
    )


@pytest.mark.parametrize("applied_count", [0, 2, 5])
def test_the_next_commit_applies_the_remaining_chunks_of_an_interrupted_commit(tenant, monkeypatch, applied_count):
    original_write, chunk_queries = Graph.write, []

    def write_or_fail(graph, query, *args, **kwargs):
        if is_chunk_query(query) and len(chunk_queries) == applied_count:
            raise UnavailableError
        chunk_queries.extend([query] * is_chunk_query(query))
        return original_write(graph, query, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Graph, "write", write_or_fail)
        assert parse_error(revoke_team(tenant)) == (503, "unavailable")
    assert tenant.graph.query_rows(f"{MATCH_HEAD} RETURN h.steps_left") == [[7 - applied_count]]
    assert get_statuses_and_belief_count(tenant) == (["active"] * FACT_COUNT, FACT_COUNT)
    monkeypatch.setattr(engine, "STALLED_COMMIT_SECONDS", 0.1)
    tenant.set_trust("feed")
    assert get_statuses_and_belief_count(tenant) == (["revoked"] * FACT_COUNT, 0)
    assert tenant.graph.query_rows(f"{MATCH_HEAD} RETURN size(h.steps)") == [[0]]


def test_a_duplicate_or_late_chunk_has_no_effect(tenant, monkeypatch):
    original_write, chunk_queries = Graph.write, []

    def write_twice(graph, query, *args, **kwargs):
        if is_chunk_query(query):
            chunk_queries.append(query)
            original_write(graph, query)
        return original_write(graph, query, *args, **kwargs)

    monkeypatch.setattr(Graph, "write", write_twice)
    tenant.team.send_report("other", {f"p{index}": index for index in range(FACT_COUNT)})
    tenant.revoke_source("team")
    tenant.reinstate_source("team")
    assert [original_write(tenant.graph, chunk) for chunk in chunk_queries] == [[]] * len(chunk_queries)
    assert len(chunk_queries) > 20
    assert get_statuses_and_belief_count(tenant) == (["active"] * 2 * FACT_COUNT, 2 * FACT_COUNT)


def interrupt_revocation(tenant, monkeypatch):
    """Commit the revocation of the team, but apply none of its chunks."""
    with monkeypatch.context() as patch:
        patch.setattr(Graph, "apply_pending_chunks", lambda graph: None)
        revoke_team(tenant)


def apply_next_chunk(graph):
    [[chunk]] = graph.query_rows(f"{MATCH_HEAD} RETURN h.steps[-h.steps_left]")
    graph.write(zlib.decompress(b64decode(chunk)).decode())


def count_pending_chunks(graph):
    return graph.query_rows(f"{MATCH_HEAD} RETURN h.steps_left")[0][0]


@pytest.mark.parametrize("operation", ["revoke", "reinstate"])
def test_reads_return_the_previous_state_until_the_last_chunk(tenant, monkeypatch, operation):
    monkeypatch.setattr(commit, "MAX_ROWS_PER_STATEMENT", 100)
    admin_client, other_agent = tenant.admin_client, tenant.add_agent("other")
    # The next change of this belief moves its leaders to a history record.
    for value in range(7):
        premise = tenant.team.send_claim("t", "p", value, note="Seen twice.")
    other_agent.send_claim("s", "p0", "rival")
    other_agent.send_claim("s", "p1", 1, hedged=True)
    conclusion = other_agent.send_claim("u", "p", 1, cites=[premise])
    other_agent.post_json("/proposals", id="1", subject="u", action={}, based_on=[conclusion["id"]])
    tenant.team.acquire_lease("s")
    if operation == "reinstate":
        revoke_team(tenant)
    paths = [
        *(f"/facts?{query}" for query in ("status=active", "status=revoked", "stale=true", "status=active&limit=2")),
        *("/beliefs", "/beliefs?subject=t", f"/facts/{conclusion['id']}", "/approvals", "/leases", "/sources/team"),
        *("/events", "/recall?q=seen", "/sources/other/blast-radius"),
    ]

    def read_state():
        return {path: admin_client.get(path).raise_for_status().json() for path in paths}

    previous_state = read_state()
    with monkeypatch.context() as patch:
        patch.setattr(Graph, "apply_pending_chunks", lambda graph: None)
        admin_client.post_json(f"/sources/team/{operation}", reason="A test.")
    assert count_pending_chunks(tenant.graph) > 5
    while count_pending_chunks(tenant.graph):
        for path, response in read_state().items():
            assert response == previous_state[path], path
        apply_next_chunk(tenant.graph)
    assert tenant.get_statuses(conclusion) == ["revoked" if operation == "revoke" else "active"]
    assert len(tenant.list_pending_approvals(kind="action")) == 0


def test_a_large_commit_is_uploaded_in_pages_that_are_freed_afterwards(tenant, monkeypatch):
    monkeypatch.setattr(staging, "CHARACTERS_PER_PAGE", 500)
    original_write, statement_parameters = Graph.write, []

    def write_and_record(graph, query, parameters=None, *args, **kwargs):
        statement_parameters.append(parameters or {})
        return original_write(graph, query, parameters, *args, **kwargs)

    monkeypatch.setattr(Graph, "write", write_and_record)
    assert revoke_team(tenant).json()["count"] == FACT_COUNT
    [commit_parameters] = [parameters for parameters in statement_parameters if "steps" in parameters]
    assert len(str(commit_parameters)) < 1000
    assert tenant.graph.query_rows(f"{MATCH_HEAD} RETURN size(h.staged_0)") == [[0]]
    assert get_statuses_and_belief_count(tenant) == (["revoked"] * FACT_COUNT, 0)


@pytest.mark.parametrize("query_fragment", ["h.staged_1 = $page", "h.steps = $steps"])
def test_a_commit_is_retried_if_another_process_overwrites_its_pages(tenant, monkeypatch, query_fragment):
    monkeypatch.setattr(staging, "CHARACTERS_PER_PAGE", 500)
    original_write, attempts, head_hash = Graph.write, [], tenant.graph.read().head.hash

    def overwrite_pages_and_write(graph, query, *args, **kwargs):
        if query_fragment in query:
            attempts.append(query)
            if len(attempts) == 1:
                other_area = staging.StagingArea(graph)
                other_area.add_text("other")
                other_area.upload_pages(head_hash)
        return original_write(graph, query, *args, **kwargs)

    monkeypatch.setattr(Graph, "write", overwrite_pages_and_write)
    assert revoke_team(tenant).json()["count"] == FACT_COUNT
    assert len(attempts) == 2
    assert get_statuses_and_belief_count(tenant) == (["revoked"] * FACT_COUNT, 0)


def test_a_read_waits_for_chunks_that_it_cannot_rewind(tenant, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Graph, "apply_pending_chunks", lambda graph: None)
        tenant.team.send_report("other", {f"p{index}": index for index in range(FACT_COUNT)})
    apply_next_chunk(tenant.graph)
    monkeypatch.setattr(engine, "STALLED_COMMIT_SECONDS", 0.1)
    assert get_statuses_and_belief_count(tenant) == (["active"] * 2 * FACT_COUNT, 2 * FACT_COUNT)


def test_recall_indexes_a_commit_that_was_pending_during_an_earlier_recall(tenant, monkeypatch):
    tenant.add_agent("other").send_claim("t", "p", "walnut")
    tenant.team.send_claim("t", "p", "almond")
    interrupt_revocation(tenant, monkeypatch)
    while count_pending_chunks(tenant.graph) > 1:
        apply_next_chunk(tenant.graph)
    assert tenant.admin_client.get_json("/recall", q="walnut")["items"] == []
    apply_next_chunk(tenant.graph)
    assert len(tenant.admin_client.get_json("/recall", q="walnut")["items"]) == 1


def test_a_rebuild_keeps_a_commit_that_is_pending_at_the_swap(tenant, monkeypatch):
    original_compare = graph_rebuild.compare_with_shadow

    def compare_and_revoke(*args):
        difference = original_compare(*args)
        interrupt_revocation(tenant, monkeypatch)
        return difference

    with monkeypatch.context() as patch:
        patch.setattr(graph_rebuild, "compare_with_shadow", compare_and_revoke)
        graph_rebuild.rebuild_graph(tenant.caller)
    assert get_statuses_and_belief_count(tenant) == (["revoked"] * FACT_COUNT, 0)


def test_a_background_job_finishes_a_stalled_commit(tenant, monkeypatch):
    monkeypatch.setattr(staging, "CHARACTERS_PER_PAGE", 500)
    interrupt_revocation(tenant, monkeypatch)
    monkeypatch.setattr(engine, "STALLED_COMMIT_SECONDS", 0.1)
    tasks.run_for_tenants([tenant.tenant], lambda tenant_row: sweep_timeouts(tenant_row.build_caller()))
    assert get_statuses_and_belief_count(tenant) == (["revoked"] * FACT_COUNT, 0)


def test_background_jobs_skip_a_tenant_during_a_chunked_commit(tenant, rescue_tenant, monkeypatch):
    interrupt_revocation(tenant, monkeypatch)

    def sleep_and_apply_chunk(seconds):
        time.sleep(seconds)
        apply_next_chunk(tenant.graph)

    with monkeypatch.context() as patch:
        patch.setattr(engine, "time", SimpleNamespace(**vars(time) | {"sleep": sleep_and_apply_chunk}))
        next_runs = tasks.run_for_tenants(
            [tenant.tenant, rescue_tenant.tenant], lambda tenant_row: sweep_timeouts(tenant_row.build_caller())
        )
    assert next_runs == {tenant.tenant.graph: tasks.NO_DELAY, rescue_tenant.tenant.graph: None}
    assert count_pending_chunks(tenant.graph) > 0
    tenant.graph.apply_pending_chunks()


def test_reads_succeed_while_a_replica_is_unavailable(tenant, settings, monkeypatch):
    settings.FALKORDB_REPLICAS = 1
    monkeypatch.setattr(engine, "TIMEOUT_SECONDS", 3)
    assert parse_error(revoke_team(tenant)) == (503, "unavailable")
    assert get_statuses_and_belief_count(tenant) == (["active"] * FACT_COUNT, FACT_COUNT)
    tenant.graph.apply_pending_chunks()
    assert get_statuses_and_belief_count(tenant) == (["revoked"] * FACT_COUNT, 0)
    settings.FALKORDB_REPLICAS = None


def test_a_rebuild_does_not_swap_in_a_shadow_graph_deleted_between_chunks(tenant, monkeypatch):
    original_compare, original_write = graph_rebuild.compare_with_shadow, Graph.write

    def delete_shadow_and_write(graph, query, *args, **kwargs):
        if graph.name != tenant.graph.name and is_chunk_query(query):
            delete_abandoned_shadows(force_for=tenant.graph)
        return original_write(graph, query, *args, **kwargs)

    with monkeypatch.context() as patch:

        def compare_and_revoke(*args):
            difference = original_compare(*args)
            revoke_team(tenant)
            patch.setattr(Graph, "write", delete_shadow_and_write)
            return difference

        patch.setattr(graph_rebuild, "compare_with_shadow", compare_and_revoke)
        with pytest.raises(TooManyRequestsError, match="concurrent redaction"):
            graph_rebuild.rebuild_graph(tenant.caller)
    assert get_statuses_and_belief_count(tenant) == (["revoked"] * FACT_COUNT, 0)


@parametrize_edge_case_texts
def test_special_characters_survive_a_chunked_commit(tenant, text):
    subject = 'a "name" \\ with ünïcode'
    tenant.team.send_report(subject, {f"p{index}": text[:500] for index in range(FACT_COUNT)}, note=text[:500] or None)
    assert [belief["value"] for belief in tenant.admin_client.list_items("/beliefs", subject=subject)] == [
        text[:500]
    ] * FACT_COUNT
