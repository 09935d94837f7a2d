"""The rule-based assistant: route a question by its words, and fill text templates from tool results.

An answer depends only on the arguments of `build_rule_based_answer` and on the memory, because it is built again to
find out whether it is out of date.
"""

import re
from collections.abc import Callable, Iterator

from memory.assistant import belief_answers, recall_answers, topic_answers, word_matching
from memory.assistant.answer_context import AnswerContext, ResultItem
from memory.assistant.question_parsing import parse_question
from memory.assistant.tool_client import ToolClient
from memory.domain.errors import InvalidInputError, NotFoundError
from memory.services.overview import get_tenant_state
from memory.services.schemas import to_datetime

HELP_TEXT = (
    "I did not understand that. I can say what needs you, why a report was refused, what is believed of a subject "
    "now or at a time, why it is believed, what is disputed or stale, and what earlier runs have taught."
)

type Handler = Callable[[AnswerContext], Iterator[str]]

# Each pattern matches a whole word. The first topic with a match answers the question.
_TOPICS: dict[str, Handler] = {
    r"past-decisions": topic_answers.refer_to_decision_history,
    r"refus\w*|reject\w*|quarantin\w*|held|held-back|unbelieved|fenced|ignored": (
        topic_answers.describe_unbelieved_reports
    ),
    r"disput\w*|contradict\w*|conflict\w*|disagree\w*|rumou?rs?": topic_answers.describe_disputes,
    r"stale": topic_answers.describe_stale_conclusions,
    r"lessons?|learn\w*": topic_answers.describe_lessons,
    r"silent|overdue": topic_answers.describe_overdue_leases,
    r"inbox|attention|urgent|pending|alerts?|approv\w*|decide|decisions?": topic_answers.describe_inbox,
}
# Phrases that mean a topic's keyword.
_PHRASES = {
    r"(?:did|have|has) (?!to )\w+ (?:approved?|decided?)": "past-decisions",
    r"(?:who|was|were|been) (?:approved|decided|executed)": "past-decisions",
    r"action(?= (?:succeed|fail|work|r[au]n))": "past-decisions",
    r"held back|(?:not|\w+n['’]t)(?=(?: \S+){0,8} believed?\b)": "held-back",
    r"needs? me|waiting (?:for|on) (?:me|approval)|is waiting\W*$": "inbox",
    r"(?:should|must) i(?: do)?|(?:have|need) to do": "inbox",
}
_PRESENT_ONLY_HANDLERS = (
    topic_answers.describe_inbox,
    topic_answers.describe_lessons,
    topic_answers.describe_overdue_leases,
)
_NAME_LIKE_WORD = re.compile(r"[^\W\d].*[\d-].*")


def build_rule_based_answer(tool_client: ToolClient, text: str, subject: str | None, asked_at: int) -> str:
    """Answer the question `text`, which is about `subject` unless it names another."""
    policy = get_tenant_state(tool_client.caller).policy
    for pattern, keyword in _PHRASES.items():
        text = re.sub(rf"\b(?:{pattern})(?!\w)", keyword, text, flags=re.IGNORECASE)
    try:
        question = parse_question(tool_client, text, subject, to_datetime(asked_at).astimezone(policy.time_zone))
        context = AnswerContext(tool_client, question, policy)
        lines = list(_route_question(context, text))
    except (NotFoundError, InvalidInputError) as error:
        return error.detail
    if lines:
        return "\n".join([*_iter_caveats(context), *lines])
    return (
        "\n".join(f"I know no subject or source called {name}." for name in _list_unknown_names(context)) or HELP_TEXT
    )


def _route_question(context: AnswerContext, text: str) -> Iterator[str]:
    question, beliefs = context.question, []
    if question.fact_id:
        yield from context.iter_explanation(question.fact_id)
        return
    if context.subject:
        filters = {"subject": context.subject, "limit": belief_answers.MAX_LOADED_BELIEFS, **context.time_filter}
        beliefs = context.call_tool("beliefs", **filters)["items"]
    if handler := _match_topic(context, beliefs):
        lines = list(handler(context))
    elif question.sources and not (
        context.match_predicates(beliefs).predicates or belief_answers.is_about_lease(context)
    ):
        lines = list(topic_answers.describe_source(context))
    elif context.subject:
        lines = list(belief_answers.describe_subject(context, beliefs))
    elif context.match_predicates().predicates:
        lines = list(belief_answers.describe_predicates(context))
    else:
        lines = (
            [] if recall_answers.is_best_match_prose(context, text) else list(belief_answers.search_beliefs(context))
        )
    if context.unused_words and (lines or not handler):
        lines = [*recall_answers.list_recalled_lines(context, text, lines), *lines]
    # A predicate can also be called "alert", and then the question has both meanings.
    content_words = {word.casefold() for word in question.words} - word_matching.STOP_WORDS
    if not handler and content_words in ({"alert"}, {"alerts"}) and not (question.has_word("why") or question.as_of):
        lines += ["In the inbox:", *topic_answers.describe_inbox(context)]
    if question.as_of and lines:
        if handler in _PRESENT_ONLY_HANDLERS:
            yield "I can answer that only for the present."
        else:
            yield f"As the memory stood at {question.as_of:%H:%M}:"
    yield from lines


def _match_topic(context: AnswerContext, beliefs: list[ResultItem]) -> Handler | None:
    """Return the handler of the first topic that has a keyword in the question. A predicate's name is no keyword."""
    question_stems = word_matching.extract_stems(" ".join(context.question.words))
    predicate_names = " ".join(
        name
        for name in context.match_predicates(beliefs).predicates
        if word_matching.extract_stems(name) <= question_stems
    )
    words = set(context.unused_words) - word_matching.select_words(context.unused_words, predicate_names)
    for pattern, handler in _TOPICS.items():
        if keywords := [word for word in words if re.fullmatch(pattern, word, re.IGNORECASE)]:
            context.mark_words_used(keywords)
            return handler
    return None


def _list_unknown_names(context: AnswerContext) -> list[str]:
    source_names = {name.casefold() for name in context.question.sources}
    return [
        word for word in context.unused_words if _NAME_LIKE_WORD.fullmatch(word) and word.casefold() not in source_names
    ]


def _iter_caveats(context: AnswerContext) -> Iterator[str]:
    """Yield a warning for each part of the question that the answer ignores."""
    unknown_names = _list_unknown_names(context)
    for name in unknown_names:
        yield f"I know no subject or source called {name}, so this is not only about that."
    if ignored_words := [f"“{word}”" for word in context.unused_words if word not in unknown_names]:
        yield f"I could not match {', '.join(ignored_words)} to anything, so this may not answer your question."
    if context.question.has_other_subjects:
        yield f"I answer about one subject at a time, and this is about {context.subject}."
    if context.question.has_unsupported_time:
        yield "I understand only a time of the last 24 hours, written like 13:55."
