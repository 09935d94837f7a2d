"""The HTTP requests that are sent to a model provider."""

import pytest

from memory.assistant import llm
from memory.assistant.providers import MAX_OUTPUT_TOKENS
from tests.support.scripted_model import run_chat_server


@pytest.fixture
def model_server():
    with run_chat_server() as server:
        yield server


def test_an_openai_request_disables_storage_and_is_not_retried_on_500(model_server, settings, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model_server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    settings.MODEL = "openai:a-model"
    model_server.replies += [500] * 3
    with pytest.raises(llm.NoAnswerError, match="500"):
        llm.run_model("Answer.", "A private text.", str)
    assert [request["store"] for request in model_server.requests] == [False]


def test_a_local_server_receives_the_output_limit_as_max_tokens(model_server, settings):
    settings.MODEL, settings.MODEL_BASE_URL = "small:1b", model_server.url
    model_server.replies += [429, {"content": "Done."}]
    assert llm.run_model("Answer.", "A text.", str)[0] == "Done."
    assert [request["max_tokens"] for request in model_server.requests] == [MAX_OUTPUT_TOKENS] * 2
