"""Register agents, set trust, and read sources."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from memory.domain.errors import NotFoundError
from memory.domain.names import Name
from memory.domain.policy import Trust
from memory.domain.sources import rules as source_rules
from memory.domain.sources.records import AgentNote, Source
from memory.services.caller import ADMINS, COORDINATORS, Caller
from memory.services.routes import route
from memory.services.schemas import InputSchema, OutputTime, Page, Paging, Written, take_page
from memory.storage.reader import Reader


class AgentIn(InputSchema):
    name: Name
    role: Name


class TrustIn(InputSchema):
    trust: Trust


class RevocationView(BaseModel):
    by: str
    at: OutputTime
    since: OutputTime | None
    reason: str


class RemarkView(BaseModel):
    by: str
    at: OutputTime
    note: str | None


class SourceView(BaseModel):
    name: str
    kind: Literal["agent", "person", "feed", "import"]
    role: str | None
    trust: float = Field(description="0 until someone sets it. A coordinator's own reports need none.")
    last_heard: OutputTime | None
    facts: int = Field(description="How many it has written or supplied.")
    held_back: int = Field(description="How many of those were quarantined or refused on arrival.")
    revoked: RevocationView | None
    paused: RemarkView | None
    calls: list[RemarkView] = Field(description="The latest attempts to reach it since it was last heard.")


def register_agent(caller: Caller, agent: AgentIn) -> Written:
    caller.require_role(ADMINS)
    return Written.from_result(caller.commit(source_rules.register_agent, agent.name, agent.role))


@route("PUT /sources/{path:name}", tag="sources")
def set_trust(caller: Caller, name: Name, payload: TrustIn) -> Written:
    """Set the trust that applies to a source's later claims, as a coordinator."""
    caller.require_role(COORDINATORS)
    return Written.from_result(caller.commit(source_rules.set_trust, name, payload.trust))


@route("GET /sources/{path:name}", tag="sources")
def get_source(caller: Caller, name: Name) -> SourceView:
    reader = caller.create_reader()
    if views := build_source_views(reader, reader.get_records(Source, [name])):
        return views[0]
    raise NotFoundError("source")


@route("GET /sources", tag="sources")
def list_sources(caller: Caller, query: Paging) -> Page[SourceView]:
    """List sources: agents, people who have reported, and feeds named in reports."""
    reader = caller.create_reader()
    chunks = reader.scan_records(Source, query.cursor, query.limit + 1)
    source_records, cursor = take_page(((source.n, source) for chunk in chunks for source in chunk), query.limit)
    return Page(items=build_source_views(reader, source_records), next=cursor)


def list_agents(caller: Caller) -> list[SourceView]:
    reader = caller.create_reader()
    return build_source_views(reader, sorted(reader.list_agents(), key=lambda agent: agent.name))


def build_source_views(reader: Reader, source_records: Sequence[Source]) -> list[SourceView]:
    remarks = [remark for source in source_records for remark in (source.paused, *source.calls) if remark]
    reasons = [(record.seq, record.reason) for source in source_records if (record := source.revocation)]
    texts = reader.load_texts([*reasons, *((record.seq, record.text) for record in remarks if record.text is not None)])

    def build_remark_view(remark: AgentNote) -> RemarkView:
        return RemarkView(
            by=remark.by, at=remark.at, note=None if remark.text is None else texts[remark.seq, remark.text]
        )

    return [
        SourceView(
            name=source.name,
            kind=source.kind,
            role=source.role,
            trust=source.trust or 0,
            last_heard=source.last_contact_at,
            facts=source.fact_count,
            held_back=source.unadmitted_count,
            revoked=RevocationView(
                by=record.by, at=record.at, since=record.since, reason=texts[record.seq, record.reason]
            )
            if (record := source.revocation)
            else None,
            paused=build_remark_view(source.paused) if source.paused else None,
            calls=[build_remark_view(call) for call in source.calls if call.at >= (source.last_contact_at or 0)],
        )
        for source in source_records
    ]
