"""Query counts, incremental updates and metrics. Timings are in the benchmarks."""

import gc
import random
from contextlib import ExitStack

import httpx
import pytest
from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families

from bench.seed_data import generate_citation_graph, send_in_batches
from memory.domain.sources.revocation import revoke_source
from memory.domain.transaction import Transaction
from memory.services import board_ranking
from memory.services.board import Board
from memory.services.garbage_collection import defer_full_collections
from memory.services.timeout_sweep import sweep_timeouts
from memory.storage import commit, connection, snapshot
from memory.storage.engine import Graph
from memory.storage.reader import Reader
from tests.support.api_client import assert_ok
from tests.support.query_plans import list_scanned_labels


def test_the_plan_check_detects_scans(open_tenant):
    graph = Graph(open_tenant.tenant.graph)
    assert list_scanned_labels(graph, "MATCH (n:Fact) WHERE n.predicate = 'p' RETURN n") == ["Fact"]
    assert list_scanned_labels(graph, "MATCH (n) RETURN n") == [""]
    assert list_scanned_labels(graph, "MATCH (n:Fact {key: 'f'}) RETURN n") == []


@pytest.mark.parametrize("page", ["", "board/"])
def test_a_pages_query_count_is_independent_of_the_subject_count(rescue_tenant, page):
    agent, browser = rescue_tenant.add_agent("a"), rescue_tenant.create_browser("chief")

    def count_page_queries(subject_count):
        claims = [{"predicate": "missing", "value": 1}, {"predicate": "triage", "value": "A", "hedged": True}]
        send_in_batches(
            agent, ({"id": f"{subject_count}.{n}", "subject": f"s{n}", "claims": claims} for n in range(subject_count))
        )
        before = REGISTRY.get_sample_value("cordon_engine_seconds_count", {"kind": "read"})
        assert browser.get(f"/t/{rescue_tenant.tenant.slug}/{page}").status_code == 200
        return REGISTRY.get_sample_value("cordon_engine_seconds_count", {"kind": "read"}) - before

    count_page_queries(1)
    assert 0 < count_page_queries(5) == count_page_queries(150)


def test_the_incremental_board_ranking_equals_a_recomputed_one(rescue_tenant):
    rng, agent, facts = random.Random(3), rescue_tenant.add_agent("a"), []
    values = {"missing": [0, 1, 2, 7], "triage": "ABC", "live_victims": [0, 2], "status": ["search", "closed"]}
    for step in range(60):
        predicate = rng.choice(list(values))
        claim_arguments = f"s{rng.randrange(8)}", predicate, rng.choice(values[predicate])
        facts.append(rescue_tenant.admin_client.send_claim(*claim_arguments, note="Seen."))
        if step % 4 == 3:
            rescue_tenant.admin_client.retract_fact(rng.choice(facts))
        if step == 40:
            merge_id = agent.post_json("/merges", subject="s1", into="s2")["approval"]
            assert_ok(
                rescue_tenant.admin_client.decide_approval(
                    rescue_tenant.admin_client.get_json(f"/approvals/{merge_id}")
                )
            )
        if step == 50:
            assert_ok(rescue_tenant.admin_client.reverse_approval({"id": merge_id}))
        live_board, snapshot_reader = (
            Board(rescue_tenant.caller.create_reader()),
            Reader(rescue_tenant.tenant.graph, rescue_tenant.seq),
        )
        assert live_board.ranking is board_ranking.get_ranking(rescue_tenant.caller.create_reader())
        assert live_board.subjects == Board(snapshot_reader).subjects
        assert list(live_board.iterate_column_totals()) == list(Board(snapshot_reader).iterate_column_totals())


def test_a_sweep_returns_the_delay_until_the_next_deadline(make_tenant):
    toml = "[roles.team]\n[leases]\namber_seconds = 600\n[predicates.p]\n[approvals.promote]\nexpires_seconds = 60"
    harness = make_tenant(toml, live=True)
    agent, system_caller = harness.add_agent("a"), harness.tenant.build_caller()
    assert sweep_timeouts(system_caller) is None
    agent.acquire_lease("s")
    assert 500_000 < sweep_timeouts(system_caller) <= 600_000
    agent.send_claim("t", "p", "perhaps", hedged=True)
    assert 0 < sweep_timeouts(system_caller) <= 60_000


def test_metrics_require_their_token_and_count_decisions(open_tenant, settings):
    def scrape_metrics(token):
        return httpx.get(f"{open_tenant.url}/metrics", headers={"Authorization": f"Bearer {token}".strip()})

    def read_metrics():
        families = text_string_to_metric_families(scrape_metrics("scraper").text)
        return {
            (sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples
        }

    first, second = open_tenant.add_agent("a"), open_tenant.add_agent("b")
    assert scrape_metrics("").status_code == 401
    settings.METRICS_TOKEN = "scraper"
    assert scrape_metrics(open_tenant.admin_client.token).status_code == 401
    before = read_metrics()
    first.acquire_lease("s")
    second.post("/leases", json={"subject": "s"})
    second.send_claim("s", "p", 1, hedged=True)
    increases = {name: value - before.get(name, 0) for name, value in read_metrics().items()}
    assert [increases["cordon_decisions_total", outcome] for outcome in ("done", "held")] == [2, 1]
    assert increases["cordon_claims_total", "hedged"] == 1
    assert increases["cordon_batch_size_sum",] == 3
    assert increases["cordon_round_trip_seconds_sum", "write"] > increases["cordon_engine_seconds_sum", "write"] > 0


def record_queries(monkeypatch):
    """Return a list that collects the text and the rows of each later query."""
    original_execute, queries = connection.execute_query, []

    def execute_and_record(command_name, graph, query, *arguments):
        reply = original_execute(command_name, graph, query, *arguments)
        queries.append((query, reply[1] if len(reply) == 3 else []))
        return reply

    monkeypatch.setattr(connection, "execute_query", execute_and_record)
    return queries


def test_a_revocation_reads_and_writes_facts_in_pages(open_tenant, monkeypatch):
    agent, fact_count = open_tenant.add_agent("a"), 30
    open_tenant.set_trust("feed")
    send_in_batches(agent, generate_citation_graph("a", "feed", fact_count // 2, 2))
    monkeypatch.setattr(snapshot, "ROWS_PER_PAGE", 4)
    monkeypatch.setattr(commit, "FACT_UPDATES_PER_CHUNK", 5)
    queries = record_queries(monkeypatch)
    assert open_tenant.admin_client.post_json("/sources/feed/revoke", reason="A test.")["count"] == fact_count + 1
    assert max(str(rows).count('"predicate"') for _, rows in queries) == 4
    assert max(query.count('"revoked"') for query, _ in queries) == 5


def test_a_previews_query_count_is_independent_of_the_quarantined_fact_count(open_tenant, monkeypatch):
    def count_preview_queries(name, fact_count):
        claims = [{"predicate": f"p{index}", "value": 1, "hedged": True} for index in range(fact_count)]
        open_tenant.add_agent(name).send_report(name, claims)
        reader = open_tenant.caller.create_reader()
        transaction = Transaction(reader, open_tenant.caller.actor, reader.now)
        with monkeypatch.context() as patch:
            queries = record_queries(patch)
            revoke_source(transaction, name, "A test.", None)
        return len(queries)

    count_preview_queries("a", 1)
    assert 0 < count_preview_queries("b", 2) == count_preview_queries("c", 20)


def test_overlapping_blocks_defer_full_collections_until_the_last_ends():
    original_thresholds = gc.get_threshold()
    with ExitStack() as later_block:
        with defer_full_collections():
            later_block.enter_context(defer_full_collections())
        assert gc.get_threshold()[2] > original_thresholds[2]
    assert gc.get_threshold() == original_thresholds
