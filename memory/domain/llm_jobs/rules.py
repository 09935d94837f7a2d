"""Creating and completing language model jobs: observations and chat turns. Only the first result counts."""

from itertools import count

from msgspec import Struct

from memory.domain.alerts import rules as alert_rules
from memory.domain.errors import InvalidInputError
from memory.domain.facts import reports
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.llm_jobs.changes import ObservationExtracted, ObservationReceived, TurnAnswered, TurnAsked
from memory.domain.llm_jobs.records import Authorship, ChatTurn, Citation, Observation, RuleInputs, ToolCall, TurnTask
from memory.domain.sources.rules import resolve_acting_agent
from memory.domain.transaction import Transaction
from memory.domain.values import Value, compute_digest, join_key


class ExtractionResult(Struct, frozen=True):
    """The claims extracted from a text, with the span of each. `dropped` counts claims that matched no span."""

    author: Authorship
    claims: tuple[Claim, ...] = ()
    spans: tuple[tuple[int, int], ...] = ()
    dropped: int = 0


class TurnResult(Struct, frozen=True):
    """An answer, and what is needed to check it later. Each of `tool_calls` is (tool, arguments, result digest)."""

    text: str
    author: Authorship
    cites: tuple[Citation, ...] = ()
    tool_calls: tuple[tuple[str, Value, str], ...] = ()
    rule_inputs: RuleInputs | None = None


def receive_observation(transaction: Transaction, report: Report) -> tuple[Observation, bool]:
    """Store the note of `report` for extraction. Return the observation, and whether it is a duplicate."""
    # The writer is always an agent: as a person's, the model's claims would bypass the admission checks.
    writer = resolve_acting_agent(transaction, report.on_behalf_of, "on_behalf_of").name
    assert report.note
    # Logs written by 0.1.0 have ids derived from the content, which would survive a redaction.
    if existing := transaction.snapshot.get_record(
        Observation, "o" + compute_digest(join_key(writer, report.id, report.compute_content_digest()))
    ):
        return existing, True
    for reuse_index in count():
        observation_id = "o" + compute_digest(join_key(writer, report.id, str(reuse_index)))
        if (existing := transaction.snapshot.get_record(Observation, observation_id)) is None:
            break
        if existing.content_digest in (None, report.compute_content_digest()):
            return existing, True
    transaction.subject = report.subject
    text_index = transaction.store_text(report.note)
    transaction.record_change(
        ObservationReceived(
            observation_id,
            report.id,
            writer,
            report.subject,
            text_index,
            report.source,
            report.epoch,
            report.observed_at,
            stores_content_digest=True,
        )
    )
    return transaction.snapshot.require_record(Observation, observation_id), False


def complete_observation(
    transaction: Transaction, observation_id: str, text: Value, extraction: ExtractionResult
) -> None:
    """Submit the extracted claims as a report, dated no later than the text's arrival however long extraction took."""
    observation = transaction.snapshot.require_record(Observation, observation_id)
    if observation.author:
        return
    observed_at = observation.at if observation.observed_at is None else min(observation.observed_at, observation.at)
    report = Report(
        observation.report,
        observation.subject,
        extraction.claims,
        observation.epoch,
        observation.source,
        observed_at,
        text,
    )
    receipt, is_duplicate = reports.receive_report(transaction, report)
    fact_ids = tuple(fact_id for fact_id, _, _ in receipt.facts)
    if fact_ids and not is_duplicate and (extraction.dropped or _has_critical_predicates(transaction)):
        alert_rules.raise_note_alert(transaction, "model_read")
    transaction.record_change(
        ObservationExtracted(observation.id, extraction.author, fact_ids, extraction.spans, extraction.dropped)
    )


def create_turn(
    transaction: Transaction, task: TurnTask, question: str | None, subject: str | None, session: str | None
) -> ChatTurn:
    transaction.require_person()
    if session and not (
        (first_turn := transaction.snapshot.get_record(ChatTurn, session)) and first_turn.session == session
    ):
        raise InvalidInputError({"session": "there is no such session"})
    transaction.subject = subject
    turn_id = transaction.generate_id("t")
    transaction.record_change(
        TurnAsked(turn_id, session or turn_id, task, transaction.store_optional_text(question), subject)
    )
    return transaction.snapshot.require_record(ChatTurn, turn_id)


def complete_turn(transaction: Transaction, turn_id: str, result: TurnResult) -> None:
    turn = transaction.snapshot.require_record(ChatTurn, turn_id)
    if turn.author:
        return
    transaction.subject = turn.subject
    answer = transaction.store_text(Value.from_data(result.text))
    tool_calls = tuple(
        ToolCall(tool, transaction.store_text(arguments), digest) for tool, arguments, digest in result.tool_calls
    )
    transaction.record_change(
        TurnAnswered(turn.id, result.author, answer, result.cites, tool_calls, result.rule_inputs)
    )


def _has_critical_predicates(transaction: Transaction) -> bool:
    """Return whether any predicate is critical. If so, a person must check that the model missed no critical value."""
    return any(
        predicate_policy.critical for predicate_policy in transaction.snapshot.policy.literal_predicates.values()
    )
