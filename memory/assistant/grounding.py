"""Validate an answer against tool results and extract its citations."""

import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from typing import Any

from memory.assistant import english_parsing
from memory.domain.llm_jobs.records import Citation
from memory.services.citations import PAST_STATE, get_fact_state

MAX_CITATIONS = 60

type ToolResults = Iterable[tuple[str, Any]]

ID_PATTERN = re.compile(r"\b[a-z][0-9a-f]{24}\b")

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)")
_TIME = re.compile(r"\b\d{4}-\d\d-\d\d\b|\b\d{1,2}(?::\d\d)? ?[apAP]\.?[mM]\b|\b\d{1,2}:\d\d(?::\d\d)?\b")
_TOKEN = re.compile(r"\w+(?:[-./]\w+)*")
_LIST_MARKER = re.compile(r"^\s*(\d{1,2})[.)]\s", re.MULTILINE)
# Excluded from the evidence, because their values would match almost any small number.
_METADATA_FIELDS = {"seq", "next", "epoch", "count", "n", "lease_terms", "score"}
# These hold arbitrary user JSON that could resemble a record, so they are not searched for citations.
_USER_CONTENT_FIELDS = {"value", "action", "packet"}


def find_unsupported_kind(answer: str, results: ToolResults, time_zone: tzinfo) -> str | None:
    """Return the kind of token (id, time, number or name) in `answer` that `results` lack, or None."""
    texts = [text for _, result in results for text in _iter_strings(result)]
    timestamps = {timestamp for text in texts for timestamp in _TIMESTAMP.findall(text)}
    evidence, answer_text = _TIMESTAMP.sub(" ", "\n".join(texts)), _strip_list_markers(answer)
    if not set(ID_PATTERN.findall(answer_text)) <= set(ID_PATTERN.findall(evidence)):
        return "an id"
    times = {
        *_extract_times(evidence),
        *(variant for timestamp in timestamps for variant in _format_timestamp_variants(timestamp, time_zone)),
    }
    if not (
        set(_TIMESTAMP.findall(answer_text)) <= timestamps
        and _extract_times(answer_text := _TIMESTAMP.sub(" ", answer_text)) <= times
    ):
        return "a time"
    evidence, answer_text = _TIME.sub(" ", evidence), _TIME.sub(" ", answer_text)
    if not english_parsing.parse_numbers(answer_text) <= set(
        filter(math.isfinite, english_parsing.parse_numbers(evidence))
    ):
        return "a number"
    evidence_tokens = {
        *_TOKEN.findall(evidence.casefold()),
        *english_parsing.split_words(evidence),
        *english_parsing.split_words(str(time_zone)),
    }
    return (
        None if all(_is_supported_token(token, evidence_tokens) for token in _TOKEN.findall(answer_text)) else "a name"
    )


def extract_citations(answer: str, results: ToolResults) -> list[Citation]:
    """Return citations for the ids in `answer` or, if it has none, for all results on the subjects it mentions."""
    candidates: dict[tuple[str, str], tuple[Citation, str | None]] = {}
    for tool, result in results:
        for citation, subject in _iter_citations(tool, result):
            if tool != PAST_STATE:
                candidates[citation.kind, citation.id] = citation, subject
            elif citation.kind == "fact":
                candidates.setdefault(("fact", citation.id), (Citation("fact", citation.id, PAST_STATE), subject))
    cited_ids, answer_words = set(ID_PATTERN.findall(answer)), f" {' '.join(english_parsing.split_words(answer))} "

    def is_cited(citation: Citation, subject: str | None) -> bool:
        if cited_ids and citation.kind not in ("lead", "subject", "inbox"):
            return citation.id in cited_ids
        return subject is None or f" {' '.join(english_parsing.split_words(subject))} " in answer_words

    citations = [citation for citation, subject in candidates.values() if is_cited(citation, subject)]
    return sorted(citations, key=lambda citation: citation.kind != "inbox")[:MAX_CITATIONS]


def has_time(text: str) -> bool:
    return bool(_TIME.search(text) or _TIMESTAMP.search(text))


def _strip_list_markers(answer: str) -> str:
    """Remove numbered-list markers from `answer` if they are consecutive from 1."""
    marker_numbers = [int(marker) for marker in _LIST_MARKER.findall(answer)]
    return _LIST_MARKER.sub(" ", answer) if marker_numbers == list(range(1, len(marker_numbers) + 1)) else answer


def _is_supported_token(token: str, evidence_tokens: set[str]) -> bool:
    """Return whether `token` is in `evidence_tokens` or cannot be a name.

    A token may be a name if it contains a capital letter, a digit or a separator.
    """
    casefolded = token.casefold()
    if casefolded in evidence_tokens or token.replace(".", "").isdecimal():
        return True
    if token.isalpha() and token == casefolded:
        return True
    parts = re.split(r"[-./]", casefolded)
    common_words = english_parsing.COMMON_WORDS | english_parsing.NUMBER_WORDS.keys()
    return all(part in common_words for part in parts) or casefolded.removesuffix("s") in evidence_tokens


def _extract_times(text: str) -> set[str]:
    return {time.lstrip("0") for time in _TIME.findall(text)}


def _format_timestamp_variants(timestamp: str, time_zone: tzinfo) -> set[str]:
    try:
        times = [datetime.fromisoformat(timestamp).astimezone(target_zone) for target_zone in (UTC, time_zone)]
    except ValueError, OverflowError:
        return set()
    return _extract_times(" ".join(f"{time:%F %H:%M %H:%M:%S}" for time in times))


def _iter_strings(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        for name, value in data.items():
            if name not in _METADATA_FIELDS:
                yield from (name, *_iter_strings(value))
    elif isinstance(data, list):
        for item in data:
            yield from _iter_strings(item)
    elif data is not None:
        yield str(data)


def _iter_citations(tool: str, data: Any) -> Iterator[tuple[Citation, str | None]]:
    """Yield a citation of the current state, and the subject, for each mutable record in the tool result `data`."""
    if isinstance(data, list):
        for item in data:
            yield from _iter_citations(tool, item)
    if not isinstance(data, dict):
        return
    match data:
        case {"fact": str(fact), "stale": stale}:
            yield Citation("fact", fact, get_fact_state("active", stale)), data["subject"]
        case {"id": id_, "stale": stale, "status": status}:
            yield Citation("fact", id_, get_fact_state(status, stale)), data["subject"]
        case {"id": id_, "kind": _, "status": status}:
            yield Citation("approval", id_, status), data["subject"]
        case {"id": id_, "urgent": _}:
            yield Citation("alert", id_, "open"), data["subject"]
        case {"subject": subject, "leases": leases}:
            lead = next((lease["holder"] for lease in leases if lease["role"] == "lead"), "")
            yield Citation("lead", subject, lead), subject
            if "seq" in data:
                yield Citation("subject", subject, str(data["seq"])), subject
        case {"seq": seq} if tool == "inbox":
            yield Citation("inbox", "", str(seq)), None
    for name, value in data.items():
        if name not in _USER_CONTENT_FIELDS:
            yield from _iter_citations(tool, value)
