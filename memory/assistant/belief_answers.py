"""Rule-based answers about what is believed of a subject or a predicate, and why."""

from collections.abc import Iterator

from memory.assistant import word_matching
from memory.assistant.answer_context import AnswerContext, ResultItem
from memory.assistant.result_lists import MAX_LISTED_ITEMS, iter_remainder, list_result_lines
from memory.domain.policy import is_wildcard_pattern

MAX_LOADED_BELIEFS = 100
MAX_SUMMARY_BELIEFS = 20
MAX_SEARCH_WORDS = 5
MAX_SEARCH_WORD_LENGTH = 100

_LEASE_WORDS = "charge lead lease hold team assigned working responsible handling"


def is_about_lease(context: AnswerContext) -> bool:
    return bool(context.subject and word_matching.select_words(context.unused_words, _LEASE_WORDS))


def describe_subject(context: AnswerContext, beliefs: list[ResultItem]) -> Iterator[str]:
    """Answer about the predicates, values or lease that the question names. Otherwise summarise the subject."""
    # The answer then cites the subject's lead, from which a follow-up question gets its subject.
    _load_dossier(context)
    filters = {"subject": context.subject, "status": "quarantined", "newest_first": True, **context.time_filter}
    quarantined_facts = context.call_tool("facts", **filters)["items"]
    match = context.match_predicates([*beliefs, *quarantined_facts])
    context.mark_words_used([*match.words, *context.question.sources])
    lease_words = word_matching.select_words(context.unused_words, _LEASE_WORDS)
    context.mark_words_used(lease_words)
    if match.alternatives:
        yield _format_alternatives(context, match.alternatives)
    matching_beliefs = [belief for name in match.predicates for belief in _load_beliefs(context, name)]
    candidates = [
        fact
        for fact in [*(matching_beliefs if match.predicates else beliefs), *quarantined_facts]
        if not match.predicates or any(context.has_predicate(fact, name) for name in match.predicates)
    ]
    facts_by_value, value_words = word_matching.match_values(context.unused_words, candidates)
    context.mark_words_used(value_words)
    if context.question.has_word("why", "explain") and not lease_words:
        facts = facts_by_value or (matching_beliefs or candidates if match.predicates else beliefs)
        if len(facts) == 1 and not (match.alternatives or context.unused_words):
            yield from _explain_fact(context, facts[0])
            return
        if len(facts) > 1 and not context.unused_words:
            yield "That could mean more than one fact. Each link explains one."
    if context.unused_words or not (match.predicates or facts_by_value or lease_words):
        yield from _summarise_subject(context, beliefs, [*matching_beliefs, *facts_by_value])
        return
    if lease_words:
        yield _describe_lead(context)
    for name in match.predicates:
        yield from _describe_predicate(context, name)
    if not match.predicates:
        yield from (_format_item(context, fact) for fact in facts_by_value)
    elif not (match.is_by_name or matching_beliefs):
        # The word may be meant as the value of another predicate.
        yield from _summarise_subject(context, beliefs, [])


def describe_predicates(context: AnswerContext) -> Iterator[str]:
    """Answer a question that names predicates but no subject."""
    match = context.match_predicates()
    context.mark_words_used([*match.words, *context.question.sources])
    if match.alternatives:
        yield _format_alternatives(context, match.alternatives)
    beliefs = [belief for name in match.predicates for belief in _load_beliefs(context, name)]
    beliefs = context.narrow_by_value(beliefs)
    is_why = context.question.has_word("why", "explain")
    if is_why and len(beliefs) == 1 and not (match.alternatives or context.unused_words):
        yield from _explain_fact(context, beliefs[0])
        return
    if is_why and len(beliefs) > 1:
        yield "That could mean more than one fact. Each link explains one."
    for name in match.predicates:
        choice_words = word_matching.select_choice_words(context.question.words, name, context.policy)
        context.mark_words_used(choice_words)
        query = " ".join([name.rstrip("*"), *sorted(choice_words)])
        yield from (choice_words and _list_search_lines(context, query)) or _describe_predicate(context, name)


def search_beliefs(context: AnswerContext) -> Iterator[str]:
    """List the beliefs and quarantined facts that mention every unused word."""
    words = sorted(context.unused_words, key=lambda word: (-len(word), word))[:MAX_SEARCH_WORDS]
    if words and (lines := _list_search_lines(context, " ".join(words)[:MAX_SEARCH_WORD_LENGTH])):
        context.mark_words_used(words)
        yield from lines


def _list_search_lines(context: AnswerContext, query: str) -> list[str]:
    filters = {"q": query, **context.time_filter}
    lines = list_result_lines(context.tool_client, "search", filters, context.format_belief, "Search")
    filters |= {"status": "quarantined"}
    lines += list_result_lines(context.tool_client, "facts", filters, context.format_fact, "Search")
    return lines and [f"These facts, or their notes, mention “{query}”:", *lines]


def _build_belief_query(context: AnswerContext, predicate: str) -> tuple[str, dict[str, object]]:
    """Return the tool and filters that list the beliefs of `predicate`. Only a search can match a wildcard pattern."""
    if is_wildcard_pattern(predicate):
        return "search", {"q": f"{context.subject or ''} {predicate[:-1]}", **context.time_filter}
    return "beliefs", {"subject": context.subject, "predicate": predicate, **context.time_filter}


def _load_beliefs(context: AnswerContext, predicate: str) -> list[ResultItem]:
    """Return the first beliefs of `predicate` that are about the question's subject or that link to it."""
    tool, filters = _build_belief_query(context, predicate)
    beliefs = context.call_tool(tool, **filters, limit=MAX_LISTED_ITEMS)["items"]
    return [*_filter_beliefs(context, beliefs, predicate), *_load_incoming_links(context, predicate)[0]]


def _filter_beliefs(context: AnswerContext, beliefs: list[ResultItem], predicate: str) -> list[ResultItem]:
    return [
        belief
        for belief in beliefs
        if context.has_predicate(belief, predicate) and context.subject in (None, belief["subject"])
    ]


def _load_incoming_links(context: AnswerContext, predicate: str) -> tuple[list[ResultItem], bool]:
    """Return the first beliefs of `predicate` whose value is the question's subject, and whether more may exist."""
    predicate_policy = context.policy.get_predicate_policy(predicate)
    if not (context.subject and predicate_policy and predicate_policy.type == "subject"):
        return [], False
    query = f"{predicate} {context.subject}"
    page = context.call_tool("search", q=query, limit=MAX_LOADED_BELIEFS, **context.time_filter)
    links = [
        belief for belief in page["items"] if (belief["predicate"], belief["value"]) == (predicate, context.subject)
    ]
    return links, bool(page["next"])


def _describe_predicate(context: AnswerContext, predicate: str) -> Iterator[str]:
    tool, filters = _build_belief_query(context, predicate)
    page = context.call_tool(tool, **filters, limit=MAX_LISTED_ITEMS)
    beliefs = _load_beliefs(context, predicate)
    yield from map(context.format_belief, beliefs)
    if _load_incoming_links(context, predicate)[1]:
        yield f"There may be more links to {context.subject}: see the Graph page."
    if page["next"]:
        yield from iter_remainder(context.tool_client, tool, filters, len(page["items"]), "Search")
    elif not beliefs:
        name = predicate.rstrip("*:") if is_wildcard_pattern(predicate) else context.policy.get_label(predicate)
        yield f"Nothing is believed about “{name}”{context.subject_suffix}, so it is unknown."
    if not is_wildcard_pattern(predicate):
        yield from _list_quarantined_lines(context, predicate)


def _summarise_subject(context: AnswerContext, beliefs: list[ResultItem], first: list[ResultItem]) -> Iterator[str]:
    """Describe the subject's leases, beliefs, quarantined facts and alerts. The beliefs in `first` are listed first."""
    if context.unused_words or context.time_filter or context.match_predicates().predicates:
        yield f"This is what is known of {context.subject}:"
    if not context.time_filter:
        yield _describe_lead(context)
    listed_beliefs = sorted(beliefs, key=lambda belief: (belief not in first, not belief["grave"]))
    yield from (context.format_belief(belief, context.subject) for belief in listed_beliefs[:MAX_SUMMARY_BELIEFS])
    if len(beliefs) > MAX_SUMMARY_BELIEFS:
        filters = {"subject": context.subject, **context.time_filter}
        yield from iter_remainder(context.tool_client, "beliefs", filters, MAX_SUMMARY_BELIEFS, str(context.subject))
    yield from _list_quarantined_lines(context, None)
    yield "Anything else is unknown."
    if not context.time_filter and _load_dossier(context)["alerts"]:
        yield f"An alert on {context.subject} waits in the inbox."


def _load_dossier(context: AnswerContext) -> ResultItem:
    return context.call_tool("dossier", subject=context.subject, limit=1)


def _describe_lead(context: AnswerContext) -> str:
    if context.time_filter:
        return f"I cannot say who was in charge then: see the {context.subject} page."
    lead = next((lease for lease in _load_dossier(context)["leases"] if lease["role"] == "lead"), None)
    if lead is None:
        return f"Nobody is in charge of {context.subject}."
    return f"{lead['holder']} is in charge of {context.subject} ({lead['welfare']})."


def _list_quarantined_lines(context: AnswerContext, predicate: str | None) -> list[str]:
    filters = {"subject": context.subject, "predicate": predicate, "status": "quarantined", "newest_first": True}
    return list_result_lines(
        context.tool_client, "facts", filters | context.time_filter, context.format_fact, "In doubt"
    )


def _explain_fact(context: AnswerContext, item: ResultItem) -> Iterator[str]:
    if context.time_filter:
        yield from (_format_item(context, item), "This is how that fact stands now:")
    yield from context.iter_explanation(item.get("id") or item["fact"])


def _format_item(context: AnswerContext, item: ResultItem) -> str:
    """Format `item`, which is either a fact or a belief."""
    return context.format_fact(item) if "id" in item else context.format_belief(item)


def _format_alternatives(context: AnswerContext, predicates: list[str]) -> str:
    return f"That could mean {' or '.join(f'“{context.policy.get_label(name)}”' for name in predicates)}."
