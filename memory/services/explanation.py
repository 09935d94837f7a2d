"""Explain a fact's provenance and status in a few English sentences."""

from collections.abc import Iterator

from pydantic import Field

from memory.domain.policy import Policy
from memory.services.caller import Caller
from memory.services.facts import FactView
from memory.services.formatting import (
    LEASE_ENDING_DESCRIPTIONS,
    STATUS_LABELS,
    describe_reason,
    format_claim,
    format_duration,
    format_status,
    format_timestamp,
    format_value,
)
from memory.services.provenance import Trace, trace_fact
from memory.services.routes import route
from memory.services.temporal_queries import PRESENT, Known

MAX_VALUE_CHARS = 120
MAX_LISTED_ITEMS = 3


class Why(Trace):
    account: str = Field(description="The trace as English text, one sentence per line.")


@route("GET /facts/{id}/why", tag="knowledge", operation_id="why")
def explain_fact(caller: Caller, fact_id: str, query: Known = PRESENT) -> Why:
    """Explain a fact: its writer and source, the facts that it replaced and depends on, and human actions on it."""
    fact_trace, reader = trace_fact(caller, fact_id, query), query.create_reader(caller)
    builder = _ExplanationBuilder(fact_trace, reader.policy, is_past=reader.is_historical)
    return Why(**dict(fact_trace), account="\n".join(builder.iterate_sentences()))


class _ExplanationBuilder:
    """Builds the sentences of `Why.account` from a `Trace`. With `is_past`, they are in the past tense."""

    def __init__(self, fact_trace: Trace, policy: Policy, *, is_past: bool) -> None:
        self.trace, self.fact, self.policy = fact_trace, fact_trace.fact, policy
        self.is_past, self.copula = is_past, "was" if is_past else "is"

    def iterate_sentences(self) -> Iterator[str]:
        yield from self._describe_origin()
        yield from self._describe_basis()
        if reason := self.fact.reason:
            yield (
                f"It was not believed on arrival: {describe_reason(reason, self.fact.writer, self.fact.former_holder)}."
            )
        yield from self._describe_leases()
        for intervention in self.trace.acts:
            yield (
                f"{intervention.by} {intervention.kind} {intervention.source or 'it'} at "
                f"{self._format_time(intervention.at)}{_format_reason_suffix(intervention.reason)}"
            )
        if replaced := self.trace.replaced:
            yield f"It replaced {_format_value(replaced.value)}, from {_format_origin(replaced)}."
        yield self._describe_status()

    def _describe_origin(self) -> Iterator[str]:
        fact = self.fact
        source = f", from {fact.source}," if fact.source != fact.writer else ""
        time = format_timestamp(fact.received_at, self.policy.time_zone)
        yield f"{fact.writer} reported{source} at {time}: {self._format_claim(fact)}."
        if action := self.trace.action:
            yield (
                f"That was part of an action which {' and '.join(action.votes)} approved: "
                f"{_format_value(action.action)}."
            )
        if fact.typed_by:
            yield f"{fact.typed_by} typed it in."
        if fact.delay_ms:
            yield (
                f"It had been observed {format_duration(fact.delay_ms)} earlier, at "
                f"{self._format_time(fact.effective_at)}."
            )

    def _describe_basis(self) -> Iterator[str]:
        direct_citations = [cited for cited in self.trace.cites if cited.id in self.fact.derived_from]
        sorted_citations = sorted(direct_citations, key=lambda cited: cited.is_valid_basis)
        for cited in sorted_citations[:MAX_LISTED_ITEMS]:
            state = format_status(cited.status, cited.stale)
            yield f"It rests on {self._format_claim(cited)}, from {_format_origin(cited)}, which {self.copula} {state}."
        remaining_count = len(self.trace.cites) - len(sorted_citations[:MAX_LISTED_ITEMS])
        if remaining_count:
            count_text = f"{remaining_count} more" if self.trace.cites_complete else f"over {remaining_count} more"
            yield f"It rests on {count_text}, directly or not."

    def _describe_leases(self) -> Iterator[str]:
        leases = self.trace.leases
        omitted_count = len(leases) - MAX_LISTED_ITEMS - 1
        for index, lease in enumerate([leases[0], *leases[-MAX_LISTED_ITEMS:]] if omitted_count > 0 else leases):
            if index == 1 and omitted_count > 0:
                count_text = f"{omitted_count}" if self.trace.leases_complete else f"At least {omitted_count}"
                yield f"{count_text} more took charge in between."
            start = f"{lease.holder} took charge at {self._format_time(lease.since)} (epoch {lease.epoch})"
            if lease.ending is None or lease.until is None:
                yield f"{start}, and still {'had' if self.is_past else 'has'} it."
            else:
                ending = (
                    f"was relieved by {lease.ended_by}" if lease.approval else LEASE_ENDING_DESCRIPTIONS[lease.ending]
                )
                yield f"{start}, and {ending} at {self._format_time(lease.until)}{_format_reason_suffix(lease.reason)}"
        if self.fact.reason == "fenced" and (not leases or leases[-1].ending):
            yield (
                "Nobody was in charge at the time that you are viewing." if self.is_past else "Nobody is in charge now."
            )

    def _describe_status(self) -> str:
        fact, belief = self.fact, self.trace.belief
        if fact.status == "active":
            stale_suffix = ", but stale" if self.is_past else ", but stale: look at it again"
            return f"It {self.copula} believed{stale_suffix * fact.stale}."
        belief_sentence = (
            f" The belief {self.copula} {_format_value(belief.value)}, from {belief.source}." if belief else ""
        )
        return f"It {self.copula} {STATUS_LABELS[fact.status]}.{belief_sentence}"

    def _format_claim(self, fact: FactView) -> str:
        return format_claim(self.policy, fact.predicate, _format_value(fact.value), fact.subject)

    def _format_time(self, timestamp_ms: int) -> str:
        return format_timestamp(timestamp_ms, self.policy.time_zone, reference_ms=self.fact.received_at)


def _format_value(value: object) -> str:
    text = " ".join(format_value(value, MAX_VALUE_CHARS).split())
    return f"“{text}”" if isinstance(value, str) else text


def _format_reason_suffix(reason: str | None) -> str:
    return f": {_format_value(reason)}" if reason else "."


def _format_origin(fact: FactView) -> str:
    return fact.writer if fact.source == fact.writer else f"{fact.source} by way of {fact.writer}"
