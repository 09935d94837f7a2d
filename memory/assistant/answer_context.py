"""The state and formatting that the rule-based answers to one question share."""

from collections.abc import Iterable, Iterator
from typing import Any

from memory.assistant import word_matching
from memory.assistant.question_parsing import ParsedQuestion
from memory.assistant.tool_client import ToolClient
from memory.domain.policy import WILDCARD, Policy
from memory.services.formatting import format_claim, format_status, format_value

MAX_VALUE_LENGTH = 120

type ResultItem = dict[str, Any]


class AnswerContext:
    """`unused_words` are the question's words that no part of the answer has taken into account so far."""

    def __init__(self, tool_client: ToolClient, question: ParsedQuestion, policy: Policy) -> None:
        self.tool_client, self.call_tool = tool_client, tool_client.call_tool
        self.question, self.subject, self.policy = question, question.subject, policy
        self.time_filter = {"known_at": question.as_of.isoformat()} if question.as_of else {}
        self.subject_suffix = f" on {self.subject}" if self.subject else ""
        self.unused_words = [word for word in question.words if word.casefold() not in word_matching.STOP_WORDS]

    def mark_words_used(self, words: Iterable[str]) -> None:
        used_words = {word.casefold() for word in words}
        self.unused_words = [word for word in self.unused_words if word.casefold() not in used_words]

    def match_predicates(self, facts: Iterable[ResultItem] = ()) -> word_matching.PredicateMatch:
        """Match the question to the predicates of the policy and of `facts`."""
        predicates = [*(name for name in self.policy.predicates if name != WILDCARD), *(f["predicate"] for f in facts)]
        return word_matching.match_predicates(self.question.words, predicates, self.policy)

    def has_predicate(self, fact: ResultItem, predicate: str) -> bool:
        """Return whether `fact` has `predicate`, which may be a wildcard pattern."""
        return predicate in (fact["predicate"], self.policy.find_wildcard_pattern(fact["predicate"]))

    def narrow_by_value(self, facts: list[ResultItem]) -> list[ResultItem]:
        """Return the `facts` whose values best match the unused words, or all of them if none matches."""
        matching_facts, words = word_matching.match_values(self.unused_words, facts)
        self.mark_words_used(words)
        return matching_facts or facts

    def iter_explanation(self, fact_id: str) -> Iterator[str]:
        first_line, *remaining_lines = self.call_tool("why", fact=fact_id)["account"].splitlines()
        yield from (f"{first_line} [{fact_id}]", *remaining_lines)

    def format_belief(self, belief: ResultItem, implied_subject: str | None = None) -> str:
        claim = self.format_claim(belief, implied_subject)
        return f"{claim}, from {belief['source']}.{' It is stale.' * belief['stale']} [{belief['fact']}]"

    def format_fact(self, fact: ResultItem, implied_subject: str | None = None) -> str:
        status = format_status(fact["status"], fact["stale"]).capitalize()
        return f"{status}, from {fact['source']}: {self.format_claim(fact, implied_subject)}. [{fact['id']}]"

    def format_claim(self, fact: ResultItem, implied_subject: str | None = None) -> str:
        """Format `fact`, and name its subject unless that is `implied_subject`."""
        subject = None if fact["subject"] == implied_subject else fact["subject"]
        return format_claim(self.policy, fact["predicate"], format_short_value(fact["value"]), subject)


def format_short_value(value: object) -> str:
    return " ".join(format_value(value, MAX_VALUE_LENGTH).split())
