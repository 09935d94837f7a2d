"""Recall by meaning, with an OpenAI-compatible server on loopback and with a real local model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from memory.services.recall import background, embedding_model
from memory.services.recall.embedding_model import EmbeddingError
from memory.storage.engine import Graph
from memory.storage.recall import vector_index
from memory.storage.recall.vector_index import VectorIndex
from tests.recall.helpers import recall_texts, remember
from tests.support.embedding_extra import install_embedding_extra
from tests.support.instance import CordonInstance, wait_until

TOPICS = [("car", "vehicle"), ("dog", "pet"), ("rain", "weather")]


class EmbeddingHandler(BaseHTTPRequestHandler):
    """Answers with one dimension for each of TOPICS, and refuses a text with "poison"."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.texts += texts
        vectors = [[0.1, *(float(any(word in text for word in topic)) for topic in TOPICS)] for text in texts]
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        body = json.dumps({"data": data, "model": "m", "usage": {"prompt_tokens": 1, "total_tokens": 1}}).encode()
        self.send_response(400 if "poison" in " ".join(texts) else self.server.status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def model_server(settings, monkeypatch):
    monkeypatch.setattr(embedding_model, "RETRY_SECONDS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), EmbeddingHandler) as server:
        server.texts, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        settings.EMBEDDING_MODEL, settings.EMBEDDING_BASE_URL = "m", f"http://127.0.0.1:{server.server_port}/v1"
        yield server
        server.shutdown()


def run_worker(tenant):
    while background.index_words(tenant.caller) | background.index_vectors(tenant.caller):
        pass


def read_vector_state(tenant):
    return VectorIndex(Graph(tenant.tenant.graph)).read_state()


def test_a_paraphrase_finds_only_the_current_memory(model_server, open_tenant, agent):
    remember(agent, "The car is blue.", subject="s", key="k")
    remember(agent, "The dog is asleep.")
    run_worker(open_tenant)
    response = agent.get_json("/recall", q="Which vehicle?")
    assert [item["text"] for item in response["items"]] == ["The car is blue."]
    assert (response["by_meaning"], response["warnings"]) == (True, [])
    assert recall_texts(agent, "Which vehicle?", subject="s") == ["The car is blue."]
    remember(agent, "It will rain.", subject="s", key="k")
    assert recall_texts(agent, "Which vehicle?") == []
    run_worker(open_tenant)
    assert recall_texts(agent, "weather") == ["It will rain."]
    assert read_vector_state(open_tenant).vector_count == 2


def test_recall_works_by_words_while_the_model_is_down(model_server, open_tenant, agent):
    remember(agent, "The dog is asleep.")
    run_worker(open_tenant)
    model_server.status = 403
    remember(agent, "The car is blue.")
    response = agent.get_json("/recall", q="car")
    assert [item["text"] for item in response["items"]] == ["The car is blue."]
    assert not response["by_meaning"]
    assert "its server answered 403" in response["warnings"][0]
    with pytest.raises(EmbeddingError):
        run_worker(open_tenant)
    model_server.status = 200
    run_worker(open_tenant)
    assert recall_texts(agent, "vehicle") == ["The car is blue."]


def test_a_refused_text_does_not_block_the_others(model_server, open_tenant, agent):
    remember(agent, "Rat poison.")
    remember(agent, "The car is blue.")
    run_worker(open_tenant)
    assert recall_texts(agent, "vehicle") == ["The car is blue."]


def test_another_model_embeds_everything_again(model_server, open_tenant, agent, settings):
    remember(agent, "The car is blue.")
    run_worker(open_tenant)
    settings.EMBEDDING_MODEL = "other"
    assert not agent.get_json("/recall", q="vehicle")["by_meaning"]
    run_worker(open_tenant)
    assert agent.get_json("/recall", q="vehicle")["by_meaning"]
    assert model_server.texts.count("The car is blue.") == 2


def test_a_redaction_deletes_the_vectors(model_server, open_tenant, agent):
    remember(agent, "The car is blue.")
    remember(agent, "The dog is asleep.")
    run_worker(open_tenant)
    open_tenant.admin_client.post_json("/redactions", text="car", reason="Private.")
    assert read_vector_state(open_tenant) is None
    run_worker(open_tenant)
    assert recall_texts(agent, "pet") == ["The dog is asleep."]


def test_replaced_vectors_do_not_hide_live_ones(model_server, open_tenant, agent, monkeypatch):
    monkeypatch.setattr("memory.services.recall.retrieval.NEAREST_COUNT", 4)
    remember(agent, "The car and the dog.")
    remember(agent, "Just rain.")
    for text in [*(f"car {index}" for index in range(8)), "More rain."]:
        remember(agent, text, key="k")
        run_worker(open_tenant)
    assert recall_texts(agent, "vehicle")[0] == "The car and the dog."
    monkeypatch.setattr(vector_index, "MAX_TOMBSTONES_SKIPPED", 2)
    run_worker(open_tenant)
    assert read_vector_state(open_tenant).tombstone_count == 0


@pytest.mark.long
def test_the_worker_embeds_with_a_real_local_model(tmp_path):
    answers = {
        "Which animal lives with her?": "She adopted a kitten last spring.",
        "What can't he eat?": "Peanuts give him a severe allergic reaction.",
        "How do we undo a bad release?": "Roll back the deployment with the previous image tag.",
    }
    with CordonInstance(tmp_path, "--no-demo", **install_embedding_extra()) as instance:
        client = instance.add_agent(instance.create_tenant("t", "open"), "a")
        for text in answers.values():
            remember(client, text)
        wait_until(lambda: not client.get_json("/recall", q="test")["warnings"], 400)
        assert {question: recall_texts(client, question)[0] for question in answers} == answers
