"""Build the result of an agent's turn, and validate model-generated text."""

from memory.assistant import grounding, llm
from memory.assistant.result_digests import compute_result_digest
from memory.assistant.tool_client import ToolClient
from memory.domain.llm_jobs.records import Authorship
from memory.domain.llm_jobs.rules import TurnResult
from memory.domain.values import Value
from memory.services.overview import get_tenant_state

MAX_ANSWER_LENGTH = 6000


def build_turn_result(text: str, author: Authorship, tool_client: ToolClient) -> TurnResult:
    """Return the answer `text` with its citations and with every read that `tool_client` has made."""
    tool_calls = {}
    for tool, arguments, result in tool_client.reads:
        value, digest = Value.from_data(arguments), compute_result_digest(result, text)
        tool_calls[tool, value.key, digest] = tool, value, digest
    citations = grounding.extract_citations(text, tool_client.results)
    return TurnResult(text, author, tuple(citations), tuple(tool_calls.values()))


def validate_answer(text: str, tool_client: ToolClient, results: grounding.ToolResults | None = None) -> None:
    """Raise `NoAnswerError` if `text` is empty, too long or unsupported by `results` (default: all tool results)."""
    if not 0 < len(text.strip()) <= MAX_ANSWER_LENGTH:
        raise llm.NoAnswerError("the model's answer was empty or too long")
    time_zone = get_tenant_state(tool_client.caller).policy.time_zone
    if unsupported_kind := grounding.find_unsupported_kind(
        text, tool_client.results if results is None else results, time_zone
    ):
        raise llm.NoAnswerError(f"the model's answer held {unsupported_kind} that the memory had not given it")
