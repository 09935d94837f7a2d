"""Remember a sentence, and recall what is believed by asking a question."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from math import ceil
from secrets import token_hex
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from memory.domain.facts.records import FactStatus, Receipt, RejectionReason
from memory.domain.facts.report_payload import Claim, Report
from memory.domain.names import Name, normalize_name
from memory.domain.reserved_names import (
    DEFAULT_MEMORY_SUBJECT,
    PLAYBOOK_SUBJECT_PREFIX,
    build_memory_predicate,
    is_reserved_subject,
)
from memory.domain.values import Value
from memory.read_budget import suspend_meter
from memory.services.beliefs import build_views_from_leaders
from memory.services.caller import Caller
from memory.services.recall.documents import Document, DocumentKind, load_documents
from memory.services.recall.retrieval import Retrieval
from memory.services.reports import MAX_CITATIONS, ReportFuture, submit_reports
from memory.services.routes import route
from memory.services.schemas import Id, InputSchema, InputTime, NonBlankText, OutputTime, Written
from memory.services.temporal_queries import BitemporalQuery
from memory.storage.batch import CommandResult
from memory.storage.reader import Reader

MAX_KEY_LENGTH = 150
MAX_QUESTION_LENGTH = 2000
MAX_RECALL_LIMIT = 100
BYTES_PER_TOKEN = 3


def _refuse_playbook_subject(name: str) -> str:
    if name.startswith(PLAYBOOK_SUBJECT_PREFIX):
        raise ValueError("is a playbook, which changes only by an approved draft")
    return name


class MemoryIn(InputSchema):
    text: NonBlankText
    subject: Annotated[Name, AfterValidator(_refuse_playbook_subject)] = Field(
        default=DEFAULT_MEMORY_SUBJECT, description="What it is about."
    )
    key: Annotated[str, Field(min_length=1, max_length=MAX_KEY_LENGTH), AfterValidator(normalize_name)] | None = Field(
        default=None, description="It replaces the subject's earlier memory with this key."
    )
    id: Id = Field(default_factory=lambda: token_hex(16), description="With the same one, a retry is stored once.")
    source: Name | None = None
    observed_at: InputTime | None = None
    derived_from: list[Id] = Field(
        default_factory=list, max_length=MAX_CITATIONS, description="Ids of the facts that it rests on."
    )


class MemoryAnswer(Written):
    fact: str
    status: FactStatus
    reason: RejectionReason | None
    duplicate: bool


class RecallQuery(BitemporalQuery):
    q: Annotated[NonBlankText, Field(max_length=MAX_QUESTION_LENGTH)] = Field(description="A question, or any words.")
    subject: Name | None = Field(default=None, description="Only this subject.")
    limit: int = Field(default=10, ge=1, le=MAX_RECALL_LIMIT)
    max_tokens: int | None = Field(default=None, ge=1, description="A budget for all the texts together.")


class RecalledItem(BaseModel):
    fact: str
    kind: DocumentKind
    subject: str
    predicate: str
    text: str
    score: float = Field(description="Comparable only within one response.")
    stale: bool = Field(description="It rests on something that is no longer believed.")
    disputed: bool = Field(description="A different value is held back for a person.")
    approved_by: list[str]
    writer: str
    source: str
    effective_at: OutputTime

    @property
    def has_listed_subject(self) -> bool:
        return not is_reserved_subject(self.subject)


class RecallAnswer(BaseModel):
    items: list[RecalledItem]
    seq: int
    by_meaning: bool = Field(description="Whether an embedding model contributed to the ranking.")
    warnings: list[str] = Field(description="What this response could not cover.")


@route("POST /memories", tag="knowledge", operation_id="remember")
async def create_memory_async(caller: Caller, payload: MemoryIn) -> MemoryAnswer:
    """Store a sentence as a fact. It is recalled only while its `status` is `active`."""
    return _build_memory_answer(await asyncio.wrap_future(_submit_memory(caller, payload)))


def create_memory(caller: Caller, payload: MemoryIn) -> MemoryAnswer:
    return _build_memory_answer(_submit_memory(caller, payload).result())


@route("GET /recall", tag="knowledge", operation_id="recall")
# Its searches are bounded, and a read process would load a second copy of the embedding model.
@suspend_meter()
def recall_items(caller: Caller, query: RecallQuery) -> RecallAnswer:
    """Rank memories, beliefs, notes and playbooks for a question. Only what is believed is returned."""
    reader = query.create_reader(caller)
    retrieval = Retrieval(caller, reader, query.valid_at)
    scores = dict(retrieval.rank_keys(query.q, query.subject, query.limit))
    ranked_documents = list(islice(_iterate_documents(reader, list(scores), query), query.limit))
    documents, warnings = _fit_token_budget(ranked_documents, query.max_tokens), retrieval.warnings
    if omitted_count := len(ranked_documents) - len(documents):
        warnings.append(f"{omitted_count} of the best {len(ranked_documents)} results did not fit in `max_tokens`.")
    facts = [document.fact for document in documents]
    disputed_slots = reader.filter_disputed_slots(facts, is_historical=reader.is_historical)
    items = [
        RecalledItem(
            fact=belief.fact,
            kind=document.kind,
            subject=belief.subject,
            predicate=belief.predicate,
            text=document.text,
            score=round(scores[document.key], 4),
            stale=belief.stale or document.is_partly_superseded,
            disputed=document.fact.slot in disputed_slots,
            approved_by=belief.approved_by,
            writer=belief.writer,
            source=belief.source,
            effective_at=belief.effective_at,
        )
        for document, belief in zip(documents, build_views_from_leaders(reader, facts, query.valid_at), strict=True)
    ]
    return RecallAnswer(items=items, seq=reader.seq, by_meaning=retrieval.is_by_meaning, warnings=warnings)


def _submit_memory(caller: Caller, payload: MemoryIn) -> ReportFuture:
    claim = Claim(
        build_memory_predicate(payload.key), Value.from_data(payload.text), derived_from=tuple(payload.derived_from)
    )
    report = Report(payload.id, payload.subject, (claim,), source=payload.source, observed_at=payload.observed_at)
    return submit_reports(caller, [report])[0]


def _build_memory_answer(result: CommandResult[tuple[Receipt, bool]]) -> MemoryAnswer:
    receipt, is_duplicate = result.value
    fact_id, status, reason = receipt.facts[0]
    return MemoryAnswer(
        seq=receipt.seq, at=receipt.at, fact=fact_id, status=status, reason=reason, duplicate=is_duplicate
    )


def _iterate_documents(reader: Reader, keys: Sequence[str], query: RecallQuery) -> Iterator[Document]:
    """Yield the documents of `keys` that are true at the query's moment, in order."""
    for key_batch in batched(keys, query.limit, strict=False):
        documents = load_documents(reader, key_batch, query.valid_at)
        yield from (documents[key] for key in key_batch if key in documents and documents[key].is_admitted)


def _fit_token_budget(documents: Sequence[Document], max_tokens: int | None) -> list[Document]:
    """Return the `documents` that fit, best first. No text is cut, because that could change its meaning."""
    fitting_documents, token_count = [], 0
    for document in documents:
        cost = ceil(len(document.text.encode()) / BYTES_PER_TOKEN)
        if max_tokens is None or token_count + cost <= max_tokens:
            fitting_documents.append(document)
            token_count += cost
    return fitting_documents
