"""The word index follows the tenant's graph, and never decides what is true."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.conf import settings

from bench.locomo import build_memory_report
from bench.seed_data import send_in_batches
from memory import locks
from memory.services import graph_rebuild
from memory.services.recall import background, retrieval, word_indexing
from memory.storage.engine import Graph
from memory.storage.recall.derived_graph import IndexChangedError
from memory.storage.recall.entries import Entry
from memory.storage.recall.word_index import WordIndex
from tests.recall.helpers import recall_texts, remember


def get_index(tenant):
    return WordIndex(Graph(tenant.tenant.graph))


def test_a_lagging_index_returns_nothing_superseded_and_says_that_it_lags(open_tenant, agent, monkeypatch):
    monkeypatch.setattr(retrieval, "INDEXING_TIMEOUT_SECONDS", 0)
    retracted = remember(agent, "The door code is 1111.")
    remember(agent, "The door is red.", key="colour")
    assert len(recall_texts(agent, "door")) == 2
    agent.retract_fact(retracted)
    remember(agent, "The door is blue.", key="colour")
    with locks.hold_lock(f"word-index:{open_tenant.tenant.graph}", 10):
        response = agent.get_json("/recall", q="door")
    assert [item["text"] for item in response["items"]] == ["The door is blue."]
    assert "later facts may be missing" in response["warnings"][0]


def test_the_worker_resumes_inside_a_large_event(open_tenant, agent, monkeypatch):
    monkeypatch.setattr(word_indexing, "ENTRIES_PER_BATCH", 4)
    agent.send_report("s", {f"p{index}": "value" for index in range(30)}, note="A note.")
    run_count = 1
    while not word_indexing.update_word_index(open_tenant.caller, 0):
        run_count += 1
    assert run_count > 5
    state, counts = get_index(open_tenant).read_counts(["valu"])
    assert (state.entry_count, counts) == (31, {"valu": 30})


def test_a_superseded_history_adds_no_entries(open_tenant, agent):
    for version in range(5):
        agent.send_report("s", {"version": f"v{version}"}, note=f"Release {version}.")
        recall_texts(agent, "release")
    state, counts = get_index(open_tenant).read_counts(["releas", "v0"])
    assert (state.entry_count, counts) == (2, {"releas": 1, "v0": 0})


def test_the_worker_indexes_a_large_tenant_and_leaves_a_small_one_to_its_first_recall(open_tenant, agent, monkeypatch):
    monkeypatch.setattr(background, "MIN_PREINDEXED_FACTS", 10)
    remember(agent, "One.")
    background.index_words(open_tenant.caller)
    assert get_index(open_tenant).read_state() is None
    send_in_batches(agent, (build_memory_report(str(index), "s", f"n{index}") for index in range(9)))
    while background.index_words(open_tenant.caller):
        pass
    assert get_index(open_tenant).read_state().entry_count == 10


def test_concurrent_callers_each_recall_their_own_write(agent):
    def remember_and_recall(index):
        remember(agent, f"word{index}")
        return recall_texts(agent, f"word{index}")

    with ThreadPoolExecutor(6) as executor:
        assert list(executor.map(remember_and_recall, range(24))) == [[f"word{index}"] for index in range(24)]


def test_the_index_is_outside_the_digest_and_returns_after_a_rebuild(open_tenant, agent):
    remember(agent, "The boiler is new.")
    digest = open_tenant.admin_client.get_json("/digest")
    assert recall_texts(agent, "boiler") == ["The boiler is new."]
    assert open_tenant.admin_client.get_json("/digest") == digest
    graph_rebuild.rebuild_graph(open_tenant.caller)
    assert recall_texts(agent, "boiler") == ["The boiler is new."]


def test_a_redaction_removes_the_words_from_the_files_and_fences_a_stalled_indexer(open_tenant, agent):
    memory = remember(agent, "The informant is xq7zzk9.")
    assert recall_texts(agent, "xq7zzk9")
    old_state = get_index(open_tenant).read_state()
    open_tenant.admin_client.post_json("/redactions", text="xq7zzk9", reason="Private.")
    assert get_index(open_tenant).read_state() is None
    assert recall_texts(agent, "xq7zzk9") == recall_texts(agent, "xq7zzk9", at_seq=memory["seq"]) == []
    assert recall_texts(agent, "informant")[0].startswith("The informant is [redacted")
    with pytest.raises(IndexChangedError):
        get_index(open_tenant).write_entries(old_state, [Entry("b1", terms="xq7zzk9")], old_state.seq, -1)
    paths = [path for path in (settings.DATA_DIR / "graph").rglob("*") if path.is_file()]
    assert paths
    assert not any(b"xq7zzk9" in path.read_bytes() for path in paths)


def test_deleting_a_graph_deletes_its_index(open_tenant, agent):
    graph = Graph(f"{open_tenant.tenant.graph}-copy")
    WordIndex(graph).create(1, 1)
    graph.delete()
    assert not Graph(graph.derived_names.words).exists()
