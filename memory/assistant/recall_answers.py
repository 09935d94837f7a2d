"""Rule-based answers from recall, for the words of a question that no other rule understands."""

from memory.assistant.answer_context import AnswerContext, ResultItem
from memory.services.formatting import format_value
from memory.services.memories import MAX_QUESTION_LENGTH
from memory.services.recall.terms import extract_terms

MAX_RECALLED_ITEMS = 5
MAX_TEXT_LENGTH = 300
MIN_SHARE_OF_BEST_SCORE = 0.3

_PROSE_KINDS = ("memory", "playbook")


def list_recalled_lines(context: AnswerContext, question: str, other_lines: list[str]) -> list[str]:
    """Return the best matches for `question`.

    If there are `other_lines`, return only memories and playbooks that have one of the unused words.
    """
    items = _recall_items(context, question)
    items = [item for item in items if item["score"] >= items[0]["score"] * MIN_SHARE_OF_BEST_SCORE]
    if other_lines:
        items = [item for item in items if item["kind"] in _PROSE_KINDS and _list_matched_words(context, item)]
    context.mark_words_used([word for item in items for word in _list_matched_words(context, item)])
    return ["The closest matches:", *map(_format_item, items)] if items else []


def is_best_match_prose(context: AnswerContext, question: str) -> bool:
    """Return whether the best match for `question` is a memory or a playbook, which a list of values would garble."""
    return any(item["kind"] in _PROSE_KINDS for item in _recall_items(context, question)[:1])


def _recall_items(context: AnswerContext, question: str) -> list[ResultItem]:
    arguments = {"q": question[:MAX_QUESTION_LENGTH], "limit": MAX_RECALLED_ITEMS, **context.time_filter}
    return list(context.call_tool("recall", **arguments)["items"]) if context.unused_words else []


def _list_matched_words(context: AnswerContext, item: ResultItem) -> list[str]:
    terms = set(extract_terms(f"{item['subject']} {item['text']}"))
    return [word for word in context.unused_words if terms.intersection(extract_terms(word))]


def _format_item(item: ResultItem) -> str:
    text = " ".join(format_value(item["text"], MAX_TEXT_LENGTH).split())
    doubts = " It is stale." * item["stale"] + " It is disputed." * item["disputed"]
    return f"“{text}”, from {item['source']}.{doubts} [{item['fact']}]"
