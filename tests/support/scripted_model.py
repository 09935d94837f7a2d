"""Fake language models with scripted replies: one in process, and one behind an OpenAI-compatible HTTP server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


class ScriptedModel:
    """A fake model. `reply` is text, a structured output, a (tool, arguments) call, or an exception to raise.

    It may also be a function from the prompt to one of those, or a list that is consumed in order and whose last item
    repeats.
    """

    def __init__(self, reply, name="scripted"):
        self.reply, self.name, self.calls, self.tools = reply, name, [], set()

    def build_model(self):
        return FunctionModel(self._build_response, model_name=self.name)

    def _build_response(self, messages, info):
        self.calls.append(messages[-1].parts[-1].content)
        self.tools |= {tool.name for tool in info.function_tools}
        reply = self.reply
        if isinstance(reply, list):
            reply = reply[min(len(self.calls), len(reply)) - 1]
        if callable(reply):
            reply = reply(messages[0].parts[-1].content)
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, str):
            return ModelResponse([TextPart(reply)])
        return ModelResponse(
            [ToolCallPart(*(reply if isinstance(reply, tuple) else (info.output_tools[0].name, reply)))]
        )


def build_extraction(*claims):
    """Build an extraction result from `claims`, each a (quote, predicate, value) tuple."""
    return {
        "claims": [
            {"quote": quote, "predicate": predicate, "value": value, "hedged": False}
            for quote, predicate, value in claims
        ]
    }


class ChatServer(ThreadingHTTPServer):
    """A chat completions server. `replies` are consumed in order: each is an HTTP error status or a message."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.replies, self.requests = f"http://127.0.0.1:{self.server_port}/v1", [], []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"path": self.path, "key": self.headers["Authorization"]})
        reply = self.server.replies.pop(0)
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant"} | ({} if type(reply) is int else reply),
        }
        completion = {"id": "1", "object": "chat.completion", "created": 1, "model": request["model"]}
        self.send_response(reply if type(reply) is int else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(completion | {"choices": [choice]}).encode())

    def log_message(self, *args):
        pass


@contextmanager
def run_chat_server():
    with ChatServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
