"""Changes to language model jobs: observations and chat turns."""

from msgspec import field
from msgspec.structs import replace

from memory.domain.events import Change, Event, TextIndex, allocate_item_number
from memory.domain.facts.report_payload import Report
from memory.domain.llm_jobs.records import (
    Authorship,
    ChatTurn,
    Citation,
    Observation,
    RuleInputs,
    ToolCall,
    TurnCitations,
    TurnTask,
)
from memory.domain.snapshot import Snapshot
from memory.domain.values import REDACTED_PATTERN


class ObservationReceived(Change, frozen=True, tag="observation.received"):
    id: str
    report: str
    writer: str
    subject: str
    text: TextIndex
    source: str | None = None
    epoch: int | None = None
    observed_at: int | None = None
    stores_content_digest: bool = field(name="keeps_content", default=False)

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        text, content_digest = event.texts[self.text], None
        if self.stores_content_digest and not REDACTED_PATTERN.search(text.json):
            content_digest = Report(
                self.report, self.subject, (), self.epoch, self.source, self.observed_at, text
            ).compute_content_digest()
        report_fields = (self.report, self.writer, self.subject, self.text, self.source, self.epoch, self.observed_at)
        snapshot.create_record(
            Observation(
                self.id,
                allocate_item_number(snapshot),
                event.seq,
                event.at,
                *report_fields,
                content_digest=content_digest,
            )
        )


class ObservationExtracted(Change, frozen=True, tag="observation.read"):
    observation: str
    author: Authorship
    facts: tuple[str, ...] = ()
    spans: tuple[tuple[int, int], ...] = ()
    dropped: int = 0

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        observation = snapshot.require_record(Observation, self.observation)
        snapshot.update_record(
            replace(observation, author=self.author, facts=self.facts, spans=self.spans, dropped=self.dropped)
        )


class TurnAsked(Change, frozen=True, tag="turn.asked"):
    id: str
    session: str
    task: TurnTask
    question: TextIndex | None = None
    subject: str | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        turn_fields = (self.session, self.task, event.actor.name, self.question, self.subject)
        snapshot.create_record(ChatTurn(self.id, allocate_item_number(snapshot), event.seq, event.at, *turn_fields))


class TurnAnswered(Change, frozen=True, tag="turn.answered"):
    turn: str
    author: Authorship
    answer: TextIndex
    cites: tuple[Citation, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    rule_inputs: RuleInputs | None = None

    def apply(self, snapshot: Snapshot, event: Event) -> None:
        turn, answer = snapshot.require_record(ChatTurn, self.turn), (event.seq, self.answer)
        snapshot.update_record(
            replace(
                turn,
                author=self.author,
                answer=answer,
                answered_at=event.at,
                cites=self.cites,
                tool_calls=self.tool_calls,
                rule_inputs=self.rule_inputs,
            )
        )
        snapshot.create_record(
            TurnCitations(self.turn, tuple(citation.id for citation in self.cites if citation.kind == "fact"))
        )
