"""Full-text search, which treats its input as plain words and never as query syntax."""

import random
from itertools import chain, product

import pytest

from bench.seed_data import send_in_batches
from memory.storage import search_index
from memory.storage.queries import fulltext
from memory.storage.reader import Reader
from tests.api.test_input_validation import parametrize_edge_case_texts
from tests.api.test_merges import merge_subjects
from tests.support.api_client import assert_ok


def search_values(client, search_text, **query):
    return [belief["value"] for belief in client.list_items("/search", q=search_text, **query)]


def test_search_returns_only_current_beliefs_unless_history_is_requested(open_tenant):
    agent = open_tenant.add_agent("a")
    seq = agent.send_report("account", {"plan": "free"})["seq"]
    agent.send_report("account", {"plan": "pro"})
    agent.send_claim("account", "plan", "gold", hedged=True)
    assert [search_values(agent, search_text) for search_text in ("plan", "free", "gold")] == [["pro"], [], []]
    assert search_values(agent, "free", at_seq=seq) == ["free"]
    assert [fact["status"] for fact in agent.list_items("/facts", q="plan")] == ["superseded", "active", "quarantined"]
    open_tenant.revoke_source("a")
    assert search_values(agent, "plan") == []


def test_a_note_matches_the_beliefs_of_its_report(open_tenant):
    agent = open_tenant.add_agent("a")
    agent.send_report("C-5", {"alive": 2, "floor": 1}, note="Under a slab.")
    agent.send_report("C-5", {"alive": 2, "floor": 3})
    agent.send_report("C-6", [], note="The slab has moved.")
    assert search_values(agent, "slab") == [2]
    assert [report["subject"] for report in agent.list_items("/notes", q="slab")] == ["C-5", "C-6"]


@pytest.mark.parametrize(
    ("text", "matching_query", "non_matching_query"),
    [
        ("payments-api is down", "payments-api", "payments-db"),
        ("write to a@b.c now", "a@b.c", "a@b.d"),
        ("errors at 50% of calls", "50%", "500"),
        ("मलबे में दो लोग जीवित हैं", "जीवित", "जीव"),
        ("北東の角に生存者が二名います", "生存者", "生者"),
        ("北東の角", "角", "南"),
        ("มีผู้รอดชีวิตสองคน", "รอดชีวิต", "ตาย"),
        ("Töölönkatu ДОМ İstanbul", "toolonkatu дом istanbul", "toolo"),
        ("the pools are not exhausted", "NOT the pool", "pool or lake"),
        ("ｖ２．３ 🔥", "v2.3 🔥", "💧"),
        ({"host": ["db-1"]}, "host db-1", "db-2"),
    ],
)
def test_any_script_or_punctuation_is_found(open_tenant, text, matching_query, non_matching_query):
    agent = open_tenant.add_agent("agent")
    agent.send_claim("subject", "predicate", text)
    assert search_values(agent, matching_query) == [text]
    assert search_values(agent, non_matching_query) == []


def test_query_syntax_is_treated_as_punctuation(open_tenant):
    agent = open_tenant.add_agent("a")
    agent.send_report("s", {"p": "red", "q": "blue"})
    assert [
        search_values(agent, search_text) for search_text in ("red|blue", "-red", '"red', "@words:(red", "r*", "*", "")
    ] == [
        [],
        *[["red"]] * 2,
        *[[]] * 4,
    ]


@parametrize_edge_case_texts
def test_text_with_special_characters_matches_itself(open_tenant, text):
    agent = open_tenant.add_agent("a")
    agent.send_claim("s", "p", text[:500])
    assert search_values(agent, text[:500]) == ([text[:500]] if any(map(str.isalpha, text)) else [])


def test_results_are_paginated(open_tenant):
    agent = open_tenant.add_agent("a")
    for filler in ("old match", "new"):
        agent.send_report("s", {f"p{index}": filler if index % 10 else f"match {index}" for index in range(60)})
    assert search_values(agent, "match", limit=2) == [f"match {index}" for index in range(0, 60, 10)]


@pytest.mark.parametrize("seed", range(2))
def test_a_word_that_exceeds_the_row_limit_gives_the_same_results(open_tenant, monkeypatch, seed):
    monkeypatch.setattr(search_index, "BUCKET_SIZE", 4)
    monkeypatch.setattr(fulltext, "BUCKET_SIZE", 4)
    agent = open_tenant.team = open_tenant.add_agent("a")
    rng = random.Random(seed)

    def send_random_reports(count, words):
        reports = [
            {
                "id": str(rng.random()),
                "subject": rng.choice(["-", *(f"s{index}" for index in range(12))][seed:]),
                "claims": [
                    {"predicate": predicate, "value": rng.choice(words)} for predicate in rng.sample("pqrstuvw", 2)
                ],
                "note": rng.choice([None, *words]),
            }
            for _ in range(count)
        ]
        agent.post_json("/reports/batch", reports=reports)

    send_random_reports(40, ["red", "blue"])
    merge_approvals = [merge_subjects(open_tenant, alias, "s0") for alias in ["-", "s1", "s2"][seed:]]
    send_random_reports(60, ["blue", "green"])
    assert_ok(open_tenant.admin_client.reverse_approval(merge_approvals[-1]))
    send_random_reports(20, ["red", "blue"])

    def run_queries():
        time_filters = [{}, {"at_seq": open_tenant.seq - 50}]
        orders = [{}, {"newest_first": True}]
        queries = [("/search", parameters) for parameters in time_filters] + list(product(["/facts", "/notes"], orders))
        return [
            agent.list_items(path, q=search_text, limit=7, **parameters)
            for path, parameters in queries
            for search_text in ("red", "green", "s0 blue")
        ]

    monkeypatch.setattr(fulltext, "MAX_ROWS", 1000)
    unbatched_results = run_queries()
    monkeypatch.setattr(fulltext, "MAX_ROWS", 9)
    assert run_queries() == unbatched_results
    assert all(unbatched_results[::3])
    red_beliefs = [belief for belief in agent.list_items("/beliefs") if belief["value"] == "red"]
    assert [belief for belief in unbatched_results[0] if belief["value"] == "red"] == red_beliefs


def test_internal_index_tags_are_not_searchable(open_tenant):
    agent = open_tenant.add_agent("a")
    agent.send_claim("s", "p", "v")
    assert search_values(agent, search_index.format_bucket_tag("belief", 0)) == []


@pytest.mark.parametrize("search_text", ["level", "level high", "0", "s3 level"])
def test_testing_only_the_leading_facts_gives_the_same_results(open_tenant, monkeypatch, search_text):
    agent, rng = open_tenant.add_agent("a"), random.Random(1)
    claims = ({"predicate": "level", "value": rng.choice(["high", "low", 1, 1.0])} for _ in range(240))
    send_in_batches(agent, ({"id": str(n), "subject": f"s{n % 40}", "claims": [c]} for n, c in enumerate(claims)))

    def run_queries():
        time_filters = [{}, {"at_seq": open_tenant.seq - 100}]
        return [agent.list_items("/search", q=search_text, limit=15, **parameters) for parameters in time_filters]

    expected = run_queries()
    monkeypatch.setattr(fulltext, "MAX_ROWS", 3)
    monkeypatch.setattr(fulltext, "MAX_SCANNED_SLOTS", 0)
    assert all(expected)
    assert run_queries() == expected


def test_a_search_reads_no_more_rows_for_a_longer_history(open_tenant, monkeypatch):
    monkeypatch.setattr(fulltext, "MAX_ROWS", 20)
    agent, original_read = open_tenant.add_agent("a"), Reader.read

    def count_search_rows(values):
        reports = (
            {"id": str(n), "subject": f"s{n % 20}", "claims": [{"predicate": "level", "value": n}]} for n in values
        )
        send_in_batches(agent, reports)
        rows = []

        def record_rows(*arguments, **options):
            rows.extend(chain.from_iterable(results := original_read(*arguments, **options)))
            return results

        with monkeypatch.context() as patch:
            patch.setattr(Reader, "read", record_rows)
            assert len(search_values(agent, "level")) == 20
        return len(rows)

    assert count_search_rows(range(40)) >= count_search_rows(range(40, 400))
