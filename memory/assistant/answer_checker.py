"""Find out whether a stored answer is out of date, by repeating the reads that produced it.

A rule-based answer is built again and compared. Any other answer has its recorded tool calls repeated. Neither check
depends on the kind of question, so both cover every quoted value, claim of absence and truncated list.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from memory.assistant import question_answering
from memory.assistant.result_digests import compute_result_digest
from memory.assistant.rule_based_answers import build_rule_based_answer
from memory.assistant.tool_client import CachingToolClient
from memory.domain.errors import InvalidInputError, NotFoundError
from memory.domain.llm_jobs.records import ChatTurn, Citation, ToolCall
from memory.services.caller import Caller
from memory.services.citations import CitationChangeDetector

# Another report of the same value changes only this link.
_FACT_LINK = re.compile(r" \[f[0-9a-f]{24}\]")
_TOOL_TOPICS = {
    "why": "the history of a fact",
    "dossier": "the records",
    "search": "the results of a search",
    "recall": "the results of a search",
    "overdue": "who is overdue",
    "count": "the length of a list",
    "blast_radius": "the effect of a revocation",
}


class AnswerChecker:
    """Checks the answered `turns`. It runs each distinct tool call once, so use an instance for one request only."""

    def __init__(self, caller: Caller, turns: Sequence[ChatTurn]) -> None:
        self._tool_client = CachingToolClient(question_answering.build_assistant_caller(caller))
        # Turn records are not versioned, so `turns` may cite facts that are newer than the reader that loaded them.
        self._reader = caller.create_reader()
        self._detector = CitationChangeDetector(self._reader, [citation for turn in turns for citation in turn.cites])
        self._texts = self._reader.load_texts(ref for turn in turns for ref in turn.text_refs)

    def list_changes(self, turn: ChatTurn) -> list[str]:
        """Return sentences that say how the answer of `turn` is out of date, or an empty list if it is not."""
        if turn.answer is None:
            return []
        answer = question_answering.remove_correction(self._texts[turn.answer])
        if turn.rule_inputs and turn.question is not None:
            question = self._texts[turn.seq, turn.question]
            new_answer = build_rule_based_answer(self._tool_client, question, turn.rule_inputs.subject, turn.at)
            return self._compare_answers(turn, answer, new_answer)
        if citation_changes := self._describe_citation_changes(turn.cites):
            return citation_changes
        calls = [(call, self._texts[turn.answer[0], call.arguments]) for call in turn.tool_calls]
        topics = dict.fromkeys(
            _describe_call(call, arguments) for call, arguments in calls if self._has_changed(call, arguments, answer)
        )
        return [f"Something that it read has changed: {'; '.join(topics)}."] if topics else []

    def _compare_answers(self, turn: ChatTurn, old_answer: str, new_answer: str) -> list[str]:
        added_lines, removed_lines = _subtract_lines(new_answer, old_answer), _subtract_lines(old_answer, new_answer)
        if not (added_lines or removed_lines):
            return []
        linked_citations = [citation for citation in turn.cites if f"[{citation.id}]" in old_answer]
        changes = self._describe_citation_changes(linked_citations)
        changes += [f"It would now say: {line}" for line in added_lines]
        return changes or [f"It would no longer say: {line}" for line in removed_lines]

    def _describe_citation_changes(self, citations: Sequence[Citation]) -> list[str]:
        return list(filter(None, map(self._detector.describe_change, citations)))

    def _has_changed(self, call: ToolCall, arguments: dict[str, Any], answer: str) -> bool:
        try:
            result = self._tool_client.call_tool(call.tool, **arguments)
        except NotFoundError:
            result = None
        except InvalidInputError:
            # A redaction has altered `arguments`.
            return True
        return compute_result_digest(result, answer) != call.digest


def _subtract_lines(text: str, other_text: str) -> list[str]:
    """Return the lines of `text` that `other_text` lacks, ignoring their order and their links to facts."""
    unmatched_counts, lines = Counter(_FACT_LINK.sub("", other_text).splitlines()), []
    for line in text.splitlines():
        unmatched_counts[key := _FACT_LINK.sub("", line)] -= 1
        if unmatched_counts[key] < 0:
            lines.append(line)
    return lines


def _describe_call(call: ToolCall, arguments: dict[str, Any]) -> str:
    topic = _TOOL_TOPICS.get(call.tool, f"the {call.tool.replace('_', ' ')}")
    return f"{topic} of {subject}" if (subject := arguments.get("subject")) else topic
