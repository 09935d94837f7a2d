"""Reading a graph in pages and replaying a log: their results under concurrent writes, and their costs."""

from itertools import count

import pytest
from prometheus_client import REGISTRY

from bench.seed_data import send_in_batches
from memory.domain.errors import DomainError
from memory.read_budget import use_meter
from memory.services import graph_rebuild
from memory.storage import graph_digest, graph_pages, log_replay, shadow_graph
from memory.storage.engine import Graph
from memory.storage.hash_chain import iter_stored_events


@pytest.fixture
def tenant(open_tenant):
    open_tenant.agent, open_tenant.graph = open_tenant.add_agent("a"), Graph(open_tenant.tenant.graph)
    reports = (
        {"id": str(n), "subject": f"s{n % 7}", "claims": [{"predicate": "p", "value": n, "hedged": n % 5 == 0}]}
        for n in range(30)
    )
    send_in_batches(open_tenant.agent, reports)
    return open_tenant


@pytest.fixture
def write_before_each_page(tenant, monkeypatch):
    """Yield the digests by seq of `tenant`, which is written to before each read of a page of its graph."""
    original_read_page, values, digests = graph_pages._read_page, count(), {}

    def write_and_read_page(graph, *arguments):
        if graph.name == tenant.graph.name:
            tenant.agent.send_claim("s1", "p", next(values))
            with monkeypatch.context() as patch:
                patch.setattr(graph_pages, "_read_page", original_read_page)
                digests.update([graph_digest.compute_digest(graph)])
        return original_read_page(graph, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(graph_digest, "MAX_DIRECT_ATTEMPTS", 1)
        patch.setattr(graph_pages, "FIRST_PAGE_NODES", 50)
        patch.setattr(graph_pages, "_read_page", write_and_read_page)
        yield digests


def test_the_digest_is_independent_of_the_page_size(tenant, monkeypatch):
    expected = graph_digest.compute_digest(tenant.graph)
    monkeypatch.setattr(graph_pages, "MAX_PAGE_NODES", 7)
    assert graph_digest.compute_digest(tenant.graph) == expected


def test_pages_shrink_to_their_maximum_length(tenant, monkeypatch):
    monkeypatch.setattr(graph_pages, "FIRST_PAGE_NODES", 10)
    monkeypatch.setattr(graph_pages, "MAX_PAGE_LENGTH", 5000)
    assert max(sum(map(len, page.lines)) for page in graph_pages.iter_pages(tenant.graph)) < 3 * 5000


def test_a_page_has_the_edges_of_a_type_that_is_newer_than_the_previous_page(tenant):
    [page] = graph_pages.iter_pages(tenant.graph)
    tenant.admin_client.retract_fact(tenant.agent.list_items("/facts", status="active")[0])
    assert any(line.startswith("RETRACTED ") for line in graph_pages.read_matching_page(tenant.graph, page).lines)


def test_the_digest_of_a_graph_that_is_being_written_is_that_of_one_seq(tenant, write_before_each_page):
    seq, digest = graph_digest.compute_digest(tenant.graph)
    assert digest == write_before_each_page[seq]


def test_the_digest_of_a_large_graph_that_is_being_written_is_refused(tenant, write_before_each_page, monkeypatch):
    monkeypatch.setattr(graph_digest, "MAX_REPLAYED_NODES", 50)
    with pytest.raises(DomainError, match="Use `verify` instead"):
        graph_digest.compute_digest(tenant.graph)


def test_every_page_of_a_digest_is_metered(tenant, monkeypatch):
    monkeypatch.setattr(graph_pages, "MAX_PAGE_NODES", 20)
    costs, page_count = [], len(list(graph_pages.iter_pages(tenant.graph)))
    with use_meter(costs.append):
        graph_digest.compute_digest(tenant.graph)
    assert len(costs) == page_count > 3


def test_a_replay_does_not_hide_an_edit_of_a_graph_that_is_being_written(tenant, write_before_each_page):
    tenant.graph.write("MATCH (f:Fact {n: 2}) SET f.standing = 'revoked'")
    with pytest.raises(DomainError, match="differs from its log"):
        graph_digest.compute_digest(tenant.graph)
    tenant.graph.write("MATCH (f:Fact {n: 2}) SET f.standing = 'eligible'")


def test_a_replay_looks_up_no_record_while_its_cache_has_them_all(tenant, monkeypatch):
    monkeypatch.setattr(shadow_graph, "EVENT_BATCH_SIZE", 4)
    events = list(iter_stored_events(tenant.graph, 1, tenant.seq))
    with shadow_graph.create_shadow_graph(tenant.graph) as shadow:
        read_count = REGISTRY.get_sample_value("cordon_engine_seconds_count", {"kind": "read"})
        shadow.replay(events)
        assert REGISTRY.get_sample_value("cordon_engine_seconds_count", {"kind": "read"}) == read_count


def test_a_replay_that_evicts_records_builds_the_same_graph(tenant, monkeypatch):
    monkeypatch.setattr(shadow_graph, "EVENT_BATCH_SIZE", 4)
    monkeypatch.setattr(log_replay, "MAX_CACHED_RECORDS", 5)
    assert graph_rebuild.verify_graph(tenant.caller).difference is None
