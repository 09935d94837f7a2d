"""Rule-based answers about the inbox, welfare, unbelieved reports, disputes, stale conclusions, lessons and sources."""

from collections.abc import Iterator

from memory.assistant.answer_context import AnswerContext, ResultItem, format_short_value
from memory.assistant.belief_answers import MAX_LOADED_BELIEFS
from memory.assistant.result_lists import MAX_LISTED_ITEMS, format_remainder, iter_remainder, list_result_lines
from memory.domain.policy import is_wildcard_pattern
from memory.services.formatting import format_status

_APPROVAL_TEMPLATES = {
    "reassign": "whether to relieve {holder}",
    "promote": "whether to believe a held-back report",
    "action": "whether {opened_by} may act",
    "merge": "whether to merge it with another subject",
}
_UNBELIEVED_STATUSES = ("refused", "quarantined", "rejected")


def describe_inbox(context: AnswerContext) -> Iterator[str]:
    filters = {"subject": context.subject}
    inbox = context.call_tool("inbox", **filters, limit=MAX_LISTED_ITEMS)
    for alert in inbox["alerts"]:
        detail = _describe_alert_evidence(context, alert)
        subject_prefix = f"{alert['subject']}: " if alert["subject"] else ""
        yield (
            f"{'Urgent. ' * alert['urgent']}{subject_prefix}{alert['about']}{detail and f' ({detail})'}. "
            f"[{alert['id']}]"
        )
    for approval in inbox["approvals"]:
        question = _APPROVAL_TEMPLATES[approval["kind"]].format_map(approval)
        yield f"{approval['subject']}: decide {question}. [{approval['id']}]"
    listed_count = len(inbox["alerts"]) + len(inbox["approvals"])
    if not inbox["complete"]:
        yield from iter_remainder(context.tool_client, "inbox", filters, listed_count, "Inbox")
    elif not listed_count:
        yield f"Nothing needs you{context.subject_suffix}."


def refer_to_decision_history(context: AnswerContext) -> Iterator[str]:
    context.mark_words_used(context.unused_words)
    yield "I cannot read past decisions or the outcomes of actions. They are under Inbox, Decided."


def _describe_alert_evidence(context: AnswerContext, alert: ResultItem) -> str:
    """Describe the latest fact of an urgent alert with its current status, or else the alert's teams."""
    if alert["urgent"] and alert["facts"]:
        explanation = context.call_tool("why", fact=alert["facts"][-1])
        fact, belief = explanation["fact"], explanation["belief"]
        if alert["kind"] == "grave_believed" and fact["status"] != "active" and alert["count"] > 1:
            beliefs = context.call_tool("beliefs", subject=alert["subject"], limit=MAX_LOADED_BELIEFS)["items"]
            if grave_beliefs := [item for item in beliefs if item["grave"]]:
                claim = context.format_claim(grave_beliefs[-1], alert["subject"])
                return f"{len(grave_beliefs)} critical now, such as {claim} [{grave_beliefs[-1]['fact']}]"
        text = f"{context.format_claim(fact, alert['subject'])}, from {fact['source']}"
        if (status := format_status(fact["status"], fact["stale"])) != "believed":
            text += f", {status}"
        if belief and fact["status"] != "active":
            text += f"; now {format_short_value(belief['value'])}"
        return f"{text} [{fact['id']}]"
    teams = ", ".join(dict.fromkeys(silence["team"] for silence in alert["teams"]))
    is_cut = 0 < len(alert["teams"]) < alert["count"]
    return f"{teams}: the latest {len(alert['teams'])} of {alert['count']} entries" if is_cut else teams


def describe_overdue_leases(context: AnswerContext) -> Iterator[str]:
    context.mark_words_used(["team", "teams", "agent", "agents"])
    leases = context.call_tool("overdue", subject=context.subject)["items"]
    for lease in leases[:MAX_LISTED_ITEMS]:
        yield f"{lease['holder']} is overdue at {lease['subject']} ({lease['welfare']})."
    if unlisted_count := len(leases[MAX_LISTED_ITEMS:]):
        yield format_remainder(unlisted_count, context.policy.apply_vocabulary("Teams"))
    if not leases:
        yield f"Nobody is overdue{context.subject_suffix}."


def describe_unbelieved_reports(context: AnswerContext) -> Iterator[str]:
    """List the unbelieved reports that match the question or, if it asks why, explain the latest of them."""
    filters, scope = _build_filters(context)
    source = next(iter(context.question.sources), None)
    context.mark_words_used([source or ""])
    pages = [
        context.call_tool("facts", status=status, **filters, **origin_filter, newest_first=True)
        for status in _UNBELIEVED_STATUSES
        for origin_filter in ([{"writer": source}, {"source": source}] if source else [{}])
    ]
    facts = list({fact["id"]: fact for page in pages for fact in page["items"]}.values())
    facts = context.narrow_by_value(sorted(facts, key=lambda fact: fact["received_at"], reverse=True))
    is_complete = not any(page["next"] for page in pages)
    if not facts:
        yield f"No report{f' from {source}' if source else ''}{scope} is refused or held back."
    elif context.question.has_word("why", "explain") and not context.unused_words:
        named_statuses = {word.casefold().replace("held", "quarantined") for word in context.question.words}
        facts = [fact for fact in facts if fact["status"] in named_statuses] or facts
        yield from context.iter_explanation(facts[0]["id"])
        if facts[1:]:
            count = f"{'' if is_complete else 'at least '}{len(facts)}"
            yield f"That is the latest of {count} such reports: see the In doubt page."
    else:
        yield from map(context.format_fact, facts[:MAX_LISTED_ITEMS])
        if unlisted_count := len(facts[MAX_LISTED_ITEMS:]):
            yield format_remainder(unlisted_count, "In doubt", is_exact=is_complete)
        elif not is_complete:
            yield "I searched only the latest reports: see the In doubt page."


def describe_disputes(context: AnswerContext) -> Iterator[str]:
    def format_dispute(dispute: ResultItem) -> str:
        fact, belief = dispute["fact"], dispute["belief"]
        return (
            f"{fact['source']} says {context.format_claim(fact)} [{fact['id']}], but what is believed "
            f"is {format_short_value(belief['value'])} [{belief['fact']}]."
        )

    filters, scope = _build_filters(context)
    lines = list_result_lines(
        context.tool_client, "disputes", filters | {"newest_first": True}, format_dispute, "In doubt"
    )
    yield from lines or [f"Nothing{scope} is disputed."]


def describe_stale_conclusions(context: AnswerContext) -> Iterator[str]:
    filters, scope = _build_filters(context)
    facts = context.call_tool("stale_conclusions", **filters, limit=MAX_LISTED_ITEMS)["items"]
    if len(facts) == 1 and context.question.has_word("why", "explain") and not context.time_filter:
        yield from context.iter_explanation(facts[0]["id"])
        return
    lines = list_result_lines(context.tool_client, "stale_conclusions", filters, context.format_fact, "In doubt")
    yield from lines or [f"No conclusion{scope} is stale."]


def describe_lessons(context: AnswerContext) -> Iterator[str]:
    lessons = context.call_tool("lessons")["items"]
    yield from (f"{lesson['title']} (runs: {lesson['run_count']}). {lesson['advice']}" for lesson in lessons)
    if not lessons:
        yield "Nothing has been learnt yet."


def describe_source(context: AnswerContext) -> Iterator[str]:
    """List the latest facts that the question's source has written or, if there are none, supplied."""
    source = context.question.sources[0]
    context.mark_words_used([source])
    for role in ("writer", "source"):
        filters = {"subject": context.subject, role: source, "newest_first": True, **context.time_filter}
        if lines := list_result_lines(context.tool_client, "facts", filters, context.format_fact, "Sources"):
            yield from (f"{source} has reported this{context.subject_suffix}, latest first:", *lines)
            return
    yield f"{source} has reported nothing{context.subject_suffix}."


def _build_filters(context: AnswerContext) -> tuple[dict[str, object], str]:
    """Return the filters for the question's subject, time and single predicate, and a phrase that states them."""
    filters: dict[str, object] = {"subject": context.subject, **context.time_filter}
    match = context.match_predicates()
    if len(match.predicates) != 1 or is_wildcard_pattern(predicate := match.predicates[0]):
        return filters, context.subject_suffix
    context.mark_words_used(match.words)
    return filters | {"predicate": predicate}, f" about {context.policy.get_label(predicate)}{context.subject_suffix}"
