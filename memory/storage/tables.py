"""Maps record classes to graph nodes and edges.

Each record is a node with its table's label. The `doc` property holds the record as JSON, and the other properties
exist for queries. Only digests, fixed keywords and integers are indexed, because the index mishandles other strings.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from memory.domain.actions.records import Proposal, RuleUsage
from memory.domain.alerts.records import Alert, AlertGroup
from memory.domain.approvals.records import Approval, DecisionIndexEntry, Dispute
from memory.domain.evidence import Evidence
from memory.domain.facts.records import Belief, BeliefHistory, Fact, Receipt, Retraction, StalenessArchive
from memory.domain.handovers.records import Handover
from memory.domain.inbound.records import InboundAlert, InboundSlot
from memory.domain.leases.records import LeaseHistory, Subject
from memory.domain.llm_jobs.records import ChatTurn, Observation, TurnCitations
from memory.domain.merges.records import Aliases
from memory.domain.records import PolicyRecord, Record
from memory.domain.roster.records import OperatorEventIndex, RollCall
from memory.domain.scripts.records import ExerciseScript
from memory.domain.sources.records import Source
from memory.domain.tenants.records import AccessEntry
from memory.domain.values import compute_digest, encode_canonical_json
from memory.storage.engine import build_concat_expression
from memory.storage.search_index import SearchTextBuilder

type PropertyValue = str | int | None

MAX_SEQ = 2**53

_ID_PATTERN = re.compile(r"[a-z][0-9a-f]{24}")

hash_name = lru_cache(maxsize=50_000)(compute_digest)
"""Returns the digest that is indexed instead of a name."""


_encode = msgspec.json.Encoder().encode


def to_json(value: object) -> str:
    return _encode(value).decode()


@dataclass(frozen=True)
class Column[R]:
    """A node property that is computed from a record. It is rewritten on update only if `mutable`."""

    name: str
    get_value: Callable[[R], PropertyValue]
    indexed: bool = True
    mutable: bool = False


@dataclass(frozen=True)
class Edge[R]:
    """An edge type that is created with a record. `get_endpoints` returns the start and end node keys of each edge.

    The owner, with which an edge is dumped, is its low-degree endpoint: the end node or, if `owned_by_start`, the start
    node.
    """

    name: str
    start: type[Record]
    end: type[Record]
    get_endpoints: Callable[[R], Iterable[tuple[str, str]]]
    owned_by_start: bool = False


@dataclass(frozen=True)
class AnchorEdge:
    """An edge that every record of a table has, to or from the node whose key is in `column`."""

    name: str
    other_type: type[Record]
    column: str


@dataclass(frozen=True)
class Table[R: Record]:
    """The properties and edges that store one record type."""

    label: str
    """The node label. It is stored, so it must not change when the record class is renamed."""
    record_type: type[R]
    search_columns: list[Column[R]] = field(default_factory=list)
    edges: list[Edge[R]] = field(default_factory=list)
    anchors: tuple[AnchorEdge, AnchorEdge] | None = None
    keyed_by_id: bool = False
    doc: Column[R] = field(default=Column("doc", to_json, indexed=False, mutable=True))
    read_expression: str = "n.doc"
    build_search_text: Callable[[SearchTextBuilder, R], str | None] | None = None
    """Returns the text that the full-text index holds for a record."""

    @cached_property
    def columns(self) -> list[Column[R]]:
        key: Column[R] = Column("key", lambda record: self.get_node_key(record.key))
        return [key, self.doc, *self.search_columns]

    @property
    def property_names(self) -> list[str]:
        return [*(column.name for column in self.columns), *(["words"] if self.build_search_text else [])]

    @cached_property
    def mutable_columns(self) -> list[Column[R]]:
        return [column for column in self.columns if column.mutable]

    @cached_property
    def decode(self) -> Callable[[str], R]:
        return msgspec.json.Decoder(self.record_type).decode

    def get_node_key(self, key: str) -> str:
        # Hashing a key that is not a valid id makes any string safe to look up, and it matches no node.
        return key if self.keyed_by_id and _ID_PATTERN.fullmatch(key) else hash_name(key)


WITHDRAWN = 2
"""The `free` property of a withdrawn subject."""


def _encode_flag(condition: object) -> int | None:
    """Return 1 or None. False is stored as a missing property, so that the index holds only the few true values."""
    return 1 if condition else None


def _get_earliest_silence_start(subject: Subject) -> int | None:
    """Return the earliest start of a silence that can still trigger a timeout."""
    starts = (lease.wait_started_at if lease.welfare == "red" else lease.silent_since for lease in subject.leases)
    return min((start for start in starts if start is not None), default=None)


_ALL_TABLES: list[Table[Any]] = [
    Table[PolicyRecord]("Rulebook", PolicyRecord),
    # Use canonical JSON, because its dicts have sorted keys when they are replayed from the log.
    Table[ExerciseScript](
        "Script",
        ExerciseScript,
        doc=Column("doc", lambda script: encode_canonical_json(script).decode(), indexed=False, mutable=True),
    ),
    Table[Aliases]("Aliases", Aliases),
    Table[Handover]("Handover", Handover, keyed_by_id=True),
    Table[DecisionIndexEntry]("Ruling", DecisionIndexEntry, [Column("n", attrgetter("n"))]),
    Table[Proposal](
        "Proposal",
        Proposal,
        edges=[Edge("JUSTIFIES", Fact, Proposal, lambda p: [(fact, compute_digest(p.key)) for fact in p.based_on])],
    ),
    Table[Receipt](
        "Receipt",
        Receipt,
        [
            # Only reports that have a note or arrived late are ever queried.
            Column("n", lambda r: None if r.note is None else r.seq),
            Column("subject", lambda r: hash_name(r.subject) if r.is_late or r.note is not None else None),
            Column("observed", lambda r: r.observed_at if r.is_late else None),
            Column("received", lambda r: r.at if r.is_late else None),
        ],
        build_search_text=SearchTextBuilder.build_for_note,
    ),
    Table[Retraction](
        "Retraction",
        Retraction,
        [Column("source", lambda retraction: hash_name(retraction.by))],
        [Edge("RETRACTED", Source, Fact, lambda retraction: [(hash_name(retraction.by), retraction.fact)])],
    ),
    Table[Observation](
        "Observation",
        Observation,
        [
            Column("n", attrgetter("n")),
            Column("pending", lambda observation: _encode_flag(not observation.author), mutable=True),
        ],
        keyed_by_id=True,
    ),
    Table[ChatTurn](
        "Turn",
        ChatTurn,
        [
            Column("n", attrgetter("n")),
            Column("session", lambda turn: hash_name(turn.session)),
            Column("opens", lambda turn: _encode_flag(turn.id == turn.session)),
            Column("crew", lambda turn: int(turn.task != "ask")),
            Column("pending", lambda turn: _encode_flag(not turn.author), mutable=True),
        ],
        keyed_by_id=True,
    ),
    Table[TurnCitations](
        "TurnBasis",
        TurnCitations,
        edges=[
            Edge(
                "CITES", ChatTurn, Fact, lambda basis: [(basis.turn, fact) for fact in basis.facts], owned_by_start=True
            )
        ],
        keyed_by_id=True,
    ),
    Table[LeaseHistory](
        "Tenure",
        LeaseHistory,
        [
            Column("since", attrgetter("seq"), indexed=False),
            Column("until", lambda history: history.ended_seq or MAX_SEQ, mutable=True),
        ],
    ),
    Table[RollCall]("RollCall", RollCall),
    Table[RuleUsage]("RuleUsage", RuleUsage),
    Table[OperatorEventIndex](
        "Deed",
        OperatorEventIndex,
        [
            Column("n", attrgetter("n")),
            Column("person", lambda entry: hash_name(entry.person)),
            Column("kind", attrgetter("kind")),
        ],
    ),
    Table[Dispute]("Dispute", Dispute),
    Table[InboundAlert]("InboundAlert", InboundAlert),
    Table[InboundSlot]("InboundSlot", InboundSlot),
    Table[AccessEntry]("AccessEntry", AccessEntry),
    Table[Evidence]("Evidence", Evidence),
    Table[AlertGroup]("AlertGroup", AlertGroup),
    Table[Source](
        "Source",
        Source,
        [
            Column("n", attrgetter("n")),
            Column("name", attrgetter("name"), indexed=False),
            Column("kind", attrgetter("kind"), mutable=True),
        ],
    ),
    Table[Subject](
        "Subject",
        Subject,
        [
            Column("n", attrgetter("n")),
            Column("name", attrgetter("name"), indexed=False),
            Column("leased", lambda subject: _encode_flag(subject.leases), mutable=True),
            # A column for withdrawn subjects would change the digest of every stored graph.
            Column("free", lambda s: WITHDRAWN if s.is_withdrawn else _encode_flag(s.is_free), mutable=True),
            Column("quiet", _get_earliest_silence_start, mutable=True),
        ],
    ),
    Table[Fact](
        "Fact",
        Fact,
        [
            Column("marks", lambda fact: to_json(fact.status_changes), indexed=False, mutable=True),
            Column("n", attrgetter("n")),
            Column("subject", lambda fact: hash_name(fact.subject)),
            Column("source", lambda fact: hash_name(fact.source)),
            Column("writer", lambda fact: hash_name(fact.writer)),
            Column("predicate", attrgetter("predicate"), indexed=False),
            Column("seq", attrgetter("seq"), indexed=False),
            Column("text", attrgetter("text"), indexed=False),
            Column("refused", lambda fact: _encode_flag(fact.admission == "refused"), indexed=False),
            Column("slot", lambda fact: hash_name(fact.original.slot)),
            Column("dispute", lambda fact: hash_name(fact.original.dispute_key)),
            Column("effective", attrgetter("effective_at")),
            Column("target", lambda fact: fact.target and hash_name(fact.target)),
            Column("standing", attrgetter("eligibility"), mutable=True),
            Column("stale", lambda fact: _encode_flag(fact.is_stale), mutable=True),
            Column("cited", lambda fact: _encode_flag(fact.is_cited), mutable=True),
            Column("promoted", lambda fact: _encode_flag(fact.may_outrank_later_facts), mutable=True),
            Column(
                "changed",
                lambda fact: fact.status_changes[-1].seq if fact.status_changes else None,
                indexed=False,
                mutable=True,
            ),
        ],
        [
            Edge("SUPPLIED", Source, Fact, lambda f: [(hash_name(f.source), f.id)] if f.source != f.writer else []),
            Edge("SUPPORTS", Fact, Fact, lambda fact: [(cited_id, fact.id) for cited_id in fact.cites]),
            Edge(
                "CONTRADICTS",
                Fact,
                Fact,
                lambda f: [(f.id, f.contradicts)] if f.contradicts else [],
                owned_by_start=True,
            ),
            Edge(
                "POINTS_TO",
                Fact,
                Subject,
                lambda f: [(f.id, hash_name(f.target))] if f.target else [],
                owned_by_start=True,
            ),
        ],
        (AnchorEdge("WROTE", Source, "writer"), AnchorEdge("ABOUT", Subject, "subject")),
        keyed_by_id=True,
        # Status changes are stored apart, in `marks`, so that a bulk change does not rewrite each fact's `doc`.
        doc=Column("doc", lambda fact: to_json(fact.original), indexed=False),
        # Without a length, FalkorDB 4.16's substring sometimes truncates non-ASCII text.
        read_expression=build_concat_expression(
            """'{"marks":'""", "n.marks", "','", "substring(n.doc, 1, size(n.doc) - 1)", separator=""
        ),
        build_search_text=SearchTextBuilder.build_for_fact,
    ),
    Table[Belief](
        "Belief",
        Belief,
        [
            Column("n", attrgetter("n")),
            Column("subject", lambda belief: hash_name(belief.subject)),
            Column("predicate", attrgetter("predicate"), indexed=False),
            Column("topic", lambda belief: hash_name(belief.predicate)),
            Column("fact", lambda belief: belief.fact or "none", indexed=False, mutable=True),
            Column("changed", attrgetter("value_since"), mutable=True),
        ],
    ),
    Table[BeliefHistory](
        "PastBelief",
        BeliefHistory,
        [
            Column("slot", lambda past_belief: hash_name(past_belief.slot)),
            Column("since", attrgetter("since"), indexed=False),
            Column("until", attrgetter("until")),
        ],
    ),
    Table[StalenessArchive]("StalenessArchive", StalenessArchive),
    Table[Approval](
        "Approval",
        Approval,
        [
            Column("n", attrgetter("n")),
            Column("subject", lambda approval: hash_name(approval.subject)),
            Column("kind", attrgetter("kind")),
            # No query reads `card`, but stored graphs have it and their digests include it.
            Column("card", attrgetter("card_id"), indexed=False),
            Column("status", attrgetter("status"), mutable=True),
            Column("live", lambda approval: _encode_flag(approval.is_live or approval.due), mutable=True),
            Column("expires", attrgetter("deadline"), mutable=True),
            Column("news", lambda approval: None if approval.is_automatic else approval.seq),
        ],
        keyed_by_id=True,
    ),
    Table[Alert](
        "Alert",
        Alert,
        [
            Column("n", attrgetter("n")),
            Column("subject", lambda alert: alert.subject and hash_name(alert.subject)),
            Column("urgent", lambda alert: int(alert.urgent), indexed=False),
            Column("card", attrgetter("subject_card_id"), indexed=False),
            Column("kind", attrgetter("kind"), indexed=False),
            Column("news", lambda alert: alert.changed_seq if alert.urgent else None, mutable=True),
            Column("status", lambda alert: "resolved" if alert.closure else "open", mutable=True),
        ],
        keyed_by_id=True,
    ),
]

TABLES: dict[type[Record], Table[Any]] = {table.record_type: table for table in _ALL_TABLES}
EDGE_TYPES = [edge.name for table in _ALL_TABLES for edge in (*table.edges, *(table.anchors or ()))]


def get_table[R: Record](record_type: type[R]) -> Table[R]:
    if record_type not in TABLES:
        raise LookupError(f"{record_type.__name__} has no Table in memory/storage/tables.py")
    return TABLES[record_type]
