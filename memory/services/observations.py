"""Store and read observations: free text from which a model extracts claims."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, Field

from memory.domain.errors import NotFoundError
from memory.domain.facts.report_payload import Report
from memory.domain.llm_jobs import rules as llm_job_rules
from memory.domain.llm_jobs.records import Observation
from memory.domain.names import Name
from memory.domain.values import REDACTED_PATTERN, Value
from memory.services.caller import WRITERS, Caller
from memory.services.facts import FactView, load_fact_views_by_id
from memory.services.routes import route
from memory.services.schemas import (
    Id,
    InputSchema,
    InputTime,
    Listing,
    NonBlankText,
    OutputTime,
    Page,
    UnsignedInt,
    take_page,
)
from memory.storage.reader import Reader


class ObservationIn(InputSchema):
    id: Id = Field(description="The writer's own id, which its report will have. Sending it again is safe.")
    subject: Name
    text: NonBlankText
    source: Name | None = Field(default=None, description="Where the text came from, unless it is the writer's own.")
    epoch: UnsignedInt | None = Field(default=None, description="The epoch of the writer's last known lease.")
    observed_at: InputTime | None = None
    on_behalf_of: Name | None = Field(default=None, description="A coordinator must name the agent.")


class Extracted(BaseModel):
    quote: str = Field(description="The words of the text that it rests on.")
    fact: FactView


class ObservationView(BaseModel):
    id: str
    seq: int
    at: OutputTime
    writer: str
    source: str
    subject: str
    text: str
    status: Literal["pending", "extracted", "noted"] = Field(description="`noted`: it gave no claim. A person sees it.")
    model: str | None
    instead: str | None = Field(description="Why the configured model's reading was not used.")
    claims: list[Extracted]
    dropped: int = Field(description="Claims that pointed at words which are not in the text.")


def create_observation(caller: Caller, payload: ObservationIn) -> tuple[Observation, bool]:
    caller.require_role(WRITERS)
    text = Value.from_data(payload.text)
    report = Report(
        payload.id, payload.subject, (), payload.epoch, payload.source, payload.observed_at, text, payload.on_behalf_of
    )
    return caller.commit(llm_job_rules.receive_observation, report).value


def get_writer_caller(caller: Caller, observation: Observation) -> Caller:
    return replace(caller, name=observation.writer, role="agent")


def complete_observation(
    caller: Caller, observation: Observation, text: str, extraction: llm_job_rules.ExtractionResult
) -> None:
    get_writer_caller(caller, observation).commit(
        llm_job_rules.complete_observation, observation.id, Value.from_data(text), extraction
    )


@route("GET /observations/{id}", tag="models", long_poll=True)
def get_observation(caller: Caller, observation_id: str) -> ObservationView:
    """Get an observation. With `wait`, the response is returned as soon as the observation has been processed."""
    reader = caller.create_reader()
    if views := _build_views(reader, reader.get_records(Observation, [observation_id])):
        return views[0]
    raise NotFoundError("observation")


@route("GET /observations", tag="models")
def list_observations(caller: Caller, query: Listing) -> Page[ObservationView]:
    reader = caller.create_reader()
    chunks = reader.scan_records(Observation, query.cursor, query.limit + 1, newest_first=query.newest_first)
    observations, cursor = take_page(
        ((observation.n, observation) for chunk in chunks for observation in chunk), query.limit
    )
    return Page(items=_build_views(reader, observations), next=cursor)


def _build_views(reader: Reader, observations: Sequence[Observation]) -> list[ObservationView]:
    # Observation records are not versioned, so one may refer to facts that are newer than `reader`.
    current_reader = Reader(reader.graph.name)
    facts = load_fact_views_by_id(current_reader, (fact for observation in observations for fact in observation.facts))
    texts = reader.load_texts((observation.seq, observation.text) for observation in observations)
    return [
        ObservationView(
            id=observation.id,
            seq=observation.seq,
            at=observation.at,
            writer=observation.writer,
            source=observation.source or observation.writer,
            subject=observation.subject,
            text=(text := texts[observation.seq, observation.text]),
            status="pending" if observation.author is None else "extracted" if observation.facts else "noted",
            model=observation.author.model if observation.author else None,
            instead=observation.author.fallback_reason if observation.author else None,
            claims=[
                # Redaction shifts the text and invalidates the spans, so quote the whole text.
                Extracted(quote=text if REDACTED_PATTERN.search(text) else text[start:end], fact=facts[fact])
                for fact, (start, end) in zip(observation.facts, observation.spans, strict=True)
            ],
            dropped=observation.dropped,
        )
        for observation in observations
    ]
